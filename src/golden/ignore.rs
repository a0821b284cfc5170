//! A waiver: which findings an `[[ignore]]` covers. In each name, `*` stands for any text and `?` for one character.

use std::collections::BTreeSet;

use jiff::civil::Date;
use wildmatch::WildMatch;

/// A part that is not given holds for everything.
#[derive(Clone, Debug, Default)]
pub struct Ignore {
    pub id: Option<WildMatch>,
    pub check: Option<WildMatch>,
    pub fact: Option<WildMatch>,
    pub nodes: Option<Nodes>,
    pub job: Option<String>,
    /// The last day, in UTC, on which it holds.
    pub until: Option<Date>,
    pub reason: String,
    /// Where it starts in its file.
    pub line: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Nodes {
    pub names: BTreeSet<String>,
    pub globs: Vec<WildMatch>,
}

impl Nodes {
    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name) || self.globs.iter().any(|glob| glob.matches(name))
    }
}
