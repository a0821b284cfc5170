//! Starts a program without a controlling terminal.
//!
//! ssh, its proxies and gcloud open `/dev/tty` to ask questions. In a background group that stops
//! the whole group, and ignoring the signal makes OpenSSH ask again without end. Only a new session
//! takes the terminal away. Safe Rust cannot start one between fork and exec, so goldiff runs itself
//! under another name, starts the session, and then becomes the program.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const NAME: &str = "goldiff-detach";
/// What is printed before the cause, if the program cannot be started.
pub const CANNOT_START: &str = "cannot be started";

/// A command that runs `program` in a session of its own, and notes that session in `folder`.
pub fn command(program: &str, folder: &Path) -> io::Result<tokio::process::Command> {
    // On Linux this path still works after an upgrade has replaced the file.
    let goldiff = if cfg!(target_os = "linux") {
        PathBuf::from("/proc/self/exe")
    } else {
        std::env::current_exe()?
    };
    let mut command = tokio::process::Command::new(goldiff);
    command.arg0(NAME).arg(folder).arg(program);
    Ok(command)
}

/// The empty file by which the reaper knows of a process group that has left its own.
pub fn note_of(folder: &Path, leader: u32) -> PathBuf {
    folder.join(format!("group-{leader}"))
}

/// None unless [`command`] started this process. Otherwise it returns only on a failure.
pub fn become_program_if_asked() -> Option<ExitCode> {
    let mut words = std::env::args_os();
    if words.next()? != NAME {
        return None;
    }
    let folder = PathBuf::from(words.next()?);
    let program = words.next()?;
    let Err(error) = become_program(&folder, program, words);
    eprintln!("{CANNOT_START}: {error}");
    Some(ExitCode::FAILURE)
}

fn become_program(
    folder: &Path,
    program: OsString,
    arguments: impl Iterator<Item = OsString>,
) -> io::Result<Infallible> {
    // The note comes first, so that this process is never out of the reaper's reach.
    File::create(note_of(folder, std::process::id()))?;
    rustix::process::setsid()?;
    Err(std::process::Command::new(program).args(arguments).exec())
}
