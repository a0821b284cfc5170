//! Parses the command line over a team's defaults. A flag wins over a `GOLDIFF_` variable, and that
//! over the config file.

use std::ffi::OsString;
use std::path::Path;

use clap::parser::ValueSource;
use clap::{Arg, Command, CommandFactory, FromArgMatches};

use super::arguments::{Arguments, Subcommand};
use super::config_file::{self, FlagDefault};
use super::exit::CommandResult;
use super::help;

pub fn parse(words: Vec<OsString>) -> CommandResult<Arguments> {
    let mut command = Arguments::command();
    let program = words.first().and_then(|path| Path::new(path).file_name());
    if program.is_some_and(|name| name == "kubectl-goldiff") {
        command = command.bin_name("kubectl goldiff");
    }
    let words = subcommand_first(&command, words);
    for default in config_file::defaults(&command)? {
        command = with_default(command, &default);
    }
    if words.get(1).is_none_or(|first| first != "help") {
        command = help::on_one_screen(command);
    }
    let matches = command.get_matches_from(words);
    let mut arguments = Arguments::from_arg_matches(&matches)?;
    let (audit, matches) = match (&mut arguments.subcommand, matches.subcommand()) {
        (Some(Subcommand::Why(flags)), Some((_, own))) => (&mut flags.audit, own),
        _ => (&mut arguments.audit, &matches),
    };
    audit.judging.goldens.are_typed_in =
        matches.value_source("golden") == Some(ValueSource::CommandLine);
    Ok(arguments)
}

/// Sets the default wherever the flag stands, in subcommands too.
fn with_default(command: Command, default: &FlagDefault) -> Command {
    let set = |flag: Arg| {
        if flag.get_id() == &default.name && config_file::is_settable(&flag) {
            flag.default_values(&default.values)
        } else {
            flag
        }
    };
    command
        .mut_args(set)
        .mut_subcommands(|subcommand| with_default(subcommand, default))
}

/// Moves flags that stand before a subcommand to the end.
///
/// Cluster Health Scanner's users write `goldiff -o gke configcheck`. clap would take that `-o` for
/// the audit's own, which means a format, so a global flag cannot do this.
fn subcommand_first(command: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let mut index = 1;
    while let Some(word) = words.get(index).and_then(|word| word.to_str())
        && word.starts_with('-')
    {
        index += if takes_a_value(command, word) { 2 } else { 1 };
    }
    let is_subcommand = |word| command.find_subcommand(word).is_some();
    if words.get(index).is_some_and(is_subcommand) {
        words[1..].rotate_left(index - 1);
    }
    words
}

fn takes_a_value(command: &Command, word: &str) -> bool {
    command.get_arguments().any(|flag| {
        let long = flag.get_long().map(|long| format!("--{long}"));
        let short = flag.get_short().map(|short| format!("-{short}"));
        let is_named = [long.as_deref(), short.as_deref()].contains(&Some(word));
        is_named && flag.get_action().takes_values()
    })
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
            let words = line.split(' ').map(Into::into).collect();
            subcommand_first(&Arguments::command(), words).join(" ".as_ref())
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
