//! Why a cluster could not be listed at all.

use std::path::PathBuf;
use std::time::Duration;

use super::refusal::Refusal;

/// A `cause` is the part of a library's message that holds no credential. A `denial` is the API server's
/// message about a missing right.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no kubeconfig, and goldiff is not in a pod with a service account; pass --kubeconfig, or try --demo"
    )]
    NoKubeconfig,
    #[error("cannot read the kubeconfig {}: {cause}; check the path and the file", path.display())]
    UnreadableKubeconfig { path: PathBuf, cause: String },
    #[error("the kubeconfig cannot be used: {cause}; check it with `kubectl get nodes`")]
    UnusableKubeconfig { cause: String },
    #[error("the kubeconfig {} has no current context; pass --context, or try --demo", .0.display())]
    NoCurrentContext(PathBuf),
    #[error("the kubeconfig has no context {wanted:?}; {advice}")]
    NoSuchContext { wanted: String, advice: String },
    #[error("context {context:?} cannot be used: {cause}; check it with `kubectl get nodes`")]
    UnusableContext { context: String, cause: String },
    #[error("the auth plugin {plugin} failed: {cause}; run `kubectl get nodes` to log in")]
    PluginFailed { plugin: String, cause: String },
    #[error("the auth plugin {plugin} did not answer in {} s{}; run `kubectl get nodes` to log in, or raise --timeout", waited.as_secs_f32(), having_said(last_words))]
    PluginSilent {
        plugin: String,
        waited: Duration,
        last_words: String,
    },
    #[error(
        "cannot apply --selector: {} lacks \"list nodes\"; drop it, or apply the role that `goldiff reference rbac-reader` prints",
        user(denial)
    )]
    SelectorForbidden { denial: String },
    #[error(
        "cannot list pods in {namespace}: {} lacks \"list pods\" there; check --namespace, or apply the role that `goldiff reference rbac-namespace` prints",
        user(denial)
    )]
    NamespaceForbidden { namespace: String, denial: String },
    #[error(
        "cannot list nodes: {} lacks \"list nodes\", and \"list pods\" in all namespaces; pass --namespace, or apply the role that `goldiff reference rbac-reader` prints",
        user(denial)
    )]
    AllForbidden { denial: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// A plugin that waits has often said for what, such as a code to enter in a browser.
fn having_said(last_words: &str) -> String {
    if last_words.is_empty() {
        String::new()
    } else {
        format!(", and said {last_words:?}")
    }
}

/// `user "tenant"`, from the API server's message.
fn user(denial: &str) -> String {
    let name = denial
        .split_once("User \"")
        .and_then(|(_, rest)| rest.split('"').next());
    match name {
        Some(name) => format!("user {name:?}"),
        None => "your user".into(),
    }
}
