//! Where a shell can be started now.

use super::ssh::Master;
use super::{Failure, Reaper, Shell, local, pod_exec};
use crate::model::Container;

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Local(&'a Reaper),
    Ssh(&'a Master),
    /// With the command that starts the shell there.
    Pod(&'a kube::Client, &'a Container, &'a [&'a str]),
}

impl Place<'_> {
    /// The route, as messages name it.
    pub fn route(self) -> &'static str {
        match self {
            Self::Local(_) => "local",
            Self::Ssh(_) => "ssh",
            Self::Pod(..) => "exec",
        }
    }

    /// A container's shell runs as the container's user, whatever `sudo` says.
    pub async fn start_shell(self, sudo: bool) -> Result<Shell, Failure> {
        match self {
            Self::Local(reaper) => local::start_shell(reaper, sudo),
            Self::Ssh(master) => master.start_shell(sudo).await,
            Self::Pod(client, container, command) => {
                pod_exec::start_shell(client, container, command).await
            }
        }
    }
}
