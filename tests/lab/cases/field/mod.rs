//! Faults from public reports, each beside its healthy twin. `tests/lab/field.sh` stages them.

mod readiness;
mod selection;
mod sickness;
mod start_up;

use crate::stage::{BOXES, Mend, fault, on};
use crate::support::{Report, audit, list, text};

const FUNCTIONS: &str = include_str!("../../field.sh");
const MEND: &str = "cd /; [ ! -e /run/case/undo ] || tac /run/case/undo | bash; rm -rf /run/case";
pub const ALL: &str = "box-0,box-1,box-2";

/// Runs `script`, which may call the functions of `field.sh`, on each of these boxes at once.
pub fn stage_on(nodes: &[&str], script: &str) -> Vec<Mend> {
    let mends = nodes.iter().map(|node| fault(node, ":", MEND)).collect();
    std::thread::scope(|scope| {
        for node in nodes {
            scope.spawn(move || on(node, &format!("{FUNCTIONS}\n{script}")));
        }
    });
    mends
}

pub fn stage(script: &str) -> Vec<Mend> {
    stage_on(&["box-0", "box-1", "box-2"], script)
}

/// Asserts that there is one cause, on these nodes and with these words, and returns the report.
#[track_caller]
pub fn assert_blames(script: &str, nodes: &str, subjects: &str, words: &str) -> Report {
    let _staged = stage(script);
    let report = audit(BOXES);
    let causes: Vec<_> = list(&report.0["causes"]).collect();
    let [cause] = causes[..] else {
        panic!("{script}: {causes:#?}");
    };
    let blamed: Vec<&str> = list(&cause["nodes"]).map(text).collect();
    assert_eq!(
        (blamed.join(",").as_str(), report.blames(blamed[0]).as_str()),
        (nodes, subjects),
        "{cause:#}"
    );
    assert!(text(&cause["summary"]).contains(words), "{cause:#}");
    assert_eq!(report.0["exit_code"], 1);
    report
}

#[track_caller]
pub fn assert_silent(script: &str) -> Report {
    let _staged = stage(script);
    let report = audit(BOXES);
    assert_eq!(
        report.0["exit_code"],
        0,
        "{script}: {:#} {}",
        report.0["causes"],
        report.statuses()
    );
    report
}
