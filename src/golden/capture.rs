//! Writes a golden from a node that is known to be good.

use std::fmt::Write;

use jiff::Timestamp;

use crate::model::catalog::{self, Compare};
use crate::model::text::printable;
use crate::model::{Fact, Facts, Node, SCHEMA, Scope};

/// They agree within one job, and differ from job to job.
const OF_ONE_JOB: &[&str] = &[
    "image",
    "image.digest",
    "env.NCCL_COMM_ID",
    "env.NCCL_SOCKET_MAGIC",
    "env.MEGASCALE_COORDINATOR_ADDRESS",
    "env.MEGASCALE_NUM_SLICES",
];

pub fn capture(node: &Node, now: Timestamp) -> String {
    let mut golden = format!(
        "# Captured from {} on {}. Delete what you do not want to hold your nodes to.\nschema = {SCHEMA}\nmachine_type = {}\n",
        printable(&node.name),
        now.strftime("%F"),
        quoted(node.machine_type.as_deref().unwrap_or("*")),
    );
    // The host sees other interfaces while a pod has some.
    let host = lasting(Scope::Host, &node.facts).filter(|(key, _)| *key != "nic.mtu");
    write_table(&mut golden, "[host]", Scope::Host, host);

    if let Some((first, others)) = node.workloads.split_first() {
        let is_shared = |(key, fact): &(&str, &Fact)| {
            others
                .iter()
                .all(|other| other.facts.value(key) == fact.value())
        };
        let (variables, rest): (Vec<_>, Vec<_>) = lasting(Scope::Workload, &first.facts)
            .filter(is_shared)
            .partition(|(key, _)| key.starts_with("env."));
        golden.push_str(
            "\n# What this node's workloads have in common. It applies to every workload on this machine type.",
        );
        write_table(&mut golden, "[workload]", Scope::Workload, rest.into_iter());
        write_table(&mut golden, "[env]", Scope::Workload, variables.into_iter());
    }

    let unread = node.facts.iter().filter(|(key, fact)| {
        !fact.is_known() && catalog::compare(Scope::Host, key) != Compare::Never
    });
    let unread: Vec<&str> = unread.map(|(key, _)| key.as_str()).collect();
    if !unread.is_empty() {
        let _ = writeln!(
            golden,
            "\n# Not read, and so not captured: {}",
            unread.join(", ")
        );
    }
    golden
}

fn lasting(scope: Scope, facts: &Facts) -> impl Iterator<Item = (&str, &Fact)> {
    let mut facts: Vec<(&str, &Fact)> = facts
        .iter()
        .map(|(key, fact)| (key.as_str(), fact))
        .collect();
    facts.sort_by_key(|(key, _)| catalog::position(scope, key));
    facts.into_iter().filter(move |(key, fact)| {
        let is_stable = fact.value().is_some()
            && !crate::model::roll_up::ranks_disagree(fact)
            && !fact.is_predicted();
        let is_compared = matches!(
            catalog::compare(scope, key),
            Compare::Peers | Compare::MustMatch
        );
        is_stable
            && is_compared
            && !OF_ONE_JOB.contains(key)
            && catalog::canonical(scope, key).is_some()
    })
}

fn write_table<'a>(
    golden: &mut String,
    heading: &str,
    scope: Scope,
    facts: impl Iterator<Item = (&'a str, &'a Fact)>,
) {
    let _ = writeln!(golden, "\n{heading}");
    for (key, fact) in facts {
        let name = key
            .strip_prefix("env.")
            .map_or_else(|| quoted(key), String::from);
        let line = format!("{name} = {}", quoted(fact.value().unwrap_or_default()));
        let _ = match catalog::fixed_row(scope, key) {
            Some(spec) => writeln!(golden, "{line:<48} # {}", spec.about),
            None => writeln!(golden, "{line}"),
        };
    }
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if crate::model::text::is_unprintable(c) => format!("\\u{:04X}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
