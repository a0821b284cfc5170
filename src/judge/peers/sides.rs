//! The members of a group, by the value that they have.

use std::collections::BTreeMap;

use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::Key;
use crate::model::catalog::Compare;
use crate::model::spelling::{Meaning, meaning};

/// Each side lists its members in order.
pub struct Sides<'a>(BTreeMap<Meaning<'a>, Vec<Subject>>);

impl<'a> Sides<'a> {
    pub fn of(case: &Case<'a>, members: &[Subject], key: &Key) -> Self {
        let mut sides: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
        // Most neighbours have one spelling, whose meaning is then worked out once.
        let value = |member: &Subject| case.facts(*member).value(key);
        for alike in members.chunk_by(|a, b| value(a) == value(b)) {
            let side = sides.entry(meaning(key, value(&alike[0]))).or_default();
            side.extend(alike);
        }
        Self(sides)
    }

    pub fn differ(&self) -> bool {
        self.0.len() > 1
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Meaning<'a>, &[Subject])> {
        self.0.iter().map(|(meaning, side)| (meaning, &side[..]))
    }

    pub fn with(&self, meaning: &Meaning<'a>) -> &[Subject] {
        self.0.get(meaning).map_or(&[], Vec::as_slice)
    }

    /// The one side that is larger than every other.
    pub fn largest(&self) -> Option<(&Meaning<'a>, &[Subject])> {
        let largest = self.iter().max_by_key(|(_, side)| side.len())?;
        let of_that_size = self
            .iter()
            .filter(|(_, side)| side.len() == largest.1.len());
        (of_that_size.count() == 1).then_some(largest)
    }

    pub fn smallest(&self) -> &[Subject] {
        let sides = self.0.values();
        sides
            .min_by_key(|side| side.len())
            .map_or(&[], Vec::as_slice)
    }

    /// Whether these sides are what a healthy group looks like.
    pub fn differ_by_nature(&self, compare: Compare) -> bool {
        compare == Compare::Roughly && self.are_within_a_tenth()
    }

    fn are_within_a_tenth(&self) -> bool {
        let amount = |meaning: &Meaning| meaning.as_ref()?.parse::<u64>().ok();
        let Some(amounts) = self.0.keys().map(amount).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let least = amounts.iter().min().unwrap_or(&0);
        let most = amounts.iter().max().unwrap_or(&0);
        most - least <= most / 10
    }
}
