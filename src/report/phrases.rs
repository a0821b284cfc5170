//! The words that Markdown and the screen share.

use std::collections::BTreeMap;

use crate::model::{
    Cause, Group, JobId, JobState, JudgedJob, JudgedNode, Owner, Progress, Report, Status, nodeset,
    text,
};

/// A longer set of nodes or ranks is counted instead.
const LONGEST_SET: usize = 60;

/// The first line of a report: how the run went, and what is to blame first.
pub fn verdict(report: &Report) -> String {
    let verdict = match (report.causes.first(), report.status) {
        (Some(first), _) => {
            let trouble = match (blamed_nodes(first), first.jobs.first()) {
                _ if let Some(answer) = answer_to_why(report, first) => answer,
                (Some(nodes), _) => format!("drift on {nodes}"),
                (None, Some(job)) => format!("trouble in job {}", job_name(report, job)),
                (None, None) => "drift".into(),
            };
            let causes = text::count(report.causes.len(), "cause");
            let unread = report.nodes.iter().filter(|it| !it.incomplete.is_empty());
            let doubt = match unread.count() {
                0 if report.gaps.is_empty() => String::new(),
                0 if report
                    .gaps
                    .iter()
                    .all(|it| it.starts_with(Report::NO_EARLIER_RUN)) =>
                {
                    format!("; {}", Report::NO_EARLIER_RUN)
                }
                0 => "; the list of nodes is incomplete".into(),
                nodes => format!("; {} incomplete", text::count(nodes, "node")),
            };
            match report.exit_code {
                0 => format!("passes --fail-on, despite {trouble} ({causes}{doubt})"),
                1 => format!("{trouble} ({causes}{doubt})"),
                _ => format!("unknown, with {trouble} ({causes}{doubt})"),
            }
        }
        (None, Status::Unknown) => "unknown (the audit is incomplete)".into(),
        (None, other) => match asked_about(report).and_then(|job| job.look.as_ref()) {
            Some(look) if look.progress == Progress::Moving => {
                format!("{}, {}", other.name(), look.summary)
            }
            _ => other.name().into(),
        },
    };
    let verdict = match &report.narrowed_to {
        Some(words) => format!("{verdict}, judging {words}"),
        None => verdict,
    };
    match lack_of_peers(report) {
        Some(caveat) => format!("{verdict}, {caveat}"),
        None => verdict,
    }
}

/// The job that `why` was asked about.
fn asked_about(report: &Report) -> Option<&JudgedJob> {
    report
        .job(report.focus.as_ref()?)
        .filter(|job| job.look.is_some())
}

/// `research/llama is stalled by rank 11 on gpu-1`
fn answer_to_why(report: &Report, first: &Cause) -> Option<String> {
    let job = asked_about(report)?;
    let name = job_name(report, &job.id);
    let is_of_progress = |cause: &&Cause| {
        let mut findings = report.findings_of(cause);
        findings.any(|it| it.is_about_progress)
    };
    let Some(cause) = report.causes.iter().find(is_of_progress) else {
        let nodes = blamed_nodes(first).filter(|_| job.progress() == Progress::Moving)?;
        return Some(format!("{name} is moving, with drift on {nodes}"));
    };
    let numbers = ranks(&cause.ranks).filter(|it| it.len() <= LONGEST_SET);
    let culprit = match (numbers, blamed_nodes(cause)) {
        (Some(ranks), Some(nodes)) => format!("{ranks} on {nodes}"),
        (Some(only), None) | (None, Some(only)) => only,
        (None, None) => "no one rank".into(),
    };
    let verb = if cause.ranks.len() > 1 { "are" } else { "is" };
    let state = match job.progress() {
        Progress::Stalled => "is stalled",
        _ if job.state == JobState::Failed => "has failed",
        _ => "is in trouble",
    };
    Some(format!("{name} {state}, and {culprit} {verb} to blame"))
}

/// `7 of 8 nodes read; 2 ok, 5 drift, 1 unknown`
pub fn coverage(report: &Report) -> String {
    if report.nodes.is_empty() {
        return "no node read".into();
    }
    let read = format!(
        "{} of {} read",
        report.answered().count(),
        text::count(report.nodes.len(), "node")
    );
    let statuses: Vec<String> = tally(report)
        .into_iter()
        .map(|(status, count)| format!("{count} {}", status.name()))
        .collect();
    format!("{read}; {}", statuses.join(", "))
}

/// The main reason why the audit is incomplete: a gap, or else the reason that most nodes share.
pub fn why_incomplete(report: &Report) -> Option<String> {
    main_reason(report, |_, reason| reason.into())
}

/// The same with its remedy, where there is room for one.
pub fn why_incomplete_in_full(report: &Report) -> Option<String> {
    main_reason(report, with_remedies)
}

fn main_reason(report: &Report, worded: fn(&JudgedNode, &str) -> String) -> Option<String> {
    if let Some(gap) = report.gaps.first() {
        return Some(gap.clone());
    }
    let mut by_reason: BTreeMap<&str, Vec<&JudgedNode>> = BTreeMap::new();
    for node in &report.nodes {
        if let Some(reason) = node.incomplete.first() {
            by_reason.entry(reason).or_default().push(node);
        }
    }
    let (reason, nodes) = by_reason.iter().max_by_key(|(_, nodes)| nodes.len())?;
    let names: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
    let (names, reason) = (folded_or_counted(&names), worded(nodes[0], reason));
    // The count comes before the reason, whose end may be cut.
    Some(match by_reason.len() {
        1 => format!("{names}: {reason}"),
        reasons => format!("{names} (1 of {reasons} reasons): {reason}"),
    })
}

/// Why a node was not read, with the remedy that its errors give for each route that failed.
/// A stored report has each error as one text, the cause and then the remedy, so they are matched by cause.
pub fn with_remedies(node: &JudgedNode, reason: &str) -> String {
    let mut said: Vec<&str> = Vec::new();
    for part in reason.split("; ") {
        if said.iter().any(|earlier| earlier.contains(part)) {
            continue;
        }
        // The error of a container starts with the name of its pod.
        let of_pods = node
            .errors
            .iter()
            .filter_map(|it| Some(it.split_once(": ")?.1));
        let errors = node.errors.iter().map(String::as_str).chain(of_pods);
        let about_it = errors.filter(|error| error.starts_with(part));
        said.push(about_it.max_by_key(|error| error.len()).unwrap_or(part));
    }
    said.join("; ")
}

/// None where a cause blames a job alone.
pub fn blamed_nodes(cause: &Cause) -> Option<String> {
    Some(folded_or_counted(&cause.nodes)).filter(|set| !set.is_empty())
}

fn folded_or_counted(nodes: &[String]) -> String {
    let set = nodeset::fold(nodes);
    if set.len() > LONGEST_SET && nodes.len() > 1 {
        text::count(nodes.len(), "node")
    } else {
        set
    }
}

/// A Kubernetes job's id has its name in it, and a Slurm job's has not.
pub fn job_name(report: &Report, id: &str) -> String {
    match report.job(id) {
        Some(job) if job.id.slurm_number().is_some() => format!("{} ({id})", job.name),
        Some(job) if job.id == JobId::of_saved_files() => "the saved job".into(),
        _ => id.into(),
    }
}

/// `research/llama rank 3`
pub fn job_and_ranks(report: &Report, id: &str, numbers: &[u32]) -> String {
    let name = job_name(report, id);
    match ranks(numbers) {
        Some(ranks) if ranks.len() <= LONGEST_SET => format!("{name} {ranks}"),
        Some(_) => format!("{name}, {}", text::count(numbers.len(), "rank")),
        None => name,
    }
}

/// The job and the ranks that a cause lies in, unless it lies in a node or in several jobs.
pub fn in_job(report: &Report, cause: &Cause) -> Option<String> {
    match &cause.jobs[..] {
        [job] if cause.owner == Owner::Job => Some(job_and_ranks(report, job, &cause.ranks)),
        _ => None,
    }
}

/// `research/llama, mistral (slurm:7) of ada`. None where no node is to blame, or no job runs there.
pub fn jobs_hit(report: &Report, cause: &Cause) -> Option<String> {
    jobs_on(report, &cause.jobs, &cause.nodes).filter(|_| cause.owner == Owner::Node)
}

/// Each job with its user, and a word on those that are out of view.
pub fn jobs_on(report: &Report, jobs: &[String], nodes: &[String]) -> Option<String> {
    let named = text::some_of(jobs.iter().map(|id| {
        let name = job_name(report, id);
        match report.user_of(id, nodes) {
            Some(user) => format!("{name} of {user}"),
            None => name,
        }
    }));
    match &report.cluster.namespace {
        Some(own) if jobs.is_empty() => {
            Some(format!("any jobs outside {own}, which were not listed"))
        }
        Some(own) => Some(format!("{named}, and any outside {own}")),
        None => (!jobs.is_empty()).then_some(named),
    }
}

/// Whether all the nodes that are to blame are cordoned or drained.
pub fn is_drained(report: &Report, cause: &Cause) -> bool {
    let is_cordoned = |name: &String| report.node(name).is_some_and(|node| node.is_cordoned());
    cause.owner == Owner::Node && !cause.nodes.is_empty() && cause.nodes.iter().all(is_cordoned)
}

/// The statuses that any node has, best first, with how many have each.
pub fn tally(report: &Report) -> Vec<(Status, usize)> {
    let order = [
        Status::Ok,
        Status::Drift,
        Status::Unknown,
        Status::Unjudged,
        Status::Skipped,
    ];
    order
        .into_iter()
        .map(|status| (status, report.count(status)))
        .filter(|(_, count)| *count > 0)
        .collect()
}

/// `3 running, 1 failed`
pub fn by_state(counts: &BTreeMap<JobState, usize>) -> String {
    counts
        .iter()
        .map(|(state, count)| format!("{count} {}", state.name()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// `rank 1`, or `ranks 0-3`.
pub fn ranks(numbers: &[u32]) -> Option<String> {
    match numbers {
        [] => None,
        [only] => Some(format!("rank {only}")),
        _ => Some(format!("ranks {}", nodeset::ranges(numbers))),
    }
}

/// How many of a job's ranks were seen, for a table's cell.
pub fn ranks_seen(job: &JudgedJob) -> String {
    match job.ranks.len() {
        0 => "-".into(),
        count => count.to_string(),
    }
}

/// Devices' ids as one set, such as `eth[1-8]` or `mlx5_[0-4,6]/1`.
pub fn device_set<'a>(ids: impl IntoIterator<Item = &'a str>) -> String {
    let mut by_port: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for id in ids {
        let (name, port) = id.split_at(id.rfind('/').unwrap_or(id.len()));
        by_port.entry(port).or_default().push(name);
    }
    let sets = by_port
        .into_iter()
        .map(|(port, names)| nodeset::fold(names) + port);
    sets.collect::<Vec<_>>().join(",")
}

/// The first line of a fix, and the manifest that may follow it.
pub fn step_and_manifest(fix: &str) -> (&str, Option<&str>) {
    match fix.split_once('\n') {
        Some((step, manifest)) => (step, Some(manifest)),
        None => (fix, None),
    }
}

/// `n[4-5], ranks 8-11`, or `n2 in pool a` for hosts.
pub fn group_place(group: &Group) -> String {
    let nodes = nodeset::fold(&group.nodes);
    match (ranks(&group.ranks), &group.pool) {
        (Some(ranks), _) => format!("{nodes}, {ranks}"),
        (None, Some(pool)) => format!("{nodes} in pool {pool}"),
        (None, None) => nodes,
    }
}

/// What a title adds where no node was held against another, as when one is asked for by name.
pub fn lack_of_peers(report: &Report) -> Option<&'static str> {
    let judged = report
        .nodes
        .iter()
        .filter(|node| !matches!(node.status, Status::Unjudged | Status::Skipped));
    let has_peers = |node: &JudgedNode| {
        !node.peers.is_empty() || node.workloads.iter().any(|it| !it.peers.is_empty())
    };
    // The ranks of a lone node are each other's peers, which says nothing of the node.
    let lacks_peers = match judged.clone().count() {
        0 => false,
        1 => true,
        _ => !judged.clone().any(has_peers),
    };
    lacks_peers.then_some("not compared with peers")
}
