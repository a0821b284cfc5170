//! `--help`, which fits one screen: examples, and the names of the flags. `goldiff help` explains each.

use clap::{Arg, Command};

const WIDTH: usize = 100;

/// Gives the audit, `why` and `get` that page. The other commands have few flags.
pub fn on_one_screen(command: Command) -> Command {
    let program = command.get_bin_name().unwrap_or("goldiff").to_owned();
    let command = command.mut_subcommands(|own| match own.get_name() {
        name @ ("why" | "get") => {
            let full_help = format!("{program} help {name}");
            with_short_page(own, &full_help)
        }
        _ => own,
    });
    with_short_page(command, &format!("{program} help"))
}

fn with_short_page(command: Command, full_help: &str) -> Command {
    let mut groups: Vec<(&str, Vec<String>)> = Vec::new();
    if command.has_subcommands() {
        let commands = command.get_subcommands().map(|it| it.get_name().to_owned());
        groups.push(("Commands", commands.collect()));
    }
    for flag in command.get_arguments().filter(|it| !it.is_positional()) {
        let heading = flag.get_help_heading().unwrap_or("Options");
        match groups.iter_mut().find(|(other, _)| *other == heading) {
            Some((_, names)) => names.push(name_of(flag)),
            None => groups.push((heading, vec![name_of(flag)])),
        }
    }
    let listed: String = groups
        .iter()
        .map(|(heading, names)| rows(heading, names))
        .collect();
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}{{after-help}}\n\n{listed}\n`{full_help}` explains each.\n"
    ))
}

fn name_of(flag: &Arg) -> String {
    let short = flag.get_short().map(|short| format!("-{short}/"));
    let long = flag.get_long().unwrap_or_default();
    format!("{}--{long}", short.unwrap_or_default())
}

fn rows(heading: &str, names: &[String]) -> String {
    let mut rows = vec![format!("{heading}:")];
    for name in names {
        match rows.last_mut() {
            Some(row) if row.len() + name.len() < WIDTH => *row = format!("{row} {name}"),
            _ => rows.push(format!("  {name}")),
        }
    }
    rows.join("\n") + "\n"
}
