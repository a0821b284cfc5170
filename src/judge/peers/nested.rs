//! A host's list of values, such as its MTUs, where hosts show different numbers of devices.
//!
//! No finding points at that number, since pods take devices away from a healthy host. Taking
//! devices away can only shorten the list, so any other difference is real.

use std::collections::BTreeSet;

use super::panel::{Outlier, Panel, Question};
use super::sides::Sides;
use crate::judge::subject::Subject;
use crate::model::catalog::{self, Compare};
use crate::model::{Key, Scope};

/// The hosts whose list is neither a part of the usual one, nor holds all of it.
pub fn outliers<'a>(
    panel: &Panel<'_, 'a>,
    hosts: &[Subject],
    question: Question,
) -> Vec<Outlier<'a>> {
    let Question { key, row } = question;
    let is_compared = |cause: &&Key| catalog::compare(Scope::Host, cause) != Compare::Never;
    let compared_causes: Vec<&Key> = row.follows.iter().copied().filter(is_compared).collect();
    if compared_causes.len() == row.follows.len() {
        return Vec::new();
    }
    let value_of = |host: Subject| panel.case.facts(host).value(key);
    let mut found = Vec::new();
    for set in panel.comparable(hosts, key, &compared_causes) {
        let sides = Sides::of(panel.case, &set, key);
        let is_odd = |outlier: &Outlier| {
            let own = value_of(outlier.subject);
            let clashes = |other| !are_nested(own, other);
            match outlier.majority {
                Some(majority) => clashes(majority.value),
                None => sides.iter().any(|(_, side)| clashes(value_of(side[0]))),
            }
        };
        let outliers = panel.outliers(&set, question, None);
        found.extend(outliers.into_iter().filter(is_odd));
    }
    found
}

fn are_nested(one: Option<&str>, other: Option<&str>) -> bool {
    let one = items(one);
    let other = items(other);
    one.is_subset(&other) || one.is_superset(&other)
}

fn items(list: Option<&str>) -> BTreeSet<&str> {
    list.into_iter().flat_map(|list| list.split(',')).collect()
}
