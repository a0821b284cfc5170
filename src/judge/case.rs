//! All that the witnesses may read. None of them changes it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use wildmatch::WildMatch;

use super::lone_runs::{self, LoneRun, LoneRuns};
use super::narrowing::Narrowing;
use super::subject::{Part, Subject};
use super::{ids, value};
use crate::golden::{Golden, Ignore};
use crate::model::catalog::workload::{COLLECTED_ENV, COLLECTED_PYTHON};
use crate::model::{
    Cluster, Device, Fact, Facts, Job, JobId, Key, Node, Process, Role, Scope, Snapshot, Topic,
    Topics, Workload, check, job_lookup, nodeset,
};

pub type GoldensByType = BTreeMap<Option<String>, Option<Golden>>;

pub struct Case<'a> {
    pub cluster: &'a Cluster,
    pub topics: &'a Topics,
    pub narrowing: &'a Narrowing,
    pub taken_at: Timestamp,
    /// The job that `--job` named.
    pub focus: Option<&'a JobId>,
    pub jobs: &'a [Job],
    pub nodes: &'a [Arc<Node>],
    goldens: &'a GoldensByType,
    golden_by_node: Vec<Option<&'a Golden>>,
    job_by_id: HashMap<&'a JobId, &'a Job>,
    rank_sets_by_node: Vec<Vec<RankSet<'a>>>,
    /// The positions of each job's workloads: of the node, and on it.
    workloads_by_job: HashMap<&'a JobId, Vec<(usize, usize)>>,
    lone_runs: LoneRuns,
    /// The jobs in which a process uses an accelerator.
    started_jobs: HashSet<&'a JobId>,
    today: Date,
}

/// The subjects of one workload.
pub struct RankSet<'a> {
    pub workload: &'a Workload,
    /// Its rank processes, or else the workload itself. Never empty.
    pub ranks: Vec<Subject>,
    /// The keys under which its ranks' facts differ. They are few, so most work is done only once.
    pub varying: Vec<&'a Key>,
}

impl<'a> RankSet<'a> {
    fn of(node: usize, index: usize, workload: &'a Workload) -> Self {
        let mut parts = Vec::new();
        for (position, process) in workload.processes.iter().enumerate() {
            if process.role == Role::Rank {
                parts.push(Part::Process {
                    workload: index,
                    process: position,
                });
            }
        }
        if parts.is_empty() {
            parts.push(Part::Workload(index));
        }
        let mut varying = BTreeSet::new();
        let mut workers = workload.workers();
        if let Some(first) = workers.next() {
            varying.extend(workers.flat_map(|other| other.facts.differing_keys(&first.facts)));
        }
        Self {
            workload,
            ranks: parts
                .into_iter()
                .map(|part| Subject { node, part })
                .collect(),
            varying: varying.into_iter().collect(),
        }
    }

    pub fn first(&self) -> Subject {
        self.ranks[0]
    }

    /// Whether a fact may differ between its ranks. One that no rank lists depends on what was
    /// looked for in each.
    pub fn may_vary(&self, key: &Key) -> bool {
        let decides = [key, COLLECTED_ENV, COLLECTED_PYTHON];
        self.varying.iter().any(|varying| decides.contains(varying))
    }

    pub fn has_rank_numbers(&self) -> bool {
        self.workload.rank.is_some() || self.workload.workers().any(|rank| rank.rank.is_some())
    }
}

impl<'a> Case<'a> {
    /// `nodes` stand in for the snapshot's own, which the report takes over.
    pub fn new(
        snapshot: &'a Snapshot,
        nodes: &'a [Arc<Node>],
        goldens: &'a GoldensByType,
        narrowing: &'a Narrowing,
        now: Timestamp,
    ) -> Self {
        let golden_of = |node: &Arc<Node>| goldens.get(&node.machine_type)?.as_ref();
        let rank_sets_of = |(position, node): (usize, &'a Arc<Node>)| {
            if node.skipped.is_some() {
                return Vec::new();
            }
            let workloads = node.workloads.iter().enumerate();
            workloads
                .map(|(index, workload)| RankSet::of(position, index, workload))
                .collect()
        };
        let job_by_id = snapshot.jobs.iter().map(|job| (&job.id, job)).collect();
        let mut workloads_by_job: HashMap<_, Vec<_>> = HashMap::new();
        for (position, node) in nodes.iter().enumerate() {
            for (index, workload) in node.workloads.iter().enumerate() {
                if let Some(job) = &workload.job {
                    workloads_by_job
                        .entry(job)
                        .or_default()
                        .push((position, index));
                }
            }
        }
        let workloads = nodes.iter().flat_map(|node| &node.workloads);
        let started = workloads.filter(|workload| workload.pid.is_some());
        Self {
            lone_runs: lone_runs::find(nodes, &job_by_id),
            started_jobs: started.filter_map(|it| it.job.as_ref()).collect(),
            cluster: &snapshot.cluster,
            topics: &snapshot.topics,
            narrowing,
            taken_at: snapshot.taken_at,
            focus: snapshot.focus.as_ref(),
            jobs: &snapshot.jobs,
            nodes,
            goldens,
            golden_by_node: nodes.iter().map(golden_of).collect(),
            job_by_id,
            workloads_by_job,
            rank_sets_by_node: nodes.iter().enumerate().map(rank_sets_of).collect(),
            today: now.to_zoned(jiff::tz::TimeZone::UTC).date(),
        }
    }

    /// Whether the lack of a fact of this topic counts. One that was not asked for is excused, but not
    /// under `--only`, where it would let a gate pass.
    pub fn needs_reading_of(&self, topic: Option<Topic>) -> bool {
        !self.narrowing.only.is_empty() || topic.is_none_or(|topic| self.topics.contains(topic))
    }

    /// Every host that was meant to be read.
    pub fn hosts(&self) -> impl Iterator<Item = Subject> + use<'a> {
        let nodes = self.nodes.iter().enumerate();
        nodes
            .filter(|(_, node)| node.skipped.is_none())
            .map(|(node, _)| Subject {
                node,
                part: Part::Host,
            })
    }

    /// The hosts of each known machine type and pool.
    pub fn host_groups(&self) -> Vec<Vec<Subject>> {
        let mut groups: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
        for host in self.hosts() {
            let node = self.node(host);
            if let Some(machine_type) = &node.machine_type {
                let group = (machine_type.to_lowercase(), &node.pool);
                groups.entry(group).or_default().push(host);
            }
        }
        groups.into_values().collect()
    }

    pub fn rank_sets(&self) -> impl Iterator<Item = &RankSet<'a>> {
        self.rank_sets_by_node.iter().flatten()
    }

    pub fn rank_sets_on(&self, host: Subject) -> &[RankSet<'a>] {
        &self.rank_sets_by_node[host.node]
    }

    pub fn rank_sets_of_job(&self, id: &JobId) -> impl Iterator<Item = &RankSet<'a>> {
        let places = self.workloads_by_job.get(id).into_iter().flatten();
        places.filter_map(|(node, index)| self.rank_sets_by_node[*node].get(*index))
    }

    pub fn host_named(&self, name: &str) -> Option<Subject> {
        let found = (self.nodes).binary_search_by(|node| nodeset::natural_order(&node.name, name));
        Some(Subject {
            node: found.ok()?,
            part: Part::Host,
        })
    }

    pub fn node_named(&self, name: &str) -> Option<&'a Node> {
        Some(self.node(self.host_named(name)?))
    }

    pub fn rank_set_of(&self, subject: Subject) -> Option<&RankSet<'a>> {
        self.rank_sets_on(subject).get(subject.workload_index()?)
    }

    pub fn node(&self, subject: Subject) -> &'a Node {
        &self.nodes[subject.node]
    }

    pub fn device(&self, subject: Subject) -> Option<&'a Device> {
        match subject.part {
            Part::Device(index) => self.node(subject).devices.get(index),
            _ => None,
        }
    }

    pub fn workload(&self, subject: Subject) -> Option<&'a Workload> {
        self.node(subject).workloads.get(subject.workload_index()?)
    }

    pub fn process(&self, subject: Subject) -> Option<&'a Process> {
        match subject.part {
            Part::Process { process, .. } => self.workload(subject)?.processes.get(process),
            _ => None,
        }
    }

    /// The job's own number for a rank, or its workload's place in the job where no rank has one.
    pub fn rank_number(&self, subject: Subject) -> Option<u32> {
        let workload = self.workload(subject)?;
        if workload.workers().any(|rank| rank.rank.is_some()) {
            self.process(subject)?.rank
        } else {
            workload.rank
        }
    }

    /// A subject's facts, just as they were read.
    pub fn facts(&self, subject: Subject) -> &'a Facts {
        let node = self.node(subject);
        match subject.part {
            Part::Host => &node.facts,
            Part::Device(index) => &node.devices[index].facts,
            Part::Workload(index) => &node.workloads[index].facts,
            Part::Process { workload, process } => {
                &node.workloads[workload].processes[process].facts
            }
        }
    }

    /// A fact as the witnesses take it. See [`value::in_running_rank`].
    pub fn fact(&self, subject: Subject, key: &Key) -> &'a Fact {
        let fact = self.facts(subject).get(key);
        if subject.is_process() {
            value::in_running_rank(fact)
        } else {
            fact
        }
    }

    pub fn job(&self, id: &JobId) -> Option<&'a Job> {
        self.job_by_id.get(id).copied()
    }

    pub fn job_of(&self, subject: Subject) -> Option<&'a JobId> {
        self.workload(subject)?.job.as_ref()
    }

    pub fn lone_run(&self, subject: Subject) -> Option<LoneRun> {
        let place = (subject.node, subject.workload_index()?);
        self.lone_runs.get(&place).copied()
    }

    /// Whether its workload is a whole program, although its job has other nodes.
    pub fn runs_alone(&self, subject: Subject) -> bool {
        self.lone_run(subject).is_some()
    }

    /// Whether it is a container that waits for work, as all others of its job do.
    pub fn is_in_idle_job(&self, subject: Subject) -> bool {
        self.workload(subject).is_some_and(|workload| {
            let job = workload.job.as_ref();
            workload.pid.is_none() && job.is_none_or(|job| !self.started_jobs.contains(job))
        })
    }

    pub fn golden(&self, subject: Subject) -> Option<&'a Golden> {
        self.golden_by_node[subject.node]
    }

    pub fn ignores(&self, check: &str, subject: Subject, key: &Key) -> bool {
        let job = self.job_of(subject);
        self.ignore(check, Some(subject), job, Some(key)).is_some()
    }

    /// The `[[ignore]]` that covers what `check` says of this subject or job.
    pub fn ignore(
        &self,
        check: &str,
        subject: Option<Subject>,
        job: Option<&JobId>,
        key: Option<&Key>,
    ) -> Option<&'a Ignore> {
        let is_job = |wanted: &str, id: &JobId| {
            let glob = WildMatch::new(wanted);
            let listed = self.job(id);
            glob.matches(id)
                || listed
                    .is_some_and(|it| glob.matches(&it.name) || job_lookup::answers_to(it, wanted))
        };
        let has_id = |wanted: &WildMatch| {
            let about = if check::is_rule(check) {
                check
            } else {
                key.map_or("", Key::as_str)
            };
            let node = subject.map(|subject| self.node(subject));
            // A rule about a job may blame some of its ranks.
            let mut scopes = subject
                .map(Subject::scope)
                .into_iter()
                .chain(job.map(|_| Scope::Job));
            scopes.any(|scope| {
                let id = ids::of_finding(scope, job, node, about);
                wanted.matches(&id) || node.is_some_and(|it| wanted.matches(&ids::on_node(&id, it)))
            })
        };
        let applies = |ignore: &&Ignore| {
            let covers_check = match &ignore.check {
                Some(ignored) => ignored.matches(check),
                // A fact alone does not silence a rule, since a rule is about more than one fact.
                None => ignore.id.is_some() || !check::is_rule(check),
            };
            let covers_fact = ignore
                .fact
                .as_ref()
                .is_none_or(|fact| key.is_some_and(|key| fact.matches(key)));
            let covers_today = ignore.until.is_none_or(|until| self.today <= until);
            let covers_node = ignore.nodes.as_ref().is_none_or(|names| {
                subject.is_some_and(|subject| names.has(&self.node(subject).name))
            });
            let covers_job = ignore
                .job
                .as_deref()
                .is_none_or(|wanted| job.is_some_and(|id| is_job(wanted, id)));
            let covers_id = || ignore.id.as_ref().is_none_or(has_id);
            covers_check && covers_fact && covers_today && covers_node && covers_job && covers_id()
        };
        if let Some(subject) = subject {
            return self.golden(subject)?.ignores().find(applies);
        }
        // A job may have no node, so any golden of the run may speak for it.
        let goldens = self.goldens.values().flatten();
        goldens.flat_map(Golden::ignores).find(applies)
    }
}
