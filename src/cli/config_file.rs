//! A team's defaults for flags, from `config.toml`. The file may set whatever a variable may.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Command};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::input;
use crate::model::text;

const MAX_BYTES: u64 = 1 << 20;
/// The settings whose values are paths. A relative one starts at the config file's folder.
const PATH_SETTINGS: &[&str] = &["golden", "ssh_config"];

/// Each `place` is `FILE:LINE`.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    File(#[from] input::Error),
    #[error("{place}: {message}; write it as key = \"value\"")]
    Syntax { place: String, message: String },
    #[error("{place}: {name:?} is no setting; {advice}")]
    UnknownSetting {
        place: String,
        name: String,
        advice: String,
    },
    #[error(
        "{place}: that is no value for {name}; see --{} in `goldiff help`",
        name.replace('_', "-")
    )]
    BadValue { place: String, name: String },
}

pub struct FlagDefault {
    /// The flag's id, as in `ssh_user`.
    pub name: String,
    pub values: Vec<String>,
}

/// The defaults for `command`'s flags. There are none if there is no config file.
pub fn defaults(command: &Command) -> Result<Vec<FlagDefault>, ConfigError> {
    match find() {
        Some(path) => read(&path, command),
        None => Ok(Vec::new()),
    }
}

pub fn is_settable(flag: &Arg) -> bool {
    flag.get_env().is_some()
}

/// A file that the user names must exist, but the usual one need not.
fn find() -> Option<PathBuf> {
    if let Some(named) = path_in("GOLDIFF_CONFIG") {
        return Some(named);
    }
    let folder = match path_in("XDG_CONFIG_HOME") {
        Some(folder) => folder,
        None => std::env::home_dir()?.join(".config"),
    };
    let usual = folder.join("goldiff/config.toml");
    usual.exists().then_some(usual)
}

fn path_in(variable: &str) -> Option<PathBuf> {
    let value = std::env::var_os(variable)?;
    (!value.is_empty()).then(|| value.into())
}

fn read(path: &Path, command: &Command) -> Result<Vec<FlagDefault>, ConfigError> {
    let text = input::read_text(path, MAX_BYTES)?;
    let place_of = |offset: usize| format!("{}:{}", path.display(), text::line_at(&text, offset));
    let table = DeTable::parse(&text).map_err(|error| ConfigError::Syntax {
        place: place_of(error.span().map_or(0, |span| span.start)),
        message: error.message().into(),
    })?;
    let settable = || command.get_arguments().filter(|flag| is_settable(flag));

    let mut defaults = Vec::new();
    for (key, value) in table.get_ref() {
        let place = place_of(key.span().start);
        let name = key.get_ref().replace('-', "_");
        let Some(flag) = settable().find(|flag| flag.get_id() == &name) else {
            let names = settable().map(|flag| flag.get_id().as_str());
            let all = "each flag for which `goldiff help` shows a variable is one";
            let advice = text::suggestion(&name, names, all);
            return Err(ConfigError::UnknownSetting {
                place,
                name,
                advice,
            });
        };
        let mut values = as_words(value, &text);
        if PATH_SETTINGS.contains(&name.as_str()) {
            for value in &mut values {
                *value = resolve(value, path).display().to_string();
            }
        }
        if !accepts(flag, &values) {
            return Err(ConfigError::BadValue { place, name });
        }
        defaults.push(FlagDefault { name, values });
    }
    Ok(defaults)
}

/// A TOML value, or each item of an array, as it would stand on a command line.
fn as_words(value: &Spanned<DeValue>, text: &str) -> Vec<String> {
    let as_word = |item: &Spanned<DeValue>| match item.get_ref().as_str() {
        Some(string) => string.to_owned(),
        None => text[item.span()].to_owned(),
    };
    match value.get_ref().as_array() {
        Some(items) => items.iter().map(as_word).collect(),
        None => vec![as_word(value)],
    }
}

fn resolve(written: &str, config_file: &Path) -> PathBuf {
    match (written.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => config_file.with_file_name(written),
    }
}

/// clap would blame a bad default on the command line, so each value is tried here first.
fn accepts(flag: &Arg, values: &[String]) -> bool {
    let may_repeat = matches!(flag.get_action(), ArgAction::Append);
    if values.len() != 1 && !may_repeat {
        return false;
    }
    let trial = Arg::new("value")
        .long("value")
        .value_parser(flag.get_value_parser().clone())
        .value_delimiter(flag.get_value_delimiter())
        .ignore_case(true);
    values.iter().all(|value| {
        Command::new("")
            .arg(trial.clone())
            .try_get_matches_from(["", &format!("--value={value}")])
            .is_ok()
    })
}
