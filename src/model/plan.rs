//! The facts to read beyond the usual ones, because a golden names them.

use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadPlan {
    keys: BTreeSet<String>,
}

impl ReadPlan {
    /// The names wanted in one open family, such as `env.`.
    pub fn names<'a>(&'a self, family: &'a str) -> impl Iterator<Item = &'a str> {
        self.keys
            .iter()
            .filter_map(move |key| key.strip_prefix(family))
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.keys.is_superset(&other.keys)
    }
}

impl<'a> FromIterator<&'a str> for ReadPlan {
    /// Keeps only well-formed keys of open families: these names go into the probe's text.
    fn from_iter<I: IntoIterator<Item = &'a str>>(keys: I) -> Self {
        Self {
            keys: keys
                .into_iter()
                .filter_map(super::catalog::open_key)
                .collect(),
        }
    }
}
