//! Ends every process that a route started, however goldiff itself ends.

use std::fs::{File, Permissions};
use std::io;
use std::mem::ManuallyDrop;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::detach;

/// A socket's path may have about 104 bytes, and ssh adds 17 of its own.
const LONGEST_TEMP_DIR: usize = 50;
/// How long goldiff's exit waits for the reaper, which goes on by itself after that.
const TIME_TO_REAP: Duration = Duration::from_secs(2);

/// Waits until stdin closes. Then it ends its own process group and those that are noted in the
/// folder `$1`, and removes that folder. A stopped process must be woken to see its SIGTERM.
const REAP: &str = r#"trap '' TERM HUP INT TSTP TTIN TTOU; read -r _
kill -TERM 0; kill -CONT 0
[ -n "$1" ] || exit
for note in "$1"/group-*; do [ -e "$note" ] && kill -s TERM -- "-${note##*-}"; done
PATH=/usr/bin:/bin:$PATH rm -rf -- "$1""#;

/// A shell that leads a process group and waits on a pipe from goldiff. When the pipe closes, even
/// because of SIGKILL, the shell ends the group.
pub struct Reaper {
    shell: Child,
    /// Only SSH needs the folder, so its lack is a failure of that route alone.
    folder: io::Result<PathBuf>,
    has_terminal: bool,
}

impl Reaper {
    pub fn start() -> io::Result<Self> {
        let folder = private_folder();
        let shell = std::process::Command::new("/bin/sh")
            .args(["-c", REAP, "goldiff-reaper"])
            .args(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self {
            shell,
            folder,
            has_terminal: File::open("/dev/tty").is_ok(),
        })
    }

    /// A private folder, which is removed at the end.
    pub fn folder(&self) -> Result<&Path, &io::Error> {
        self.folder.as_deref()
    }

    /// A command in the reaper's group, which the terminal's ctrl-c does not reach.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .process_group(self.shell.id().cast_signed())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Starts a program that might ask the user a question, so that it has nowhere to ask.
    pub fn spawn_without_terminal(
        &self,
        program: &str,
        configure: impl FnOnce(&mut Command),
    ) -> io::Result<ProcessTree> {
        let notes = self.folder().ok().filter(|_| self.has_terminal);
        self.spawn(program, notes, configure)
    }

    /// The same, but always in a group of its own, which [`ProcessTree::release`] can let live.
    pub fn spawn_releasable(
        &self,
        program: &str,
        configure: impl FnOnce(&mut Command),
    ) -> io::Result<ProcessTree> {
        self.spawn(program, self.folder().ok(), configure)
    }

    /// With a folder for `notes`, the program gets a session of its own.
    fn spawn(
        &self,
        program: &str,
        notes: Option<&Path>,
        configure: impl FnOnce(&mut Command),
    ) -> io::Result<ProcessTree> {
        let mut command = match notes {
            Some(folder) => detach::command(program, folder)?,
            None => Command::new(program),
        };
        command
            .process_group(self.shell.id().cast_signed())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        configure(&mut command);
        let child = command.spawn()?;
        let own_group = notes.zip(child.id()).map(|(folder, leader)| OwnGroup {
            leader: Some(leader),
            note: detach::note_of(folder, leader),
        });
        Ok(ProcessTree {
            root: Supervised(child),
            own_group,
        })
    }

    /// What such a program prints. None if it cannot be started, or has not ended within `time`.
    pub async fn stdout_of(
        &self,
        program: &str,
        arguments: &[&str],
        time: Duration,
    ) -> Option<Vec<u8>> {
        let spawned = self.spawn_without_terminal(program, |command| {
            command.args(arguments).stdout(Stdio::piped());
        });
        let mut process = spawned.ok()?;
        let mut stdout = process.child().stdout.take()?;
        let mut printed = Vec::new();
        let run = async { tokio::join!(stdout.read_to_end(&mut printed), process.child().wait()) };
        let has_ended = tokio::time::timeout(time, run).await.is_ok();
        has_ended.then_some(printed)
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        drop(self.shell.stdin.take());
        let started = Instant::now();
        while matches!(self.shell.try_wait(), Ok(None)) && started.elapsed() < TIME_TO_REAP {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

/// A container with a read-only root often has no /tmp, but nearly always /dev/shm.
fn private_folder() -> io::Result<PathBuf> {
    let make_in = |parent: &Path| {
        let folder = tempfile::Builder::new()
            .prefix("goldiff-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        Ok(folder.keep())
    };
    make_in(&temp_dir_for_sockets()).or_else(|error: io::Error| {
        let in_memory = make_in(Path::new("/dev/shm"));
        in_memory.or(Err(error))
    })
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
pub struct ProcessTree {
    root: Supervised,
    own_group: Option<OwnGroup>,
}

impl ProcessTree {
    pub fn child(&mut self) -> &mut tokio::process::Child {
        &mut self.root.0
    }

    /// Lets the child, and all in its group, outlive goldiff.
    pub fn release(mut self) {
        if let Some(mut group) = self.own_group.take() {
            group.leader = None;
        }
        // A goldiff that ends before the child must not drop the tree, which would end it.
        let mut tree = ManuallyDrop::new(self);
        tokio::spawn(async move {
            let _ = tree.child().wait().await;
            drop(ManuallyDrop::into_inner(tree));
        });
    }
}

impl Drop for ProcessTree {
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

/// The process group of a detached child. Dropping it ends the group.
struct OwnGroup {
    /// None once the group is released.
    leader: Option<u32>,
    note: PathBuf,
}

impl Drop for OwnGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.leader.and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::TERM);
        }
        let _ = std::fs::remove_file(&self.note);
    }
}

fn terminate(id: u32) {
    if let Some(pid) = Pid::from_raw(id.cast_signed()) {
        let _ = kill_process(pid, Signal::TERM);
    }
}
