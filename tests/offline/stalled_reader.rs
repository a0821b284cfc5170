//! A reader of stdout that stops reading holds up neither `--out` nor a signal.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::support::{Report, goldiff, wait_until};

/// goldiff, with a pipe for stdout that is full already and is never read.
struct Stalled {
    child: Child,
    _reader: std::io::PipeReader,
}

impl Stalled {
    fn start(arguments: &str) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut filler = writer.try_clone().unwrap();
        std::thread::spawn(move || while filler.write_all(&[b' '; 4096]).is_ok() {});
        Self {
            child: goldiff(arguments).stdout(writer).spawn().unwrap(),
            _reader: reader,
        }
    }

    fn end_by(&mut self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child.id());
        let sent = Command::new("sh").args(["-c", &kill]).status().unwrap();
        assert!(sent.success());
        wait_until("the exit", || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().code().is_some());
    }
}

impl Drop for Stalled {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_watch_goes_on_writing_its_file_and_ends_on_a_signal() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("report.json");
    let mut watch = Stalled::start(&format!(
        "--orchestrator local --json --watch --refresh 0.1 --out {}",
        file.display()
    ));
    for _ in 0..3 {
        wait_until("another report", || std::fs::remove_file(&file).is_ok());
    }
    watch.end_by("TERM");
}

#[test]
fn a_single_report_reaches_its_file_and_a_signal_ends_the_wait_for_the_reader() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("report.json");
    let mut once = Stalled::start(&format!("--demo --json --out {}", file.display()));
    wait_until("the report", || file.exists());
    once.end_by("TERM");
}

#[test]
fn a_watch_whose_reader_has_gone_ends_by_itself() {
    let mut watch = goldiff("--orchestrator local --json --watch --refresh 0.1")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    let stdout = watch.stdout.take().unwrap();
    BufReader::new(stdout).read_line(&mut line).unwrap();
    assert!(Report::parse(&line).is_some());
    wait_until("the exit", || watch.try_wait().unwrap().is_some());
    assert_ne!(watch.wait().unwrap().code(), Some(2));
}
