//! The errands of `why`: each a script beside its parser, about processes that an audit has found.

pub mod activity;
pub mod dumps;
mod errand;
pub mod logs;
mod plain_pickle;
pub mod stacks;

pub use errand::{Errand, Printed};

/// Every script of an errand.
#[cfg(test)]
pub const SCRIPTS: [&str; 5] = [
    errand::SCRIPT,
    activity::SCRIPT,
    logs::SCRIPT,
    dumps::SCRIPT,
    stacks::SCRIPT,
];
