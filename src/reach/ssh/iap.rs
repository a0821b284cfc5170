//! SSH through Google's Identity-Aware Proxy, with gcloud's key and host-key file.
//!
//! `gcloud compute ssh` is never run: it writes keys into project metadata.

use std::path::PathBuf;

use super::destination::{Destination, SshRoute};
use crate::model::text::last_line;
use crate::model::{CloudInstance, Failure, FailureKind};
use crate::reach::route::Route;

struct CloseCode {
    code: u16,
    kind: FailureKind,
    meaning: &'static str,
    remedy: &'static str,
}

/// The tunnel's close codes, from github.com/GoogleCloudPlatform/iap-desktop.
const CLOSE_CODES: &[CloseCode] = &[
    CloseCode {
        code: 4003,
        kind: FailureKind::NoTunnel,
        meaning: "the tunnel cannot reach sshd",
        remedy: "allow 35.235.240.0/20 to port 22 in the firewall, and check that the VM runs",
    },
    CloseCode {
        code: 4004,
        kind: FailureKind::Forbidden,
        meaning: "your Google login has expired",
        remedy: "run `gcloud auth login`",
    },
    CloseCode {
        code: 4033,
        kind: FailureKind::Forbidden,
        meaning: "you may not open tunnels",
        remedy: "ask for the role roles/iap.tunnelResourceAccessor",
    },
    CloseCode {
        code: 4047,
        kind: FailureKind::UnknownInstance,
        meaning: "the instance was not found",
        remedy: "check --project and --zone",
    },
];

/// The failure that ssh's stderr shows, if it is one that only a tunnel has.
pub fn explain(stderr: &str) -> Option<Failure> {
    for close in CLOSE_CODES {
        let code = close.code;
        if stderr.contains(&format!("[{code}")) || stderr.contains(&format!(" {code}:")) {
            let what = format!("{} ({code})", close.meaning);
            return Some(Route::Iap.failure(close.kind, what).remedy(close.remedy));
        }
    }
    if stderr.contains("Permission denied (") {
        let failure = Route::Iap
            .failure(FailureKind::Refused, "key refused")
            .remedy("run `gcloud compute ssh` to one node, which registers your key");
        return Some(failure);
    }
    let from_gcloud = stderr.lines().find(|line| line.starts_with("ERROR:"))?;
    Some(Route::Iap.failure(FailureKind::Forbidden, last_line(from_gcloud)))
}

pub fn destination(instance: &CloudInstance, user: Option<&str>) -> Result<Destination, Failure> {
    let alias = instance.host_key_alias.as_ref().unwrap_or(&instance.name);
    // A TPU worker's alias holds base64, which has three characters that no host name may have.
    let host = alias.replace(['+', '/', '='], "");

    // These words go into a command that the user's shell reads.
    let mut words: Vec<&str> = vec![&instance.project, &instance.zone, &instance.name, &host];
    words.extend(user);
    if let Some(odd) = words.iter().find(|word| !is_plain(word)) {
        let what = format!("{odd:?} is not a name that Compute Engine gives");
        return Err(Route::Iap.failure(FailureKind::Other, what));
    }

    let mut options = tunnel_options(instance, alias);
    if let Some(user) = user {
        options.extend(["-l".into(), user.into()]);
    }
    Ok(Destination {
        route: SshRoute::Tunnel,
        host,
        options,
    })
}

fn tunnel_options(instance: &CloudInstance, alias: &str) -> Vec<String> {
    let folder = PathBuf::from(std::env::var_os("HOME").unwrap_or_default()).join(".ssh");
    let known_hosts = folder.join("google_compute_known_hosts");
    let settings = [
        format!(
            "ProxyCommand=gcloud compute start-iap-tunnel {} %p --listen-on-stdin --project={} \
             --zone={} --verbosity=warning",
            instance.name, instance.project, instance.zone
        ),
        "ProxyUseFdpass=no".into(),
        format!("HostKeyAlias={alias}"),
        format!("UserKnownHostsFile=\"{}\"", known_hosts.display()),
        // gcloud too trusts a key that it sees for the first time, and refuses a changed one.
        "StrictHostKeyChecking=accept-new".into(),
        "CheckHostIP=no".into(),
        "HashKnownHosts=no".into(),
    ];
    let mut options: Vec<String> = settings
        .into_iter()
        .flat_map(|setting| ["-o".into(), setting])
        .collect();
    let key = folder.join("google_compute_engine");
    if key.exists() {
        options.extend(["-o".into(), "IdentitiesOnly=yes".into()]);
        options.extend(["-i".into(), key.display().to_string()]);
    }
    options
}

/// Whether a word is neither an option nor code for a shell.
pub fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_close_code_has_its_remedy() {
        for (code, remedy) in [
            ("4003", "firewall"),
            ("4004", "gcloud auth login"),
            ("4033", "tunnelResourceAccessor"),
            ("4047", "--zone"),
        ] {
            let stderr = format!(
                "ERROR: (gcloud.compute.start-iap-tunnel) Error while connecting [{code}: 'text']."
            );
            assert!(explain(&stderr).unwrap().in_full().contains(remedy));
        }
    }

    #[test]
    fn a_hostile_instance_name_never_reaches_the_proxy_command() {
        let instance = CloudInstance {
            project: "p".into(),
            zone: "z".into(),
            name: "a;touch x".into(),
            ..CloudInstance::default()
        };
        assert!(
            destination(&instance, None)
                .unwrap_err()
                .what
                .contains("is not a name")
        );
    }
}
