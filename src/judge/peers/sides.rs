//! The members of a group, by the value that they have.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::catalog::Compare;
use crate::model::{Family, Key, environment};

/// One text for all the ways to spell a value. None is absent.
pub type Meaning<'a> = Option<Cow<'a, str>>;

/// Each side lists its members in order.
pub struct Sides<'a>(BTreeMap<Meaning<'a>, Vec<Subject>>);

pub fn meaning<'a>(key: &Key, value: Option<&'a str>) -> Meaning<'a> {
    match key.name_in(Family::Variable) {
        Some(name) => environment::meaning(name, value),
        None => value.map(Into::into),
    }
}

impl<'a> Sides<'a> {
    pub fn of(case: &Case<'a>, members: &[Subject], key: &Key) -> Self {
        let mut sides: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
        for member in members {
            let value = case.facts(*member).value(key);
            sides.entry(meaning(key, value)).or_default().push(*member);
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
    pub fn differ_by_nature(&self, case: &Case, key: &Key, compare: Compare) -> bool {
        match compare {
            Compare::Peers if key.name_in(Family::Variable).is_some() => {
                !self.0.contains_key(&None)
                    && (self.follow_the_workload() || self.follow_the_rank(case))
            }
            Compare::Roughly => self.are_within_a_tenth(),
            _ => false,
        }
    }

    /// No two workloads share a value, as with a path that holds the host's name. Between only two
    /// workloads, that is no more than a difference.
    fn follow_the_workload(&self) -> bool {
        let mut workloads = HashSet::new();
        for side in self.0.values() {
            let whole = side[0].whole();
            if side.iter().any(|member| member.whole() != whole) {
                return false;
            }
            workloads.insert(whole);
        }
        workloads.len() > 2
    }

    /// Each rank's value is its own and holds its number, as a path for its dumps does.
    fn follow_the_rank(&self, case: &Case) -> bool {
        let holds_own_number = |(meaning, side): (&Meaning, &[Subject])| {
            let ([rank], Some(value)) = (side, meaning) else {
                return false;
            };
            let own = case.process(*rank).and_then(|process| process.rank);
            let mut numbers = value.split(|c: char| !c.is_ascii_digit());
            own.is_some_and(|own| numbers.any(|number| number.parse() == Ok(own)))
        };
        self.0.len() > 2 && self.iter().all(holds_own_number)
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
