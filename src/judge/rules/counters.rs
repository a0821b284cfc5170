//! RDMA ports whose error counters rise. An old total says nothing, so each takes two reads of one boot.

use super::exam::Exam;
use super::fault::{Fault, Outcome, Stop, applies_if};
use super::groups::peers_and_lone_hosts;
use super::rdma::ports;
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::Info;
use crate::model::catalog::host::RDMA_PORTS_UP;
use crate::model::counter_limits::{self, Limit};
use crate::model::vitals::COUNTERS;
use crate::model::{Device, Scope, Topic, text};

pub const RULES: &[Rule] = &[Rule {
    id: "rdma-errors",
    fires: "An error counter of an InfiniBand, RoCE or EFA port rises between two reads, by more than its limit (info, for one that the far end can raise, if it rises on several nodes)",
    why: "Lost packets slow every collective down, and a link that drops ends the job.",
    blame: Blame::SICK_NODE,
    check: Check::Group {
        scope: Scope::Host,
        groups: peers_and_lone_hosts,
        check: rising,
    },
}];

/// The gravest limit that one port has passed.
struct Passed {
    index: usize,
    limit: &'static Limit,
}

fn passed_on(host: &Exam) -> Result<Vec<Passed>, Stop> {
    let (node, vitals) = (host.node(), &host.node().vitals);
    applies_if(
        host.case.topics.contains(Topic::Health) && host.glance(RDMA_PORTS_UP).value().is_some(),
    )?;
    if !host.case.topics.contains(Topic::Counters) {
        return Err(Stop::NotCovered(
            "the error counters of links take two reads; pass --sample".into(),
        ));
    }
    let no_interval = || Stop::NotCovered("its counters were read only once in this boot".into());
    let interval = vitals.interval().ok_or_else(no_interval)?;
    let is_read = |port: &Device| {
        counter_limits::all()
            .iter()
            .any(|it| vitals.rise(&port.id, it.name()).is_some())
    };
    if ports(node).any(|port| port.is_active_port() && !is_read(port)) {
        host.go_on::<()>(Err(Stop::NotCovered(
            "an active port did not show its counters at both reads".into(),
        )));
    }
    let of_port = |(index, port): (usize, &Device)| {
        let is_passed = |limit: &&Limit| {
            let rise = vitals.rise(&port.id, limit.name());
            rise.is_some_and(|rise| limit.is_passed_by(rise, interval))
        };
        let passed = counter_limits::all().iter().filter(is_passed);
        let limit = passed.min_by_key(|limit| limit.may_be_the_far_end_s)?;
        Some(Passed { index, limit })
    };
    Ok(node
        .devices
        .iter()
        .enumerate()
        .filter_map(of_port)
        .collect())
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn rising(hosts: &[Exam]) -> Outcome {
    let by_host = hosts
        .iter()
        .filter_map(|host| Some((host, host.go_on(passed_on(host))?)));
    let troubled: Vec<(&Exam, Vec<Passed>)> = by_host.filter(|(_, it)| !it.is_empty()).collect();
    let mut faults = Vec::new();
    for (host, passed) in &troubled {
        for Passed { index, limit } in passed {
            let port = &host.node().devices[*index].id;
            let (severity, fix) = if limit.may_be_the_far_end_s && troubled.len() > 1 {
                (
                    Info,
                    "Look for a node of the job that has died, or a port with errors of its own.",
                )
            } else {
                (
                    limit.severity,
                    "Drain the node, and have the cable, the transceiver and the switch port checked.",
                )
            };
            let message = format!("{} is rising on {port}: {}", limit.name(), limit.meaning);
            let folder = port.replace('/', "/ports/");
            let script = format!(
                "cat {}",
                text::shell_word(&format!("/sys/class/infiniband/{folder}/{}", limit.file))
            );
            let fault = Fault::new(severity, message, fix)
                .at(host.subject)
                .sign("link errors");
            faults.push(
                fault
                    .on_devices([*index].into_iter(), COUNTERS)
                    .verify(host.command(&script)),
            );
        }
    }
    Ok(faults)
}
