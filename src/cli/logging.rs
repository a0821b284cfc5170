//! `-v` and `-vv`.

use std::fs::{self, File};
use std::path::PathBuf;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use super::state;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error(transparent)]
    NoHome(#[from] state::NoHome),
    #[error("cannot write {}: {cause}; set XDG_STATE_HOME", path.display())]
    Unwritable {
        path: PathBuf,
        cause: std::io::Error,
    },
}

pub fn to_stderr(verbosity: u8) {
    if verbosity > 0 {
        start(verbosity, BoxMakeWriter::new(std::io::stderr));
    }
}

/// For the screen, which leaves no room for stderr. Returns the file's path, if there is a log.
pub fn to_file(verbosity: u8) -> Result<Option<PathBuf>, LogError> {
    if verbosity == 0 {
        return Ok(None);
    }
    let folder = state::folder()?;
    let path = folder.join("goldiff.log");
    match fs::create_dir_all(folder).and_then(|()| File::create(&path)) {
        Ok(file) => start(verbosity, BoxMakeWriter::new(file)),
        Err(cause) => return Err(LogError::Unwritable { path, cause }),
    }
    Ok(Some(path))
}

fn start(verbosity: u8, writer: BoxMakeWriter) {
    let level = if verbosity > 1 {
        Level::DEBUG
    } else {
        Level::INFO
    };
    // The libraries' events are left out, since they can hold whole API objects, secrets included.
    let only_ours = Targets::new().with_target("goldiff", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(only_ours)
        .init();
}
