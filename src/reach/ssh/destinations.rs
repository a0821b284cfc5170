//! Chooses between plain SSH and a tunnel for each node, and works out its destination.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::destination::{Destination, SshRoute};
use super::gcloud::{self, Project};
use super::iap;
use crate::model::{CloudInstance, Failure, FailureKind, Target};
use crate::reach::lock::locked;
use crate::reach::reaper::Reaper;
use crate::reach::route::Route;
use crate::reach::settings::RouteSettings;

/// When SSH goes through IAP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tunnels {
    Never,
    /// For Compute Engine's instances, if gcloud is installed. Plain SSH is the fallback.
    WherePossible,
    Always,
}

pub struct Destinations {
    pub tunnels: Tunnels,
    settings: Arc<RouteSettings>,
    reaper: Arc<Reaper>,
    /// By name. Each project is looked up once.
    projects: Mutex<HashMap<String, Arc<OnceCell<Project>>>>,
}

impl Destinations {
    pub fn new(settings: Arc<RouteSettings>, tunnels: Tunnels, reaper: Arc<Reaper>) -> Self {
        Self {
            tunnels,
            settings,
            reaper,
            projects: Mutex::default(),
        }
    }

    /// The route to try first, and the reason for the log.
    pub fn route_to(&self, target: &Target) -> (SshRoute, &'static str) {
        match self.tunnels {
            Tunnels::Never => (SshRoute::Direct, "--via"),
            Tunnels::Always => (SshRoute::Tunnel, "--via"),
            Tunnels::WherePossible if target.access.instance.is_none() => {
                (SshRoute::Direct, "it is no Compute Engine instance")
            }
            Tunnels::WherePossible if !self.settings.has_gcloud => {
                (SshRoute::Direct, "gcloud is not installed")
            }
            Tunnels::WherePossible => (SshRoute::Tunnel, "it is a Compute Engine instance"),
        }
    }

    /// The words that open an interactive session on the node.
    pub async fn ssh_words(&self, target: &Target) -> Result<Vec<String>, Failure> {
        let (route, _) = self.route_to(target);
        let destination = self.of(target, route).await?;
        let mut words = vec!["ssh".into()];
        words.extend(destination.arguments(&self.settings)?);
        Ok(words)
    }

    pub async fn of(&self, target: &Target, route: SshRoute) -> Result<Destination, Failure> {
        let host = target.access.host.as_ref().unwrap_or(&target.node.name);
        if route == SshRoute::Direct {
            return Ok(Destination::direct(host.clone()));
        }
        let mut instance = self.instance_of(target, host)?;
        let describe = gcloud::describe(&self.reaper, &mut instance);
        let _ = timeout(self.settings.timeout, describe).await;
        let user = match self.settings.ssh_user {
            Some(_) => None,
            None => self.os_login_user(&instance).await,
        };
        let destination = iap::destination(&instance, user.as_deref())?;
        if !self.settings.has_gcloud {
            return Err(Route::Iap
                .failure(FailureKind::Forbidden, "gcloud is not installed")
                .remedy("install the Google Cloud CLI, or pass --via ssh"));
        }
        Ok(destination)
    }

    /// The instance as its source describes it, with `--project` and `--zone` laid over that.
    fn instance_of(&self, target: &Target, host: &str) -> Result<CloudInstance, Failure> {
        let described = target.access.instance.clone();
        let mut instance = described.unwrap_or_else(|| CloudInstance {
            name: host.into(),
            ..CloudInstance::default()
        });
        if let Some(project) = &self.settings.project {
            instance.project.clone_from(project);
        }
        if let Some(zone) = &self.settings.zone {
            instance.zone.clone_from(zone);
        }
        if instance.project.is_empty() || instance.zone.is_empty() {
            let what = "the node does not say where on Compute Engine it is";
            return Err(Route::Iap
                .failure(FailureKind::UnknownInstance, what)
                .remedy("pass --project and --zone"));
        }
        Ok(instance)
    }

    async fn os_login_user(&self, instance: &CloudInstance) -> Option<String> {
        let cell = locked(&self.projects)
            .entry(instance.project.clone())
            .or_default()
            .clone();
        let project = cell.get_or_init(|| Project::look_up(&self.reaper, &instance.project));
        let project = timeout(self.settings.timeout, project).await.ok()?;
        project.user_on(instance).map(String::from)
    }
}
