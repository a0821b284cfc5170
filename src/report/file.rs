//! Writes a report to a file: all of it, or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Format;
use crate::model::Report;

#[derive(Clone, Debug)]
pub struct OutFile {
    path: PathBuf,
    format: Format,
}

impl OutFile {
    /// Checked before any node is read, so that a slip in the path costs no run.
    pub fn new(path: PathBuf) -> Result<Self, String> {
        let format = Format::of_file(&path)
            .ok_or("its extension names no format; end it in .md, .json, .csv or .xml (JUnit)")?;
        if !folder_of(&path).is_dir() {
            return Err(format!(
                "the folder {} does not exist; create it first",
                folder_of(&path).display()
            ));
        }
        Ok(Self { path, format })
    }

    pub fn write(&self, report: &Report) -> Result<(), String> {
        replace(&self.path, &self.format.render(report)).map_err(|error| {
            let cause = error.to_string();
            format!(
                "cannot write {}: {}; any earlier file is as it was, so make room or choose another path",
                self.path.display(),
                cause.split(" (os error").next().unwrap_or_default()
            )
        })
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let earlier = path.metadata().ok();
    // A pipe or a device cannot be replaced.
    if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
        return fs::write(path, text);
    }
    let permissions = earlier.map_or_else(
        || Permissions::from_mode(0o666),
        |earlier| earlier.permissions(),
    );
    let mut file = tempfile::Builder::new()
        .prefix(".goldiff-")
        .permissions(permissions)
        .tempfile_in(folder_of(&path))?;
    file.as_file_mut().write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
