//! What one kind of evidence says about a job, and whom it blames.

use crate::model::inquiry::Watched;
use crate::model::{Severity, nodeset, text};

/// A longer set of ranks is counted instead.
const LONGEST_SET: usize = 60;

/// Each has a rule of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Missing,
    Stopped,
    Stalled,
    Diverged,
    DiedFirst,
    JobStalled,
}

#[derive(Clone, Debug)]
pub struct Accusation {
    pub trouble: Trouble,
    pub severity: Severity,
    pub message: String,
    pub fix: String,
    pub ranks: Vec<u32>,
    pub places: Vec<Place>,
}

/// A node, or a process that still runs on it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub node: String,
    /// Its workload's id and its pid.
    pub process: Option<(String, u32)>,
}

impl Place {
    pub fn of(rank: &Watched) -> Self {
        Self {
            node: rank.node.clone(),
            process: Some((rank.workload.clone(), rank.pid)),
        }
    }
}

impl Accusation {
    /// It blames nobody yet.
    pub fn new(trouble: Trouble, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            trouble,
            severity: Severity::Error,
            message: message.into(),
            fix: fix.into(),
            ranks: Vec::new(),
            places: Vec::new(),
        }
    }

    pub fn against(mut self, ranks: &[&Watched]) -> Self {
        self.ranks.extend(ranks.iter().filter_map(|it| it.rank));
        self.places.extend(ranks.iter().map(|it| Place::of(it)));
        self
    }

    pub fn against_numbers<'a>(
        mut self,
        ranks: &[u32],
        nodes: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        self.ranks.extend(ranks);
        self.places.extend(nodes.into_iter().map(|node| Place {
            node: node.into(),
            process: None,
        }));
        self.places.sort();
        self.places.dedup();
        self
    }

    pub fn blames_someone(&self) -> bool {
        !self.ranks.is_empty() || !self.places.is_empty()
    }
}

/// `rank 3`, `ranks 2-3` or `512 ranks`.
pub fn numbered(ranks: &[u32]) -> String {
    let set = nodeset::ranges(ranks);
    match ranks {
        [_] => format!("rank {set}"),
        _ if set.len() <= LONGEST_SET => format!("ranks {set}"),
        _ => text::count(ranks.len(), "rank"),
    }
}

/// The same for ranks that may have no number.
pub fn named(ranks: &[&Watched]) -> String {
    let numbers: Option<Vec<u32>> = ranks.iter().map(|it| it.rank).collect();
    match (numbers, ranks) {
        (Some(numbers), _) => numbered(&numbers),
        (None, [only]) => format!("the rank with pid {}", only.pid),
        (None, _) => text::count(ranks.len(), "rank"),
    }
}

/// `is` for one rank, and `are` for several.
pub fn is_or_are(count: usize) -> &'static str {
    if count == 1 { "is" } else { "are" }
}

/// `the other rank is`, or `the other 5 are`.
pub fn the_others_are(count: usize) -> String {
    match count {
        1 => "the other rank is".into(),
        _ => format!("the other {count} are"),
    }
}
