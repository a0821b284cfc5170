//! Ends every process that a route started, however goldiff itself ends.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

/// A socket's path may have about 104 bytes, and ssh adds 17 of its own.
const LONGEST_TEMP_DIR: usize = 50;

/// Waits until stdin closes, ends its own process group, and removes the folder in `$0`.
const REAP: &str =
    "trap '' TERM HUP INT; read -r _; kill -TERM 0; PATH=/usr/bin:/bin:$PATH rm -rf -- \"$0\"";

/// A shell that leads a process group and waits on a pipe from goldiff. When the pipe closes, even
/// because of SIGKILL, the shell ends the group.
pub struct Reaper {
    shell: Child,
    folder: PathBuf,
}

impl Reaper {
    pub fn start() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("goldiff-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(temp_dir_for_sockets())?
            .keep();
        let shell = std::process::Command::new("/bin/sh")
            .args(["-c", REAP])
            .arg(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { shell, folder })
    }

    /// A private folder, which is removed at the end.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A command in the reaper's group. The terminal's ctrl-c does not reach it, and it cannot
    /// write to the terminal.
    pub fn command(&self, program: &str) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        command
            .process_group(self.shell.id().cast_signed())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.shell.wait();
    }
}

fn temp_dir_for_sockets() -> PathBuf {
    let folder = std::env::temp_dir();
    let is_short = folder.as_os_str().len() <= LONGEST_TEMP_DIR;
    // ssh would expand a `%` in a socket's path.
    let is_literal = !folder.to_string_lossy().contains('%');
    if folder.is_dir() && is_short && is_literal {
        folder
    } else {
        "/tmp".into()
    }
}

/// A child that gets SIGTERM when this is dropped, so that it can end what it has started, such as
/// a Slurm step.
pub struct Supervised(pub tokio::process::Child);

impl Drop for Supervised {
    fn drop(&mut self) {
        if let Some(id) = self.0.id() {
            terminate(id);
        }
    }
}

/// Also ends the child's own children: an ssh that is ended before its login leaves its proxy
/// behind.
pub struct WithChildren(pub Supervised);

impl WithChildren {
    pub fn child(&mut self) -> &mut tokio::process::Child {
        &mut self.0.0
    }
}

impl Drop for WithChildren {
    fn drop(&mut self) {
        let Some(id) = self.child().id() else {
            return;
        };
        let children = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children"));
        children
            .unwrap_or_default()
            .split_whitespace()
            .filter_map(|id| id.parse().ok())
            .for_each(terminate);
    }
}

fn terminate(id: u32) {
    if let Some(pid) = rustix::process::Pid::from_raw(id.cast_signed()) {
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
    }
}
