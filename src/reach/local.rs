//! This machine.

use super::exchange::exchange;
use super::reaper::Supervised;
use super::{Cause, Failure, Reaper, Script};

pub async fn run(reaper: &Reaper, sudo: bool, script: &Script, output: &mut Vec<u8>) -> Result<(), Failure> {
    let words = super::shell::words(sudo);
    let cannot_start = |error: String| {
        Failure::new(
            if sudo { Cause::Sudo } else { Cause::Other },
            format!("local: cannot start {}: {error}", words[0]),
        )
    };
    let mut shell = Supervised(
        reaper.command(words[0]).args(&words[1..]).spawn().map_err(|error| cannot_start(error.to_string()))?,
    );
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (shell.0.stdin.take(), shell.0.stdout.take(), shell.0.stderr.take())
    else {
        return Err(cannot_start("it has no pipes".into()));
    };
    exchange(script, stdin, stdout, stderr, output).await.into_result("local")
}
