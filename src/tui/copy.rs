//! What `c` offers. goldiff never runs any of it.

use std::collections::BTreeSet;

use super::state::{State, Tab, Topic};
use crate::model::text::{printable, shell_line, shell_word};
use crate::model::{Finding, JudgedNode, nodeset};

pub struct Choices {
    /// What each is called, and its text.
    pub items: Vec<(&'static str, String)>,
    /// The one that is on the clipboard.
    pub chosen: usize,
    /// The jobs that draining these nodes would hit.
    pub jobs: Vec<String>,
}

pub fn choices(state: &State) -> Option<Choices> {
    let board = state.board.as_ref()?;
    let report = &board.report;
    let named = |names: &mut dyn Iterator<Item = &String>| {
        names
            .filter_map(|name| report.node(name))
            .collect::<Vec<&JudgedNode>>()
    };
    let topic = state.topic()?;
    let (nodes, finding): (Vec<&JudgedNode>, Option<&Finding>) = match &topic {
        Topic::Finding(id) => (
            named(&mut state.finding(id)?.nodes.iter()),
            state.finding(id),
        ),
        Topic::Job(id) => {
            let nodes = named(
                &mut state
                    .job(id)?
                    .members
                    .iter()
                    .filter_map(|member| member.node.as_ref()),
            );
            (
                nodes,
                report
                    .findings
                    .iter()
                    .find(|finding| finding.job.as_ref() == Some(id)),
            )
        }
        Topic::Node(name) | Topic::Diff(name, _) => {
            let nodes = match state
                .lists
                .fleet
                .get(state.cursors[Tab::Fleet as usize].index)
                .filter(|_| state.pages.is_empty() && state.tab == Tab::Fleet)
            {
                Some(_) if !state.marked.is_empty() => named(&mut state.marked.iter()),
                Some(row) => row
                    .nodes
                    .iter()
                    .map(|index| &report.nodes[*index])
                    .collect(),
                None => vec![report.node(name)?],
            };
            (nodes, board.findings_on(name).next())
        }
        Topic::Help => return None,
    };

    // A name that could pass for an option is none that a scheduler gives.
    let run_by = |orchestrator: &str| -> Vec<&str> {
        nodes
            .iter()
            .filter(|node| node.orchestrator.name() == orchestrator && !node.name.starts_with('-'))
            .map(|node| node.name.as_str())
            .collect()
    };
    let (in_kubernetes, in_slurm) = (run_by("kubernetes"), run_by("slurm"));
    let cordon = shell_line(
        report
            .cluster
            .kubectl(&[&["cordon"], &in_kubernetes[..]].concat()),
    );
    let reason = format!("goldiff: {}", finding.map_or("drift", Finding::subject));
    let drain = format!(
        "scontrol update NodeName={} State=DRAIN Reason={}",
        shell_word(&nodeset::fold(&in_slurm)),
        shell_word(&reason)
    );
    let lines = |text: &str| {
        text.split('\n')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\n")
    };
    let set = nodeset::fold(nodes.iter().map(|node| &node.name));
    let is_plain = nodes.iter().all(|node| nodeset::is_host_name(&node.name));
    let items = [
        (!nodes.is_empty()).then(|| {
            (
                "nodes",
                if is_plain {
                    set.clone()
                } else {
                    shell_word(&set)
                },
            )
        }),
        (!in_kubernetes.is_empty()).then_some(("cordon", cordon)),
        (!in_slurm.is_empty()).then_some(("drain", drain)),
        finding.map(|finding| ("check", printable(&finding.verify).into_owned())),
        // A fix with a manifest has it from its second line on.
        finding.and_then(|finding| {
            Some((
                "YAML",
                lines(
                    finding
                        .fix
                        .split_once('\n')
                        .filter(|_| finding.nodes.is_empty())?
                        .1,
                ),
            ))
        }),
        finding.map(|finding| {
            (
                "text",
                printable(format!("{set} {}", finding.message).trim()).into_owned(),
            )
        }),
    ];
    let jobs: BTreeSet<&str> = nodes
        .iter()
        .flat_map(|node| &node.workloads)
        .filter_map(|workload| workload.job.as_deref())
        .collect();
    let items: Vec<_> = items.into_iter().flatten().collect();
    (!items.is_empty()).then(|| Choices {
        items,
        chosen: 0,
        jobs: jobs.into_iter().map(String::from).collect(),
    })
}
