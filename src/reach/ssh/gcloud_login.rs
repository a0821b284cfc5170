//! Logs in with gcloud's key and host-key file, as gcloud's own ssh commands do.
//!
//! Those commands are never run: they write keys into the project's metadata.

use std::path::PathBuf;

use crate::model::TpuWorker;
use crate::model::text::shell_line;

pub struct GcloudLogin<'a> {
    pub host_key_alias: &'a str,
    /// None leaves the name to `--ssh-user` or to ssh.
    pub user: Option<&'a str>,
    /// OpenSSH has `StrictHostKeyChecking=accept-new` from 7.6 on.
    pub has_accept_new: bool,
}

impl GcloudLogin<'_> {
    pub fn options(&self) -> Vec<String> {
        let known_hosts = in_ssh_folder("google_compute_known_hosts");
        // gcloud too trusts a key that it sees for the first time, and refuses a changed one.
        let checking = if self.has_accept_new {
            "accept-new"
        } else {
            let known = std::fs::read(&known_hosts).unwrap_or_default();
            checking_by_hand(&String::from_utf8_lossy(&known), self.host_key_alias)
        };
        let settings = [
            format!("HostKeyAlias={}", self.host_key_alias),
            format!("UserKnownHostsFile=\"{}\"", known_hosts.display()),
            format!("StrictHostKeyChecking={checking}"),
            "CheckHostIP=no".into(),
            "HashKnownHosts=no".into(),
        ];
        let mut options: Vec<String> = settings
            .into_iter()
            .flat_map(|setting| ["-o".into(), setting])
            .collect();
        if let Some(key) = key() {
            options.extend(["-o".into(), "IdentitiesOnly=yes".into()]);
            options.extend(["-i".into(), key.display().to_string()]);
        }
        if let Some(user) = self.user {
            options.extend(["-l".into(), user.into()]);
        }
        options
    }
}

/// The same policy as `accept-new`. A hashed entry could be any host's, so it counts as this one's.
fn checking_by_hand(known_hosts: &str, alias: &str) -> &'static str {
    let mut names = known_hosts.split([' ', '\t', ',', '\n']);
    let is_known = names.any(|name| name.eq_ignore_ascii_case(alias) || name.starts_with("|1|"));
    if is_known { "yes" } else { "no" }
}

/// gcloud's private key, if it has made one.
pub fn key() -> Option<PathBuf> {
    let key = in_ssh_folder("google_compute_engine");
    key.exists().then_some(key)
}

fn in_ssh_folder(name: &str) -> PathBuf {
    let home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
    home.join(".ssh").join(name)
}

/// The name that gcloud logs in with where OS Login is off, whatever the ssh config says.
pub fn local_user() -> Option<String> {
    let mut names = ["LOGNAME", "USER"].into_iter();
    names.find_map(|name| std::env::var(name).ok())
}

/// The remedy for a key that an instance, or else this TPU worker, does not know.
pub fn how_to_register_key(worker: Option<&TpuWorker>) -> String {
    let Some(worker) = worker else {
        return "run `gcloud compute ssh` to one node, which registers your key".into();
    };
    let arguments = shell_line([
        worker.tpu.clone(),
        format!("--project={}", worker.instance.project),
        format!("--zone={}", worker.instance.zone),
    ]);
    format!("run `gcloud compute tpus tpu-vm ssh {arguments}` once, which registers your key")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_ssh_accepts_a_host_key_only_if_none_can_be_on_file() {
        let known = "tpu.77-1-ab+d/f ssh-ed25519 AAAA\n";
        assert_eq!(checking_by_hand(known, "tpu.77-1-Ab+D/f"), "yes");
        assert_eq!(checking_by_hand(known, "tpu.77-1"), "no");
        assert_eq!(checking_by_hand("|1|c2FsdA|aGFzaA x y", "tpu.77-1"), "yes");
    }
}
