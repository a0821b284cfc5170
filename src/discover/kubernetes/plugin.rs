//! One run of a kubeconfig's exec credential plugin.
//!
//! `kube` would run it three times for one client, and cannot end one that hangs.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use futures::future::maybe_done;
use jiff::Timestamp;
use kube::config::ExecConfig;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use super::error::Error;
use super::plugin_guard::Guard;
use crate::discover::root_cause::root_cause;
use crate::model::text;

/// More of a plugin's output than this is no credential.
const MAX_BYTES: u64 = 1 << 20;
/// A helper that the plugin has started may hold stderr open, so its end is awaited only this long.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Reply {
    status: Credential,
}

pub struct Plugin(pub ExecConfig);

impl Plugin {
    /// Only its program is ever shown, since its arguments and variables may hold secrets.
    pub fn name(&self) -> &str {
        self.0.command.as_deref().unwrap_or_default()
    }

    fn failure(&self, cause: impl Into<String>) -> Error {
        Error::PluginFailed {
            plugin: self.name().into(),
            cause: cause.into(),
        }
    }

    /// The plugin is ended at the deadline, and when this future is dropped.
    pub async fn run(&self, has_terminal: bool, deadline: Duration) -> Result<Credential, Error> {
        let not_run = |error: io::Error| self.failure(root_cause(&error));
        let (mut child, guard) =
            Guard::spawn(self.command(has_terminal), has_terminal).map_err(not_run)?;
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let outcome =
            tokio::time::timeout(deadline, finish(&mut child, &mut stdout, &mut stderr)).await;
        let last_words = text::last_line(&String::from_utf8_lossy(&stderr));
        let Ok(status) = outcome else {
            return Err(Error::PluginSilent {
                plugin: self.name().into(),
                waited: deadline,
                last_words,
            });
        };
        let status = status.map_err(not_run)?;
        guard.release();
        if !status.success() {
            let cause = if last_words.is_empty() {
                status.to_string()
            } else {
                last_words
            };
            return Err(self.failure(cause));
        }
        // kubectl takes YAML too. The parser's own message would quote the credential.
        let reply: Reply = serde_saphyr::from_slice(&stdout)
            .map_err(|_| self.failure("it printed no ExecCredential"))?;
        Ok(reply.status)
    }

    fn command(&self, has_terminal: bool) -> Command {
        let config = &self.0;
        let mut spec = json!({"interactive": has_terminal});
        if config.provide_cluster_info {
            spec["cluster"] = json!(config.cluster);
        }
        let request =
            json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": spec});
        let variables = config.env.iter().flatten();
        let mut command = Command::new(self.name());
        command
            .args(config.args.iter().flatten())
            .envs(variables.filter_map(|variable| variable.get("name").zip(variable.get("value"))))
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdout(Stdio::piped());
        if !has_terminal {
            command.stdin(Stdio::null()).stderr(Stdio::piped());
        }
        command
    }
}

async fn finish(
    child: &mut Child,
    stdout: &mut Vec<u8>,
    stderr: &mut Vec<u8>,
) -> io::Result<std::process::ExitStatus> {
    let mut complaining = std::pin::pin!(maybe_done(read(child.stderr.take(), stderr)));
    let mut answering = std::pin::pin!(async {
        read(child.stdout.take(), stdout).await?;
        child.wait().await
    });
    let status = tokio::select! {
        status = &mut answering => status,
        () = &mut complaining => answering.await,
    };
    let _ = tokio::time::timeout(LAST_WORDS, complaining).await;
    status
}

/// What has arrived stays in `bytes`, even if the read is given up.
async fn read(pipe: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) -> io::Result<()> {
    if let Some(pipe) = pipe {
        let mut pipe = pipe.take(MAX_BYTES);
        while pipe.read_buf(bytes).await? > 0 {}
    }
    Ok(())
}
