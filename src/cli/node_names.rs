//! `--nodes`: node sets, and files of them.

use std::collections::BTreeSet;
use std::path::Path;

use crate::input;
use crate::model::nodeset;

const MAX_HOST_FILE_BYTES: u64 = 16 << 20;

/// Each name once, in the order given.
pub fn read(sets: &[String]) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for set in sets {
        let before = names.len();
        match set.strip_prefix('@') {
            None => names.extend(checked(set).map_err(|error| {
                format!(
                    "--nodes {:?} is no node set: {error}",
                    set.chars().take(80).collect::<String>()
                )
            })?),
            Some(path) => {
                for (index, line) in input::read_text(Path::new(path), MAX_HOST_FILE_BYTES)
                    .map_err(|error| error.to_string())?
                    .lines()
                    .enumerate()
                {
                    // An MPI hostfile follows each name with settings, such as slots=8.
                    let words = line
                        .split('#')
                        .next()
                        .unwrap_or_default()
                        .split_whitespace()
                        .take_while(|word| !word.contains('='));
                    let set = words
                        .collect::<Vec<_>>()
                        .join(" ")
                        .replace(['"', '\''], "")
                        .replace(';', ",");
                    names.extend(checked(&set).map_err(|error| {
                        format!("{path}:{}: it is no node set: {error}", index + 1)
                    })?);
                    if names.len() > nodeset::MAX_NAMES {
                        return Err(format!(
                            "{path} is no node set: {}",
                            nodeset::Error::TooLarge
                        ));
                    }
                }
            }
        }
        if names.len() == before {
            return Err(format!(
                "--nodes {set:?} names no node; write a set as gpu-[0-15,20]"
            ));
        }
    }
    let mut seen = BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

fn checked(set: &str) -> Result<Vec<String>, String> {
    let names = nodeset::expand(set).map_err(|error| error.to_string())?;
    match names.iter().find(|name| !nodeset::is_host_name(name)) {
        Some(odd) => Err(format!(
            "{odd:?} is not a host name; use only letters, digits and . _ -, and do not start with -"
        )),
        None => Ok(names),
    }
}
