//! Asks gcloud what a login to an instance needs. Each answer has a fallback, so none can fail.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::iap::is_plain;
use crate::model::CloudInstance;
use crate::reach::reaper::Reaper;

/// A project of which gcloud told nothing, as when its login has expired, is left alone this long.
const REST: Duration = Duration::from_secs(10);

/// Fills in the host-key alias and the instance's own OS Login setting, where the orchestrator did
/// not tell them.
pub async fn describe(reaper: &Reaper, instance: &mut CloudInstance, time: Duration) {
    let words = [&instance.name, &instance.project, &instance.zone];
    let is_safe_to_pass = words.into_iter().all(|word| is_plain(word));
    if instance.host_key_alias.is_some() || !is_safe_to_pass {
        return;
    }
    let project = format!("--project={}", instance.project);
    let zone = format!("--zone={}", instance.zone);
    let arguments = ["instances", "describe", &instance.name, &project, &zone];
    let described = ask(reaper, &arguments, time).await;
    instance.host_key_alias = described["id"].as_str().map(|id| format!("compute.{id}"));
    instance.os_login = instance.os_login.or(os_login(&described["metadata"]));
}

/// What a project says about logins.
pub struct Project {
    os_login: bool,
    posix_user: Option<String>,
    /// When gcloud answered neither question.
    failed_at: Option<Instant>,
}

impl Project {
    pub async fn look_up(reaper: &Reaper, project: &str, time: Duration) -> Self {
        let flag = format!("--project={project}");
        let for_info = ["project-info", "describe", &flag];
        let for_profile = ["os-login", "describe-profile", &flag];
        let (info, profile) = tokio::join!(
            ask(reaper, &for_info, time),
            ask(reaper, &for_profile, time)
        );
        // Where the project may not be read, an OS Login account is the best sign of its use.
        let may_not_be_read = info.is_null();
        Self {
            os_login: os_login(&info["commonInstanceMetadata"]).unwrap_or(may_not_be_read),
            posix_user: posix_user(&profile).map(String::from),
            failed_at: (info.is_null() && profile.is_null()).then(Instant::now),
        }
    }

    pub fn is_worth_asking_again(&self) -> bool {
        self.failed_at
            .is_some_and(|failed_at| failed_at.elapsed() > REST)
    }

    /// None stands for the local login name.
    pub fn user_on(&self, instance: &CloudInstance) -> Option<&str> {
        if instance.os_login.unwrap_or(self.os_login) {
            self.posix_user.as_deref()
        } else {
            None
        }
    }
}

fn posix_user(profile: &Value) -> Option<&str> {
    let accounts = profile["posixAccounts"].as_array()?;
    let primary = accounts.iter().find(|account| account["primary"] == true);
    primary.or(accounts.first())?["username"].as_str()
}

fn os_login(metadata: &Value) -> Option<bool> {
    let item = metadata["items"]
        .as_array()?
        .iter()
        .find(|item| item["key"] == "enable-oslogin")?;
    Some(item["value"].as_str()?.eq_ignore_ascii_case("true"))
}

/// The JSON that `gcloud compute` prints, or null if it fails.
async fn ask(reaper: &Reaper, arguments: &[&str], time: Duration) -> Value {
    let words = [&["compute"], arguments, &["--format=json", "--quiet"]].concat();
    let stdout = reaper.stdout_of("gcloud", &words, time).await;
    let answer: Value = serde_json::from_slice(&stdout.unwrap_or_default()).unwrap_or_default();
    tracing::debug!(?arguments, answered = !answer.is_null(), "asked gcloud");
    answer
}
