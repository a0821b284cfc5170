//! Where goldiff keeps its log and its history.

use std::path::PathBuf;

use crate::history::History;

#[derive(Debug, thiserror::Error)]
#[error("there is no home folder; set XDG_STATE_HOME")]
pub struct NoHome;

pub fn folder() -> Result<PathBuf, NoHome> {
    // The XDG specification says to ignore an empty or relative path.
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = || Some(std::env::home_dir()?.join(".local/state"));
    let state = named.filter(|it| it.is_absolute()).or_else(usual);
    Ok(state.ok_or(NoHome)?.join("goldiff"))
}

pub fn history() -> Result<History, NoHome> {
    Ok(History::at(folder()?.join("history")))
}
