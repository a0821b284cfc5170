//! From flags to settings, one file a subcommand, and the exit code.

mod arguments;
mod audit;
mod configcheck;
mod defaults;
mod demo;
mod golden;
mod logging;
mod node_names;
mod output;
mod reference;
mod setup;
mod source_choice;
mod tpu;

use std::io::Write;
use std::process::ExitCode;

use arguments::{Arguments, Subcommand};
use clap::CommandFactory;

use crate::model::text::printable;

const COULD_NOT_RUN: u8 = 2;

/// The exit code, or the one message that says why goldiff could not run: cause, then remedy.
type Outcome = Result<u8, String>;

pub fn main() -> ExitCode {
    // Several crates use rustls, and the first to do so would panic without a chosen provider.
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs no C++ or CMake to install"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = defaults::parse(std::env::args_os().collect()).and_then(|arguments| {
        let workers =
            std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        if arguments.subcommand.is_none() && audit::has_screen(&arguments.audit) {
            runtime.on_thread_start(yield_to_the_screen);
        }
        let runtime = runtime.worker_threads(workers).enable_all().build();
        let runtime = runtime.map_err(|error| {
            format!("cannot start: {error}; check the limits on threads and open files")
        })?;
        let outcome = runtime.block_on(dispatch(arguments));
        // An auth plugin that hangs must not keep us from exiting.
        runtime.shutdown_timeout(std::time::Duration::from_millis(100));
        outcome
    });
    ExitCode::from(outcome.unwrap_or_else(|message| {
        note(&message);
        COULD_NOT_RUN
    }))
}

/// Keys are answered on the main thread. On Linux this lowers only the thread that calls it, and each ssh that it starts.
fn yield_to_the_screen() {
    use rustix::process::{getpriority_process, setpriority_process};
    const NICENESS: i32 = 10;
    if cfg!(target_os = "linux")
        && getpriority_process(None).is_ok_and(|current| current < NICENESS)
    {
        let _ = setpriority_process(None, NICENESS);
    }
}

async fn dispatch(arguments: Arguments) -> Outcome {
    match arguments.subcommand {
        None => audit::run(arguments.machine_type, arguments.audit).await,
        Some(Subcommand::Configcheck(options)) => configcheck::run(options).await,
        Some(Subcommand::Golden(command)) => golden::run(command).await,
        Some(Subcommand::Tpu(command)) => tpu::run(command).await,
        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "goldiff", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|_| 0)
        }
        Some(Subcommand::Reference { page }) => output::print(&page.render()).map(|_| 0),
        Some(Subcommand::Man) => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Arguments::command())
                .render(&mut page)
                .map_err(|error| error.to_string())?;
            output::print(&String::from_utf8_lossy(&page)).map(|_| 0)
        }
    }
}

/// One line on stderr. A closed stderr is no reason to fail.
fn note(message: &str) {
    let _ = writeln!(std::io::stderr(), "goldiff: {}", printable(message));
}
