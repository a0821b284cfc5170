//! Parts of a user's goldens that are well-formed, and may still not check what their author meant.

use std::collections::BTreeSet;

use super::golden::CHECK;
use super::ledger::Ledger;
use super::rules::near_miss;
use crate::golden::{EVERY_TYPE, Expectation, Golden, Goldens, shipped_for};
use crate::model::{Version, machine_type};

pub fn note<'a>(ledger: &mut Ledger, goldens: &Goldens, in_use: impl Iterator<Item = &'a Golden>) {
    let types: BTreeSet<&str> = ledger
        .snapshot
        .nodes
        .iter()
        .filter_map(|node| node.machine_type.as_deref())
        .collect();
    let of_types = goldens
        .list()
        .filter_map(|golden| misspelt_type(golden, &types));
    let blocks = in_use.flat_map(Golden::own_blocks);
    let tests = blocks.flat_map(|block| block.conditions.iter().chain(&block.expectations));
    for doubt in of_types
        .chain(tests.filter_map(|test| misspelt_variable(test).or_else(|| bound_with_a_tail(test))))
    {
        ledger.not_checked(CHECK, doubt, None);
    }
}

fn misspelt_type(golden: &Golden, types: &BTreeSet<&str>) -> Option<String> {
    let written = &golden.machine_type;
    if written == EVERY_TYPE
        || shipped_for(written).is_some()
        || types
            .iter()
            .any(|name| machine_type::matches(written, name))
    {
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

/// It is not refused: the name may be newer than our list, or the golden may forbid that very typo.
fn misspelt_variable(test: &Expectation) -> Option<String> {
    let name = test.key.strip_prefix("env.")?;
    Some(format!(
        "the golden names {name}, which NCCL is not known to read; did you mean {}?",
        near_miss(name)?
    ))
}

fn bound_with_a_tail(test: &Expectation) -> Option<String> {
    let bound = test
        .test
        .min
        .iter()
        .chain(&test.test.below)
        .find(|bound| Version::has_tail(bound))?;
    Some(format!(
        "only the leading numbers of {}'s bound {bound} are compared; use one_of or matches for the rest",
        test.key
    ))
}
