//! Writes a golden from a node that is known to be good.

use std::collections::BTreeSet;
use std::fmt::Write;

use jiff::Timestamp;

use super::layer::EVERY_TYPE;
use super::shipped::shipped_for;
use crate::model::catalog::{self, Compare};
use crate::model::text::{printable, some_of, toml_string};
use crate::model::{Fact, Facts, Family, Key, Node, SCHEMA, Scope, environment, roll_up, secrets};

/// `faulty` are the facts, of the host or its workloads, on which the node has findings.
pub fn capture(node: &Node, faulty: &BTreeSet<(Scope, Key)>, now: Timestamp) -> String {
    let machine_type = node.machine_type.as_deref();
    let mut golden = format!(
        "# Captured from {} on {}. Delete what you do not want to hold your nodes to.\n# It was not compared with its peers, so a value in which it alone differs is here too.\nschema = {SCHEMA}\nmachine_type = {}\n",
        printable(&node.name),
        now.strftime("%F"),
        toml_string(machine_type.unwrap_or(EVERY_TYPE)),
    );
    if machine_type.and_then(shipped_for).is_some() {
        golden.push_str("extends = \"builtin\"\n");
    }
    let is_sound = |scope, key: &Key| !faulty.contains(&(scope, key.clone()));
    let host = lasting(Scope::Host, &node.facts).filter(|(key, _)| {
        is_sound(Scope::Host, key) && !node.varies_with_its_pods(&catalog::row(Scope::Host, key))
    });
    write_table(&mut golden, "[host]", Scope::Host, host);

    if let Some((first, others)) = node.workloads.split_first() {
        let is_shared = |(key, fact): &(&Key, &Fact)| {
            others
                .iter()
                .all(|other| other.facts.value(key) == fact.value())
        };
        let (variables, rest): (Vec<_>, Vec<_>) = lasting(Scope::Workload, &first.facts)
            .filter(is_shared)
            .filter(|(key, _)| is_sound(Scope::Workload, key))
            .partition(|(key, _)| key.name_in(Family::Variable).is_some());
        golden.push_str(
            "\n# What this node's workloads have in common. It applies to every workload on this machine type.",
        );
        write_table(&mut golden, "[workload]", Scope::Workload, rest.into_iter());
        write_table(&mut golden, "[env]", Scope::Workload, variables.into_iter());
    }

    if !faulty.is_empty() {
        let keys = printable(&some_of(faulty.iter().map(|(_, key)| key.as_str()))).into_owned();
        let _ = writeln!(
            golden,
            "\n# Part of a finding on this node, and so not captured: {keys}"
        );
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

/// The facts that other nodes can be held to, in the order that lists show them.
fn lasting(scope: Scope, facts: &Facts) -> impl Iterator<Item = (&Key, &Fact)> {
    let mut facts: Vec<(&Key, &Fact)> = facts
        .iter()
        .filter(|(key, fact)| is_lasting_key(scope, key) && is_one_observed_value(fact))
        .filter(|(key, fact)| !links_a_service(key, fact))
        .collect();
    facts.sort_by_key(|(key, _)| catalog::position(scope, key));
    facts.into_iter()
}

fn is_lasting_key(scope: Scope, key: &Key) -> bool {
    let row = catalog::row(scope, key);
    let can_be_written = catalog::canonical(scope, key).is_some();
    // That a module is loaded does not follow from anything, though its version may.
    let is_implied = row.is_implied && key.name_in(Family::Module).is_none();
    row.is_compared_exactly()
        && !row.is_transient
        && !is_implied
        && !row.is_unused
        && can_be_written
}

fn links_a_service(key: &Key, fact: &Fact) -> bool {
    let variable = key.name_in(Family::Variable).zip(fact.value());
    variable.is_some_and(|(name, value)| environment::links_a_service(name, value))
}

/// A masked value is not the node's real one, and would match whatever secret another node has there.
fn is_one_observed_value(fact: &Fact) -> bool {
    let is_whole = fact.value().is_some_and(|value| !secrets::is_masked(value));
    is_whole && !fact.is_predicted() && !roll_up::ranks_disagree(fact)
}

fn write_table<'a>(
    golden: &mut String,
    heading: &str,
    scope: Scope,
    facts: impl Iterator<Item = (&'a Key, &'a Fact)>,
) {
    let _ = writeln!(golden, "\n{heading}");
    for (key, fact) in facts {
        let name = key
            .name_in(Family::Variable)
            .map_or_else(|| toml_string(key), String::from);
        let line = if catalog::row(scope, key).is_implied {
            format!("{name} = {{ present = true }}")
        } else {
            format!("{name} = {}", toml_string(fact.value().unwrap_or_default()))
        };
        let _ = match catalog::fixed_row(scope, key) {
            Some(row) => writeln!(golden, "{line:<48} # {}", row.about),
            None => writeln!(golden, "{line}"),
        };
    }
}
