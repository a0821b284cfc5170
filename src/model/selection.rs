//! The part of a fleet that the user asked about.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Job, JobId, Node, Snapshot, machine_type, nodeset, text};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub machine_type: Option<String>,
    pub nodes: Option<BTreeSet<String>>,
    /// A job's id, or its name.
    pub job: Option<String>,
}

/// The job that `--job` names.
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
}

impl Selection {
    /// The id of the job that `--job` names, if it names one.
    pub fn focus(&self, jobs: &[Job]) -> Result<Option<JobId>, String> {
        let Some(wanted) = &self.job else {
            return Ok(None);
        };
        let by_id = jobs
            .iter()
            .find(|job| job.id.as_str() == wanted || job.id.slurm_number() == Some(wanted));
        let found: Vec<&Job> = by_id.map_or_else(
            || jobs.iter().filter(|job| job.name == *wanted).collect(),
            |job| vec![job],
        );
        let ids = |jobs: &[&Job]| some_of(jobs.iter().map(|job| job.id.to_string()).collect());
        match found[..] {
            [job] => Ok(Some(job.id.clone())),
            [] if jobs.is_empty() => Err(format!(
                "no job is called {wanted:?}, and no accelerator job was found; check --namespace"
            )),
            [] => Err(format!(
                "no job is called {wanted:?}; pass one of {}",
                ids(&jobs.iter().collect::<Vec<_>>())
            )),
            _ => Err(format!(
                "several jobs are called {wanted:?}; pass one of {}",
                ids(&found)
            )),
        }
    }

    /// Whether the node may be wanted. One whose type is not known yet may be.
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
    pub fn apply(&self, snapshot: &mut Snapshot) -> Result<(), String> {
        self.cut_down(snapshot).map_err(|error| {
            let cluster = &snapshot.cluster;
            let may_be_plain_hosts =
                self.nodes.is_some() && self.job.is_none() && cluster.orchestrator != "hosts";
            let others: Vec<&str> = cluster
                .also_found
                .iter()
                .map(String::as_str)
                .chain(may_be_plain_hosts.then_some("hosts"))
                .collect();
            if others.is_empty() || cluster.demo {
                error
            } else {
                format!("{error}; or try --orchestrator {}", others.join(" or "))
            }
        })
    }

    fn cut_down(&self, snapshot: &mut Snapshot) -> Result<(), String> {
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
            let folded = nodeset::fold(unlisted);
            snapshot.gaps.push(format!(
                "--nodes names {folded}, which the source does not list as having an accelerator"
            ));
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

    fn nothing_matched(&self, nodes: &[Node]) -> String {
        if nodes.is_empty() {
            return "no node with a GPU or TPU was found; check --context, --namespace, --selector or --partition, or try --demo".into();
        }
        let named: Vec<&Node> = nodes
            .iter()
            .filter(|node| {
                self.nodes
                    .as_ref()
                    .is_none_or(|names| names.contains(&node.name))
            })
            .collect();
        let Some(wanted) = self.machine_type.as_ref().filter(|_| !named.is_empty()) else {
            let folded = nodeset::fold(nodes.iter().map(|node| &node.name));
            return format!(
                "no accelerator node matches --nodes; there are {}",
                some_of(folded.split(',').map(Into::into).collect())
            );
        };
        let mut types: BTreeMap<&str, usize> = BTreeMap::new();
        for node in named {
            *types.entry(node.type_name()).or_default() += 1;
        }
        let types = types
            .into_iter()
            .map(|(name, nodes)| format!("{name} ({})", text::count(nodes, "node")))
            .collect();
        format!(
            "no node has the machine type {wanted:?}; the types here are {}",
            some_of(types)
        )
    }
}

fn some_of(mut names: Vec<String>) -> String {
    const SHOWN: usize = 20;
    if names.len() > SHOWN {
        let more = names.len() - SHOWN;
        names.truncate(SHOWN);
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}
