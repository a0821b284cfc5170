//! Chooses the sources, runs them, and joins their inventories.

use std::collections::HashSet;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;

use super::{Options, Orchestrator, Presence, Source, cloud_tpu, hosts, kubernetes, local, slurm};
use crate::model::{Inventory, Listing};

/// In the order that `auto` tries them.
const SOURCES: [&dyn Source; 5] = [
    &kubernetes::Kubernetes,
    &slurm::Slurm,
    &cloud_tpu::CloudTpu,
    &hosts::Hosts,
    &local::Local,
];

struct Choice {
    sources: Vec<&'static dyn Source>,
    because: String,
    also_found: Vec<String>,
}

fn choose(options: &Options) -> Result<Choice, String> {
    let presences: Vec<(&dyn Source, Presence)> = SOURCES
        .into_iter()
        .map(|source| (source, source.presence(options)))
        .collect();
    let named = |(source, _): &(&'static dyn Source, Presence)| {
        options
            .orchestrators
            .contains(&source.orchestrator())
            .then(|| (*source, "--orchestrator".to_owned()))
    };
    let asked = |(source, presence): &(&'static dyn Source, Presence)| match presence {
        Presence::Asked(flag) => Some((*source, flag.clone())),
        _ => (options.implied == Some(source.orchestrator())).then(|| (*source, "--via".into())),
    };
    let found = |(source, presence): &(&'static dyn Source, Presence)| {
        if let Presence::Found(why) = presence {
            Some((*source, why.clone()))
        } else {
            None
        }
    };

    let mut chosen: Vec<_> = presences.iter().filter_map(named).collect();
    let left_out = presences
        .iter()
        .filter_map(asked)
        .find(|(source, _)| !options.orchestrators.contains(&source.orchestrator()));
    if let Some((source, flag)) = left_out.filter(|_| !chosen.is_empty()) {
        return Err(format!(
            "{flag} belongs to {0}, which --orchestrator leaves out; drop {flag}, or add {0}",
            source.name()
        ));
    }
    if chosen.is_empty() {
        chosen.extend(presences.iter().filter_map(asked));
    }
    if chosen.is_empty() {
        chosen.extend(presences.iter().find_map(found));
    }
    if chosen.is_empty() {
        let reasons = presences.iter().filter_map(|(_, presence)| {
            if let Presence::Missing(why) = presence {
                Some(why.as_str())
            } else {
                None
            }
        });
        return Err(format!(
            "no cluster was found ({}); pass --kubeconfig, --tpu, --nodes HOSTS for plain SSH or --orchestrator local for this machine, or try --demo",
            reasons
                .filter(|why| !why.is_empty())
                .collect::<Vec<_>>()
                .join(", ")
        ));
    }
    let is_other = |source: &dyn Source| {
        source.orchestrator() != Orchestrator::Hosts
            && chosen.iter().all(|(own, _)| own.name() != source.name())
    };
    let also_found = presences
        .iter()
        .filter_map(found)
        .filter(|(source, _)| is_other(*source))
        .map(|(source, _)| source.name().into())
        .collect();
    let mut reasons: Vec<&str> = chosen.iter().map(|(_, why)| why.as_str()).collect();
    reasons.dedup();
    Ok(Choice {
        because: reasons.join(", "),
        sources: chosen.iter().map(|(source, _)| *source).collect(),
        also_found,
    })
}

/// The inventory of the chosen sources, whenever it changes. They run until the stream is dropped.
pub fn open(options: &Options) -> Result<BoxStream<'static, Inventory>, String> {
    let choice = choose(options)?;
    let mut tasks = tokio::task::JoinSet::new();
    let start = |source: &&'static dyn Source| {
        let ((tell, inventory), source, options) = (
            watch::channel(Inventory::default()),
            *source,
            options.clone(),
        );
        tasks.spawn(async move {
            if let Err(message) = source.run(&options, &tell).await {
                tell.send_replace(Inventory::failed(message));
            }
            tell.closed().await;
        });
        inventory
    };
    let inventories: Vec<watch::Receiver<Inventory>> = choice.sources.iter().map(start).collect();
    let next = stream::unfold(
        (inventories, choice, tasks),
        |(mut inventories, choice, tasks)| async move {
            let changed = futures::future::select_all(
                inventories
                    .iter_mut()
                    .map(|inventory| inventory.changed().boxed()),
            )
            .await
            .0;
            let joined = match changed {
                Ok(()) => join(
                    inventories
                        .iter_mut()
                        .map(|inventory| inventory.borrow_and_update().clone())
                        .collect(),
                    &choice,
                ),
                Err(_) => Inventory::failed(
                    "listing the cluster crashed; this is a bug in goldiff, so please report it",
                ),
            };
            Some((joined, (inventories, choice, tasks)))
        },
    );
    Ok(next.boxed())
}

/// A source that fails leaves a gap beside those that work. A node that two sources list is the first one's.
fn join(parts: Vec<Inventory>, choice: &Choice) -> Inventory {
    let failure = |part: &Inventory| {
        if let Listing::Failed(message) = &part.listing {
            Some(message.clone())
        } else {
            None
        }
    };
    let failures: Vec<String> = parts.iter().filter_map(failure).collect();
    if failures.len() == parts.len() {
        let others = choice
            .also_found
            .iter()
            .map(|name| format!("--orchestrator {name} is here too"));
        return Inventory::failed(
            failures
                .into_iter()
                .chain(others)
                .collect::<Vec<_>>()
                .join("; "),
        );
    }
    let mut joined = Inventory {
        listing: Listing::Done,
        gaps: failures,
        ..Inventory::default()
    };
    let (mut clusters, mut listed) = (Vec::new(), HashSet::new());
    for part in parts.into_iter().filter(|part| failure(part).is_none()) {
        joined.listing = joined.listing.min(part.listing);
        joined.targets.extend(
            part.targets
                .into_iter()
                .filter(|target| listed.insert(target.node.name.clone())),
        );
        joined.jobs.extend(part.jobs);
        joined.gaps.extend(part.gaps);
        joined.degraded.extend(part.degraded);
        joined.unchecked.extend(part.unchecked);
        joined
            .cluster
            .kubectl_flags
            .extend(part.cluster.kubectl_flags);
        clusters.extend(
            Some(part.cluster.name).filter(|name| !name.is_empty() && !clusters.contains(name)),
        );
    }
    joined.cluster.name = clusters.join(", ");
    joined.cluster.orchestrator = choice
        .sources
        .iter()
        .map(|source| source.name())
        .collect::<Vec<_>>()
        .join(",");
    joined.cluster.chosen_because.clone_from(&choice.because);
    joined.cluster.also_found.clone_from(&choice.also_found);
    joined
}
