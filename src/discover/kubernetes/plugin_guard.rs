//! Ends a credential plugin and what it has started, however goldiff itself ends.

use std::io;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// Waits until stdin closes, and then ends its own process group. A plugin that reads the terminal
/// stops that whole group, and must not stop this shell.
const END_GROUP: &str = "trap '' HUP INT TERM TTIN TTOU; read -r _; kill -KILL 0";

/// Waits until stdin closes, and then ends the process `$0` and its descendants.
const END_TREE: &str = "trap '' HUP INT TERM; read -r _
end() {
    set -- \"$1\" $(cat /proc/\"$1\"/task/*/children || pgrep -P \"$1\")
    kill -KILL \"$1\"
    shift
    for child; do end \"$child\"; done
}
end \"$0\"";

/// A shell that waits on a pipe from goldiff. Dropping this closes the pipe, and so does SIGKILL.
pub struct Guard(Child);

impl Guard {
    /// A plugin that may prompt has to stay in the terminal's foreground group.
    pub fn spawn(mut plugin: Command, has_terminal: bool) -> io::Result<(Child, Self)> {
        if has_terminal {
            let child = plugin.spawn()?;
            let id = child.id().ok_or(io::ErrorKind::NotFound)?;
            let guard = shell(END_TREE).arg(id.to_string()).spawn()?;
            return Ok((child, Self(guard)));
        }
        let guard = shell(END_GROUP).spawn()?;
        let group = guard.id().ok_or(io::ErrorKind::NotFound)?;
        let child = plugin.process_group(group.cast_signed()).spawn()?;
        Ok((child, Self(guard)))
    }

    /// Spares what a plugin that has finished leaves on purpose, such as a browser or an agent.
    pub fn release(mut self) {
        let _ = self.0.start_kill();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", script])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}
