//! `--nodes`: node sets, and files of them.

use std::collections::HashSet;
use std::path::Path;

use crate::input;
use crate::model::nodeset;

const MAX_HOST_FILE_BYTES: u64 = 16 << 20;
/// How many characters of a bad set a message repeats.
const QUOTED: usize = 80;

#[derive(Debug, thiserror::Error)]
pub enum NodesError {
    #[error("--nodes {set:?} is no node set: {cause}")]
    BadSet { set: String, cause: SetError },
    #[error("{path}:{line}: it is no node set: {cause}")]
    BadLine {
        path: String,
        line: usize,
        cause: SetError,
    },
    #[error("{path} is no node set: {}", nodeset::Error::TooLarge)]
    TooMany { path: String },
    #[error("--nodes {set:?} names no node; write a set as gpu-[0-15,20]")]
    Empty { set: String },
    #[error(transparent)]
    File(#[from] input::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum SetError {
    #[error(transparent)]
    Syntax(#[from] nodeset::Error),
    #[error(
        "{0:?} is not a host name; use only letters, digits and . _ -, and do not start with -"
    )]
    NotAHostName(String),
}

/// Each name once, in the order given.
pub fn read(sets: &[String]) -> Result<Vec<String>, NodesError> {
    let mut names = Vec::new();
    for set in sets {
        let before = names.len();
        if let Some(path) = set.strip_prefix('@') {
            add_file(path, &mut names)?;
        } else {
            let expanded = expand(set).map_err(|cause| NodesError::BadSet {
                set: set.chars().take(QUOTED).collect(),
                cause,
            })?;
            names.extend(expanded);
        }
        if names.len() == before {
            return Err(NodesError::Empty { set: set.clone() });
        }
    }
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

fn add_file(path: &str, names: &mut Vec<String>) -> Result<(), NodesError> {
    let text = input::read_text(Path::new(path), MAX_HOST_FILE_BYTES)?;
    for (index, line) in text.lines().enumerate() {
        let expanded = expand(&set_in(line)).map_err(|cause| NodesError::BadLine {
            path: path.into(),
            line: index + 1,
            cause,
        })?;
        names.extend(expanded);
        if names.len() > nodeset::MAX_NAMES {
            return Err(NodesError::TooMany { path: path.into() });
        }
    }
    Ok(())
}

/// The node set on one line of a host file.
fn set_in(line: &str) -> String {
    let before_comment = line.split('#').next().unwrap_or_default();
    // An MPI hostfile follows each name with settings, such as slots=8.
    let words: Vec<&str> = before_comment
        .split_whitespace()
        .take_while(|word| !word.contains('='))
        .collect();
    // A spreadsheet quotes its cells, and may separate them with semicolons.
    words.join(" ").replace(['"', '\''], "").replace(';', ",")
}

fn expand(set: &str) -> Result<Vec<String>, SetError> {
    let names = nodeset::expand(set)?;
    match names.iter().find(|name| !nodeset::is_host_name(name)) {
        Some(odd) => Err(SetError::NotAHostName(odd.clone())),
        None => Ok(names),
    }
}
