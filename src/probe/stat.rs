//! The line of `/proc/PID/stat`.

use std::time::Duration;

/// Linux gives programs a hundred ticks a second on every architecture that has accelerators.
const MILLISECONDS_A_TICK: u64 = 10;

pub struct Stat {
    pub state: char,
    pub parent: u32,
    pub cpu_time: Duration,
    /// How long after the boot the process started.
    pub started: Duration,
}

impl Stat {
    pub fn parse(line: &str) -> Option<Self> {
        // A name may hold anything, so the fields are counted from the last bracket.
        let fields: Vec<&str> = line.rsplit_once(") ")?.1.split(' ').collect();
        let time = |index: usize| {
            let ticks: u64 = fields.get(index)?.parse().ok()?;
            Some(Duration::from_millis(
                ticks.checked_mul(MILLISECONDS_A_TICK)?,
            ))
        };
        Some(Self {
            state: fields[0].chars().next()?,
            parent: fields.get(1)?.parse().ok()?,
            cpu_time: time(11)? + time(12)?,
            started: time(19)?,
        })
    }
}
