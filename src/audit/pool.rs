//! What stays open between two reads of a node: its login, and at a brisk pace its shells.

use std::collections::HashMap;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::connections::{Connection, Path, TUNNELS};
use super::{Cadence, Settings};
use crate::model::{Container, Target};
use crate::reach::Shell;

const ROOM: usize = 512;
/// At a slower pace, starting a shell costs too little to leave a process on the node for it.
const BRISK: Duration = Duration::from_secs(10);

pub struct Pool {
    room: usize,
    keeps_shells: bool,
    logins: HashMap<(String, Path), (Connection, Option<Shell>)>,
    /// By node and container id.
    execs: HashMap<(String, String), Shell>,
}

/// Raises the limit on descriptors as far as it goes, and returns it.
pub fn descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(10_240, |maximum| maximum.min(65_536));
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                ..limit
            },
        );
    }
    getrlimit(Resource::Nofile)
        .current
        .and_then(|current| current.try_into().ok())
        .unwrap_or(usize::MAX)
}

impl Pool {
    pub fn new(settings: &Settings, descriptors: usize) -> Self {
        let keeps_shells = settings.cadence != Cadence::Once && settings.refresh < BRISK;
        // A master's pipe and pidfd; a shell's socket and three pipes.
        let each = if keeps_shells { 6 } else { 2 };
        let room = if settings.cadence == Cadence::Once {
            0
        } else {
            ROOM.min(descriptors / each)
        };
        Self {
            room,
            keeps_shells,
            logins: HashMap::new(),
            execs: HashMap::new(),
        }
    }

    /// A full pool keeps those that it has: a sweep would push every one out before its next use.
    fn has_room(&self) -> bool {
        self.logins.len() + self.execs.len() < self.room
    }

    pub fn would_keep_login_shell(&self) -> bool {
        self.keeps_shells && self.logins.len() < self.room
    }

    /// A container without an id may be another one next time.
    pub fn would_keep_exec(&self, container: &Container) -> bool {
        self.keeps_shells && self.has_room() && !container.id.is_empty()
    }

    pub fn take_login(&mut self, node: &str, path: Path) -> Option<(Connection, Option<Shell>)> {
        self.logins.remove(&(node.into(), path))
    }

    pub fn keep_login(&mut self, node: &str, path: Path, login: (Connection, Option<Shell>)) {
        let tunnels = || {
            self.logins
                .keys()
                .filter(|(_, path)| *path == Path::Tunnel)
                .count()
        };
        if self.logins.len() >= self.room || (path == Path::Tunnel && tunnels() >= TUNNELS / 2) {
            return;
        }
        // A handshake costs more than an exec.
        if let Some(exec) = self
            .execs
            .keys()
            .next()
            .filter(|_| !self.has_room())
            .cloned()
        {
            self.execs.remove(&exec);
        }
        self.logins.insert((node.into(), path), login);
    }

    pub fn take_exec(&mut self, node: &str, container: &Container) -> Option<Shell> {
        self.execs.remove(&(node.into(), container.id.clone()))
    }

    pub fn keep_exec(&mut self, node: &str, container: &Container, shell: Shell) {
        if self.has_room() {
            self.execs
                .insert((node.into(), container.id.clone()), shell);
        }
    }

    pub fn forget_ended_containers(&mut self, target: &Target) {
        let runs = |id: &String| {
            target
                .access
                .containers()
                .iter()
                .any(|container| container.id == *id)
        };
        self.execs
            .retain(|(node, id), _| *node != target.node.name || runs(id));
    }

    pub fn forget(&mut self, gone: &str) {
        self.logins.retain(|(node, _), _| node != gone);
        self.execs.retain(|(node, _), _| node != gone);
    }
}
