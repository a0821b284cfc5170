//! The ids of the checks that are not rules.

pub const GOLDEN: &str = "golden";
pub const PEERS: &str = "peers";
pub const BASELINE: &str = "baseline";
/// It has no findings, and only lists what was not read.
pub const FACTS: &str = "facts";

pub fn is_rule(check: &str) -> bool {
    !matches!(check, GOLDEN | PEERS | BASELINE | FACTS)
}

/// The checks that speak of single facts.
pub const WITNESSES: [&str; 3] = [GOLDEN, PEERS, BASELINE];
