//! The POSIX sh probe, and the parsers from its output to data. The script gathers, and Rust
//! interprets. Nothing here does I/O.
//!
//! Each topic is a script beside its parser, and `topics` lists them all.

mod evidence;
mod gathered;
pub mod inquiry;
mod libraries;
mod part;
mod request;
mod script;
mod silences;
mod stat;
mod step;
#[cfg(test)]
mod tests;
mod topics;
mod values;
mod view;

pub use evidence::{MAX_BYTES, end_marker, has_started};
pub use request::Probe;
pub use script::FUNCTIONS;
pub use topics::with_their_needs;
pub use view::View;
