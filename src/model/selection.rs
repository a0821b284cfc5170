//! The part of a fleet that the user asked about.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::text::some_of;
use super::{
    Cohesion, Job, JobId, Node, Orchestrator, Snapshot, job_lookup, machine_type, nodeset, text,
};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub machine_type: Option<String>,
    /// The type of the nodes that their source gives none.
    pub given_type: Option<String>,
    pub nodes: Option<BTreeSet<String>>,
    /// A job's id, or its name.
    pub job: Option<String>,
}

/// Why a selection leaves nothing to show.
#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error("no job is called {wanted:?}, and no accelerator job was found; check --namespace")]
    NoJobs { wanted: String },
    #[error("no job is called {wanted:?}; pass one of {}", some_of(ids))]
    NoSuchJob { wanted: String, ids: Vec<JobId> },
    #[error("several jobs are called {wanted:?}; pass one of {}", some_of(ids))]
    SeveralJobs { wanted: String, ids: Vec<JobId> },
    #[error(
        "no node with a GPU or TPU was found; check --context, --namespace, --selector or --partition, or try --demo"
    )]
    NoNodes,
    #[error("no accelerator node matches --nodes; there are {}", some_of(nodeset::fold(listed).split(',')))]
    NoSuchNode { listed: Vec<String> },
    #[error(
        "no node has the machine type {wanted:?}; the types here are {}",
        counted_types(nodes_by_type)
    )]
    NoSuchType {
        wanted: String,
        nodes_by_type: BTreeMap<String, usize>,
    },
    /// Another source, which this run did not use, may have what is wanted.
    #[error("{error}; or try --orchestrator {}", others.join(" or "))]
    MaybeElsewhere {
        error: Box<Self>,
        others: Vec<String>,
    },
}

/// Wanted nodes that are missing beside others that were found. The run goes on, with this as a gap.
#[derive(Debug, thiserror::Error)]
#[error("--nodes names {0}, which the source does not list as having an accelerator")]
struct UnlistedNodes(String);

/// The one job that the user asked about.
pub struct Focus {
    id: JobId,
    member_nodes: HashSet<String>,
}

impl Focus {
    pub fn on(id: &JobId, jobs: &[Job]) -> Option<Self> {
        let members = &jobs.iter().find(|job| job.id == *id)?.members;
        Some(Self {
            id: id.clone(),
            member_nodes: members
                .iter()
                .filter_map(|member| member.node.clone())
                .collect(),
        })
    }

    /// The same, with the nodes of the pods that may prove to be the job's once they are read.
    pub fn with_possible_peers(id: &JobId, jobs: &[Job]) -> Option<Self> {
        let own = jobs.iter().find(|job| job.id == *id)?;
        let mut focus = Self::on(id, jobs)?;
        if own.cohesion == Cohesion::Unproven {
            let alike = jobs
                .iter()
                .filter(|job| job.cohesion == own.cohesion && job.namespace == own.namespace);
            let members = alike.flat_map(|job| &job.members);
            focus
                .member_nodes
                .extend(members.filter_map(|member| member.node.clone()));
        }
        Some(focus)
    }
}

impl Selection {
    /// The id of the wanted job, if the user named one.
    pub fn focus(&self, jobs: &[Job]) -> Result<Option<JobId>, SelectionError> {
        let Some(wanted) = self.job.clone() else {
            return Ok(None);
        };
        match job_lookup::named(&wanted, jobs)[..] {
            [only] => Ok(Some(only.id.clone())),
            [] if jobs.is_empty() => Err(SelectionError::NoJobs { wanted }),
            [] => Err(SelectionError::NoSuchJob {
                wanted,
                ids: jobs.iter().map(job_lookup::sole_id).collect(),
            }),
            ref several => Err(SelectionError::SeveralJobs {
                wanted,
                ids: several.iter().copied().map(job_lookup::sole_id).collect(),
            }),
        }
    }

    /// Whether the node may be wanted. A node whose type is not known yet passes for any type.
    pub fn admits(&self, node: &Node, focus: Option<&Focus>) -> bool {
        let type_fits = self.machine_type.as_ref().zip(node.machine_type.as_ref());
        type_fits.is_none_or(|(wanted, actual)| machine_type::matches(wanted, actual))
            && self
                .nodes
                .as_ref()
                .is_none_or(|names| names.contains(&node.name))
            && focus.is_none_or(|job| {
                node.workloads
                    .iter()
                    .any(|workload| workload.job.as_ref() == Some(&job.id))
                    || job.member_nodes.contains(&node.name)
            })
    }

    /// Cuts a snapshot down to what is wanted, or says why nothing is left.
    pub fn apply(&self, snapshot: &mut Snapshot) -> Result<(), SelectionError> {
        let Err(error) = self.cut_down(snapshot) else {
            return Ok(());
        };
        let cluster = &snapshot.cluster;
        let hosts = Orchestrator::Hosts.name();
        let mut others = cluster.also_found.clone();
        if self.nodes.is_some() && self.job.is_none() && cluster.orchestrator != hosts {
            others.push(hosts.into());
        }
        if others.is_empty() || cluster.demo {
            return Err(error);
        }
        Err(SelectionError::MaybeElsewhere {
            error: Box::new(error),
            others,
        })
    }

    fn cut_down(&self, snapshot: &mut Snapshot) -> Result<(), SelectionError> {
        if self.job.is_some() {
            snapshot.focus = self.focus(&snapshot.jobs)?;
        }
        let focus = snapshot
            .focus
            .as_ref()
            .and_then(|id| Focus::on(id, &snapshot.jobs));
        if focus.is_none() && !snapshot.nodes.iter().any(|node| self.admits(node, None)) {
            return Err(self.nothing_matched(&snapshot.nodes));
        }
        let listed: HashSet<&String> = snapshot.nodes.iter().map(|node| &node.name).collect();
        let unlisted: Vec<&String> = self
            .nodes
            .iter()
            .flatten()
            .filter(|name| !listed.contains(name))
            .collect();
        if !unlisted.is_empty() {
            snapshot
                .gaps
                .push(UnlistedNodes(nodeset::fold(unlisted)).to_string());
        }
        snapshot
            .nodes
            .retain(|node| self.admits(node, focus.as_ref()));
        if let Some(job) = focus {
            for node in &mut snapshot.nodes {
                node.workloads
                    .retain(|workload| workload.job.as_ref() == Some(&job.id));
            }
            snapshot.jobs.retain(|listed| listed.id == job.id);
        } else if self.machine_type.is_some() || self.nodes.is_some() {
            let kept: HashSet<&String> = snapshot.nodes.iter().map(|node| &node.name).collect();
            snapshot.jobs.retain(|job| {
                let mut nodes = job
                    .members
                    .iter()
                    .filter_map(|member| member.node.as_ref())
                    .peekable();
                nodes.peek().is_none() || nodes.any(|name| kept.contains(name))
            });
        }
        Ok(())
    }

    fn nothing_matched(&self, nodes: &[Node]) -> SelectionError {
        if nodes.is_empty() {
            return SelectionError::NoNodes;
        }
        let named: Vec<&Node> = nodes
            .iter()
            .filter(|node| {
                self.nodes
                    .as_ref()
                    .is_none_or(|names| names.contains(&node.name))
            })
            .collect();
        match &self.machine_type {
            Some(wanted) if !named.is_empty() => {
                let mut nodes_by_type = BTreeMap::new();
                for node in named {
                    *nodes_by_type
                        .entry(node.type_name().to_owned())
                        .or_default() += 1;
                }
                SelectionError::NoSuchType {
                    wanted: wanted.clone(),
                    nodes_by_type,
                }
            }
            _ => SelectionError::NoSuchNode {
                listed: nodes.iter().map(|node| node.name.clone()).collect(),
            },
        }
    }
}

fn counted_types(nodes_by_type: &BTreeMap<String, usize>) -> String {
    let counted = nodes_by_type
        .iter()
        .map(|(name, nodes)| format!("{name} ({})", text::count(*nodes, "node")));
    some_of(counted)
}
