//! What a golden asks of one value.

use std::cmp::Ordering;
use std::fmt;

use regex::Regex;

use crate::model::{Fact, Version};

/// Every part that is given must hold.
#[derive(Clone, Debug, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a property of its own"
)]
pub struct Test {
    /// `equals` is a list of one.
    pub one_of: Vec<String>,
    pub min: Option<String>,
    pub below: Option<String>,
    /// The pattern as it was written, and compiled to match a whole value.
    pub matches: Option<(String, Regex)>,
    pub absent: bool,
    pub if_present: bool,
    pub ignores_case: bool,
    /// The numbers after a `-` count in a range too, since a package's fixes often change only those.
    pub counts_revision: bool,
    /// The fact joins the values of a host's devices with commas.
    pub joins_devices: bool,
    /// Each device whose name does not match is tested, in place of the host's joined value.
    pub except_devices: Option<Regex>,
}

impl Test {
    pub fn equals(value: impl Into<String>) -> Self {
        Self {
            one_of: vec![value.into()],
            ..Self::default()
        }
    }

    /// Whether the fact passes. None while it is unknown.
    pub fn passes(&self, fact: &Fact) -> Option<bool> {
        match fact {
            Fact::Unknown { .. } => None,
            Fact::Absent { .. } => Some(self.absent || self.if_present),
            Fact::Present { value, .. } => Some(!self.absent && self.accepts(value)),
        }
    }

    /// The bound that a value of the fact has too few parts for. [`Self::passes`] lets that bound pass.
    pub fn undecided_bound(&self, fact: &Fact) -> Option<&str> {
        let value = fact.value()?;
        let is_undecided = |bound: &&String| {
            let mut versions = items(value).filter_map(Version::parse);
            Version::parse(bound)
                .is_some_and(|bound| versions.any(|version| version.against(&bound).is_none()))
        };
        let mut bounds = self.min.iter().chain(&self.below);
        bounds.find(is_undecided).map(String::as_str)
    }

    pub fn accepts(&self, value: &str) -> bool {
        let each_device_is_allowed =
            self.joins_devices && value.split(',').all(|item| self.allows(item));
        let pattern = self.matches.as_ref();
        (self.allows(value) || each_device_is_allowed)
            && pattern.is_none_or(|(_, pattern)| pattern.is_match(value))
            && items(value).all(|item| self.is_in_range(item))
    }

    fn allows(&self, value: &str) -> bool {
        let is_the_value = |allowed: &String| {
            allowed == value || (self.ignores_case && allowed.eq_ignore_ascii_case(value))
        };
        self.one_of.is_empty() || self.one_of.iter().any(is_the_value)
    }

    fn is_in_range(&self, value: &str) -> bool {
        let version = if value == "unlimited" {
            Some(Version::of(&[u64::MAX]))
        } else {
            Version::parse(value)
        };
        let keeps = |bound: &Option<String>, is_within: fn(Ordering) -> bool| {
            let Some(bound) = bound else { return true };
            if self.counts_revision && Version::has_tail(bound) {
                return Version::compare(value, bound).is_some_and(is_within);
            }
            let both = version.as_ref().zip(Version::parse(bound));
            both.is_some_and(|(version, bound)| version.against(&bound).is_none_or(is_within))
        };
        keeps(&self.min, Ordering::is_ge) && keeps(&self.below, Ordering::is_lt)
    }

    pub fn has_range(&self) -> bool {
        self.min.is_some() || self.below.is_some()
    }

    pub fn compares_text(&self) -> bool {
        !self.one_of.is_empty() || self.matches.is_some()
    }

    /// The one value that passes, if there is just one.
    pub fn only_value(&self) -> Option<&str> {
        if let [value] = &self.one_of[..] {
            Some(value)
        } else {
            None
        }
    }
}

/// A value that joins those of devices or ranks is in a range only if each of them is.
fn items(value: &str) -> impl Iterator<Item = &str> {
    value.split([',', '|']).map(str::trim)
}

impl fmt::Display for Test {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (!self.one_of.is_empty()).then(|| self.one_of.join(" or ")),
            self.min.as_ref().map(|min| format!(">={min}")),
            self.below.as_ref().map(|below| format!("<{below}")),
            self.matches
                .as_ref()
                .map(|(pattern, _)| format!("/{pattern}/")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        match (self.absent, parts.is_empty()) {
            (true, _) => out.write_str("absent"),
            (false, true) => out.write_str("present"),
            (false, false) => write!(
                out,
                "{}{}",
                parts.join(" "),
                if self.if_present { " if present" } else { "" }
            ),
        }
    }
}
