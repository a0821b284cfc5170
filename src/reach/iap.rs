//! SSH through Google's Identity-Aware Proxy, with gcloud's key and host-key file.
//!
//! `gcloud compute ssh` is never run: it writes keys into project metadata.

use std::path::PathBuf;
use std::process::Stdio;

use serde_json::Value;

use super::ssh::Destination;
use super::{Failure, FailureKind, Reaper};
use crate::model::CloudInstance;
use crate::model::text::last_line;

/// The tunnel's close codes, from github.com/GoogleCloudPlatform/iap-desktop.
const CLOSE_CODES: &[(&str, FailureKind, &str, &str)] = &[
    (
        "4003",
        FailureKind::Unreachable,
        "the tunnel cannot reach sshd (4003)",
        "allow 35.235.240.0/20 to port 22 in the firewall, and check that the VM runs",
    ),
    (
        "4004",
        FailureKind::Forbidden,
        "your Google login has expired (4004)",
        "run `gcloud auth login`",
    ),
    (
        "4033",
        FailureKind::Forbidden,
        "you may not open tunnels (4033)",
        "ask for the role roles/iap.tunnelResourceAccessor",
    ),
    (
        "4047",
        FailureKind::Other,
        "the instance was not found (4047)",
        "check --project and --zone",
    ),
];

pub fn is_available() -> bool {
    crate::input::find_program("gcloud").is_some()
}

pub fn explain(stderr: &str) -> Option<Failure> {
    let has_code =
        |code: &str| stderr.contains(&format!("[{code}")) || stderr.contains(&format!(" {code}:"));
    if let Some((_, cause, what, remedy)) = CLOSE_CODES.iter().find(|(code, ..)| has_code(code)) {
        return Some(Failure::new(*cause, format!("iap: {what}")).remedy(*remedy));
    }
    if stderr.contains("Permission denied (") {
        return Some(
            Failure::new(FailureKind::Refused, "iap: key refused")
                .remedy("run `gcloud compute ssh` to one node, which registers your key"),
        );
    }
    let from_gcloud = stderr.lines().find(|line| line.starts_with("ERROR:"))?;
    Some(Failure::new(
        FailureKind::Forbidden,
        format!("iap: {}", last_line(from_gcloud)),
    ))
}

pub fn destination(instance: &CloudInstance, user: Option<&str>) -> Result<Destination, Failure> {
    let CloudInstance {
        project,
        zone,
        name,
        ..
    } = instance;
    let alias = instance.host_key_alias.as_ref().unwrap_or(name);
    // These go into a command that the user's shell reads.
    let alias_without_key = alias.replace(['+', '/', '='], "");
    if let Some(odd) = [project, zone, name, &alias_without_key]
        .into_iter()
        .map(String::as_str)
        .chain(user)
        .find(|word| !is_plain(word))
    {
        return Err(Failure::new(
            FailureKind::Other,
            format!("iap: {odd:?} is not a name that Compute Engine gives"),
        ));
    }
    if !is_available() {
        return Err(
            Failure::new(FailureKind::Forbidden, "iap: gcloud is not installed")
                .remedy("install the Google Cloud CLI, or pass --via ssh"),
        );
    }
    let keys = PathBuf::from(std::env::var_os("HOME").unwrap_or_default()).join(".ssh");
    let key = keys.join("google_compute_engine");
    let options = [
        format!(
            "ProxyCommand=gcloud compute start-iap-tunnel {name} %p --listen-on-stdin --project={project} --zone={zone} --verbosity=warning"
        ),
        "ProxyUseFdpass=no".into(),
        format!("HostKeyAlias={alias}"),
        format!(
            "UserKnownHostsFile=\"{}\"",
            keys.join("google_compute_known_hosts").display()
        ),
        // gcloud too trusts a key that it sees for the first time, and refuses a changed one.
        "StrictHostKeyChecking=accept-new".into(),
        "CheckHostIP=no".into(),
        "HashKnownHosts=no".into(),
    ];
    let mut arguments: Vec<String> = options
        .into_iter()
        .flat_map(|option| ["-o".into(), option])
        .collect();
    if key.exists() {
        arguments.extend([
            "-o".into(),
            "IdentitiesOnly=yes".into(),
            "-i".into(),
            key.display().to_string(),
        ]);
    }
    arguments.extend(user.into_iter().flat_map(|user| ["-l".into(), user.into()]));
    Ok(Destination {
        host: alias_without_key,
        arguments,
    })
}

fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

/// Fills in the host-key alias and the instance's own OS Login setting, where the orchestrator did not tell them.
pub async fn describe(reaper: &Reaper, instance: &mut CloudInstance) {
    if instance.host_key_alias.is_some()
        || ![&instance.name, &instance.project, &instance.zone]
            .into_iter()
            .all(|word| is_plain(word))
    {
        return;
    }
    let (project, zone) = (
        format!("--project={}", instance.project),
        format!("--zone={}", instance.zone),
    );
    let described = gcloud(
        reaper,
        &["instances", "describe", &instance.name, &project, &zone],
    )
    .await;
    instance.host_key_alias = described["id"].as_str().map(|id| format!("compute.{id}"));
    instance.os_login = instance.os_login.or(os_login(&described["metadata"]));
}

/// What a project says about logins. It is asked once.
pub struct Project {
    os_login: bool,
    posix_user: Option<String>,
}

impl Project {
    pub async fn look_up(reaper: &Reaper, project: &str) -> Self {
        let flag = format!("--project={project}");
        let (info, profile) = (
            ["project-info", "describe", &flag],
            ["os-login", "describe-profile", &flag],
        );
        let (info, profile) = tokio::join!(gcloud(reaper, &info), gcloud(reaper, &profile));
        let accounts = profile["posixAccounts"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let primary = accounts
            .iter()
            .find(|account| account["primary"] == true)
            .or(accounts.first());
        // Where the project may not be read, having an OS Login account is the best sign that it is in use.
        let os_login = os_login(&info["commonInstanceMetadata"]).unwrap_or(info.is_null());
        Self {
            os_login,
            posix_user: primary
                .and_then(|account| account["username"].as_str())
                .map(Into::into),
        }
    }

    /// None stands for the local login name.
    pub fn user_on(&self, instance: &CloudInstance) -> Option<&str> {
        self.posix_user
            .as_deref()
            .filter(|_| instance.os_login.unwrap_or(self.os_login))
    }
}

fn os_login(metadata: &Value) -> Option<bool> {
    let item = metadata["items"]
        .as_array()?
        .iter()
        .find(|item| item["key"] == "enable-oslogin")?;
    Some(item["value"].as_str()?.eq_ignore_ascii_case("true"))
}

/// Null where it fails: each of these answers has a fallback.
async fn gcloud(reaper: &Reaper, arguments: &[&str]) -> Value {
    let mut command = reaper.command("gcloud");
    command
        .arg("compute")
        .args(arguments)
        .args(["--format=json", "--quiet"])
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
        .output()
        .await
        .ok()
        .and_then(|output| serde_json::from_slice(&output.stdout).ok())
        .unwrap_or_default()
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
