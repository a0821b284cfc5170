//! Which pods run one program together, where their Kubernetes objects do not say: bare pods,
//! `StatefulSet`s, and the workers of another scheduler.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::rendezvous::{self, Rendezvous};
use crate::model::address::may_be_the_same;
use crate::model::catalog::{env, workload};
use crate::model::{Cohesion, Facts, Job, JobId, JobState, LaunchOptions, Node, Workload, nodeset};

/// The indexes of a node, and of one of its workloads.
pub type Position = (usize, usize);

/// The pods that run one program together.
pub struct PodRun {
    /// What sets it apart from other runs, such as its coordinator.
    pub name: String,
    pub nodes: usize,
    pub positions: Vec<Position>,
    /// The jobs that Kubernetes lists its pods under.
    pub jobs: BTreeSet<JobId>,
    pub cohesion: Cohesion,
}

struct Pod<'a> {
    position: Position,
    workload: &'a Workload,
    job: &'a Job,
    /// The facts of its lowest rank, or without a rank their prediction.
    facts: &'a Facts,
    clues: Rendezvous,
}

/// Where the pods of one run meet.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Meeting<'a> {
    At(String),
    /// A job of Slurm's, and its step.
    InSlurm(&'a str, Option<&'a str>),
    /// This pod names itself as the coordinator.
    OnLoopback(&'a str),
}

type Meetings<'p, 'a> = BTreeMap<Meeting<'a>, Vec<&'p Pod<'a>>>;

/// `launcher_at` gives the options of a workload's launcher, where they are known.
pub fn find<'a>(
    nodes: &'a [Node],
    jobs: &'a [Job],
    launcher_at: impl Fn(Position) -> Option<LaunchOptions>,
) -> Vec<PodRun> {
    let mut runs = Vec::new();
    for pods in candidates(nodes, jobs, launcher_at).values() {
        let mut meetings = meetings(pods);
        bring_strays_home(&mut meetings);
        runs.extend(
            meetings
                .iter()
                .filter_map(|(meeting, pods)| run(meeting, pods)),
        );
    }
    runs
}

/// The pods that may meet, by namespace, since a short host name means another pod in each.
fn candidates<'a>(
    nodes: &'a [Node],
    jobs: &'a [Job],
    launcher_at: impl Fn(Position) -> Option<LaunchOptions>,
) -> BTreeMap<(&'a Option<String>, Cohesion), Vec<Pod<'a>>> {
    let open_jobs: HashMap<&JobId, &Job> = jobs
        .iter()
        .filter(|job| matches!(job.cohesion, Cohesion::Unproven | Cohesion::Shared))
        .map(|job| (&job.id, job))
        .collect();
    // A pod that is being deleted is no peer of the pod that replaces it.
    let mut ending = HashSet::new();
    for job in open_jobs.values() {
        for member in &job.members {
            if matches!(member.state, JobState::Stopping | JobState::Preempted) {
                ending.insert((&job.id, &member.name));
            }
        }
    }
    let mut pods: BTreeMap<_, Vec<Pod>> = BTreeMap::new();
    for (node_index, node) in nodes.iter().enumerate() {
        for (index, workload) in node.workloads.iter().enumerate() {
            let Some(job) = workload
                .job
                .as_ref()
                .and_then(|id| open_jobs.get(id).copied())
            else {
                continue;
            };
            if ending.contains(&(&job.id, &workload.name)) {
                continue;
            }
            let position = (node_index, index);
            let lowest_rank = workload.workers().next();
            let facts = lowest_rank.map_or(&workload.facts, |rank| &rank.facts);
            let neighbours = pods.entry((&job.namespace, job.cohesion)).or_default();
            neighbours.push(Pod {
                position,
                workload,
                job,
                facts,
                clues: Rendezvous::stated(facts, launcher_at(position).as_ref()),
            });
        }
    }
    pods
}

fn meetings<'p, 'a>(pods: &'p [Pod<'a>]) -> Meetings<'p, 'a> {
    let clues: Vec<&Rendezvous> = pods.iter().map(|pod| &pod.clues).collect();
    let mut meetings = Meetings::new();
    for (pod, address) in pods.iter().zip(rendezvous::addresses(&clues)) {
        let facts: &'a Facts = pod.facts;
        let workload: &'a Workload = pod.workload;
        let is_whole_world = rendezvous::world_size(facts) == Some(1);
        let meeting = match (facts.value(env::SLURM_JOB_ID), address) {
            (Some(job), _) => Meeting::InSlurm(job, facts.value(env::SLURM_STEP_ID)),
            (None, Some(address)) if !is_whole_world => Meeting::At(address),
            _ if pod.clues.has_coordinator() => Meeting::OnLoopback(&workload.name),
            _ => continue,
        };
        meetings.entry(meeting).or_default().push(pod);
    }
    meetings
}

/// Pods whose ranks do not start at 0 are no whole run. They belong with the rank 0 of their owner
/// or of the pod that they name, which may call itself localhost, or whose address they have wrong.
fn bring_strays_home(meetings: &mut Meetings) {
    let mut homes = Vec::new();
    let mut strays = Vec::new();
    for (meeting, pods) in meetings.iter() {
        let may_move =
            pods[0].job.cohesion == Cohesion::Unproven && !matches!(meeting, Meeting::InSlurm(..));
        match pods
            .iter()
            .filter_map(|pod| Some((pod.stated_rank()?, *pod)))
            .min_by_key(|(rank, _)| *rank)
        {
            Some((0, first)) if may_move => homes.push((meeting.clone(), first)),
            Some((_, first)) if may_move => strays.push((meeting.clone(), first)),
            _ => {}
        }
    }
    for (meeting, stray) in strays {
        let named_host = match &meeting {
            Meeting::At(address) => address.split(['.', ':']).next(),
            _ => None,
        };
        let fitting: Vec<_> = homes
            .iter()
            .filter(|(home, first)| {
                let is_related = first.job.id == stray.job.id
                    || named_host == Some(&first.workload.name)
                    || may_mean_one_place((home, first), (&meeting, stray));
                is_related && lacks_ranks(&meetings[home], stray)
            })
            .collect();
        if let [(home, _)] = fitting[..] {
            let moved = meetings.remove(&meeting).unwrap_or_default();
            meetings.entry(home.clone()).or_default().extend(moved);
        }
    }
}

/// Whether two pods that state a world may mean the same coordinator, though they spell it apart.
fn may_mean_one_place(one: (&Meeting, &Pod), other: (&Meeting, &Pod)) -> bool {
    let port = |pod: &Pod| pod.facts.value(env::MASTER_PORT).map(str::to_owned);
    let may_be_one_address = match (one.0, other.0) {
        (Meeting::At(one), Meeting::At(other)) => may_be_the_same(one, other),
        (Meeting::At(_), Meeting::OnLoopback(_)) | (Meeting::OnLoopback(_), Meeting::At(_)) => {
            port(one.1) == port(other.1)
        }
        _ => false,
    };
    may_be_one_address && rendezvous::world_size(one.1.facts).is_some()
}

/// Whether these pods state the same world as `stray`, and are too few to fill it.
fn lacks_ranks(pods: &[&Pod], stray: &Pod) -> bool {
    let world = rendezvous::world_size(pods[0].facts);
    let seen: usize = pods
        .iter()
        .map(|pod| pod.workload.workers().count().max(1))
        .sum();
    world == rendezvous::world_size(stray.facts) && world.is_none_or(|world| world > seen as u64)
}

/// None for a pod that runs alone and stays a replica among its owner's other pods.
fn run(meeting: &Meeting, pods: &[&Pod]) -> Option<PodRun> {
    let seen_on: BTreeSet<usize> = pods.iter().map(|pod| pod.position.0).collect();
    let stated = match meeting {
        Meeting::OnLoopback(_) => None,
        _ => pods.iter().filter_map(|pod| pod.stated_pods()).max(),
    };
    // Several pods may share a node. While some are not seen, each counts as a node.
    let nodes = match stated {
        Some(stated) if stated > pods.len() => stated,
        _ => seen_on.len(),
    };
    let cohesion = pods[0].job.cohesion;
    let is_of_a_user = cohesion == Cohesion::Shared || matches!(meeting, Meeting::InSlurm(..));
    if pods.len() == 1 && nodes == 1 && !is_of_a_user {
        return None;
    }
    Some(PodRun {
        name: match meeting {
            Meeting::At(address) => format!("at {address}"),
            Meeting::InSlurm(job, Some(step)) => format!("Slurm job {job} step {step}"),
            Meeting::InSlurm(job, None) => format!("Slurm job {job}"),
            Meeting::OnLoopback(pod) => format!("at {pod}"),
        },
        nodes,
        positions: pods.iter().map(|pod| pod.position).collect(),
        jobs: pods.iter().map(|pod| pod.job.id.clone()).collect(),
        cohesion,
    })
}

impl Pod<'_> {
    /// Its place among its owner's pods does not count, since every replica has one.
    fn stated_rank(&self) -> Option<u64> {
        env::JOB_WIDE_RANKS
            .iter()
            .find_map(|key| self.facts.get(*key).number())
    }

    /// How many pods like this one its step, its launcher or its world size asks for.
    fn stated_pods(&self) -> Option<usize> {
        if let Some(set) = self.facts.value(env::SLURM_STEP_NODELIST) {
            return nodeset::expand(set).ok().map(|names| names.len());
        }
        if let Some(nodes) = self
            .clues
            .launcher
            .as_ref()
            .and_then(|options| options.nodes)
        {
            return Some(nodes);
        }
        let devices = self.facts.get(workload::DEVICES_HELD).number().unwrap_or(0);
        let workers = self.workload.workers().count() as u64;
        let world = rendezvous::world_size(self.facts)?;
        world.div_ceil(devices.max(workers).max(1)).try_into().ok()
    }
}
