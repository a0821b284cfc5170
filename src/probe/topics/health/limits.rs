//! The cgroup of one group of processes: kills for lack of memory, and throttling of the CPU.

use crate::model::catalog::workload::{CGROUP_ID, MEMORY_LIMIT, MEMORY_OOM_KILLS};
use crate::model::vitals::{CPU_PERIODS, CPU_THROTTLED_PERIODS};
use crate::model::{Counters, Fact, Facts};
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;
use crate::probe::topics::workloads::cgroup;
use crate::probe::view::View;

/// Version 1 of cgroups states no limit as a number near the largest that there is.
const NO_LIMIT_FROM: u64 = 1 << 62;

pub fn read(group: Evidence, view: &View, facts: &mut Facts, counters: &mut Counters) {
    let Some(section) = group.first(Part::Memory) else {
        return;
    };
    let path = section.argument;
    // A login or a service shares its cgroup with whatever else it has run.
    let is_its_own =
        !view.is_host() || path.contains("slurm") || cgroup::container_id(&[path]).is_some();
    if !is_its_own {
        return facts.set(
            MEMORY_OOM_KILLS,
            Fact::absent("it has no cgroup of its own"),
        );
    }
    let files = section
        .lines
        .iter()
        .filter_map(|line| line.rsplit_once(':'));
    // A Slurm job's own count includes its earlier steps.
    let is_this_run = |file: &str| !path.contains("/step_") || file.contains("/step_");
    let kills = files
        .clone()
        .filter(|(file, _)| is_this_run(file))
        .filter_map(|(file, line)| {
            Some((line.strip_prefix("oom_kill ")?.parse::<u64>().ok()?, file))
        });
    if let Some((count, file)) = kills.max() {
        // The path of a healthy cgroup would keep equal ranks from sharing the fact.
        let source = if count == 0 { "its cgroup" } else { file };
        facts.set(MEMORY_OOM_KILLS, Fact::present(count.to_string(), source));
    }
    let id = cgroup::container_id(&[path]).map(Into::into);
    let id = id.or_else(|| Some(format!("job_{}", cgroup::slurm_job(&[path])?)));
    if let Some(id) = id {
        facts.set(CGROUP_ID, Fact::present(id, "/proc/PID/cgroup"));
    }
    for (field, name) in [
        ("nr_periods ", CPU_PERIODS),
        ("nr_throttled ", CPU_THROTTLED_PERIODS),
    ] {
        let counts = files
            .clone()
            .filter_map(|(_, line)| line.strip_prefix(field)?.parse().ok());
        // Only a cgroup with a quota counts periods.
        if let Some(count) = counts
            .max()
            .filter(|count| *count > 0 || !counters.is_empty())
        {
            counters.set(name, count);
        }
    }
    let limits = files.filter_map(|(_, line)| line.parse::<u64>().ok());
    if let Some(limit) = limits.min().filter(|limit| *limit < NO_LIMIT_FROM) {
        facts.set(MEMORY_LIMIT, Fact::present(limit.to_string(), "its cgroup"));
    }
}
