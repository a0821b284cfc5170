//! Parses the command line over a team's defaults. A flag wins over a `GOLDIFF_` variable, and that over the config file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory, FromArgMatches};
use toml::de::{DeTable, DeValue};

use super::arguments::Arguments;
use crate::input;
use crate::model::text;

const PATH_KEYS: &[&str] = &["golden", "ssh_config"];

pub fn parse(words: Vec<OsString>) -> Result<Arguments, String> {
    let mut command = Arguments::command();
    let as_plugin = words
        .first()
        .and_then(|program| Path::new(program).file_name())
        .is_some_and(|name| name == "kubectl-goldiff");
    if as_plugin {
        command = command.bin_name("kubectl goldiff");
    }
    let words = subcommand_first(&command, words);
    for (key, values) in file()
        .map(|path| read(&path, &command))
        .transpose()?
        .unwrap_or_default()
    {
        command = with_default(command, &key, &values);
    }
    Arguments::from_arg_matches(&command.get_matches_from(words)).map_err(|error| error.to_string())
}

fn file() -> Option<PathBuf> {
    let named = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let usual = || {
        Some(
            named("XDG_CONFIG_HOME")
                .or_else(|| Some(std::env::home_dir()?.join(".config")))?
                .join("goldiff/config.toml"),
        )
    };
    named("GOLDIFF_CONFIG").or_else(|| usual().filter(|path| path.exists()))
}

/// The file may set whatever a variable may.
fn read(path: &Path, command: &Command) -> Result<Vec<(String, Vec<String>)>, String> {
    let text = input::read_text(path, 1 << 20).map_err(|error| error.to_string())?;
    let at = |offset: usize| format!("{}:{}", path.display(), text::line_at(&text, offset));
    let table = DeTable::parse(&text).map_err(|error| {
        format!(
            "{}: {}; write it as key = \"value\"",
            at(error.span().map_or(0, |span| span.start)),
            error.message()
        )
    })?;
    let settable: Vec<&clap::Arg> = command
        .get_arguments()
        .filter(|argument| argument.get_env().is_some())
        .collect();
    let mut defaults = Vec::new();
    for (key, value) in table.get_ref() {
        let (place, name) = (at(key.span().start), key.get_ref().replace('-', "_"));
        let Some(argument) = settable.iter().find(|argument| argument.get_id() == &name) else {
            let nearest = text::nearest(
                &name,
                settable.iter().map(|argument| argument.get_id().as_str()),
            )
            .unwrap_or_default();
            return Err(format!(
                "{place}: {name:?} is no setting; did you mean {nearest:?}?"
            ));
        };
        let items = value
            .get_ref()
            .as_array()
            .map_or(std::slice::from_ref(value), |items| items);
        let as_text = |item: &toml::Spanned<DeValue>| {
            item.get_ref()
                .as_str()
                .map_or_else(|| text[item.span()].to_owned(), String::from)
        };
        let mut values: Vec<String> = items.iter().map(as_text).collect();
        if PATH_KEYS.contains(&name.as_str()) {
            let from_file = |value: &String| {
                value
                    .strip_prefix("~/")
                    .zip(std::env::home_dir())
                    .map_or_else(
                        || path.with_file_name(value),
                        |(rest, home)| home.join(rest),
                    )
            };
            values = values
                .iter()
                .map(|value| from_file(value).display().to_string())
                .collect();
        }
        let trial = clap::Arg::new("value")
            .long("value")
            .value_parser(argument.get_value_parser().clone())
            .value_delimiter(argument.get_value_delimiter());
        let is_valid = |value: &String| {
            Command::new("")
                .arg(trial.clone().ignore_case(true))
                .try_get_matches_from(["", &format!("--value={value}")])
                .is_ok()
        };
        if !values.iter().all(is_valid)
            || (values.len() != 1 && !matches!(argument.get_action(), clap::ArgAction::Append))
        {
            return Err(format!(
                "{place}: that is no value for {name}; see --{} in `goldiff --help`",
                name.replace('_', "-")
            ));
        }
        defaults.push((name, values));
    }
    Ok(defaults)
}

fn with_default(command: Command, key: &str, values: &[String]) -> Command {
    let set = |argument: clap::Arg| {
        if argument.get_id() == key && argument.get_env().is_some() {
            argument.default_values(values)
        } else {
            argument
        }
    };
    command
        .mut_args(set)
        .mut_subcommands(|subcommand| with_default(subcommand, key, values))
}

/// Lets flags stand before a subcommand too, as in `goldiff -o gke configcheck`.
fn subcommand_first(command: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let takes_value = |word: &str| {
        let is_named = |argument: &&clap::Arg| {
            argument
                .get_long()
                .is_some_and(|long| word == format!("--{long}"))
                || argument
                    .get_short()
                    .is_some_and(|short| word == format!("-{short}"))
        };
        command
            .get_arguments()
            .find(is_named)
            .is_some_and(|argument| argument.get_action().takes_values())
    };
    let mut index = 1;
    while let Some(flag) = words
        .get(index)
        .and_then(|word| word.to_str())
        .filter(|word| word.starts_with('-'))
    {
        index += 1 + usize::from(takes_value(flag));
    }
    if words
        .get(index)
        .is_some_and(|word| command.find_subcommand(word).is_some())
    {
        words[1..].rotate_left(index - 1);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn flags_before_a_subcommand_move_behind_it_and_a_value_is_no_subcommand() {
        let moved = |line: &str| {
            subcommand_first(
                &Arguments::command(),
                line.split(' ').map(Into::into).collect(),
            )
            .join(" ".as_ref())
        };
        assert_eq!(
            moved("goldiff -o gke configcheck a3"),
            "goldiff configcheck a3 -o gke"
        );
        assert_eq!(
            moved("goldiff --orchestrator tpu --json"),
            "goldiff --orchestrator tpu --json"
        );
    }
}
