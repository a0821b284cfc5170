//! Parts of a user's goldens that are well-formed, and may still not check what their author meant.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::case::{Case, GoldensByType};
use super::ledger::Ledger;
use super::rules::near_miss;
use crate::golden::{EVERY_TYPE, Expectation, Golden, Goldens, shipped_for};
use crate::model::catalog::host::NODE_NAME;
use crate::model::check::GOLDEN;
use crate::model::{Family, Node, Version, machine_type};

pub fn note(case: &Case, goldens: &Goldens, in_use: &GoldensByType, ledger: &mut Ledger) {
    let types: BTreeSet<&str> = case
        .nodes
        .iter()
        .filter_map(|node| node.machine_type.as_deref())
        .collect();
    let of_types = goldens
        .list()
        .filter_map(|golden| misspelt_type(golden, &types));
    let blocks = in_use.values().flatten().flat_map(Golden::own_blocks);
    let tests = blocks.flat_map(|block| block.conditions.iter().chain(&block.expectations));
    let of_tests =
        tests.filter_map(|test| misspelt_variable(test).or_else(|| bound_with_a_tail(test)));
    let blocks = in_use.values().flatten().flat_map(Golden::own_blocks);
    let conditions = blocks.flat_map(|block| &block.conditions);
    let of_waves = conditions.filter_map(|it| wave_without_nodes(case, it));
    for doubt in of_types.chain(of_tests).chain(of_waves) {
        ledger.not_checked(GOLDEN, doubt, None);
    }
}

fn misspelt_type(golden: &Golden, types: &BTreeSet<&str>) -> Option<String> {
    let written = &golden.machine_type;
    let is_in_use = types
        .iter()
        .any(|name| machine_type::matches(written, name));
    if is_in_use || written == EVERY_TYPE || shipped_for(written).is_some() {
        return None;
    }
    let near = types
        .iter()
        .find(|name| strsim::osa_distance(&written.to_lowercase(), &name.to_lowercase()) <= 2)?;
    Some(format!(
        "{} is for {written}, which no node is; did you mean {near}?",
        golden.origin()
    ))
}

/// Such a golden still loads: the name may be newer than our list, or the golden may forbid that
/// very typo.
fn misspelt_variable(expectation: &Expectation) -> Option<String> {
    let name = expectation.key.name_in(Family::Variable)?;
    let meant = near_miss(name)?;
    Some(format!(
        "the golden names {name}, which NCCL is not known to read; did you mean {meant}?"
    ))
}

/// A node that checks itself is seldom a canary, so one alone tells nothing.
fn wave_without_nodes(case: &Case, condition: &Expectation) -> Option<String> {
    let Expectation { key, test, .. } = condition;
    let chooses_nodes = key == NODE_NAME || key.name_in(Family::Label).is_some();
    let is_left_out = |node: &Arc<Node>| test.passes(&node.fact(key)) == Some(false);
    (chooses_nodes && case.nodes.len() > 1 && case.nodes.iter().all(is_left_out))
        .then(|| format!("the golden's [[when]] on {key} chooses no node of this run"))
}

fn bound_with_a_tail(expectation: &Expectation) -> Option<String> {
    let mut bounds = expectation.test.min.iter().chain(&expectation.test.below);
    let bound =
        bounds.find(|bound| Version::has_tail(bound) && !expectation.test.counts_revision)?;
    Some(format!(
        "only the leading numbers of {}'s bound {bound} are compared; use one_of or matches for the rest",
        expectation.key
    ))
}
