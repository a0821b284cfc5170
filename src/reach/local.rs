//! This machine.

use super::reaper::Supervised;
use super::{Failure, FailureKind, Reaper, Shell};

pub fn start_shell(reaper: &Reaper, sudo: bool) -> Result<Shell, Failure> {
    let words = super::shell::words(sudo);
    let mut child = reaper
        .command(words[0])
        .args(&words[1..])
        .spawn()
        .map_err(|error| {
            let cause = if sudo {
                FailureKind::Sudo
            } else {
                FailureKind::Other
            };
            Failure::new(cause, format!("local: cannot start {}: {error}", words[0]))
        })?;
    Shell::new(
        "local",
        child.stdin.take(),
        child.stdout.take(),
        child.stderr.take(),
        Supervised(child),
    )
}
