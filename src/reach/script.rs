//! What a route carries to a node, and what it brings back.

use crate::model::Failure;

/// A script for `sh -s`. Each run frames its output with a nonce of its own.
pub trait Script: Sync {
    /// The definitions, which are sent once to each shell.
    fn functions(&self) -> &str;

    /// The line that is sent for each run, without its line feed.
    fn call(&self, nonce: &str) -> String;

    /// Whether the script got as far as its first line.
    fn has_started(&self, nonce: &str, output: &[u8]) -> bool;

    /// Only this marker shows that the output is whole: a lost kubelet still reports success.
    fn end_marker(&self, nonce: &str) -> String;

    /// The most output that is accepted from one run.
    fn max_bytes(&self) -> usize;
}

/// What a script printed, whole or in part.
#[derive(Debug)]
pub struct Output {
    /// The nonce that frames `bytes`.
    pub nonce: String,
    pub bytes: Vec<u8>,
    /// Why the end is missing.
    pub cut_short: Option<Failure>,
    /// Why the script ran as an ordinary user, although sudo was asked for.
    pub without_root: Option<Failure>,
}

/// The output, or the failure if the script never started.
pub type Delivery = Result<Output, Failure>;

/// The last line of a run, for a shell that is not to stay. Such a shell exits by itself, and so
/// does not depend on being told that its input has ended.
pub const THEN_EXIT: &str = "; exit 0\n";

/// All that a new shell is sent to run the script once.
pub fn whole_text(script: &dyn Script, nonce: &str) -> String {
    format!("{}{}{THEN_EXIT}", script.functions(), script.call(nonce))
}

/// A tenant who knew the nonce could forge output, so it must be neither predictable nor part of a
/// command line.
pub fn new_nonce() -> String {
    let mut bytes = [0; 16];
    #[expect(
        clippy::expect_used,
        reason = "std's own hash maps panic first where the system has no random source"
    )]
    getrandom::fill(&mut bytes).expect("the system's random source failed");
    format!("goldiff{:032x}", u128::from_ne_bytes(bytes))
}

pub fn contains(bytes: &[u8], marker: &str) -> bool {
    bytes
        .windows(marker.len())
        .any(|window| window == marker.as_bytes())
}
