//! Finds the files that `--golden` names, and follows `extends`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{EVERY_TYPE, Golden, Goldens, Layer, parse, qualified, shipped};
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
    builtin_at: Option<String>,
}

impl Loader {
    pub fn load(&self) -> Result<Goldens, String> {
        let mut chains: Vec<Chain> = Vec::new();
        if let Some((origin, text)) = self.unless_named.filter(|_| self.paths.is_empty()) {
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
                return Err(format!(
                    "{origin}:1: it names no machine type; add machine_type = \"a3-megagpu-8g\", a list, or \"*\""
                ));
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
                if let Some(first) = own.iter().find(|golden| golden.machine_type == *name) {
                    return Err(format!(
                        "{origin} and {} are both for {name}; keep one, or let one extend the other",
                        first.origin()
                    ));
                }
                own.push(chain.golden(name)?);
            }
        }
        Ok(Goldens { own })
    }

    fn chain(&self, path: &Path, mut files: Vec<PathBuf>) -> Result<Chain, String> {
        let (text, origin) = (
            input::read_text(path, MAX_FILE_BYTES)?,
            path.display().to_string(),
        );
        files.push(real_path(path));
        let parsed = if is_meant_as_json(path, &text) {
            qualified::parse(&origin, text, self.machine_type.as_deref())?
        } else {
            parse::parse(&origin, text, &self.checks)?
        };
        let mut chain = match &parsed.extends {
            Some((base, line)) if base != "builtin" => {
                let base = path.parent().unwrap_or(Path::new("")).join(base);
                if files.contains(&real_path(&base)) {
                    return Err(format!(
                        "{origin}:{line}: extends makes a loop, back to {}; remove one extends",
                        base.display()
                    ));
                } else if files.len() > MAX_EXTENDS {
                    return Err(format!(
                        "{origin}:{line}: extends goes more than {MAX_EXTENDS} files deep; merge some of them"
                    ));
                } else if !base.exists() {
                    return Err(format!(
                        "{origin}:{line}: {} does not exist; extends takes \"builtin\", or a path from this file",
                        base.display()
                    ));
                }
                self.chain(&base, files)?
            }
            builtin => {
                let builtin_at = builtin.as_ref().map(|(_, line)| format!("{origin}:{line}"));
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
    fn golden(&self, machine_type: &str) -> Result<Golden, String> {
        let mut layers = Vec::new();
        // The shipped goldens apply beside a "*" golden in any case.
        if let Some(at) = self
            .builtin_at
            .as_ref()
            .filter(|_| machine_type != EVERY_TYPE)
        {
            let Some(base) = super::shipped_for(machine_type) else {
                let nearest = text::nearest(
                    machine_type,
                    shipped::all()
                        .iter()
                        .map(|golden| golden.machine_type.as_str()),
                );
                let nearest = nearest.unwrap_or_default();
                return Err(format!(
                    "{at}: no golden is shipped for {machine_type}; remove extends, or did you mean {nearest:?}?"
                ));
            };
            layers.clone_from(&base.layers);
        }
        layers.extend(self.layers.iter().cloned());
        Ok(Golden {
            machine_type: machine_type.into(),
            layers,
        })
    }
}

/// Its name decides only for a file that is neither, and so whose error is given.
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
pub fn files_of(path: &Path) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = path
        .read_dir()
        .map_err(|error| format!("cannot list {}: {error}", path.display()))?;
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
        return Err(format!(
            "{} holds no *.toml file; `goldiff golden capture NODE` prints one to start from",
            path.display()
        ));
    }
    Ok(files)
}
