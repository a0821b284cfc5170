//! Writes to stdout, stderr and the files of `--out`.

use std::io::{self, ErrorKind, Write};

use crate::model::Report;
use crate::model::text::printable;
use crate::report::file::{FileError, OutFile};

#[derive(Debug, thiserror::Error)]
#[error("cannot write to stdout: {0}; make room where it goes")]
pub struct StdoutError(io::Error);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Printed {
    Whole,
    /// The reader has closed the pipe, as `head` does. That is not an error.
    ToNobody,
}

/// Makes no more parts once nobody reads them.
pub fn print_parts(parts: impl Iterator<Item = String>) -> Result<Printed, StdoutError> {
    for part in parts {
        if print(&part)? == Printed::ToNobody {
            return Ok(Printed::ToNobody);
        }
    }
    Ok(Printed::Whole)
}

pub fn print(text: &str) -> Result<Printed, StdoutError> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Ok(()) => Ok(Printed::Whole),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Printed::ToNobody),
        Err(error) => Err(StdoutError(error)),
    }
}

/// Tries every file, and returns the first failure.
pub fn save(report: &Report, files: &[OutFile]) -> Result<(), FileError> {
    let results: Vec<_> = files.iter().map(|file| file.write(report)).collect();
    results.into_iter().collect()
}

/// Writes one line to stderr. A closed stderr is no reason to fail.
pub fn note(message: &str) {
    let _ = writeln!(io::stderr(), "goldiff: {}", printable(message));
}
