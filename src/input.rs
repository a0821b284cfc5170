//! What comes from this machine's disk: a file that a person saved, however their editor encoded it, or a program.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::model::text;

/// The text of a file of at most `limit` bytes. The error names the file, the cause and the remedy.
pub fn read_text(path: &Path, limit: u64) -> Result<String, String> {
    let too_large = || {
        format!(
            "{} is larger than {}, the most that goldiff reads for it; check the path",
            path.display(),
            text::bytes(limit)
        )
    };
    let unreadable = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => format!("{} does not exist; check the path", path.display()),
        ErrorKind::IsADirectory => format!("{} is a folder; name a file in it", path.display()),
        _ => format!("cannot read {}: {error}", path.display()),
    };
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    file.take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > limit {
        Err(too_large())
    } else {
        Ok(decode(bytes))
    }
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

fn decode(bytes: Vec<u8>) -> String {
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
    fn an_endless_file_is_refused_at_the_limit() {
        assert!(
            read_text(Path::new("/dev/zero"), 1024)
                .unwrap_err()
                .contains("larger than 1 KiB")
        );
    }
}
