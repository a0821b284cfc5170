//! The real binary, without root, cluster or network.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod cloud_tpu;
mod command_line;
mod compatibility;
mod docs;
mod get;
mod kubernetes;
mod local;
mod stalled_reader;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod why;
