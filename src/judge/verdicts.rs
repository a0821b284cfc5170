//! Puts what the witnesses said on the nodes of the report.

use std::sync::Arc;

use super::case::Case;
use super::golden::Standing;
use super::ledger::{Gap, Hit, Ledger};
use super::subject::{Part, Subject};
use super::verify;
use crate::model::catalog::host::DRIVER_VERSION;
use crate::model::{Facts, JudgedNode, Key, PeerGroup, Verdict, Verdicts};

/// A line names this many unknown facts, and counts the rest.
const NAMED: usize = 3;
/// A line quotes this many characters of a value that does not parse.
const QUOTED: usize = 40;
const UNSET_BY_LAUNCHER: &str =
    "a process title hides the rank's environment, and its launcher does not set this";

/// Each fact's verdict, the reasons why a node is incomplete, and each workload's by-hand command.
pub fn attach(case: &Case, ledger: &Ledger, nodes: &mut [JudgedNode]) {
    for hit in ledger.hits() {
        if let Some((subject, key)) = hit.subject.zip(hit.fact.as_ref()) {
            mark(nodes, subject, key, hit.severity.into());
            mark(nodes, subject.whole(), key, hit.severity.into());
        }
    }
    for (device, key, severity) in ledger.marked_devices() {
        mark(nodes, *device, key, (*severity).into());
    }

    let gaps: Vec<_> = ledger.gaps().collect();
    for on_one_node in gaps.chunk_by(|a, b| a.0.node == b.0.node) {
        for (subject, key, _) in on_one_node {
            mark(nodes, *subject, key, Verdict::Missing);
            mark(nodes, subject.whole(), key, Verdict::Missing);
        }
        nodes[on_one_node[0].0.node].incomplete = describe_gaps(case, on_one_node);
    }
    for (node, reason) in ledger.incomplete() {
        push_once(&mut nodes[*node].incomplete, reason.clone());
    }

    for set in case.rank_sets().filter(|set| set.workload.pid.is_some()) {
        let whole = set.first().whole();
        if let Some(index) = whole.workload_index() {
            nodes[whole.node].workloads[index].verify = Some(verify::loaded(case, whole));
        }
    }
}

/// Notes the facts that are at fault without being to blame, so that the odd node stands out in a table.
pub fn set_apart(background: &[&Hit], nodes: &mut [JudgedNode]) {
    for (subject, key) in background.iter().filter_map(|it| it.fact_of_its_whole()) {
        let node = &mut nodes[subject.node];
        match subject.workload_index() {
            Some(index) => node.workloads[index].background.insert(key.clone()),
            None => node.background.insert(key.clone()),
        };
    }
}

/// A workload shows what its golden asks of its first rank.
pub fn attach_expectations(case: &Case, standing: &Standing, nodes: &mut [JudgedNode]) {
    let expected = |subject| standing.expected(subject).cloned().unwrap_or_default();
    for host in case.hosts() {
        let node = &mut nodes[host.node];
        node.expected = expected(host);
        for (workload, set) in node.workloads.iter_mut().zip(case.rank_sets_on(host)) {
            workload.expected = expected(set.first());
        }
    }
}

/// Each group comes with its hosts or its workloads.
pub fn attach_peers(groups: Vec<(PeerGroup, Vec<Subject>)>, nodes: &mut [JudgedNode]) {
    for (group, members) in groups {
        let group = Arc::new(group);
        for member in members {
            let node = &mut nodes[member.node];
            match member.workload_index() {
                Some(index) => node.workloads[index].peers.push(group.clone()),
                None => node.peers.push(group.clone()),
            }
        }
    }
}

fn mark(nodes: &mut [JudgedNode], subject: Subject, key: &Key, verdict: Verdict) {
    let node = &mut nodes[subject.node];
    let verdicts = match subject.part {
        Part::Host => &mut node.verdicts,
        Part::Device(index) => {
            let devices = node.devices.len();
            node.device_verdicts.resize(devices, Verdicts::new());
            &mut node.device_verdicts[index]
        }
        Part::Workload(index) => &mut node.workloads[index].verdicts,
        Part::Process { workload, process } => {
            &mut node.workloads[workload].process_verdicts[process]
        }
    };
    if let Some(worst) = verdicts.get_mut(key) {
        *worst = verdict.max(*worst);
    } else {
        verdicts.insert(key.clone(), verdict);
    }
}

/// One line for each reason why needed facts are unknown, and one for each value that does not parse.
fn describe_gaps(case: &Case, gaps: &[(Subject, &Key, Gap)]) -> Vec<String> {
    let mut unknown: Vec<(&str, Vec<&str>)> = Vec::new();
    let mut unparsable = Vec::new();
    for (subject, key, gap) in gaps {
        let fact = case.facts(*subject).get(key);
        if let Gap::Unparsable(wanted) = gap {
            let value = fact.value().unwrap_or_default();
            let quoted: String = value.chars().take(QUOTED).collect();
            let line = format!("{key}: \"{quoted}\" is not {wanted}");
            push_once(&mut unparsable, line);
            continue;
        }
        let reason = match fact.origin() {
            Facts::NOT_STARTED if subject.is_process() => UNSET_BY_LAUNCHER,
            reason => reason,
        };
        match unknown.iter_mut().find(|(listed, _)| *listed == reason) {
            Some((_, keys)) => push_once(keys, key.as_str()),
            None => unknown.push((reason, vec![key.as_str()])),
        }
    }
    unknown.sort_by_key(|(_, keys)| !keys.contains(&DRIVER_VERSION.as_str()));
    let lines = unknown
        .iter()
        .map(|(reason, keys)| describe_unknown(reason, keys));
    lines.chain(unparsable).collect()
}

fn describe_unknown(reason: &str, keys: &[&str]) -> String {
    // Without its driver the node was not read at all, and naming facts would only hide the reason.
    if keys.contains(&DRIVER_VERSION.as_str()) && reason != Facts::NOT_COLLECTED {
        return reason.into();
    }
    if keys.len() <= NAMED {
        return format!("{}: {reason}", keys.join(", "));
    }
    let (named, more) = keys.split_at(NAMED - 1);
    format!("{} and {} more: {reason}", named.join(", "), more.len())
}

fn push_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
