//! Chooses the sources, runs them, and joins their inventories.

use std::collections::HashSet;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::options::Options;
use super::source::{Presence, Source};
use super::{cloud_tpu, hosts, kubernetes, local, slurm};
use crate::model::{Inventory, Listing, Orchestrator};

/// In the order that `auto` tries them.
const SOURCES: [&dyn Source; 5] = [
    &kubernetes::Kubernetes,
    &slurm::Slurm,
    &cloud_tpu::CloudTpu,
    &hosts::Hosts,
    &local::Local,
];

/// Why no source could be chosen.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{flag} belongs to {name}, which --orchestrator leaves out; drop {flag}, or add {name}", name = owner.name())]
    FlagLeftOut { flag: String, owner: Orchestrator },
    #[error("no cluster was found ({}); pass --kubeconfig, --tpu, --nodes HOSTS for plain SSH or --orchestrator local for this machine, or try --demo", missing.join(", "))]
    NoCluster { missing: Vec<String> },
}

/// A source, with the reason to use it.
#[derive(Clone)]
struct Contender {
    source: &'static dyn Source,
    because: String,
}

/// The sources, by how strong the reason to use them is. A source may be in several lists.
#[derive(Default)]
struct Survey {
    /// `--orchestrator` names these.
    named: Vec<Contender>,
    /// Another flag implies these.
    asked: Vec<Contender>,
    found: Vec<Contender>,
    /// Why the others were not found.
    missing: Vec<String>,
}

struct ChosenSources {
    sources: Vec<&'static dyn Source>,
    because: String,
    also_found: Vec<String>,
}

fn survey(options: &Options) -> Survey {
    let mut survey = Survey::default();
    for source in SOURCES {
        let contender = |because: &str| Contender {
            source,
            because: because.into(),
        };
        let orchestrator = source.orchestrator();
        if options.orchestrators.contains(&orchestrator) {
            survey.named.push(contender("--orchestrator"));
        }
        let presence = source.presence(options);
        if let Presence::Asked(flag) = &presence {
            survey.asked.push(contender(flag));
        } else if options.implied == Some(orchestrator) {
            survey.asked.push(contender("--via"));
        }
        match presence {
            Presence::Found(why) => survey.found.push(contender(&why)),
            Presence::Missing(why) => survey.missing.push(why),
            Presence::Asked(_) | Presence::OnlyByName => {}
        }
    }
    survey
}

fn choose(options: &Options) -> Result<ChosenSources, Error> {
    let Survey {
        named,
        asked,
        found,
        missing,
    } = survey(options);
    let chosen = if !named.is_empty() {
        for Contender { source, because } in asked {
            let owner = source.orchestrator();
            if !options.orchestrators.contains(&owner) {
                return Err(Error::FlagLeftOut {
                    flag: because,
                    owner,
                });
            }
        }
        named
    } else if !asked.is_empty() {
        asked
    } else if let Some(first) = found.first() {
        vec![first.clone()]
    } else {
        return Err(Error::NoCluster { missing });
    };

    let is_chosen =
        |other: &Orchestrator| chosen.iter().any(|own| own.source.orchestrator() == *other);
    // Plain hosts count as found whenever --nodes is given, which is no news to the user.
    let also_found = found
        .iter()
        .map(|other| other.source.orchestrator())
        .filter(|other| *other != Orchestrator::Hosts && !is_chosen(other))
        .map(|other| other.name().into())
        .collect();
    let mut reasons: Vec<&str> = chosen.iter().map(|own| own.because.as_str()).collect();
    reasons.dedup();
    Ok(ChosenSources {
        because: reasons.join(", "),
        sources: chosen.iter().map(|own| own.source).collect(),
        also_found,
    })
}

/// The inventory of the chosen sources, whenever it changes. They run until the stream is dropped.
pub fn open(options: &Options) -> Result<BoxStream<'static, Inventory>, Error> {
    let mut running = RunningSources {
        chosen: choose(options)?,
        inventories: Vec::new(),
        tasks: JoinSet::new(),
    };
    for source in &running.chosen.sources {
        let (sender, receiver) = watch::channel(Inventory::default());
        running.tasks.spawn(run(*source, options.clone(), sender));
        running.inventories.push(receiver);
    }
    let inventories = stream::unfold(running, |mut running| async move {
        let inventory = running.next_inventory().await;
        Some((inventory, running))
    });
    Ok(inventories.boxed())
}

async fn run(source: &'static dyn Source, options: Options, inventory: watch::Sender<Inventory>) {
    let orchestrator = source.orchestrator();
    tracing::info!(source = orchestrator.name(), "listing nodes and jobs");
    if let Err(error) = source.run(&options, &inventory).await {
        let error = error.to_string();
        tracing::info!(source = orchestrator.name(), error, "the source gave up");
        inventory.send_replace(Inventory::failed(error));
    }
    // The sender is kept open, so that a closed channel always means a panic.
    inventory.closed().await;
}

struct RunningSources {
    chosen: ChosenSources,
    /// The latest inventory of each source.
    inventories: Vec<watch::Receiver<Inventory>>,
    /// Dropping these stops the sources.
    tasks: JoinSet<()>,
}

impl RunningSources {
    async fn next_inventory(&mut self) -> Inventory {
        let changes = self
            .inventories
            .iter_mut()
            .map(|inventory| inventory.changed().boxed());
        let has_crashed = futures::future::select_all(changes).await.0.is_err();
        if has_crashed {
            return Inventory::failed(
                "listing the cluster crashed; this is a bug in goldiff, so please report it",
            );
        }
        let parts = self
            .inventories
            .iter_mut()
            .map(|inventory| inventory.borrow_and_update().clone());
        join(parts.collect(), &self.chosen)
    }
}

/// A source that fails leaves a gap beside those that work. A node that two sources list is the first one's.
fn join(parts: Vec<Inventory>, chosen: &ChosenSources) -> Inventory {
    let mut failures = Vec::new();
    let mut working = Vec::new();
    for part in parts {
        match part.listing {
            Listing::Failed(message) => failures.push(message),
            _ => working.push(part),
        }
    }
    if working.is_empty() {
        let others = chosen
            .also_found
            .iter()
            .map(|name| format!("--orchestrator {name} is here too"));
        failures.extend(others);
        return Inventory::failed(failures.join("; "));
    }

    let mut joined = Inventory {
        listing: Listing::Done,
        gaps: failures,
        ..Inventory::default()
    };
    let mut cluster_names = Vec::new();
    let mut node_names = HashSet::new();
    for part in working {
        joined.listing = joined.listing.min(part.listing);
        for target in part.targets {
            if node_names.insert(target.node.name.clone()) {
                joined.targets.push(target);
            }
        }
        joined.jobs.extend(part.jobs);
        joined.gaps.extend(part.gaps);
        joined.degraded.extend(part.degraded);
        joined.unchecked.extend(part.unchecked);
        joined
            .cluster
            .kubectl_flags
            .extend(part.cluster.kubectl_flags);
        let name = part.cluster.name;
        if !name.is_empty() && !cluster_names.contains(&name) {
            cluster_names.push(name);
        }
    }
    let source_names: Vec<String> = chosen
        .sources
        .iter()
        .map(|source| source.orchestrator().name().into())
        .collect();
    joined.cluster.name = cluster_names.join(", ");
    joined.cluster.orchestrator = source_names.join(",");
    joined.cluster.chosen_because.clone_from(&chosen.because);
    joined.cluster.also_found.clone_from(&chosen.also_found);
    joined
}
