//! Finds the files that `--golden` names, and follows `extends`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::{Error, FileLine};
use super::goldens::Goldens;
use super::layer::{EVERY_TYPE, Golden, Layer};
use super::{parse, qualified, shipped};
use crate::input;
use crate::model::text;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_EXTENDS: usize = 16;

/// What it takes to load a run's goldens, and to load them again when one is saved.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    pub paths: Vec<PathBuf>,
    /// The name and text of a golden to use where no path is given.
    pub unless_named: Option<(&'static str, &'static str)>,
    /// Cluster Health Scanner's file does not name its type.
    pub machine_type: Option<String>,
    /// The ids that an `[[ignore]]` may name.
    pub checks: Vec<&'static str>,
}

/// A file with everything that it extends, lowest first.
struct Chain {
    machine_types: Vec<String>,
    layers: Vec<Arc<Layer>>,
    /// The real paths of its files, topmost first.
    files: Vec<PathBuf>,
    /// Where its lowest file asks for the shipped golden.
    builtin_at: Option<FileLine>,
}

impl Loader {
    pub fn load(&self) -> Result<Goldens, Error> {
        let mut chains: Vec<Chain> = Vec::new();
        if self.paths.is_empty()
            && let Some((origin, text)) = self.unless_named
        {
            let parsed = parse::parse(origin, text.into(), &self.checks)?;
            chains.push(Chain {
                machine_types: parsed.machine_types,
                layers: vec![Arc::new(parsed.layer)],
                files: vec![origin.into()],
                builtin_at: None,
            });
        }
        for path in &self.paths {
            for file in files_of(path)? {
                let chain = self.chain(&file, Vec::new())?;
                if !chains
                    .iter()
                    .any(|earlier| earlier.files[0] == chain.files[0])
                {
                    chains.push(chain);
                }
            }
        }
        let mut own: Vec<Golden> = Vec::new();
        for chain in &chains {
            let extenders: Vec<&Chain> = chains
                .iter()
                .filter(|other| other.files[1..].contains(&chain.files[0]))
                .collect();
            let origin = chain.layers.last().map_or("", |layer| &layer.origin);
            if chain.machine_types.is_empty() && extenders.is_empty() {
                return Err(Error::NoMachineType(origin.into()));
            }
            let types: BTreeSet<String> = chain
                .machine_types
                .iter()
                .map(|name| name.to_lowercase())
                .collect();
            // A base may lie in the same folder as the file that extends it.
            let is_taken_over = |name: &str| {
                extenders
                    .iter()
                    .flat_map(|other| &other.machine_types)
                    .any(|other| other.eq_ignore_ascii_case(name))
            };
            for name in types.iter().filter(|name| !is_taken_over(name)) {
                let mut golden = chain.golden(name)?;
                let Some(first) = own.iter_mut().find(|it| it.machine_type == *name) else {
                    own.push(golden);
                    continue;
                };
                if first.checks_anything() && golden.checks_anything() {
                    return Err(Error::TwoForOneType {
                        first: first.origin().into(),
                        second: origin.into(),
                        machine_type: name.clone(),
                    });
                }
                if golden.checks_anything() {
                    std::mem::swap(first, &mut golden);
                }
                first.join(golden);
            }
        }
        Ok(Goldens { own })
    }

    /// `files` are the real paths of the files that extend this one, topmost first.
    fn chain(&self, path: &Path, mut files: Vec<PathBuf>) -> Result<Chain, Error> {
        let text = input::read_text(path, MAX_FILE_BYTES)?;
        let origin = path.display().to_string();
        files.push(real_path(path));
        let parsed = if is_meant_as_json(path, &text) {
            qualified::parse(&origin, text, self.machine_type.as_deref())?
        } else {
            parse::parse(&origin, text, &self.checks)?
        };
        let mut chain = match &parsed.extends {
            Some((base, line)) if base != "builtin" => {
                let base = path.parent().unwrap_or(Path::new("")).join(base);
                let at = FileLine::new(&origin, *line);
                if files.contains(&real_path(&base)) {
                    return Err(Error::ExtendsItself { at, base });
                }
                if files.len() > MAX_EXTENDS {
                    return Err(Error::ExtendsTooDeep {
                        at,
                        limit: MAX_EXTENDS,
                    });
                }
                if !base.exists() {
                    return Err(Error::MissingBase { at, base });
                }
                self.chain(&base, files)?
            }
            builtin => {
                let builtin_at = builtin
                    .as_ref()
                    .map(|(_, line)| FileLine::new(&origin, *line));
                Chain {
                    machine_types: Vec::new(),
                    layers: Vec::new(),
                    files,
                    builtin_at,
                }
            }
        };
        if !parsed.machine_types.is_empty() {
            chain.machine_types = parsed.machine_types;
        }
        chain.layers.push(Arc::new(parsed.layer));
        Ok(chain)
    }
}

impl Chain {
    fn golden(&self, machine_type: &str) -> Result<Golden, Error> {
        let mut layers = Vec::new();
        // The shipped goldens apply beside a "*" golden in any case.
        if machine_type != EVERY_TYPE
            && let Some(at) = &self.builtin_at
        {
            let Some(base) = shipped::shipped_for(machine_type) else {
                let advice = text::suggestion(
                    machine_type,
                    shipped::all()
                        .iter()
                        .map(|golden| golden.machine_type.as_str()),
                    "remove extends, or see `goldiff golden list`",
                );
                return Err(Error::NotShipped {
                    at: at.clone(),
                    machine_type: machine_type.into(),
                    advice,
                });
            };
            layers.clone_from(&base.layers);
        }
        layers.extend(self.layers.iter().cloned());
        Ok(Golden {
            machine_type: machine_type.into(),
            layers,
            joined: Vec::new(),
        })
    }
}

/// The text decides. A file's name counts only where the text is neither JSON nor TOML, and then
/// chooses which parser's error the user sees.
fn is_meant_as_json(path: &Path, text: &str) -> bool {
    let is_toml = || toml::de::DeTable::parse(text).is_ok_and(|table| !table.get_ref().is_empty());
    text.trim_start().starts_with('{')
        || (path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
            && !is_toml())
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// The file itself, or a folder's `*.toml`.
pub fn files_of(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = path.read_dir().map_err(|cause| Error::UnlistableFolder {
        folder: path.into(),
        cause,
    })?;
    // Editors and macOS leave hidden twins beside a file.
    let is_golden = |file: &PathBuf| {
        file.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            && !file
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let mut files: Vec<PathBuf> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(is_golden)
        .collect();
    files.sort();
    if files.is_empty() {
        return Err(Error::EmptyFolder(path.into()));
    }
    Ok(files)
}
