//! Writes a golden from a node that is known to be good.

use std::fmt::Write;

use jiff::Timestamp;

use super::layer::EVERY_TYPE;
use crate::model::catalog::{self, Compare};
use crate::model::text::{is_unprintable, printable};
use crate::model::{Fact, Facts, Family, Key, Node, SCHEMA, Scope, environment, roll_up, secrets};

pub fn capture(node: &Node, now: Timestamp) -> String {
    let mut golden = format!(
        "# Captured from {} on {}. Delete what you do not want to hold your nodes to.\nschema = {SCHEMA}\nmachine_type = {}\n",
        printable(&node.name),
        now.strftime("%F"),
        quoted(node.machine_type.as_deref().unwrap_or(EVERY_TYPE)),
    );
    let host = lasting(Scope::Host, &node.facts)
        .filter(|(key, _)| !node.varies_with_its_pods(&catalog::row(Scope::Host, key)));
    write_table(&mut golden, "[host]", Scope::Host, host);

    if let Some((first, others)) = node.workloads.split_first() {
        let is_shared = |(key, fact): &(&Key, &Fact)| {
            others
                .iter()
                .all(|other| other.facts.value(key) == fact.value())
        };
        let (variables, rest): (Vec<_>, Vec<_>) = lasting(Scope::Workload, &first.facts)
            .filter(is_shared)
            .partition(|(key, _)| key.name_in(Family::Variable).is_some());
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
    let is_compared = matches!(row.compare, Compare::Peers | Compare::MustMatch);
    let can_be_written = catalog::canonical(scope, key).is_some();
    is_compared && !row.is_transient && can_be_written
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
            .map_or_else(|| quoted(key), String::from);
        let line = format!("{name} = {}", quoted(fact.value().unwrap_or_default()));
        let _ = match catalog::fixed_row(scope, key) {
            Some(row) => writeln!(golden, "{line:<48} # {}", row.about),
            None => writeln!(golden, "{line}"),
        };
    }
}

/// A TOML string on one printable line. The `toml` crate will not do: it escapes only ASCII's control
/// characters, and would print a node's bidirectional overrides and C1 controls as they are.
fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_unprintable(c) && c > '\u{ffff}' => format!("\\U{:08X}", u32::from(c)),
        _ if is_unprintable(c) => format!("\\u{:04X}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
