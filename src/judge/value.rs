//! What a fact's value can be trusted for.

use jiff::Timestamp;

use super::subject::Subject;
use crate::model::catalog::{self, Kind};
use crate::model::{Fact, Facts, Family, Key, Version, roll_up};

/// The version of a kernel module that states none.
pub const NO_VERSION: &str = "loaded";

static UNSET: Fact = Fact::Absent {
    source: String::new(),
    predicted: true,
};

/// What a present value should have been, such as `a version`, if it does not fit its row's kind.
pub fn misfit(subject: Subject, key: &Key, fact: &Fact) -> Option<&'static str> {
    let value = fact.value()?;
    // Every variable is text, and its row is the slowest to look up.
    if key.name_in(Family::Variable).is_some() {
        return None;
    }
    let kind = catalog::row(subject.scope(), key).kind;
    if subject.may_join_ranks() {
        let mut values = roll_up::values_of_ranks(value).flatten();
        values.find_map(|value| misfit_of_kind(kind, value))
    } else {
        misfit_of_kind(kind, value)
    }
}

pub fn misfit_of_kind(kind: Kind, value: &str) -> Option<&'static str> {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    let (fits, wanted) = match kind {
        Kind::Text | Kind::TextInAnyCase | Kind::List => return None,
        Kind::Version => (
            value == NO_VERSION || Version::parse(value).is_some(),
            "a version",
        ),
        Kind::Number | Kind::Abi => (is_number(value), "a number"),
        Kind::Bytes => (value == "unlimited" || is_number(value), "a size"),
        Kind::Flag => (matches!(value, "true" | "false"), "true or false"),
        Kind::Numbers => (value.split(',').all(is_number), "a list of numbers"),
        Kind::Time => (value.parse::<Timestamp>().is_ok(), "a time"),
    };
    if fits { None } else { Some(wanted) }
}

/// A running rank whose title hides its environment shows its launcher's variables. One that the
/// launcher lacks is unknown, but since the rank has started, it is predicted to be unset.
pub fn in_running_rank(fact: &Fact) -> &Fact {
    if !fact.is_known() && fact.origin() == Facts::NOT_STARTED {
        &UNSET
    } else {
        fact
    }
}

/// A value as a sentence shows it.
pub fn shown(value: Option<&str>) -> &str {
    match value {
        None => "absent",
        Some("") => "empty",
        Some(value) => value,
    }
}
