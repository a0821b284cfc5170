//! `-v`.

use std::fs::{self, File};
use std::path::PathBuf;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

/// Under the screen, logs go to a file, whose path is returned.
pub fn start(verbosity: u8, has_screen: bool) -> Result<Option<PathBuf>, String> {
    if verbosity == 0 {
        return Ok(None);
    }
    let (writer, path) = if has_screen {
        let state = std::env::var_os("XDG_STATE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        let folder = state
            .ok_or("there is no home folder for the log; set XDG_STATE_HOME")?
            .join("goldiff");
        let path = folder.join("goldiff.log");
        let file = fs::create_dir_all(folder)
            .and_then(|()| File::create(&path))
            .map_err(|error| {
                format!(
                    "cannot write {}: {error}; set XDG_STATE_HOME",
                    path.display()
                )
            })?;
        (BoxMakeWriter::new(file), Some(path))
    } else {
        (BoxMakeWriter::new(std::io::stderr), None)
    };
    // Only our own events: the libraries' can hold whole API objects, secrets included.
    let ours = Targets::new().with_target(
        "goldiff",
        if verbosity > 1 {
            Level::DEBUG
        } else {
            Level::INFO
        },
    );
    tracing_subscriber::registry()
        .with(
            tracing_subscriber::fmt::layer()
                .with_writer(writer)
                .with_target(false),
        )
        .with(ours)
        .init();
    Ok(path)
}
