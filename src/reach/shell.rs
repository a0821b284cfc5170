//! A place where a script can be run now.

use super::ssh::Master;
use super::{Failure, Reaper, Script, local, pod_exec};
use crate::model::Container;

#[derive(Clone, Copy)]
pub enum Shell<'a> {
    Local(&'a Reaper),
    Ssh(&'a Master),
    /// With the command that starts the shell there.
    Pod(&'a kube::Client, &'a Container, &'a [&'a str]),
}

impl Shell<'_> {
    /// The route, as messages name it.
    pub fn route(self) -> &'static str {
        match self {
            Self::Local(_) => "local",
            Self::Ssh(_) => "ssh",
            Self::Pod(..) => "exec",
        }
    }

    /// A container's shell runs as the container's user, whatever `sudo` says.
    pub async fn run(self, sudo: bool, script: &Script, output: &mut Vec<u8>) -> Result<(), Failure> {
        match self {
            Self::Local(reaper) => local::run(reaper, sudo, script, output).await,
            Self::Ssh(master) => master.run(sudo, script, output).await,
            Self::Pod(client, container, command) => pod_exec::run(client, container, command, script, output).await,
        }
    }
}

/// The words that start a shell which reads its script from stdin. They mean the same to sh, tcsh and fish.
pub fn words(sudo: bool) -> &'static [&'static str] {
    if sudo { &["sudo", "-n", "sh", "-s"] } else { &["sh", "-s"] }
}
