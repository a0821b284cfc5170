//! Chooses the SSH routes to each node, and works out the destination of each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::destination::{Destination, SshRoute};
use super::gcloud::{self, Project};
use super::gcloud_login::{self, GcloudLogin};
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
    tunnels: Tunnels,
    settings: Arc<RouteSettings>,
    reaper: Arc<Reaper>,
    /// By name. A project that gcloud has described is not looked up again.
    projects: Mutex<HashMap<String, Arc<OnceCell<Project>>>>,
    has_accept_new: OnceCell<bool>,
}

impl Destinations {
    pub fn new(settings: Arc<RouteSettings>, tunnels: Tunnels, reaper: Arc<Reaper>) -> Self {
        Self {
            tunnels,
            settings,
            reaper,
            projects: Mutex::default(),
            has_accept_new: OnceCell::new(),
        }
    }

    /// The routes that may lead to the node, the likeliest first.
    pub fn routes_to(&self, target: &Target) -> Vec<SshRoute> {
        if self.tunnels == Tunnels::Always {
            return vec![SshRoute::Tunnel];
        }
        let may_log_in_as_gcloud =
            target.access.tpu_worker.is_some() && gcloud_login::key().is_some();
        let may_tunnel = self.tunnels == Tunnels::WherePossible && self.settings.has_gcloud;
        let external = SshRoute::TpuExternal.host(target);
        let mut routes = Vec::new();
        if may_log_in_as_gcloud && external.is_some() {
            routes.push(SshRoute::TpuExternal);
        }
        if may_tunnel && target.access.instance.is_some() {
            routes.push(SshRoute::Tunnel);
        }
        if may_log_in_as_gcloud && SshRoute::TpuInternal.host(target) != external {
            routes.push(SshRoute::TpuInternal);
        }
        routes.push(SshRoute::Direct);
        routes
    }

    /// The words that open an interactive session on the node.
    pub async fn ssh_words(
        &self,
        target: &Target,
        route: SshRoute,
    ) -> Result<Vec<String>, Failure> {
        let destination = self.of(target, route).await?;
        let mut words = vec!["ssh".into()];
        words.extend(destination.arguments(&self.settings)?);
        Ok(words)
    }

    pub async fn of(&self, target: &Target, route: SshRoute) -> Result<Destination, Failure> {
        let Some(host) = route.host(target) else {
            return self.through_tunnel(target).await;
        };
        let mut destination = Destination {
            route,
            host: host.clone(),
            options: Vec::new(),
            key_remedy: None,
        };
        let Some(worker) = &target.access.tpu_worker else {
            return Ok(destination);
        };
        if route.uses_gcloud_s_key() {
            destination.options = self.login_options(target, &worker.instance).await?;
        }
        if route.uses_gcloud_s_key() || gcloud_login::key().is_none() {
            destination.key_remedy = Some(gcloud_login::how_to_register_key(Some(worker)));
        }
        Ok(destination)
    }

    async fn through_tunnel(&self, target: &Target) -> Result<Destination, Failure> {
        let host = target.access.host.as_ref().unwrap_or(&target.node.name);
        let mut instance = self.instance_of(target, host)?;
        if !self.settings.has_gcloud {
            return Err(Route::Iap
                .failure(FailureKind::Forbidden, "gcloud is not installed")
                .remedy("install the Google Cloud CLI, or pass --via ssh"));
        }
        gcloud::describe(&self.reaper, &mut instance, self.settings.timeout).await;
        let mut destination = iap::destination(&instance)?;
        destination
            .options
            .extend(self.login_options(target, &instance).await?);
        let worker = target.access.tpu_worker.as_ref();
        destination.key_remedy = Some(gcloud_login::how_to_register_key(worker));
        Ok(destination)
    }

    /// The options with which gcloud would log in to the instance.
    async fn login_options(
        &self,
        target: &Target,
        instance: &CloudInstance,
    ) -> Result<Vec<String>, Failure> {
        let user = self.gcloud_s_user(target, instance).await;
        if let Some(user) = &user {
            iap::require_plain(user)?;
        }
        let login = GcloudLogin {
            host_key_alias: instance.host_key_alias.as_ref().unwrap_or(&instance.name),
            user: user.as_deref(),
            has_accept_new: *self
                .has_accept_new
                .get_or_init(|| self.ask_about_accept_new())
                .await,
        };
        Ok(login.options())
    }

    /// `ssh -G` connects to nothing, and prints nothing if it does not know an option.
    async fn ask_about_accept_new(&self) -> bool {
        let arguments = [
            "-G",
            "-F/dev/null",
            "-oStrictHostKeyChecking=accept-new",
            "any",
        ];
        let printed = self
            .reaper
            .stdout_of("ssh", &arguments, self.settings.timeout)
            .await;
        printed.is_none_or(|printed| !printed.is_empty())
    }

    async fn gcloud_s_user(&self, target: &Target, instance: &CloudInstance) -> Option<String> {
        if self.settings.ssh_user.is_some() {
            return None;
        }
        match self.os_login_user(instance).await {
            None if target.access.tpu_worker.is_some() => gcloud_login::local_user(),
            user => user,
        }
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
        let cell = self.project_cell(&instance.project);
        let look_up = || Project::look_up(&self.reaper, &instance.project, self.settings.timeout);
        let project = cell.get_or_init(look_up).await;
        project.user_on(instance).map(String::from)
    }

    fn project_cell(&self, name: &str) -> Arc<OnceCell<Project>> {
        let mut projects = locked(&self.projects);
        let cell = projects.entry(name.into()).or_default();
        if cell.get().is_some_and(Project::is_worth_asking_again) {
            *cell = Arc::default();
        }
        cell.clone()
    }
}
