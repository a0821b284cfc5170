//! From flags to settings, one file a subcommand, and the exit code.

mod arguments;
mod audit;
mod config_file;
mod configcheck;
mod demo;
mod exit;
mod flags;
mod get;
mod golden;
mod help;
mod history;
mod logging;
mod node_names;
mod output;
mod parse;
mod read_plan;
mod recorder;
mod reference;
mod runtime;
mod saved_report;
mod settle;
mod setup;
mod since;
mod source_choice;
mod state;
mod tpu;
mod values;
mod viewpoint;
mod watch;
mod why;

use std::process::ExitCode;

use arguments::{Arguments, Subcommand};
use clap::CommandFactory;
use exit::{COULD_NOT_RUN, CommandResult, SUCCESS};

use crate::audit::inquiry::InquirySettings;

pub fn main() -> ExitCode {
    match run() {
        Ok(code) => ExitCode::from(code),
        Err(error) => {
            output::note(&error.to_string());
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}

fn run() -> CommandResult {
    // Several crates use rustls, and the first to do so would panic without a chosen provider.
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs no C++ or CMake to install"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let arguments = parse::parse(std::env::args_os().collect())?;
    let has_screen = match &arguments.subcommand {
        None => audit::has_screen(&arguments.audit),
        Some(Subcommand::Why(flags)) => audit::has_screen(&flags.audit),
        Some(_) => false,
    };
    runtime::block_on(dispatch(arguments), has_screen)?
}

async fn dispatch(arguments: Arguments) -> CommandResult {
    match arguments.subcommand {
        None => {
            audit::run(
                arguments.machine_type,
                arguments.audit,
                InquirySettings::default(),
            )
            .await
        }
        Some(Subcommand::Why(flags)) => why::run(*flags).await,
        Some(Subcommand::Get(flags)) => get::run(*flags).await,
        Some(Subcommand::History(flags)) => history::run(flags).await,
        Some(Subcommand::Configcheck(flags)) => configcheck::run(*flags).await,
        Some(Subcommand::Golden(command)) => golden::run(command).await,
        Some(Subcommand::Tpu(command)) => tpu::run(command).await,
        Some(Subcommand::Reference { page }) => print_page(page.render().as_bytes()),
        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "goldiff", &mut script);
            print_page(&script)
        }
        Some(Subcommand::Man) => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Arguments::command()).render(&mut page)?;
            print_page(&page)
        }
    }
}

fn print_page(page: &[u8]) -> CommandResult {
    output::print(&String::from_utf8_lossy(page))?;
    Ok(SUCCESS)
}
