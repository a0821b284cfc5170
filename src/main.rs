//! goldiff finds the GPU or TPU node that differs from its golden config or from its peers.
//!
//! ```text
//!  discover ──► reach ──► probe ──► fleet ──► judge ──► report   (--once, --json)
//!  who is there  run a     bytes to  one       findings └─► tui  (the same report, live)
//!                script    data      snapshot
//!  └────────── audit: what to read when ──────────┘
//! ```
//!
//! `model` is the plain data that they pass along, `golden` loads what the judge compares with, and `cli` wires them up.

mod audit;
mod cli;
mod discover;
mod fleet;
#[cfg(test)]
mod fuzz;
mod golden;
mod history;
mod input;
mod judge;
mod model;
mod parallel;
mod probe;
mod reach;
mod report;
mod signals;
#[cfg(test)]
mod testing;
mod tui;

/// A large fleet is millions of short strings, on which the system's allocator spends a fifth of a run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    reach::become_program_if_asked().unwrap_or_else(cli::main)
}
