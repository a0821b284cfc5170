//! The part of a fleet that the user asked about.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::condition::Condition;
use super::text::some_of;
use super::{
    Bystander, Focus, Job, JobId, JobState, Node, Orchestrator, Snapshot, Workload, job_lookup,
    machine_type, nodeset, text,
};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub machine_type: Option<String>,
    /// The type of the nodes that their source gives none.
    pub given_type: Option<String>,
    pub nodes: Option<BTreeSet<String>>,
    /// A job's id, or its name.
    pub job: Option<String>,
    /// All of them must hold on a node.
    pub conditions: Vec<Condition>,
    /// Whether it is an answer, and no mistake, that the conditions hold nowhere.
    pub may_hold_nowhere: bool,
    /// Whether workloads and jobs are left out.
    pub has_only_hosts: bool,
}

/// Why a selection leaves nothing to show.
#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error("no job is called {wanted:?}, and no accelerator job was found; check --namespace")]
    NoJobs { wanted: String },
    #[error("no job is called {wanted:?}; pass one of {}", some_of(ids))]
    NoSuchJob { wanted: String, ids: Vec<JobId> },
    #[error("no job is called {wanted:?}; did you mean {meant:?} ({id})?")]
    MisspeltJob {
        wanted: String,
        meant: String,
        id: JobId,
    },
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
    #[error("--where holds on no node; `goldiff get {key}` shows the values that they have")]
    HoldsNowhere { key: String },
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

impl Selection {
    /// The wanted job, if the user named one.
    pub fn focus(&self, jobs: &[Job]) -> Result<Option<Focus>, SelectionError> {
        let Some(wanted) = self.job.clone() else {
            return Ok(None);
        };
        let named = job_lookup::named(&wanted, jobs);
        match named[..] {
            [only] => Ok(Some(Focus::on(only.id.clone(), &named))),
            [] if jobs.is_empty() => Err(SelectionError::NoJobs { wanted }),
            [] => Err(no_such_job(wanted, jobs)),
            _ => match job_lookup::whole_of(&named) {
                Some(id) => Ok(Some(Focus::on(id, &named))),
                None => Err(SelectionError::SeveralJobs {
                    wanted,
                    ids: named.into_iter().map(job_lookup::sole_id).collect(),
                }),
            },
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
            && focus.is_none_or(|job| job.is_on(node))
    }

    /// Cuts a snapshot down to what is wanted, or says why nothing is left.
    pub fn apply(&self, snapshot: &mut Snapshot) -> Result<(), SelectionError> {
        let Err(error) = self.cut_down(snapshot) else {
            self.keep_where_it_holds(snapshot)?;
            if self.has_only_hosts {
                let jobs = std::mem::take(&mut snapshot.jobs);
                note_members(&mut snapshot.nodes, &jobs);
                set_aside(&mut snapshot.nodes, &jobs, |_| true);
                snapshot.focus = None;
            }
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
        let saved = || Focus::saved(snapshot.focus.as_ref()?, &snapshot.jobs);
        let focus = self.focus(&snapshot.jobs)?.or_else(saved);
        let is_wanted = |node: &Node| self.admits(node, focus.as_ref());
        let leaves_no_node = !snapshot.nodes.iter().any(is_wanted);
        if leaves_no_node && focus.is_none() {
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
        if leaves_no_node
            && let Some(job) = &focus
            && (self.has_only_hosts || job.needs_nodes(snapshot))
        {
            let gap = job.left_out(&snapshot.nodes).to_string();
            // A saved report holds this gap already.
            if !snapshot.gaps.contains(&gap) {
                snapshot.gaps.push(gap);
            }
        }
        snapshot.nodes.retain(is_wanted);
        if let Some(job) = focus {
            set_aside(&mut snapshot.nodes, &snapshot.jobs, |it| !job.has(it));
            snapshot
                .jobs
                .retain(|listed| job.parts.contains(&listed.id));
            snapshot.focus = Some(job.id);
        } else if self.machine_type.is_some() || self.nodes.is_some() {
            drop_jobs_elsewhere(snapshot);
        }
        Ok(())
    }

    /// A node of which that cannot be told is left out too, and is a gap.
    fn keep_where_it_holds(&self, snapshot: &mut Snapshot) -> Result<(), SelectionError> {
        let Some(first) = self.conditions.first() else {
            return Ok(());
        };
        let mut undecided: Vec<(String, String)> = Vec::new();
        snapshot.nodes.retain(|node| {
            let outcomes: Vec<_> = self.conditions.iter().map(|it| it.holds_on(node)).collect();
            if outcomes.contains(&Ok(false)) {
                return false;
            }
            let Some(reason) = outcomes.into_iter().find_map(Result::err) else {
                return true;
            };
            if node.is_waiting() {
                // An audit shows it as being read. A list of matches must not have it.
                return !self.may_hold_nowhere;
            }
            if node.skipped.is_none() {
                undecided.push((node.name.clone(), reason));
            }
            false
        });
        if let Some((_, reason)) = undecided.first() {
            let nodes = nodeset::fold(undecided.iter().map(|(name, _)| name));
            snapshot
                .gaps
                .push(format!("--where cannot be told on {nodes}: {reason}"));
        } else if snapshot.nodes.is_empty() && !self.may_hold_nowhere {
            let key = text::shell_word(&first.fact.key);
            return Err(SelectionError::HoldsNowhere { key });
        }
        if snapshot.focus.is_none() {
            drop_jobs_elsewhere(snapshot);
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

/// Takes workloads off their nodes, and keeps only their jobs' names, since a drain would hit those.
fn set_aside(nodes: &mut [Node], jobs: &[Job], is_unwanted: impl Fn(&Workload) -> bool) {
    let users: HashMap<&JobId, &Option<String>> =
        jobs.iter().map(|it| (&it.id, &it.user)).collect();
    for node in nodes {
        let others = node.workloads.extract_if(.., |it| is_unwanted(it));
        let bystanders = others.filter_map(|it| it.job).map(|job| Bystander {
            user: users.get(&job).and_then(|user| (*user).clone()),
            job,
        });
        node.bystanders.extend(bystanders);
        node.bystanders.sort();
        node.bystanders.dedup();
    }
}

/// Where no process was looked for, only Slurm tells which jobs run on a node.
fn note_members(nodes: &mut [Node], jobs: &[Job]) {
    let mut by_node: HashMap<&str, Vec<Bystander>> = HashMap::new();
    for job in jobs {
        let running = job
            .members
            .iter()
            .filter(|it| it.state == JobState::Running);
        for node in running.filter_map(|member| member.node.as_deref()) {
            let bystander = Bystander {
                job: job.id.clone(),
                user: job.user.clone(),
            };
            by_node.entry(node).or_default().push(bystander);
        }
    }
    for node in nodes {
        node.bystanders
            .extend(by_node.remove(node.name.as_str()).unwrap_or_default());
    }
}

fn drop_jobs_elsewhere(snapshot: &mut Snapshot) {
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

fn no_such_job(wanted: String, jobs: &[Job]) -> SelectionError {
    let meant = text::nearest(&wanted, jobs.iter().map(|job| &*job.name));
    match jobs.iter().find(|job| Some(&*job.name) == meant) {
        Some(job) => SelectionError::MisspeltJob {
            wanted,
            meant: job.name.clone(),
            id: job_lookup::sole_id(job),
        },
        None => SelectionError::NoSuchJob {
            wanted,
            ids: jobs.iter().map(job_lookup::sole_id).collect(),
        },
    }
}

fn counted_types(nodes_by_type: &BTreeMap<String, usize>) -> String {
    let counted = nodes_by_type
        .iter()
        .map(|(name, nodes)| format!("{name} ({})", text::count(*nodes, "node")));
    some_of(counted)
}
