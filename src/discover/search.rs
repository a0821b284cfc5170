//! Looks for the wanted job or nodes in each source that is present.

use std::collections::HashSet;
use std::time::Duration;

use super::options::Options;
use super::running::RunningSource;
use super::source::Source;
use crate::model::{Inventory, Listing, Unchecked, job_lookup};

/// Once one source has a job of the wanted name, each later one has this long to show another.
const SECOND_LOOK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Kept {
    pub sources: Vec<RunningSource>,
    /// The other sources that might have had what is wanted, and could not say.
    pub unsearched: Vec<Unchecked>,
}

enum Sighting {
    /// The source has what is wanted, and no other can.
    Alone,
    /// The source has a job of that name, as another may too.
    ByName,
    Absent,
    Unknown(String),
}

/// Keeps the sources that have what is wanted. Where none has a job, all are kept: it may yet show among
/// the processes, and if not, the error names the jobs of all. Where none has a node, the first is.
pub async fn search(candidates: &[&'static dyn Source], options: &Options) -> Kept {
    let mut kept = Kept::default();
    let mut others = Vec::new();
    for candidate in candidates {
        let mut source = RunningSource::start(*candidate, options);
        let looking = look_in(&mut source, options);
        let sighting = if kept.sources.is_empty() {
            looking.await
        } else {
            let in_time = tokio::time::timeout(SECOND_LOOK, looking).await;
            in_time.unwrap_or_else(|_| Sighting::Unknown("it was slow to answer".into()))
        };
        // Whoever reads the inventory next has not seen it yet.
        source.inventory.mark_changed();
        match sighting {
            Sighting::Alone => {
                return Kept {
                    sources: vec![source],
                    unsearched: Vec::new(),
                };
            }
            Sighting::ByName => kept.sources.push(source),
            Sighting::Absent => others.push(source),
            Sighting::Unknown(why) => {
                let name = source.orchestrator.name();
                let reason = format!("{name} was not searched for a job of this name: {why}");
                kept.unsearched.push(Unchecked::in_discovery(reason));
                others.push(source);
            }
        }
    }
    if !kept.sources.is_empty() {
        return kept;
    }
    if options.job.is_none() {
        others.truncate(1);
    }
    Kept {
        sources: others,
        unsearched: Vec::new(),
    }
}

async fn look_in(source: &mut RunningSource, options: &Options) -> Sighting {
    while source.inventory.changed().await.is_ok() {
        if let Some(sighting) = sighting_in(&source.inventory.borrow(), options) {
            return sighting;
        }
    }
    Sighting::Unknown("listing it crashed".into())
}

/// None while too little is listed to tell.
fn sighting_in(inventory: &Inventory, options: &Options) -> Option<Sighting> {
    if let Listing::Failed(why) = &inventory.listing {
        return Some(Sighting::Unknown(why.clone()));
    }
    let is_listed = inventory.listing == Listing::Done;
    let Some(job) = &options.job else {
        let wanted: HashSet<&String> = options.nodes.iter().collect();
        let mut targets = inventory.targets.iter();
        if targets.any(|target| wanted.contains(&target.node.name)) {
            return Some(Sighting::Alone);
        }
        return is_listed.then_some(Sighting::Absent);
    };
    if !is_listed {
        return None;
    }
    Some(match job_lookup::named(job, &inventory.jobs).first() {
        Some(found) if found.name == *job => Sighting::ByName,
        Some(_) => Sighting::Alone,
        None => Sighting::Absent,
    })
}

#[cfg(test)]
mod tests {
    use futures::future::BoxFuture;
    use tokio::sync::watch;

    use super::*;
    use crate::discover::hosts::of_names;
    use crate::discover::source::{Presence, SourceError};
    use crate::model::{Job, JobId, Orchestrator};

    enum Scripted {
        /// A source with one node, and one job by its id and name.
        Lists(Orchestrator, &'static str, &'static str, &'static str),
        Fails,
        Hangs,
    }

    impl Source for Scripted {
        fn orchestrator(&self) -> Orchestrator {
            match self {
                Self::Lists(orchestrator, ..) => orchestrator.clone(),
                _ => Orchestrator::CloudTpu,
            }
        }

        fn presence(&self, _: &Options) -> Presence {
            Presence::OnlyByName
        }

        fn run<'a>(
            &self,
            _: &'a Options,
            inventory: &'a watch::Sender<Inventory>,
        ) -> BoxFuture<'a, Result<(), SourceError>> {
            match self {
                Self::Lists(orchestrator, node, id, name) => {
                    let mut listed = of_names("", orchestrator, &[(*node).into()]);
                    listed.jobs.push(Job {
                        id: JobId::stored(*id),
                        name: (*name).into(),
                        ..Job::default()
                    });
                    inventory.send_replace(listed);
                    Box::pin(async { Ok(()) })
                }
                Self::Fails => Box::pin(async { Err("it is down".into()) }),
                Self::Hangs => Box::pin(std::future::pending()),
            }
        }
    }

    static PODS: Scripted = Scripted::Lists(Orchestrator::Kubernetes, "k-0", "ml/llama", "llama");
    static QUEUE: Scripted = Scripted::Lists(Orchestrator::Slurm, "s-0", "slurm:7", "mistral");
    static NAMESAKE: Scripted = Scripted::Lists(Orchestrator::Slurm, "s-0", "slurm:7", "llama");

    /// The names of the sources that are kept, and how many could not be searched.
    async fn kept(sources: [&'static dyn Source; 2], options: Options) -> (String, usize) {
        let outcome = search(&sources, &options).await;
        let names = outcome.sources.iter().map(|own| own.orchestrator.name());
        (
            names.collect::<Vec<_>>().join(","),
            outcome.unsearched.len(),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_is_looked_for_in_every_source_and_a_dead_one_does_not_hide_it() {
        let cases: [([&'static dyn Source; 2], _, _, _); 8] = [
            ([&PODS, &QUEUE], "mistral", "slurm", 0),
            ([&PODS, &QUEUE], "7", "slurm", 0),
            ([&PODS, &QUEUE], "llama", "kubernetes", 0),
            ([&PODS, &QUEUE], "gemma", "kubernetes,slurm", 0),
            ([&PODS, &NAMESAKE], "llama", "kubernetes,slurm", 0),
            ([&PODS, &NAMESAKE], "ml/llama", "kubernetes", 0),
            ([&Scripted::Fails, &QUEUE], "mistral", "slurm", 1),
            ([&PODS, &Scripted::Hangs], "llama", "kubernetes", 1),
        ];
        for (sources, job, names, unsearched) in cases {
            let options = Options {
                job: Some(job.into()),
                ..Options::default()
            };
            assert_eq!(
                kept(sources, options).await,
                (names.into(), unsearched),
                "{job}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_chooses_the_first_source_that_lists_it() {
        for (node, name) in [("s-0", "slurm"), ("k-0", "kubernetes"), ("x", "kubernetes")] {
            let options = Options {
                nodes: vec![node.into()],
                ..Options::default()
            };
            assert_eq!(kept([&PODS, &QUEUE], options).await, (name.into(), 0));
        }
    }
}
