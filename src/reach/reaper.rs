//! Ends every process that a route started, however goldiff itself ends.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

/// A socket's path may have about 104 bytes, and ssh adds 17 of its own.
const LONGEST_TEMP_DIR: usize = 50;

/// A shell that leads a process group and waits on a pipe from us. When the pipe closes, even by SIGKILL, it ends the group.
pub struct Reaper {
    shell: Child,
    folder: PathBuf,
}

impl Reaper {
    pub fn start() -> io::Result<Self> {
        let base = Some(std::env::temp_dir()).filter(|dir| {
            dir.is_dir()
                && dir.as_os_str().len() <= LONGEST_TEMP_DIR
                && !dir.to_string_lossy().contains('%')
        });
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("goldiff-")
            .permissions(private)
            .tempdir_in(base.unwrap_or_else(|| "/tmp".into()))?
            .keep();
        let shell = std::process::Command::new("/bin/sh")
            .args(["-c", "trap '' TERM HUP INT; read -r _; kill -TERM 0; PATH=/usr/bin:/bin:$PATH rm -rf -- \"$0\""])
            .arg(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { shell, folder })
    }

    /// Private, and removed at the end.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A command in the reaper's group. The terminal's ctrl-c does not reach it, and it cannot write there.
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

/// Asks a child to end when it is dropped, so that it can end what it has started, such as a Slurm step.
pub struct Supervised(pub tokio::process::Child);

impl Drop for Supervised {
    fn drop(&mut self) {
        self.0.id().into_iter().for_each(terminate);
    }
}

/// Also ends the child's own children. An ssh that is ended before its login leaves its proxy behind.
pub struct WithChildren(pub Supervised);

impl Drop for WithChildren {
    fn drop(&mut self) {
        let listed =
            self.0.0.id().and_then(|id| {
                std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).ok()
            });
        listed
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
