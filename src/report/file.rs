//! Writes a report to a file: all of it, or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::format::Format;
use crate::model::{Report, text};

#[derive(Clone, Debug)]
pub struct OutFile {
    path: PathBuf,
    format: Format,
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("its extension names no format; end it in .md, .json, .csv, .prom or .xml (JUnit)")]
    NoFormat,
    #[error("the folder {} does not exist; create it first", .0.display())]
    NoFolder(PathBuf),
    #[error(
        "cannot write {}: {}; any earlier file is as it was, so make room or choose another path",
        .path.display(),
        text::without_error_number(.error)
    )]
    Unwritable { path: PathBuf, error: io::Error },
}

impl OutFile {
    /// Checked before any node is read, so that a slip in the path costs no run.
    pub fn new(path: PathBuf) -> Result<Self, FileError> {
        let format = Format::of_file(&path).ok_or(FileError::NoFormat)?;
        let folder = folder_of(&path);
        if !folder.is_dir() {
            return Err(FileError::NoFolder(folder.into()));
        }
        Ok(Self { path, format })
    }

    pub fn in_full(&mut self) {
        self.format = self.format.in_full();
    }

    pub fn write(&self, report: &Report) -> Result<(), FileError> {
        self.write_parts(self.format.parts(report))
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn write_parts(&self, parts: impl Iterator<Item = String>) -> Result<(), FileError> {
        replace(&self.path, parts).map_err(|error| FileError::Unwritable {
            path: self.path.clone(),
            error,
        })
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn replace(path: &Path, mut parts: impl Iterator<Item = String>) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let earlier = path.metadata().ok();
    // A pipe or a device cannot be replaced.
    if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
        let mut pipe = File::create(path)?;
        return parts.try_for_each(|part| pipe.write_all(part.as_bytes()));
    }
    let permissions = earlier.map_or_else(
        || Permissions::from_mode(0o666),
        |earlier| earlier.permissions(),
    );
    let mut file = tempfile::Builder::new()
        .prefix(".goldiff-")
        .permissions(permissions)
        .tempfile_in(folder_of(&path))?;
    parts.try_for_each(|part| file.write_all(part.as_bytes()))?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
