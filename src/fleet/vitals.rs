//! A node's counters and events, from whichever routes read them. The host's reading comes first.

use super::found::Found;
use crate::model::catalog::host::KERNEL_LOG_READ;
use crate::model::vitals::Sample;
use crate::model::{Attempt, Counters, Reading, SeenProcess, Target, Vitals};

pub fn of_devices(readings: &[&Reading]) -> Vitals {
    let mut vitals = Vitals::default();
    for reading in readings {
        if vitals.boot_id.is_none() {
            vitals.boot_id.clone_from(&reading.vitals.boot_id);
            vitals.uptime = reading.vitals.uptime;
        }
        for (device, counters) in &reading.vitals.latest {
            let own = vitals.latest.entry(device.clone()).or_default();
            for (name, value) in counters.iter() {
                own.set(name, own.get(name).unwrap_or(value));
            }
        }
    }
    let mut readings = readings.iter();
    if let Some(reading) = readings.find(|it| it.host.value(KERNEL_LOG_READ).is_some()) {
        vitals.events.clone_from(&reading.vitals.events);
    }
    vitals
}

/// The counters of each workload's cgroup. `by_exec` has an attempt for each container, or none.
pub fn of_workloads(
    target: &Target,
    host: Option<&Attempt>,
    by_exec: &[Attempt],
    on_host: &[Found],
) -> Sample {
    let mut sample = Sample::new();
    for (index, (container, workload)) in target
        .access
        .containers()
        .iter()
        .zip(&target.node.workloads)
        .enumerate()
    {
        let from_host = counters_of(host, |it| it.container_id.as_ref() == Some(&container.id));
        let counters = from_host.or_else(|| counters_of(by_exec.get(index), |_| true));
        sample.extend(counters.map(|it| (workload.id(), it)));
    }
    for found in on_host {
        let first = found.processes.first().and_then(|it| it.host_pid);
        let counters = counters_of(host, |it| Some(it.pid) == first);
        sample.extend(counters.map(|it| (found.name(), it)));
    }
    sample
}

fn counters_of(
    attempt: Option<&Attempt>,
    is_its: impl Fn(&SeenProcess) -> bool,
) -> Option<Counters> {
    let mut processes = attempt?.as_ref().ok()?.groups.iter().flatten();
    let process = processes.find(|it| !it.counters.is_empty() && is_its(it))?;
    Some(process.counters.clone())
}
