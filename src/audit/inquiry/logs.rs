//! Gathers a job's logs, and the Flight Recorder dumps that it has left.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::StreamExt;

use super::aftermath::Aftermath;
use super::question::Question;
use super::sites::{Courier, Site};
use crate::discover::{self, JobOutput};
use crate::model::job_log::{Extent, JobLog};
use crate::model::{JobId, JobState, Member, Node, Orchestrator, Target, secrets};
use crate::probe::inquiry::logs::OfJob;
use crate::probe::inquiry::{Errand, Printed, dumps, logs};

/// The API server passes each log on from a kubelet.
const PODS_AT_ONCE: usize = 16;
const MOST_PODS: usize = 1024;
const MOST_IDLE_HOSTS: usize = 64;

struct Gatherer<'a> {
    courier: Courier<'a>,
    question: &'a Question,
    extent: Extent,
    /// By the node's name.
    earlier_logs: HashMap<&'a str, Vec<&'a JobLog>>,
    found: Aftermath,
}

/// A process that has ended no longer shows where it printed, so an `earlier` read lends its paths.
pub async fn read(
    courier: Courier<'_>,
    scheduler: &discover::Options,
    question: &Question,
    sites: &[Site],
    extent: Extent,
    earlier: &Aftermath,
) -> Aftermath {
    let job = &question.job;
    let mut earlier_logs: HashMap<&str, Vec<&JobLog>> = HashMap::new();
    for log in &earlier.logs {
        if let Some(node) = &log.node {
            earlier_logs.entry(node).or_default().push(log);
        }
    }
    let mut gatherer = Gatherer {
        courier,
        question,
        extent,
        earlier_logs,
        found: Aftermath {
            owner: earlier.owner,
            ..Aftermath::default()
        },
    };
    let nodes = job.members.iter().filter_map(|it| it.node.clone());
    gatherer.found.without_log.extend(nodes);
    gatherer.of_processes(sites).await;
    match &job.id {
        JobId::Kubernetes(_) => gatherer.of_pods(scheduler).await,
        JobId::Processes(_) => gatherer.of_idle_hosts(sites).await,
        JobId::Slurm(_) => {
            let number = job.id.slurm_number().unwrap_or_default();
            match discover::job_output(scheduler, number).await {
                Ok(output) => gatherer.of_slurm(&output, sites).await,
                Err(reason) => gatherer.found.omissions.note("logs", "Slurm", &reason),
            }
        }
    }
    gatherer.found
}

impl<'a> Gatherer<'a> {
    fn earlier_logs_at(&self, site: &Site) -> Vec<&'a JobLog> {
        self.earlier_logs
            .get(site.node())
            .cloned()
            .unwrap_or_default()
    }

    /// Runs errands for logs, and takes in what they bring.
    async fn collect(&mut self, errands: Vec<(&Site, Errand<'_>)>) {
        let mut answers = self.courier.run_all(errands, None);
        while let Some((site, outcome)) = answers.next().await {
            let problem = match &outcome {
                Ok(printed) => printed.problem(),
                Err(reason) => Some(reason.clone()),
            };
            if let Some(problem) = problem {
                self.found
                    .omissions
                    .note("log files and dumps", site.node(), &problem);
            }
            if let Ok(printed) = outcome {
                self.take(site, &printed);
            }
        }
    }

    fn take(&mut self, site: &Site, printed: &Printed) {
        let earlier = self.earlier_logs_at(site);
        let found = &mut self.found;
        for file in logs::parse(printed, self.extent) {
            let only_writer = site.ranks.iter().find(|rank| file.writers == [rank.pid]);
            found.owner = found.owner.or(file.owner);
            found.without_log.remove(site.node());
            let name = secrets::masked(&file.path);
            let rank = match earlier.iter().find(|log| log.name == name) {
                Some(log) => log.rank,
                None => only_writer.and_then(|rank| rank.number),
            };
            found.logs.push(JobLog {
                name,
                node: Some(site.node().into()),
                rank,
                is_previous: false,
                lines: file.lines,
            });
        }
        for sent in dumps::parse(printed) {
            let added = sent.and_then(|(path, bytes)| {
                // A home is mostly shared, so a dump in it says nothing of where its rank ran.
                let is_local = !site.ranks.is_empty() || path.starts_with("/tmp/");
                dumps::add(
                    &mut found.dumps,
                    &path,
                    &bytes,
                    is_local.then(|| site.node()),
                )
            });
            if let Err(error) = added {
                found.omissions.note("some dumps", site.node(), &error);
            }
        }
    }

    async fn of_processes(&mut self, sites: &[Site]) {
        let mut errands = Vec::new();
        for site in sites.iter().filter(|it| !it.is_spare) {
            let pids = [site.pids(), site.launchers.clone()].concat();
            let earlier = self.earlier_logs_at(site).into_iter();
            let paths: Vec<String> = earlier.map(|log| log.name.clone()).collect();
            let of_job = OfJob {
                uid: self.found.owner,
                age: site.age(),
            };
            let mut errand = logs::errand(&pids, &paths, of_job, self.extent);
            if self.extent == Extent::Known {
                let numbered = site
                    .ranks
                    .iter()
                    .filter_map(|it| Some((it.pid, it.number?)));
                errand = dumps::with_dumps(errand, &numbered.collect::<Vec<_>>(), &[]);
            }
            errands.push((site, errand));
        }
        self.collect(errands).await;
    }

    /// A host whose ranks have all ended may still have a log where its peers have theirs.
    async fn of_idle_hosts(&mut self, sites: &[Site]) {
        let question = self.question;
        let lost_nodes = question.job.size.saturating_sub(question.nodes.len());
        let paths: BTreeSet<String> = self.found.logs.iter().map(|it| it.name.clone()).collect();
        if lost_nodes == 0 || self.extent == Extent::Tail {
            return;
        }
        let paths = Vec::from_iter(paths);
        let age = sites.iter().map(Site::age).max().unwrap_or_default();
        for unasked in question.idle_hosts.iter().skip(MOST_IDLE_HOSTS) {
            let reason =
                format!("only {MOST_IDLE_HOSTS} idle hosts are asked; name the job's with --nodes");
            self.found
                .omissions
                .note("logs", &unasked.node.name, &reason);
        }
        let hosts = question.idle_hosts.iter().take(MOST_IDLE_HOSTS);
        let hosts: Vec<Site> = hosts.cloned().map(Site::host).collect();
        let mut errands = Vec::new();
        for host in &hosts {
            errands.push((
                host,
                logs::errand(
                    &[],
                    &paths,
                    OfJob {
                        uid: self.found.owner,
                        age,
                    },
                    self.extent,
                ),
            ));
        }
        let of_peers = self.found.logs.len();
        self.collect(errands).await;
        // One file on a shared mount shows on every host, and tells nothing of any.
        let all = self.found.logs.clone();
        let is_its_own = |log: &JobLog| {
            let alike = all.iter().filter(|it| it.lines == log.lines);
            alike.count() == 1 && !log.lines.is_empty()
        };
        let logs = &mut self.found.logs;
        logs.truncate(of_peers);
        logs.extend(
            all[of_peers..]
                .iter()
                .filter(|it| question.are_all_hosts_its || is_its_own(it))
                .cloned(),
        );
        if logs.len() - of_peers < lost_nodes {
            self.found
                .without_log
                .insert("a host that no longer runs a rank".into());
        }
    }

    async fn of_slurm(&mut self, output: &JobOutput, sites: &[Site]) {
        let question = self.question;
        let is_output = |log: &JobLog| output.paths.contains(&log.name);
        let batch_host = question.nodes.iter().map(|(target, _)| target);
        let batch_host = batch_host.filter(|it| Some(&it.node.name) == output.batch_host.as_ref());
        // Users may seldom log in to the nodes of a job that has ended, but its files are mostly here too.
        for target in batch_host.cloned().chain([this_machine()]) {
            if !output.paths.is_empty() && !self.found.logs.iter().any(is_output) {
                let errand = logs::errand(&[], &output.paths, of_slurm_job(output), self.extent);
                self.collect(vec![(&Site::host(target), errand)]).await;
            }
        }
        let found = &mut self.found;
        for log in found.logs.iter_mut().filter(|it| is_output(it)) {
            (log.node, log.rank) = (None, None);
            found.without_log.clear();
        }
        if sites.is_empty()
            && self.extent == Extent::Known
            && question.job.state != JobState::Starting
        {
            self.dumps_of_an_ended_job(output).await;
        }
    }

    async fn dumps_of_an_ended_job(&mut self, output: &JobOutput) {
        let user = self.question.job.user.as_deref().unwrap_or_default();
        let in_home =
            ["comm_lib", "nccl"].map(|it| format!("~{user}/.cache/torch/{it}_trace_rank_"));
        let prefixes = [&["/tmp/nccl_trace_rank_".to_owned()], &in_home[..]].concat();
        let nodes = self.question.nodes.iter();
        let hosts: Vec<Site> = nodes
            .map(|(target, _)| Site::host(target.clone()))
            .collect();
        let mut errands = Vec::new();
        for (position, host) in hosts.iter().enumerate() {
            let own = if position == 0 {
                &prefixes
            } else {
                &prefixes[..1]
            };
            let errand = logs::errand(&[], &[], of_slurm_job(output), self.extent);
            errands.push((host, dumps::with_dumps(errand, &[], own)));
        }
        self.collect(errands).await;
    }

    async fn of_pods(&mut self, scheduler: &discover::Options) {
        let (job, extent) = (&self.question.job, self.extent);
        let namespace = job.namespace.as_deref().unwrap_or_default();
        let mut pods: Vec<&Member> = job.members.iter().filter(|it| it.node.is_some()).collect();
        pods.sort_by_key(|it| it.state == JobState::Running);
        let mut reads = Vec::new();
        for (position, pod) in pods.into_iter().enumerate() {
            let node = pod.node.as_deref().unwrap_or_default();
            if position < MOST_PODS {
                reads.push(async move {
                    (
                        node,
                        discover::pod_logs(scheduler, namespace, pod, extent).await,
                    )
                });
            } else {
                self.found.omissions.note(
                    "pod logs",
                    node,
                    &format!("only {MOST_PODS} pods are asked"),
                );
            }
        }
        let mut answers = futures::stream::iter(reads).buffered(PODS_AT_ONCE);
        while let Some((node, read)) = answers.next().await {
            let found = &mut self.found;
            found.logs.extend(read.logs);
            match read.unread {
                Some(error) => found.omissions.note("pod logs", node, &error),
                None => drop(found.without_log.remove(node)),
            }
            if let Some(error) = read.unread_events {
                found.omissions.note("pods' events", node, &error);
            }
        }
        if job.members.len() < job.size {
            self.found
                .without_log
                .insert("the node of a pod that has gone".into());
        }
    }
}

fn of_slurm_job(output: &JobOutput) -> OfJob {
    OfJob {
        uid: output.uid,
        age: output.age,
    }
}

fn this_machine() -> Arc<Target> {
    let node = Node {
        name: "this machine".into(),
        orchestrator: Orchestrator::Local,
        ..Node::default()
    };
    Arc::new(Target {
        node,
        ..Target::default()
    })
}
