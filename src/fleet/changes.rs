//! What changed from one report to the next.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use crate::model::catalog::{self, Compare, Row};
use crate::model::{
    Change, Changed, Device, Fact, FactChange, Facts, Holder, JudgedNode, Key, Node, Process,
    Report, Scope, Workload,
};

/// What happened on one node, each with the ranks that it happened to.
type OnNode = Vec<(Changed, Vec<u32>)>;

/// The same change on many nodes is one entry.
pub(super) fn between(
    before: &Report,
    after: &Report,
    is_listed: bool,
    at: Timestamp,
) -> Vec<Change> {
    let mut places: BTreeMap<Changed, (Vec<String>, BTreeSet<u32>)> = BTreeMap::new();
    let mut note = |node: &Node, (what, ranks): (Changed, Vec<u32>)| {
        let (nodes, all_ranks) = places.entry(what).or_default();
        if nodes.last() != Some(&node.name) {
            nodes.push(node.name.clone());
        }
        all_ranks.extend(ranks);
    };
    let mut unmatched: HashMap<&str, &JudgedNode> = before
        .nodes
        .iter()
        .map(|node| (node.name.as_str(), node))
        .collect();
    for node in &after.nodes {
        match unmatched.remove(node.name.as_str()) {
            Some(earlier) => {
                for change in of_node(earlier, node, after.cluster.namespace.as_ref()) {
                    note(node, change);
                }
            }
            None if is_listed => note(node, whole(Changed::NodeJoined)),
            None => {}
        }
    }
    let is_source_read = |node: &Node| {
        let sources = &after.cluster.orchestrator;
        sources.is_empty() || sources.contains(node.orchestrator.name())
    };
    for node in &before.nodes {
        // A node that `--where` drops at its first answer is not reported as having left.
        if unmatched.contains_key(node.name.as_str()) && is_source_read(node) && !node.is_waiting()
        {
            note(node, whole(Changed::NodeLeft));
        }
    }
    for job in &after.jobs {
        let old = before.job(&job.id).map(|earlier| earlier.state);
        if is_listed && old != Some(job.state) {
            let what = Changed::JobState {
                id: job.id.clone(),
                old,
                new: job.state,
                reason: job.reason.clone().filter(|_| job.unschedulable.is_none()),
            };
            places.entry(what).or_default();
        }
    }
    let change = |(what, (nodes, ranks))| Change {
        at,
        is_since_baseline: false,
        nodes,
        ranks: Vec::from_iter(ranks),
        what,
    };
    places.into_iter().map(change).collect()
}

/// A change that singles out no rank.
fn whole(what: Changed) -> (Changed, Vec<u32>) {
    (what, Vec::new())
}

/// A workload outside `namespace` is out of view, and has not ended.
fn of_node(before: &JudgedNode, after: &JudgedNode, namespace: Option<&String>) -> OnNode {
    let mut changes: OnNode = of_host(before, after).into_iter().map(whole).collect();
    // Whatever a node's first answer holds was there before goldiff looked.
    if before.is_waiting() || after.is_waiting() {
        return changes;
    }
    match (before.has_answered(), after.has_answered()) {
        (true, false) => {
            let reason = after.trouble().unwrap_or_default().into();
            changes.push(whole(Changed::StoppedAnswering { reason }));
        }
        (false, true) => changes.push(whole(Changed::AnswersAgain)),
        _ => {}
    }
    let is_same = |a: &Workload, b: &Workload| {
        a.name == b.name && a.namespace == b.namespace && a.container == b.container
    };
    for workload in &after.workloads {
        match before
            .workloads
            .iter()
            .find(|earlier| is_same(earlier, workload))
        {
            Some(earlier) => changes.extend(of_workload(earlier, workload)),
            None => changes.push(whole(Changed::WorkloadStarted { id: workload.id() })),
        }
    }
    for earlier in &before.workloads {
        let is_in_view = namespace
            .zip(earlier.namespace.as_ref())
            .is_none_or(|(a, b)| a == b);
        if is_in_view
            && !after
                .workloads
                .iter()
                .any(|workload| is_same(earlier, workload))
        {
            changes.push(whole(Changed::WorkloadEnded { id: earlier.id() }));
        }
    }
    changes
}

/// A device's own change stands in for that of the joined value which its host has under the same key.
fn of_host(before: &Node, after: &Node) -> Vec<Changed> {
    let of_devices = of_devices(&before.devices, &after.devices);
    let is_told = |key: &Key| {
        of_devices
            .iter()
            .any(|what| matches!(what, Changed::Fact(told) if told.key == *key))
    };
    let mut changes: Vec<Changed> = news(&before.facts, &after.facts, |key| {
        Some(catalog::row(Scope::Host, key))
    })
    .filter(|value| !is_told(value.key))
    .map(|value| value.held_by(Holder::Host))
    .collect();
    changes.extend(of_devices);
    changes
}

fn of_devices(before: &[Device], after: &[Device]) -> Vec<Changed> {
    if before == after {
        return Vec::new();
    }
    let mut by_value: BTreeMap<NewValue, Vec<&Device>> = BTreeMap::new();
    for device in after {
        if let Some(earlier) = twin(device, before) {
            for value in news(&earlier.facts, &device.facts, |key| {
                catalog::device_row(key).copied()
            }) {
                by_value.entry(value).or_default().push(device);
            }
        }
    }
    let mut changes = Vec::new();
    for (value, devices) in by_value {
        let of_kind = after.iter().filter(|device| device.kind == devices[0].kind);
        let is_host_fact = catalog::fixed_row(Scope::Host, value.key).is_some();
        let holder = if is_host_fact && devices.len() == of_kind.count() {
            Holder::Host
        } else {
            Holder::Devices(devices.iter().map(|device| device.id.clone()).collect())
        };
        changes.push(value.held_by(holder));
    }
    let added = missing_from(before, after);
    if !added.is_empty() {
        changes.push(Changed::DevicesAdded { ids: added });
    }
    let gone = missing_from(after, before);
    if !gone.is_empty() {
        changes.push(Changed::DevicesGone { ids: gone });
    }
    changes
}

fn twin<'a>(device: &Device, among: &'a [Device]) -> Option<&'a Device> {
    among
        .iter()
        .find(|other| other.kind == device.kind && other.id == device.id)
}

/// The ids of the `devices` that `list` lacks. A list with none of a kind may not have been read,
/// so it says nothing of that kind.
fn missing_from(list: &[Device], devices: &[Device]) -> Vec<String> {
    let is_missing = |device: &&Device| {
        twin(device, list).is_none() && list.iter().any(|other| other.kind == device.kind)
    };
    devices
        .iter()
        .filter(is_missing)
        .map(|device| device.id.clone())
        .collect()
}

fn of_workload(before: &Workload, after: &Workload) -> OnNode {
    let row = |key: &Key| Some(catalog::row(Scope::Workload, key));
    let mut ended: Vec<&Process> = before.workers().collect();
    let mut started = Vec::new();
    let mut lasting = 0;
    let mut by_value: BTreeMap<NewValue, Vec<&Process>> = BTreeMap::new();
    for process in after.workers() {
        let Some(earlier) = take_same_rank(process, &mut ended) else {
            started.push(process);
            continue;
        };
        lasting += 1;
        for value in news(&earlier.facts, &process.facts, row) {
            by_value.entry(value).or_default().push(process);
        }
    }

    let numbers = |processes: &[&Process]| {
        processes
            .iter()
            .filter_map(|process| process.rank)
            .collect()
    };
    let mut changes = OnNode::new();
    if lasting == 0 {
        let values = news(&before.facts, &after.facts, row);
        changes.extend(values.map(|value| whole(value.held_by(Holder::Workload))));
    }
    for (value, processes) in by_value {
        if processes.len() == lasting {
            changes.push(whole(value.held_by(Holder::Workload)));
        } else {
            changes.push((value.held_by(Holder::Ranks), numbers(&processes)));
        }
    }
    // A workload that lists no process at all was not read.
    if before.processes.is_empty() || after.processes.is_empty() {
        return changes;
    }
    if !started.is_empty() {
        changes.push((
            Changed::RanksStarted {
                job: after.job.clone(),
            },
            numbers(&started),
        ));
    }
    if !ended.is_empty() {
        changes.push((
            Changed::RanksEnded {
                job: before.job.clone(),
            },
            numbers(&ended),
        ));
    }
    changes
}

/// The same process, or else the one that had its number before a restart.
fn take_same_rank<'a>(process: &Process, earlier: &mut Vec<&'a Process>) -> Option<&'a Process> {
    let by_pid = earlier.iter().position(|other| other.pid == process.pid);
    let by_number = || {
        let number = process.rank?;
        earlier.iter().position(|other| other.rank == Some(number))
    };
    let index = by_pid.or_else(by_number)?;
    Some(earlier.remove(index))
}

/// A fact's change, before it is known how many share it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NewValue<'a> {
    key: &'a Key,
    old: Option<&'a str>,
    new: Option<&'a str>,
}

impl NewValue<'_> {
    fn held_by(self, holder: Holder) -> Changed {
        Changed::Fact(FactChange {
            holder,
            key: self.key.clone(),
            old: self.old.map(Into::into),
            new: self.new.map(Into::into),
        })
    }
}

/// The changes that are worth showing. A fact that could not be read has not changed, and when it is
/// read again it is compared with the value that it last had.
fn news<'a>(
    before: &'a Facts,
    after: &'a Facts,
    row_of: impl Fn(&Key) -> Option<Row>,
) -> impl Iterator<Item = NewValue<'a>> {
    before.differing_keys(after).filter_map(move |key| {
        let old = match before.get(key) {
            Fact::Unknown { last, .. } => Some(last.as_ref()?.value.as_str()),
            known => known.value(),
        };
        let now = after.get(key);
        if !now.is_known() || now.value() == old {
            return None;
        }
        let row = row_of(key)?;
        let is_shown = row.is_news || row.compare != Compare::Never;
        is_shown.then_some(NewValue {
            key,
            old,
            new: now.value(),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::ChangeLog;
    use crate::report::fixtures::{node_with, port, rank};

    fn report(nodes: Vec<Node>) -> Report {
        Report {
            nodes: nodes.into_iter().map(JudgedNode::new).collect(),
            ..Report::default()
        }
    }

    fn changes(before: Vec<Node>, after: Vec<Node>) -> Vec<Change> {
        between(&report(before), &report(after), true, Timestamp::UNIX_EPOCH)
    }

    fn fact(holder: Holder, key: &str, old: &str, new: &str) -> Changed {
        let key = Key::stored(key);
        NewValue {
            key: &key,
            old: Some(old),
            new: Some(new),
        }
        .held_by(holder)
    }

    /// Two nodes of two ranks each. The ranks in `odd` have another NCCL.
    fn job(odd: &[u32]) -> Vec<Node> {
        let process = |number| {
            let version = if odd.contains(&number) {
                "2.21.5"
            } else {
                "2.26.2"
            };
            rank(number, &[("nccl.version", version)])
        };
        let node = |number| {
            node_with(
                number,
                vec![process(2 * number), process(2 * number + 1)],
                vec![],
            )
        };
        vec![node(0), node(1)]
    }

    fn host(rates: &[&str]) -> Vec<Node> {
        let ports = (0..)
            .zip(rates)
            .map(|(number, rate)| port(number, Some(rate)));
        vec![node_with(0, vec![], ports.collect())]
    }

    #[test]
    fn ranks_that_change_alone_are_named_in_one_entry_with_their_own_values() {
        let [change] = &changes(job(&[]), job(&[1, 2]))[..] else {
            panic!("not one change")
        };
        assert_eq!(
            change.what,
            fact(Holder::Ranks, "nccl.version", "2.26.2", "2.21.5")
        );
        assert_eq!(change.ranks, [1, 2]);
        assert_eq!(change.nodes, ["n0", "n1"]);
    }

    #[test]
    fn ranks_that_all_change_alike_are_one_entry_that_names_none() {
        let [change] = &changes(job(&[]), job(&[0, 1, 2, 3]))[..] else {
            panic!("not one change")
        };
        assert_eq!(
            change.what,
            fact(Holder::Workload, "nccl.version", "2.26.2", "2.21.5")
        );
        assert!(change.ranks.is_empty());
    }

    #[test]
    fn a_rank_that_ends_is_named_and_its_workload_s_joined_values_are_no_news() {
        let mut after = job(&[1]);
        after[0] = node_with(0, vec![rank(0, &[])], vec![]);
        let [change] = &changes(job(&[1]), after)[..] else {
            panic!("not one change")
        };
        assert!(matches!(change.what, Changed::RanksEnded { .. }));
        assert_eq!(change.ranks, [1]);
    }

    #[test]
    fn a_port_that_slows_to_the_rate_of_another_is_named() {
        let [change] = &changes(host(&["400", "400", "100"]), host(&["400", "100", "100"]))[..]
        else {
            panic!("not one change")
        };
        let holder = Holder::Devices(vec!["mlx5_1/1".into()]);
        assert_eq!(change.what, fact(holder, "rdma.rate", "400", "100"));
    }

    #[test]
    fn ports_that_all_change_alike_are_their_host_s_change() {
        let [change] = &changes(host(&["400", "400"]), host(&["100", "100"]))[..] else {
            panic!("not one change")
        };
        assert_eq!(change.what, fact(Holder::Host, "rdma.rate", "400", "100"));
    }

    #[test]
    fn a_port_is_gone_only_where_its_host_still_lists_others() {
        let is_gone = |after| {
            let changes = changes(host(&["400", "400"]), host(after));
            changes
                .iter()
                .any(|change| matches!(change.what, Changed::DevicesGone { .. }))
        };
        assert!(is_gone(&["400"]));
        assert!(!is_gone(&[]));
    }

    #[test]
    fn a_reader_that_skips_a_report_still_gets_a_change_that_was_undone() {
        let mut log = ChangeLog::default();
        let [.., last] = [&[][..], &[1], &[], &[]]
            .map(|odd| log.record(report(job(odd)), Timestamp::UNIX_EPOCH));
        let whats: Vec<Changed> = last
            .changes
            .iter()
            .map(|change| change.what.clone())
            .collect();
        let undone = fact(Holder::Ranks, "nccl.version", "2.21.5", "2.26.2");
        let made = fact(Holder::Ranks, "nccl.version", "2.26.2", "2.21.5");
        assert_eq!(whats, [undone, made]);
    }
}
