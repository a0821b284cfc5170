//! SSH through Google's Identity-Aware Proxy.

use super::destination::{Destination, SshRoute};
use crate::model::{CloudInstance, Failure, FailureKind};
use crate::reach::route::Route;

/// The most of an error from gcloud that is shown.
const LONGEST_ERROR: usize = 600;
/// How ssh's own lines begin, after its proxy has ended.
const FROM_SSH: &[&str] = &["kex_exchange_", "ssh_exchange_", "Connection closed by"];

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
        return Some(Route::Iap.failure(FailureKind::Refused, "key refused"));
    }
    let error = gcloud_s_error(stderr)?;
    if error.contains("Could not fetch resource") {
        // After a failed tunnel gcloud looks the instance up, and shows only that failure. It always
        // fails for a TPU's worker, which is in no project of the user's.
        let what = format!("the tunnel did not open, and gcloud does not say why: {error}");
        return Some(Route::Iap.failure(FailureKind::NoTunnel, what).remedy(
            "check that the VM runs, that the firewall allows 35.235.240.0/20 to port 22, and that \
             you have the role roles/iap.tunnelResourceAccessor",
        ));
    }
    Some(Route::Iap.failure(FailureKind::Forbidden, error))
}

/// All the lines of gcloud's error as one. The first is often only a heading.
fn gcloud_s_error(stderr: &str) -> Option<String> {
    let words: Vec<&str> = stderr
        .lines()
        .skip_while(|line| !line.starts_with("ERROR:"))
        .take_while(|line| !FROM_SSH.iter().any(|start| line.starts_with(start)))
        .flat_map(str::split_whitespace)
        .collect();
    if words.is_empty() {
        return None;
    }
    Some(words.join(" ").chars().take(LONGEST_ERROR).collect())
}

/// The way to the instance's sshd, without the options for the login.
pub fn destination(instance: &CloudInstance) -> Result<Destination, Failure> {
    let alias = instance.host_key_alias.as_ref().unwrap_or(&instance.name);
    // A TPU worker's alias holds base64, which has three characters that no host name may have.
    let host = alias.replace(['+', '/', '='], "");

    // These words go into a command that the user's shell reads.
    for word in [&instance.project, &instance.zone, &instance.name, &host] {
        require_plain(word)?;
    }
    let proxy = format!(
        "ProxyCommand=gcloud compute start-iap-tunnel {} %p --listen-on-stdin --project={} \
         --zone={} --verbosity=warning",
        instance.name, instance.project, instance.zone
    );
    Ok(Destination {
        route: SshRoute::Tunnel,
        host,
        options: vec!["-o".into(), proxy, "-o".into(), "ProxyUseFdpass=no".into()],
        key_remedy: None,
    })
}

pub fn require_plain(word: &str) -> Result<(), Failure> {
    if is_plain(word) {
        return Ok(());
    }
    let what = format!("{word:?} is not a name that Compute Engine gives");
    Err(Route::Iap.failure(FailureKind::Other, what))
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
    fn an_error_of_several_lines_is_shown_whole_and_without_ssh_s_last_words() {
        let stderr = "WARNING: no NumPy\n\
                      ERROR: (gcloud.compute.start-iap-tunnel) Could not fetch resource:\n \
                      - The resource 'w-0' was not found\n\n\
                      kex_exchange_identification: Connection closed by remote host\n";
        let failure = explain(stderr).unwrap();
        assert!(
            failure
                .what
                .ends_with("resource: - The resource 'w-0' was not found")
        );
        assert!(failure.remedy.unwrap().contains("35.235.240.0/20"));
        assert_eq!(
            explain("WARNING: no NumPy\nConnection closed by UNKNOWN"),
            None
        );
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
            destination(&instance)
                .unwrap_err()
                .what
                .contains("is not a name")
        );
    }
}
