//! From a kubeconfig, or the pod that we run in, to a client with deadlines of its own.

use std::path::{Path, PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::time::{Instant, timeout};

use super::api::{Api, safe_cause};
use super::error::Error;
use super::login::Login;
use crate::discover::options::Options;
use crate::discover::root_cause::root_cause;
use crate::input::variable;
use crate::model::{Cluster, text};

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

/// Every pod is told where the API server is, even one that was given no token, such as a Slurm login pod.
pub fn has_service_account() -> bool {
    let token = Config::incluster().map(|config| config.auth_info.token_file);
    matches!(token, Ok(Some(path)) if Path::new(&path).exists())
}

/// With a login, its credential has to be kept fresh.
pub async fn connect(options: &Options) -> Result<(Api, Cluster, Option<Login>), Error> {
    let (mut config, name) = load(options).await?;
    // The client's own retries can be silent for minutes.
    config.default_retry = false;
    let server = config
        .cluster_url
        .to_string()
        .trim_end_matches('/')
        .to_owned();
    let started = Instant::now();
    let (client, login) = match Login::take_plugin(&mut config) {
        Some(plugin) => {
            let login = Login::start(plugin, config, options).await?;
            (login.client(), Some(login))
        }
        None => (plain_client(config, options).await?, None),
    };
    tracing::debug!(has_auth_plugin = login.is_some(), took = ?started.elapsed(), "set up the Kubernetes client");
    let api = Api {
        client,
        server,
        timeout: options.timeout,
        is_patient: false,
    };

    let mut kubectl_flags = Vec::new();
    if let Some(path) = &options.kubeconfig {
        kubectl_flags.push(format!("--kubeconfig={}", path.display()));
    }
    if let Some(context) = &options.context {
        kubectl_flags.push(format!("--context={context}"));
    }
    let cluster = Cluster {
        name,
        server: api.server.clone(),
        kubectl_flags,
        ..Cluster::default()
    };
    Ok((api, cluster, login))
}

/// For settings without an exec plugin. An older `auth-provider` may still run a program, which blocks.
async fn plain_client(config: Config, options: &Options) -> Result<Client, Error> {
    let provider = config.auth_info.auth_provider.as_ref();
    let provider = provider.map(|provider| provider.name.clone());
    let building = tokio::task::spawn_blocking(|| Client::try_from(config));
    let Ok(Ok(client)) = timeout(options.timeout, building).await else {
        return Err(Error::PluginSilent {
            plugin: provider.unwrap_or_default(),
            waited: options.timeout,
            last_words: String::new(),
        });
    };
    client.map_err(|error| Error::UnusableKubeconfig {
        cause: safe_cause(&error),
    })
}

/// The client's settings, and the name of the context that they come from.
async fn load(options: &Options) -> Result<(Config, String), Error> {
    let files = kubeconfigs(options);
    if files.is_empty() {
        let config = Config::incluster().map_err(|_| Error::NoKubeconfig)?;
        return Ok((config, "in-cluster".into()));
    }
    let mut merged = Kubeconfig::default();
    for file in &files {
        // Only the error's first line is kept: the parser goes on to quote the file, tokens and all.
        let unreadable = |error| Error::UnreadableKubeconfig {
            path: file.clone(),
            cause: root_cause(&error).lines().next().unwrap_or_default().into(),
        };
        merged = Kubeconfig::read_from(file)
            .and_then(|next| merged.merge(next))
            .map_err(unreadable)?;
    }
    let named = options.context.clone().or(merged.current_context.clone());
    let Some(context) = named.filter(|name| !name.is_empty()) else {
        return Err(Error::NoCurrentContext(files[0].clone()));
    };
    let contexts = || merged.contexts.iter().map(|context| context.name.as_str());
    if !contexts().any(|name| name == context) {
        let all = match contexts().next() {
            Some(_) => format!("it has {}", text::some_of(contexts())),
            None => "it has none".into(),
        };
        return Err(Error::NoSuchContext {
            advice: text::suggestion(&context, contexts(), &all),
            wanted: context,
        });
    }
    let chosen = KubeConfigOptions {
        context: Some(context.clone()),
        ..KubeConfigOptions::default()
    };
    match Config::from_custom_kubeconfig(merged, &chosen).await {
        Ok(config) => Ok((config, context)),
        Err(error) => Err(Error::UnusableContext {
            context,
            cause: error.to_string(),
        }),
    }
}
