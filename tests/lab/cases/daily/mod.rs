//! What a team does every day. The recipes that end by themselves are run from `docs/recipes.md`.

mod alert;
mod ask;
mod gate;
mod remember;

use std::process::Command;

use crate::support::{BINARY, Finish, PROJECT, Run, environment};

pub const XID: &str = "NVRM: Xid (PCI:0000:07:00): 79, GPU has fallen off the bus.";

/// Runs the first block of commands under this heading, with `state` as its folder and its `XDG_STATE_HOME`.
fn recipe(heading: &str, state: &std::path::Path, changes: &[(&str, &str)]) -> Run {
    let manual = std::fs::read_to_string(format!("{PROJECT}/docs/recipes.md")).unwrap();
    let (_, section) = manual.split_once(&format!("## {heading}\n")).unwrap();
    let mut script = section
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("sh")
        .unwrap()
        .to_owned();
    for (written, meant) in changes {
        assert!(script.contains(written), "no {written} in {script}");
        script = script.replace(written, meant);
    }
    let folder = std::path::Path::new(BINARY).parent().unwrap().display();
    Command::new("bash")
        .args(["-c", &format!("PATH={folder}:$PATH\n{script}")])
        .env_clear()
        .envs(environment())
        .env("XDG_STATE_HOME", state)
        .current_dir(state)
        .finish()
}
