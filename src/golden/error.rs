//! Why a run's goldens cannot be loaded.

use std::fmt;
use std::path::PathBuf;

use crate::input;

/// A line of a golden's file.
#[derive(Clone, Debug)]
pub struct FileLine {
    pub origin: String,
    pub line: usize,
}

impl FileLine {
    pub fn new(origin: &str, line: usize) -> Self {
        Self {
            origin: origin.into(),
            line,
        }
    }
}

impl fmt::Display for FileLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.origin, self.line)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] input::Error),
    #[error("cannot list {}: {cause}", folder.display())]
    UnlistableFolder {
        folder: PathBuf,
        cause: std::io::Error,
    },
    #[error("{} holds no *.toml file; `goldiff golden capture NODE` prints one to start from", .0.display())]
    EmptyFolder(PathBuf),
    #[error("{at}: {cause}, in `{written}`; {remedy}")]
    NotToml {
        at: FileLine,
        cause: String,
        written: String,
        remedy: &'static str,
    },
    #[error("{at}: it is not valid JSON: {cause}; fetch the file again")]
    NotJson {
        at: FileLine,
        cause: serde_json::Error,
    },
    /// The file parses, but a key or a value in it is not understood.
    #[error("{at}: {message}")]
    Invalid { at: FileLine, message: String },
    #[error(
        "{0}:1: it names no machine type; add machine_type = \"a3-megagpu-8g\", a list, or \"*\""
    )]
    NoMachineType(String),
    /// Cluster Health Scanner's file takes its machine type from the command line, which gave none.
    #[error(
        "{0} does not say which machine type it is for; name it, as in `goldiff a3-megagpu-8g --golden {0}`"
    )]
    NoMachineTypeGiven(String),
    #[error(
        "{second} and {first} are both for {machine_type}; keep one, or let one extend the other"
    )]
    TwoForOneType {
        first: String,
        second: String,
        machine_type: String,
    },
    #[error("{at}: extends makes a loop, back to {}; remove one extends", base.display())]
    ExtendsItself { at: FileLine, base: PathBuf },
    #[error("{at}: extends goes more than {limit} files deep; merge some of them")]
    ExtendsTooDeep { at: FileLine, limit: usize },
    #[error("{at}: {} does not exist; extends takes \"builtin\", or a path from this file", base.display())]
    MissingBase { at: FileLine, base: PathBuf },
    #[error("{at}: no golden is shipped for {machine_type}; {advice}")]
    NotShipped {
        at: FileLine,
        machine_type: String,
        advice: String,
    },
}
