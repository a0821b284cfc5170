//! How far the error counters of an RDMA port may rise, from `data/counter-limits.tsv`.

use std::sync::LazyLock;
use std::time::Duration;

use super::{Severity, table};

pub struct Limit {
    /// Under the port's folder in sysfs.
    pub file: &'static str,
    rise: u32,
    period: Duration,
    burst: u32,
    pub severity: Severity,
    /// Such a counter also rises when another node has died.
    pub may_be_the_far_end_s: bool,
    pub meaning: &'static str,
}

impl Limit {
    pub fn name(&self) -> &'static str {
        self.file.rsplit('/').next().unwrap_or(self.file)
    }

    pub fn is_passed_by(&self, rise: i64, interval: Duration) -> bool {
        let periods = interval.div_duration_f64(self.period).max(1.0);
        let rise = u32::try_from(rise).unwrap_or(u32::MAX);
        f64::from(rise) > f64::from(self.burst) + f64::from(self.rise) * periods
    }
}

/// The gravest first.
pub fn all() -> &'static [Limit] {
    static ALL: LazyLock<Vec<Limit>> = LazyLock::new(|| {
        let limit = |row: Vec<&'static str>| {
            Some(Limit {
                file: row[0],
                rise: row[1].parse().ok()?,
                period: Duration::from_secs(row[2].parse().ok()?),
                burst: row[3].parse().ok()?,
                severity: Severity::named(row[4])?,
                may_be_the_far_end_s: row[5] == "either",
                meaning: row[6],
            })
        };
        table::rows(include_str!("data/counter-limits.tsv"))
            .filter_map(limit)
            .collect()
    });
    &ALL
}
