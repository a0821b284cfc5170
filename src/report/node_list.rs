//! Nodes as another program takes them: one folded set for clush and scontrol, or a name a line for kubectl.

use crate::model::{Report, nodeset};

/// The nodes that the causes blame.
pub fn at_fault(report: &Report) -> Vec<&str> {
    let blamed = report.causes.iter().flat_map(|cause| &cause.nodes);
    let mut names: Vec<&str> = blamed.map(String::as_str).collect();
    names.sort_by(|a, b| nodeset::natural_order(a, b));
    names.dedup();
    names
}

/// A saved report may call a node anything, and what a shell would expand or take for a flag must not reach one.
fn usable<'a>(names: &[&'a str]) -> impl Iterator<Item = &'a str> {
    names
        .iter()
        .copied()
        .filter(|name| nodeset::is_host_name(name))
}

/// No node is no text at all, so that `xargs -r` runs nothing.
pub fn folded(names: &[&str]) -> String {
    let set = nodeset::fold(usable(names));
    if set.is_empty() { set } else { set + "\n" }
}

pub fn one_a_line(names: &[&str]) -> String {
    usable(names).flat_map(|name| [name, "\n"]).collect()
}
