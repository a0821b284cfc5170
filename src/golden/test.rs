//! What a golden asks of one value.

use std::fmt;

use regex::Regex;

use crate::model::{Fact, Version};

/// Every part that is given must hold.
#[derive(Clone, Debug, Default)]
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

    fn accepts(&self, value: &str) -> bool {
        let is_the_value = |allowed: &String| {
            allowed == value || (self.ignores_case && allowed.eq_ignore_ascii_case(value))
        };
        (self.one_of.is_empty() || self.one_of.iter().any(is_the_value))
            && self.matches.as_ref().is_none_or(|(_, pattern)| pattern.is_match(value))
            // A per-device fact is in range only if every device is.
            && value.split([',', '|']).all(|item| self.is_in_range(item.trim()))
    }

    fn is_in_range(&self, value: &str) -> bool {
        let version = if value == "unlimited" {
            Some(Version::of(&[u64::MAX]))
        } else {
            Version::parse(value)
        };
        let compare = |bound: &str| Some(version.as_ref()?.cmp(&Version::parse(bound)?));
        self.min
            .as_deref()
            .is_none_or(|min| compare(min).is_some_and(std::cmp::Ordering::is_ge))
            && self
                .below
                .as_deref()
                .is_none_or(|below| compare(below).is_some_and(std::cmp::Ordering::is_lt))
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
