//! What stays open between two reads of a node: its login, and at a brisk pace its shells.

use std::collections::HashMap;
use std::time::Duration;

use super::shell::Shell;
use super::ssh::{Connection, SshRoute, TUNNELS};
use crate::model::Container;

/// The most logins and execs that stay open.
const ROOM: usize = 512;
/// At a slower pace than this, starting a shell costs too little to leave one on the node.
const BRISK: Duration = Duration::from_secs(10);
/// A master has a pipe and a pidfd.
const DESCRIPTORS_A_LOGIN: usize = 2;
/// A shell has a socket and three pipes.
const DESCRIPTORS_A_SHELL: usize = 4;

pub struct OpenLogin {
    pub connection: Connection,
    pub shell: Option<Shell>,
}

pub struct Pool {
    room: usize,
    keeps_shells: bool,
    logins: HashMap<(String, SshRoute), OpenLogin>,
    /// By the node's name and the container's id.
    execs: HashMap<(String, String), Shell>,
}

impl Pool {
    /// Without a `refresh`, no node is read twice, so nothing is kept.
    pub fn new(refresh: Option<Duration>, descriptors: usize) -> Self {
        let keeps_shells = refresh.is_some_and(|refresh| refresh < BRISK);
        let room = match refresh {
            None => 0,
            Some(_) if keeps_shells => descriptors / (DESCRIPTORS_A_LOGIN + DESCRIPTORS_A_SHELL),
            Some(_) => descriptors / DESCRIPTORS_A_LOGIN,
        };
        Self {
            room: room.min(ROOM),
            keeps_shells,
            logins: HashMap::new(),
            execs: HashMap::new(),
        }
    }

    /// A full pool keeps what it has. If new entries replaced old ones, a sweep would push every
    /// entry out before its next use.
    fn has_room(&self) -> bool {
        self.logins.len() + self.execs.len() < self.room
    }

    pub fn would_keep_login_shell(&self) -> bool {
        self.keeps_shells && self.logins.len() < self.room
    }

    /// A container without an id may be another container by the next read.
    pub fn would_keep_exec(&self, container: &Container) -> bool {
        self.keeps_shells && self.has_room() && !container.id.is_empty()
    }

    pub fn has_login(&self, node: &str, route: SshRoute) -> bool {
        self.logins.contains_key(&(node.into(), route))
    }

    pub fn take_login(&mut self, node: &str, route: SshRoute) -> Option<OpenLogin> {
        self.logins.remove(&(node.into(), route))
    }

    pub fn keep_login(&mut self, node: &str, route: SshRoute, login: OpenLogin) {
        if self.logins.len() >= self.room {
            return;
        }
        // Half of the tunnels stay free for the nodes that have none.
        if route == SshRoute::Tunnel && self.tunnels() >= TUNNELS / 2 {
            return;
        }
        // A handshake costs more than an exec, so an exec makes way for the login.
        if !self.has_room()
            && let Some(exec) = self.execs.keys().next().cloned()
        {
            self.execs.remove(&exec);
        }
        self.logins.insert((node.into(), route), login);
    }

    fn tunnels(&self) -> usize {
        self.logins
            .keys()
            .filter(|(_, route)| *route == SshRoute::Tunnel)
            .count()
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

    pub fn close_logins(&mut self, node: &str) {
        for route in SshRoute::ALL {
            self.take_login(node, route);
        }
    }

    /// Closes the shells in this node's containers, but for those in the `running` ones.
    pub fn close_execs(&mut self, node: &str, running: &[Container]) {
        let is_running = |id: &str| running.iter().any(|container| container.id == id);
        self.execs
            .retain(|(its_node, id), _| its_node != node || is_running(id));
    }
}
