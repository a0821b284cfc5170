//! Where ssh is to go, and the arguments that say so.

use crate::model::nodeset::is_host_name;
use crate::model::{Failure, FailureKind, Target};
use crate::reach::route::Route;
use crate::reach::settings::RouteSettings;

/// The routes that end in an SSH login.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SshRoute {
    /// With nothing but the user's own ssh config.
    Direct,
    Tunnel,
    /// To a TPU worker's external address, as `gcloud compute tpus tpu-vm ssh` goes by default.
    TpuExternal,
    /// As that command goes to a worker without an external address, or with `--internal-ip`.
    TpuInternal,
}

impl SshRoute {
    pub const ALL: [Self; 4] = [
        Self::Direct,
        Self::Tunnel,
        Self::TpuExternal,
        Self::TpuInternal,
    ];

    pub fn name(self) -> Route {
        match self {
            Self::Direct | Self::TpuExternal | Self::TpuInternal => Route::Ssh,
            Self::Tunnel => Route::Iap,
        }
    }

    pub fn is_only_for_tpus(self) -> bool {
        matches!(self, Self::TpuExternal | Self::TpuInternal)
    }

    pub fn uses_gcloud_s_key(self) -> bool {
        self != Self::Direct
    }

    /// The name or address that this route connects to. A tunnel has none.
    pub fn host(self, target: &Target) -> Option<&String> {
        let access = &target.access;
        match self {
            Self::Direct | Self::TpuInternal => {
                Some(access.host.as_ref().unwrap_or(&target.node.name))
            }
            Self::TpuExternal => access.tpu_worker.as_ref()?.external_address.as_ref(),
            Self::Tunnel => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub route: SshRoute,
    pub host: String,
    /// More arguments for ssh, such as those that make a tunnel.
    pub options: Vec<String>,
    /// What to do about a refused key, where the usual advice does not fit.
    pub key_remedy: Option<String>,
}

impl Destination {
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
