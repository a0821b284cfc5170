//! What comes from this machine: a file that a person saved, however their editor encoded it, a
//! program, or a variable.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use flate2::read::MultiGzDecoder;

use crate::model::text;

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} does not exist; check the path", .0.display())]
    Missing(PathBuf),
    #[error("{} is a folder; name a file in it", .0.display())]
    Folder(PathBuf),
    #[error("{} is larger than {}, the most that goldiff reads for it; check the path", path.display(), text::bytes(*limit))]
    TooLarge { path: PathBuf, limit: u64 },
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        path: PathBuf,
        cause: std::io::Error,
    },
}

/// The text of a file of at most `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> Result<String, Error> {
    read_bytes(path, limit).map(decode)
}

/// The same for a file that may have been packed with gzip, as its name then says. The limit holds
/// for its text too.
pub fn read_unpacked_text(path: &Path, limit: u64) -> Result<String, Error> {
    if path.extension().is_none_or(|it| it != "gz") {
        return read_text(path, limit);
    }
    unpack(&read_bytes(path, limit)?[..], limit).map_err(|cause| Error::Unreadable {
        path: path.into(),
        cause,
    })
}

/// All members of a gzip file count, since `gzip >>FILE` adds one.
pub fn unpack(packed: impl Read, limit: u64) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(packed)
        .take(limit + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        let cause = format!("it unpacks to more than {}", text::bytes(limit));
        return Err(std::io::Error::other(cause));
    }
    Ok(decode(bytes))
}

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let too_large = || Error::TooLarge {
        path: path.into(),
        limit,
    };
    let unreadable = |cause: std::io::Error| match cause.kind() {
        ErrorKind::NotFound => Error::Missing(path.into()),
        ErrorKind::IsADirectory => Error::Folder(path.into()),
        _ => Error::Unreadable {
            path: path.into(),
            cause,
        },
    };
    let file = File::open(path).map_err(unreadable)?;
    let length = file.metadata().map_err(unreadable)?.len();
    if length > limit {
        return Err(too_large());
    }
    // A pipe or a device states no length, so the read itself is limited too.
    let mut bytes = Vec::with_capacity(usize::try_from(length).map_err(|_| too_large())?);
    file.take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > limit {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}

/// A variable of goldiff's own environment. A blank one counts as not set.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

pub fn decode(bytes: Vec<u8>) -> String {
    // These files start with an ASCII character, which gives away UTF-16 that has no byte-order mark.
    let wide = match bytes[..] {
        [0, 1..=127, ..] => Some(UTF_16BE),
        [1..=127, 0, ..] => Some(UTF_16LE),
        _ => Encoding::for_bom(&bytes).map(|(encoding, _)| encoding),
    };
    let text = match wide {
        Some(encoding) => encoding.decode(&bytes).0.into_owned(),
        None => String::from_utf8(bytes)
            .unwrap_or_else(|error| WINDOWS_1252.decode(error.as_bytes()).0.into_owned()),
    };
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let text = "a = \"é\"\n";
        let wide = |text: &str, bytes: fn(u16) -> [u8; 2]| {
            text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
        };
        let marked = format!("\u{feff}{text}");
        for bytes in [
            marked.clone().into_bytes(),
            text.replace('\n', "\r\n").into_bytes(),
            b"a = \"\xe9\"\r".to_vec(),
            wide(&marked, u16::to_le_bytes),
            wide(&marked, u16::to_be_bytes),
            wide(text, u16::to_le_bytes),
            wide(text, u16::to_be_bytes),
        ] {
            assert_eq!(decode(bytes), text);
        }
    }

    #[test]
    fn a_packed_file_is_refused_past_the_limit_on_its_text() {
        let packed =
            || flate2::read::GzEncoder::new(&[b'a'; 2048][..], flate2::Compression::fast());
        assert_eq!(unpack(packed(), 2048).unwrap().len(), 2048);
        let error = unpack(packed(), 1024).unwrap_err();
        assert_eq!(error.to_string(), "it unpacks to more than 1 KiB");
    }

    #[test]
    fn an_endless_file_is_refused_at_the_limit() {
        assert!(
            read_text(Path::new("/dev/zero"), 1024)
                .unwrap_err()
                .to_string()
                .contains("larger than 1 KiB")
        );
    }
}
