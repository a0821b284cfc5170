//! The lines that `c` offers to copy. goldiff never runs any of them.

use std::collections::BTreeSet;

use crate::model::text::{printable, shell_word};
use crate::model::{Finding, JobId, JudgedNode, Node, Report, drain, nodeset};
use crate::report::phrases::{jobs_on, step_and_manifest};

pub struct Offers {
    /// What each is called, and its text. There is at least one.
    pub items: Vec<(&'static str, String)>,
    /// The one that is on the clipboard.
    pub chosen: usize,
    /// The jobs that draining these nodes would hit.
    pub jobs: Option<String>,
}

impl Offers {
    pub fn new(
        report: &Report,
        nodes: &[&JudgedNode],
        finding: Option<&Finding>,
        check: Option<&str>,
    ) -> Option<Self> {
        let mut items = Vec::new();
        let set = nodeset::fold(nodes.iter().map(|node| &node.name));
        if !nodes.is_empty() {
            let is_plain = nodes.iter().all(|node| nodeset::is_host_name(&node.name));
            items.push((
                "nodes",
                if is_plain {
                    set.clone()
                } else {
                    shell_word(&set)
                },
            ));
        }
        let read: Vec<&Node> = nodes.iter().map(|node| &*node.read).collect();
        items.extend(drain::in_kubernetes(&report.cluster, &read).map(|line| ("cordon", line)));
        let reason = finding.map_or("drift", Finding::subject);
        items.extend(drain::in_slurm(&read, reason).map(|line| ("drain", line)));
        if let Some(finding) = finding {
            items.extend(check.map(|check| ("check", printable(check).into_owned())));
            items.extend(manifest(finding).map(|manifest| ("YAML", manifest)));
            let sentence = format!("{set} {}", finding.message);
            items.push(("text", printable(sentence.trim()).into_owned()));
        }
        if items.is_empty() {
            return None;
        }
        let jobs = nodes.iter().flat_map(|node| node.jobs());
        let jobs: BTreeSet<&str> = jobs.map(JobId::as_str).collect();
        let jobs: Vec<String> = jobs.into_iter().map(String::from).collect();
        let names: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
        Some(Self {
            items,
            chosen: 0,
            jobs: jobs_on(report, &jobs, &names).filter(|_| !names.is_empty()),
        })
    }

    pub fn of_texts(items: Vec<(&'static str, String)>) -> Self {
        Self {
            items,
            chosen: 0,
            jobs: None,
        }
    }

    /// Puts a cause's summary in place of the words of its first finding.
    pub fn telling(mut self, summary: &str) -> Self {
        let set = self.items.iter().find(|(name, _)| *name == "nodes");
        let sentence = format!("{} {summary}", set.map_or("", |(_, set)| set));
        self.items.retain(|(name, _)| *name != "text");
        self.items
            .push(("text", printable(sentence.trim()).into_owned()));
        self
    }

    pub fn chosen_text(&self) -> String {
        self.items[self.chosen].1.clone()
    }
}

/// Only a finding about a job's own objects has one. It names no node.
fn manifest(finding: &Finding) -> Option<String> {
    if !finding.nodes.is_empty() {
        return None;
    }
    let (_, manifest) = step_and_manifest(&finding.fix);
    Some(
        manifest?
            .split('\n')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\n"),
    )
}
