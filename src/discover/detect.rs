//! Chooses the sources, runs them, and joins their inventories.

use std::collections::HashSet;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};

use super::options::Options;
use super::running::RunningSource;
use super::search::{Kept, search};
use super::source::{Presence, Source};
use super::{cloud_tpu, hosts, kubernetes, local, slurm};
use crate::model::{Inventory, JobId, Listing, Orchestrator};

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

struct Choice {
    contenders: Vec<Contender>,
    /// Whether only those contenders are to be kept that have the wanted job or nodes.
    is_a_search: bool,
    /// Every source that is present, chosen or not.
    found: Vec<Orchestrator>,
}

/// What the report says of the sources.
struct ChosenSources {
    sources: Vec<Orchestrator>,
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

fn choose(options: &Options) -> Result<Choice, Error> {
    let Survey {
        named,
        asked,
        found,
        missing,
    } = survey(options);
    let is_automatic = named.is_empty() && asked.is_empty();
    let contenders = if !named.is_empty() {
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
    } else if !found.is_empty() {
        worth_a_look(&found, options)
    } else {
        return Err(Error::NoCluster { missing });
    };
    Ok(Choice {
        is_a_search: is_automatic && contenders.len() > 1,
        contenders,
        found: found.iter().map(|own| own.source.orchestrator()).collect(),
    })
}

/// Those of the sources that are present which may have what the user wants: the first, unless a job or
/// a node is named.
fn worth_a_look(found: &[Contender], options: &Options) -> Vec<Contender> {
    let may_have_it = |contender: &&Contender| {
        let job = options.job.as_deref().map(JobId::stored);
        match (contender.source.orchestrator(), job) {
            (source, Some(JobId::Slurm(_))) => source == Orchestrator::Slurm,
            // Plain hosts take any name, so a misspelt one would be tried over SSH.
            (Orchestrator::Hosts, _) => false,
            (_, job) => job.is_some() || !options.nodes.is_empty(),
        }
    };
    let mut contenders: Vec<Contender> = found.iter().filter(may_have_it).cloned().collect();
    if contenders.is_empty() {
        contenders.extend(found.first().cloned());
    }
    contenders
}

impl Choice {
    async fn start(self, options: Options) -> RunningSources {
        let sources: Vec<&dyn Source> = self.contenders.iter().map(|own| own.source).collect();
        let kept = if self.is_a_search {
            search(&sources, &options).await
        } else {
            let start = |source| RunningSource::start(source, &options);
            Kept {
                sources: sources.into_iter().map(start).collect(),
                unsearched: Vec::new(),
            }
        };
        RunningSources {
            chosen: self.describe(&kept.sources),
            kept,
        }
    }

    fn describe(&self, running: &[RunningSource]) -> ChosenSources {
        let sources: Vec<Orchestrator> =
            running.iter().map(|own| own.orchestrator.clone()).collect();
        // Plain hosts count as found whenever --nodes is given, which is no news to the user.
        let also_found = self
            .found
            .iter()
            .filter(|other| **other != Orchestrator::Hosts && !sources.contains(other))
            .map(|other| other.name().into())
            .collect();
        let mut reasons: Vec<&str> = self
            .contenders
            .iter()
            .filter(|own| sources.contains(&own.source.orchestrator()))
            .map(|own| own.because.as_str())
            .collect();
        reasons.dedup();
        ChosenSources {
            because: reasons.join(", "),
            sources,
            also_found,
        }
    }
}

/// The inventory of the chosen sources, whenever it changes. They run until the stream is dropped.
pub fn open(options: &Options) -> Result<BoxStream<'static, Inventory>, Error> {
    let choice = choose(options)?;
    let inventories = choice.start(options.clone()).map(|running| {
        stream::unfold(running, |mut running| async move {
            let inventory = running.next_inventory().await;
            Some((inventory, running))
        })
    });
    Ok(inventories.flatten_stream().boxed())
}

struct RunningSources {
    chosen: ChosenSources,
    kept: Kept,
}

impl RunningSources {
    async fn next_inventory(&mut self) -> Inventory {
        let changes = self
            .kept
            .sources
            .iter_mut()
            .map(|source| source.inventory.changed().boxed());
        let has_crashed = futures::future::select_all(changes).await.0.is_err();
        if has_crashed {
            return Inventory::failed(
                "listing the cluster crashed; this is a bug in goldiff, so please report it",
            );
        }
        let parts = self
            .kept
            .sources
            .iter_mut()
            .map(|source| source.inventory.borrow_and_update().clone());
        let mut joined = join(parts.collect(), &self.chosen);
        joined.unchecked.extend_from_slice(&self.kept.unsearched);
        joined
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
        joined.cluster.server.push_str(&part.cluster.server);
        let name = part.cluster.name;
        if !name.is_empty() && !cluster_names.contains(&name) {
            cluster_names.push(name);
        }
    }
    let source_names: Vec<String> = chosen
        .sources
        .iter()
        .map(|source| source.name().into())
        .collect();
    joined.cluster.name = cluster_names.join(", ");
    joined.cluster.orchestrator = source_names.join(",");
    joined.cluster.chosen_because.clone_from(&chosen.because);
    joined.cluster.also_found.clone_from(&chosen.also_found);
    joined
}
