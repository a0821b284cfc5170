//! From a kubeconfig, or the pod that we run in, to a client with deadlines of its own.

use std::path::PathBuf;
use std::time::Duration;

use kube::config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout, timeout_at};

use crate::discover::{Options, back_off, root_cause, variable};
use crate::model::{Cluster, text};

#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub server: String,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// With the server's message, which names the user.
    Forbidden(String),
    NotFound,
    /// The resource version is too old.
    Expired,
    /// FailureKind, then remedy.
    Failed(String),
}

impl Refusal {
    pub fn text(&self) -> &str {
        match self {
            Self::Forbidden(message) | Self::Failed(message) => message,
            Self::NotFound => "the API server does not have it",
            Self::Expired => "the list changed faster than it could be read",
        }
    }
}

/// The kubeconfig files that exist, in kubectl's order.
pub fn kubeconfigs(options: &Options) -> Vec<PathBuf> {
    if let Some(path) = &options.kubeconfig {
        return vec![path.clone()];
    }
    let named = variable("KUBECONFIG").map(|paths| std::env::split_paths(&paths).collect());
    let paths: Vec<PathBuf> = named.unwrap_or_else(|| {
        std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .collect()
    });
    paths
        .into_iter()
        .filter(|path| path.metadata().is_ok_and(|metadata| metadata.len() > 0))
        .collect()
}

pub async fn connect(options: &Options) -> Result<(Api, Cluster), String> {
    let (mut config, name) = load(options).await?;
    // Its own retries can be silent for minutes.
    config.default_retry = false;
    let plugin = config.auth_info.exec.as_mut().map(|plugin| {
        if !options.may_prompt {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        plugin.command.clone().unwrap_or_default()
    });
    let server = config
        .cluster_url
        .to_string()
        .trim_end_matches('/')
        .to_owned();
    // An auth plugin runs here, and blocks.
    let built = timeout(
        options.timeout,
        tokio::task::spawn_blocking(|| Client::try_from(config)),
    )
    .await;
    let client = match (built, plugin) {
        (Ok(Ok(Ok(client))), _) => client,
        (Ok(Ok(Err(error))), Some(plugin)) => {
            return Err(format!(
                "the auth plugin {plugin} failed: {}; run `kubectl get nodes` to log in",
                brief(&error)
            ));
        }
        (Ok(Ok(Err(error))), None) => {
            return Err(format!(
                "the kubeconfig cannot be used: {}; check it with `kubectl get nodes`",
                root_cause(&error)
            ));
        }
        (_, plugin) => {
            return Err(format!(
                "the auth plugin {} did not answer in {} s; run `kubectl get nodes` to log in",
                plugin.unwrap_or_default(),
                options.timeout.as_secs_f32()
            ));
        }
    };
    let kubeconfig = options
        .kubeconfig
        .iter()
        .map(|path| format!("--kubeconfig={}", path.display()));
    let kubectl_flags = kubeconfig
        .chain(
            options
                .context
                .iter()
                .map(|context| format!("--context={context}")),
        )
        .collect();
    Ok((
        Api {
            client,
            server,
            timeout: options.timeout,
        },
        Cluster {
            name,
            kubectl_flags,
            ..Cluster::default()
        },
    ))
}

/// A plugin's failure, without its command line and its output, which may hold credentials.
fn brief(error: &kube::Error) -> String {
    match error {
        kube::Error::Auth(kube::client::AuthError::AuthExecRun { out, .. }) => {
            let said = text::last_line(&String::from_utf8_lossy(&out.stderr));
            if said.is_empty() {
                out.status.to_string()
            } else {
                said
            }
        }
        other => root_cause(other),
    }
}

async fn load(options: &Options) -> Result<(Config, String), String> {
    let files = kubeconfigs(options);
    if files.is_empty() {
        let missing = |_| {
            "there is no kubeconfig, and goldiff is not in a pod with a service account; pass --kubeconfig, or try --demo".to_owned()
        };
        return Ok((Config::incluster().map_err(missing)?, "in-cluster".into()));
    }
    let mut merged = Kubeconfig::default();
    for file in &files {
        // Only the first line: the parser goes on to quote the file, tokens and all.
        let unreadable = |error| {
            format!(
                "cannot read the kubeconfig {}: {}; check the path and the file",
                file.display(),
                root_cause(&error).lines().next().unwrap_or_default()
            )
        };
        merged = Kubeconfig::read_from(file)
            .and_then(|next| merged.merge(next))
            .map_err(unreadable)?;
    }
    let contexts = || merged.contexts.iter().map(|context| context.name.as_str());
    let Some(context) = options
        .context
        .clone()
        .or(merged.current_context.clone())
        .filter(|name| !name.is_empty())
    else {
        return Err(format!(
            "the kubeconfig {} has no current context; pass --context, or try --demo",
            files[0].display()
        ));
    };
    if !contexts().any(|name| name == context) {
        let hint = text::nearest(&context, contexts()).map_or("it has none".into(), |name| {
            format!("did you mean {name:?}?")
        });
        return Err(format!("the kubeconfig has no context {context:?}; {hint}"));
    }
    let chosen = KubeConfigOptions {
        context: Some(context.clone()),
        ..KubeConfigOptions::default()
    };
    let config = Config::from_custom_kubeconfig(merged, &chosen).await;
    Ok((
        config.map_err(|error| {
            format!(
                "context {context:?} cannot be used: {error}; check it with `kubectl get nodes`"
            )
        })?,
        context,
    ))
}

impl Api {
    pub fn request(
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<http::Request<Vec<u8>>, Refusal> {
        let request = match body {
            Some(body) => http::Request::post(path)
                .header("Content-Type", "application/json")
                .body(body.to_string().into_bytes()),
            None => http::Request::get(path).body(Vec::new()),
        };
        request
            .map_err(|_| Refusal::Failed(format!("{path} is no valid request; check --namespace")))
    }

    /// A GET, or with a body a POST. A server that sheds load is asked again until the deadline.
    pub async fn text(
        &self,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<String, Refusal> {
        let (deadline, mut failures) = (Instant::now() + self.timeout, 0);
        loop {
            let pause = back_off(failures);
            match timeout_at(
                deadline,
                self.client.request_text(Self::request(path, body)?),
            )
            .await
            {
                Ok(Ok(text)) => return Ok(text),
                Ok(Err(kube::Error::Api(status)))
                    if matches!(status.code, 429 | 502..=504)
                        && Instant::now() + 2 * pause < deadline =>
                {
                    failures += 1;
                    tokio::time::sleep(pause).await;
                }
                Ok(Err(error)) => return Err(self.refusal(&error)),
                Err(_) => return Err(self.silence()),
            }
        }
    }

    pub async fn json<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<T, Refusal> {
        serde_json::from_str(&self.text(path, body).await?).map_err(|_| self.not_kubernetes())
    }

    pub fn not_kubernetes(&self) -> Refusal {
        Refusal::Failed(format!(
            "{} did not answer as an API server does; check the kubeconfig and any proxy",
            self.server
        ))
    }

    pub fn silence(&self) -> Refusal {
        Refusal::Failed(format!(
            "the API server {} did not answer in {} s; check the network, or raise --timeout",
            self.server,
            self.timeout.as_secs_f32()
        ))
    }

    pub fn refusal(&self, error: &kube::Error) -> Refusal {
        let server = &self.server;
        match error {
            kube::Error::Api(status) => match status.code {
                403 => Refusal::Forbidden(status.message.clone()),
                404 => Refusal::NotFound,
                410 => Refusal::Expired,
                401 => Refusal::Failed(format!(
                    "the API server {server} does not accept your credentials, which may have expired; log in again"
                )),
                429 => Refusal::Failed(format!(
                    "the API server {server} is shedding load (429); try again, or raise --timeout"
                )),
                400 => Refusal::Failed(format!("{}; check --selector", status.message.trim())),
                code => Refusal::Failed(format!(
                    "the API server {server} answered {code}: {}",
                    status.message.trim().chars().take(200).collect::<String>()
                )),
            },
            other => Refusal::Failed(format!(
                "cannot reach the API server {server}: {}; check --context and the network, or try --demo",
                brief(other)
            )),
        }
    }
}
