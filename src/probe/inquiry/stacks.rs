//! Python stacks, as py-spy prints them.

use serde::Deserialize;

use super::errand::{Errand, Printed};
use crate::model::inquiry::{Frame, Stack};
use crate::model::text::abridged;
use crate::probe::part::Part;

pub(super) const SCRIPT: &str = include_str!("stacks.sh");

/// Of a deeper stack, the innermost frames are kept.
const MOST_FRAMES: usize = 200;
const LONGEST_NAME: usize = 200;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoStack {
    #[error("it has no py-spy; install one here (pip install py-spy) or pass --py-spy FILE")]
    NoPySpy,
    #[error(
        "py-spy could not be put there: it needs mktemp, base64, and a folder such as /tmp that allows programs"
    )]
    NotSent,
    #[error(
        "py-spy may not attach; pass --sudo or --via debug-pod, or give the container SYS_PTRACE"
    )]
    Denied,
    #[error("py-spy failed: {0}")]
    Failed(String),
}

/// A pid that comes several times is read as often. `py_spy` is the program to send, in base64.
pub fn errand<'a>(pids: &[u32], is_in_container: bool, py_spy: Option<&'a str>) -> Errand<'a> {
    let place = if is_in_container { "container" } else { "host" };
    let errand = Errand::default().reading("stacks", SCRIPT);
    errand
        .list("pids", pids)
        .set("place", &place)
        .set("is_sent", &py_spy.is_some())
        .attach(py_spy)
}

/// The outcome of each read, with its pid.
pub type Stacks = Vec<(u32, Result<Stack, NoStack>)>;

pub fn parse(printed: &Printed) -> Result<Stacks, NoStack> {
    printed.read(|evidence| {
        if evidence.has(Part::NoPySpy) {
            return Err(NoStack::NoPySpy);
        }
        if evidence.has(Part::NotSent) {
            return Err(NoStack::NotSent);
        }
        let reads = evidence.all(Part::Stack).filter_map(|section| {
            let pid = section.argument.parse().ok()?;
            Some((pid, main_stack(&section.lines.join("\n"))))
        });
        Ok(reads.collect())
    })
}

#[derive(Deserialize)]
struct PythonThread {
    thread_name: Option<String>,
    /// The innermost first.
    frames: Vec<PythonFrame>,
}

#[derive(Deserialize)]
struct PythonFrame {
    name: String,
    filename: String,
    line: i64,
}

pub fn main_stack(output: &str) -> Result<Stack, NoStack> {
    // Warnings may stand before the list.
    let list = output.find("[\n").map_or(output, |start| &output[start..]);
    let Ok(threads) = serde_json::from_str::<Vec<PythonThread>>(list) else {
        return Err(failure(output));
    };
    let is_main = |it: &&PythonThread| it.thread_name.as_deref() == Some("MainThread");
    // Python lists its newest thread first.
    let main = threads.iter().find(is_main).or(threads.last());
    let frames = main.map_or(&[][..], |thread| &thread.frames);
    if frames.is_empty() {
        return Err(NoStack::Failed("the process runs no Python code".into()));
    }
    let frame = |it: &PythonFrame| {
        // Folders differ from node to node, and say more of a user's code than a report needs.
        let file = it.filename.rsplit('/').next().unwrap_or_default();
        Frame {
            function: abridged(&it.name, LONGEST_NAME).into(),
            file: abridged(file, LONGEST_NAME).into(),
            line: it.line.try_into().unwrap_or(0),
        }
    };
    Ok(frames.iter().take(MOST_FRAMES).rev().map(frame).collect())
}

fn failure(output: &str) -> NoStack {
    let said = output.to_lowercase();
    if said.contains("permission denied") || said.contains("not permitted") {
        return NoStack::Denied;
    }
    if output.starts_with("[\n") {
        return NoStack::Failed("its output was cut short, as any over 1 MB is".into());
    }
    let first = output.lines().next().unwrap_or("it printed nothing");
    NoStack::Failed(abridged(first, LONGEST_NAME).into())
}
