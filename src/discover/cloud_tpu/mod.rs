//! Cloud TPU, through its API v2. Each worker is a node, and a slice's workers are peers.

mod api;
mod credentials;
mod error;
mod metadata;
mod queued;
pub mod runtime;
mod scope;
mod tpu;

use std::collections::HashMap;
use std::sync::Arc;

pub use api::{Listed, TpuApi};
pub use error::Error;
use futures::future::{BoxFuture, join_all};
pub use queued::QueuedResource;
use tokio::sync::{Mutex, watch};
pub use tpu::{Symptom, Tpu};

use self::scope::TpuScope;
use super::hosts;
use super::options::Options;
use super::poll::poll;
use super::root_cause::root_cause;
use super::source::{Presence, Source, SourceError};
use crate::input::variable;
use crate::model::catalog::host;
use crate::model::{CloudInstance, Cluster, Inventory, Listing, Orchestrator, Target};

type InstancesByTpu = HashMap<String, Vec<Option<CloudInstance>>>;

pub struct CloudTpu;

/// The TPUs that the options and the environment name.
pub enum Tpus {
    InApi(Box<TpuApi>),
    /// Workers that `grpc://` names, as host and port. They have no API.
    Endpoints(Vec<(String, u16)>),
}

impl Tpus {
    pub async fn find(options: &Options) -> Result<Self, Error> {
        let http = reqwest::Client::builder()
            .timeout(options.timeout)
            .build()
            .map_err(|error| Error::NoHttps {
                cause: root_cause(&error),
            })?;
        Ok(match scope::resolve(options).await? {
            TpuScope::Endpoints(endpoints) => Self::Endpoints(endpoints),
            TpuScope::Project(project) => Self::InApi(Box::new(
                TpuApi::open(http, project, options.timeout).await?,
            )),
        })
    }
}

impl Source for CloudTpu {
    fn orchestrator(&self) -> Orchestrator {
        Orchestrator::CloudTpu
    }

    fn presence(&self, options: &Options) -> Presence {
        if options.tpu.is_some() {
            return Presence::Asked("--tpu".into());
        }
        let mut variables = scope::NAMING_VARIABLES.into_iter();
        match variables.find(|name| variable(name).is_some()) {
            Some(name) => Presence::Found(format!("{name} is set")),
            None => Presence::Missing("no TPU named in the environment".into()),
        }
    }

    fn run<'a>(
        &self,
        options: &'a Options,
        inventory: &'a watch::Sender<Inventory>,
    ) -> BoxFuture<'a, Result<(), SourceError>> {
        Box::pin(async move {
            let instances = Mutex::default();
            match Tpus::find(options).await? {
                // Only `--orchestrator` asks for every TPU of a project.
                Tpus::InApi(api)
                    if scope::is_local()
                        && !api.names_one()
                        && options.orchestrators.is_empty() =>
                {
                    return Err(Error::UnknownLocalTpu.into());
                }
                Tpus::InApi(api) => {
                    poll(options, inventory, || {
                        from_api(&api, options.wants_tunnels.then_some(&instances))
                    })
                    .await?;
                }
                Tpus::Endpoints(endpoints) => {
                    poll(options, inventory, || from_endpoints(&endpoints, options)).await?;
                }
            }
            Ok(())
        })
    }
}

/// `instances` remembers, by TPU id, the VMs behind the workers, which only a tunnel needs.
async fn from_api(
    api: &TpuApi,
    instances: Option<&Mutex<InstancesByTpu>>,
) -> Result<Inventory, Error> {
    let Listed { tpus, unreachable } = api.list().await?;
    if tpus.is_empty() && unreachable.is_empty() {
        return Err(Error::NoTpus {
            project: api.project().into(),
        });
    }
    let mut known = HashMap::new();
    if let Some(instances) = instances {
        let mut instances = instances.lock().await;
        let new = tpus
            .iter()
            .filter(|tpu| tpu.state == "READY" && !instances.contains_key(&tpu.id));
        let found =
            join_all(new.map(|tpu| async move { (tpu.id.clone(), api.instances(tpu).await) }))
                .await;
        // A TPU whose guest attributes could not be had is asked again at the next poll.
        instances.extend(found.into_iter().filter(|(_, workers)| !workers.is_empty()));
        known.clone_from(&instances);
    }
    let is_inside = metadata::is_on_google();
    let targets = tpus.iter().flat_map(|tpu| {
        let has_twin = tpus
            .iter()
            .filter(|other| other.short_name() == tpu.short_name())
            .count()
            > 1;
        tpu.targets(
            has_twin,
            is_inside,
            known.get(&tpu.id).map_or(&[], Vec::as_slice),
        )
    });
    Ok(Inventory {
        cluster: Cluster {
            name: api.project().into(),
            ..Cluster::default()
        },
        listing: Listing::Done,
        targets: targets.map(Arc::new).collect(),
        gaps: unreachable
            .iter()
            .map(|zone| {
                format!("the Cloud TPU API could not reach {zone}, so its TPUs are not listed")
            })
            .collect(),
        ..Inventory::default()
    })
}

async fn from_endpoints(
    endpoints: &[(String, u16)],
    options: &Options,
) -> Result<Inventory, Error> {
    let names: Vec<String> = endpoints.iter().map(|(host, _)| host.clone()).collect();
    let mut inventory = hosts::of_names("grpc endpoints", &Orchestrator::CloudTpu, &names);
    let versions = join_all(
        names
            .iter()
            .map(|host| runtime::version(host, options.timeout)),
    )
    .await;
    for (target, version) in inventory.targets.iter_mut().zip(versions) {
        let target: &mut Target = Arc::make_mut(target);
        target.node.facts.set(host::TPU_RUNTIME, version);
        target.node.machine_type = Some("cloud-tpu".into());
    }
    Ok(inventory)
}
