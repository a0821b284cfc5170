//! Where ssh is to go, and the arguments that say so.

use crate::model::nodeset::is_host_name;
use crate::model::{Failure, FailureKind};
use crate::reach::route::Route;
use crate::reach::settings::RouteSettings;

/// The two routes that end in an SSH login.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SshRoute {
    Direct,
    Tunnel,
}

impl SshRoute {
    pub const ALL: [Self; 2] = [Self::Direct, Self::Tunnel];

    pub fn name(self) -> Route {
        match self {
            Self::Direct => Route::Ssh,
            Self::Tunnel => Route::Iap,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub route: SshRoute,
    pub host: String,
    /// More arguments for ssh, such as those that make a tunnel.
    pub options: Vec<String>,
}

impl Destination {
    pub fn direct(host: String) -> Self {
        Self {
            route: SshRoute::Direct,
            host,
            options: Vec::new(),
        }
    }

    /// Everything after `ssh` and goldiff's own options. The host's name is checked, so that it can
    /// be neither an option nor code for a `ProxyCommand`'s shell.
    pub fn arguments(&self, settings: &RouteSettings) -> Result<Vec<String>, Failure> {
        if !is_host_name(&self.host) {
            let what = format!("{:?} is not a host name", self.host);
            return Err(Route::Ssh.failure(FailureKind::Other, what));
        }
        let mut arguments = Vec::new();
        if let Some(config) = &settings.ssh_config {
            arguments.extend(["-F".into(), config.display().to_string()]);
        }
        if let Some(user) = &settings.ssh_user {
            arguments.extend(["-l".into(), user.clone()]);
        }
        arguments.extend_from_slice(&self.options);
        arguments.extend(["--".into(), self.host.clone()]);
        Ok(arguments)
    }
}
