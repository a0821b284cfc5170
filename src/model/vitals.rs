//! What changes from read to read on a node: counters, gauges and events. None of it is a fact, so
//! that equal hosts still share theirs.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Key, counter_limits};

/// What a device's verdict is listed under, where no fact of it shows the fault.
pub const EVENTS: &Key = &Key::fixed("events");
pub const COUNTERS: &Key = &Key::fixed("counters");

pub const USE: &str = "use_percent";
pub const POWER: &str = "power_watts";
pub const TEMPERATURE: &str = "temperature_celsius";
/// The degrees that are left before the GPU slows down.
pub const TEMPERATURE_MARGIN: &str = "temperature_margin_celsius";
/// NVML's mask.
pub const THROTTLE_REASONS: &str = "throttle_reasons";
/// An idle GPU may lower it.
pub const PCIE_GENERATION: &str = "pcie_generation";
pub const PCIE_ERRORS: &str = "pcie_uncorrected_errors";
pub const CPU_PERIODS: &str = "cpu_periods";
pub const CPU_THROTTLED_PERIODS: &str = "cpu_throttled_periods";
const NAMES: &[&str] = &[
    USE,
    POWER,
    TEMPERATURE,
    TEMPERATURE_MARGIN,
    THROTTLE_REASONS,
    PCIE_GENERATION,
    PCIE_ERRORS,
    CPU_PERIODS,
    CPU_THROTTLED_PERIODS,
];

/// What lowers the clocks of a GPU that is not healthy, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slowdown {
    Heat,
    PowerBrake,
    Hardware,
}

impl Slowdown {
    const HARDWARE_BIT: i64 = 0x8;
    /// From `nvmlClocksEventReasons` in NVIDIA's `nvml.h`.
    const BITS: [(i64, Self); 3] = [
        (0x20 | 0x40, Self::Heat),
        (0x80, Self::PowerBrake),
        (Self::HARDWARE_BIT, Self::Hardware),
    ];

    pub fn words(self) -> &'static str {
        match self {
            Self::Heat => "heat",
            Self::PowerBrake => "the power brake",
            Self::Hardware => "a hardware slowdown",
        }
    }
}

/// The counters and gauges of one device or workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters(Vec<(&'static str, i64)>);

impl Counters {
    /// A name that only a later release knows is dropped.
    pub fn set(&mut self, name: &str, value: i64) {
        let of_ports = counter_limits::all()
            .iter()
            .map(counter_limits::Limit::name);
        if let Some(name) = NAMES.iter().copied().chain(of_ports).find(|it| *it == name) {
            self.0.retain(|(other, _)| *other != name);
            self.0.push((name, value));
        }
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        self.iter()
            .find(|(own, _)| *own == name)
            .map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, i64)> {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// One reading of all counters of a node, by the id of the device or the workload that has them.
pub type Sample = BTreeMap<String, Counters>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vitals {
    pub boot_id: Option<String>,
    pub uptime: Duration,
    pub latest: Sample,
    /// The read before, in the same boot, and how long before it was.
    pub earlier: Option<(Sample, Duration)>,
    /// The oldest first.
    pub events: Vec<Event>,
}

/// A line of the kernel's log, or a burst of such lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Of its last line.
    pub at: Timestamp,
    pub kind: String,
    /// A bus address, a disk or a server.
    pub device: Option<String>,
    /// Its first line.
    pub text: String,
    pub lines: u32,
}

impl Vitals {
    pub fn now(&self, owner: &str, name: &str) -> Option<i64> {
        self.latest.get(owner)?.get(name)
    }

    /// None without two readings, and where the counter was reset between them.
    pub fn rise(&self, owner: &str, name: &str) -> Option<i64> {
        let (earlier, _) = self.earlier.as_ref()?;
        let rise = self
            .now(owner, name)?
            .checked_sub(earlier.get(owner)?.get(name)?)?;
        (rise >= 0).then_some(rise)
    }

    pub fn slowdown(&self, gpu: &str) -> Option<Slowdown> {
        let mut mask = self.now(gpu, THROTTLE_REASONS).unwrap_or(0);
        let earlier = self.earlier.as_ref();
        if let Some(before) = earlier.and_then(|(sample, _)| sample.get(gpu)?.get(THROTTLE_REASONS))
        {
            // A mere change of clocks raises this bit for a moment too.
            mask &= before | !Slowdown::HARDWARE_BIT;
        }
        let by_mask = Slowdown::BITS
            .into_iter()
            .find(|(bits, _)| mask & bits != 0);
        let is_at_its_limit = self.now(gpu, TEMPERATURE_MARGIN).is_some_and(|it| it <= 0);
        by_mask
            .map(|(_, it)| it)
            .or(is_at_its_limit.then_some(Slowdown::Heat))
    }

    pub fn interval(&self) -> Option<Duration> {
        self.earlier.as_ref().map(|(_, interval)| *interval)
    }

    pub fn set(&mut self, owner: &str, name: &str, value: i64) {
        self.latest
            .entry(owner.into())
            .or_default()
            .set(name, value);
    }

    /// Takes the read before as the one to compare with. An event keeps the time that it was first
    /// given, which each read works out a little otherwise.
    pub fn follow(&mut self, before: &Self) {
        if self.boot_id.is_none() || self.boot_id != before.boot_id {
            return;
        }
        self.earlier = match self.uptime.checked_sub(before.uptime) {
            Some(Duration::ZERO) => before.earlier.clone(),
            Some(interval) => Some((before.latest.clone(), interval)),
            None => None,
        };
        for event in &mut self.events {
            let is_same = |it: &&Event| {
                it.text == event.text && it.at.duration_since(event.at).abs().as_secs() < 30
            };
            if let Some(known) = before
                .events
                .iter()
                .filter(|it| it.lines == event.lines)
                .find(is_same)
            {
                event.at = known.at;
            }
        }
    }
}
