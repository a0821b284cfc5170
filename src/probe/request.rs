//! One run of the script: what is sent, and what its output means.

use std::time::Duration;

use super::evidence::{self, Evidence, Files};
use super::gathered::Gathered;
use super::libraries::Scans;
use super::part::Part;
use super::view::View;
use super::{script, silences, topics};
use crate::model::{Facts, ReadPlan, Reading, Scope};

pub struct Probe<'a> {
    plan: &'a ReadPlan,
    view: View,
    nonce: String,
    has_devices: bool,
}

impl<'a> Probe<'a> {
    pub fn new(plan: &'a ReadPlan, view: View, nonce: String) -> Self {
        Self {
            plan,
            view,
            nonce,
            has_devices: true,
        }
    }

    /// For a place that may not open the GPUs, where `nvidia-smi` would fail on a healthy node.
    pub fn without_devices(self) -> Self {
        Self {
            has_devices: false,
            ..self
        }
    }

    /// What follows the script's functions on the stdin of `sh -s`, up to the end of its line.
    /// Its steps share out `deadline`.
    pub fn call(&self, deadline: Duration) -> String {
        script::call(
            self.plan,
            &self.view,
            &self.nonce,
            self.has_devices,
            deadline,
        )
    }

    /// Reads whatever arrived. `failure` is the route's reason for an output that was cut short.
    pub fn interpret(&self, output: &[u8], failure: Option<&str>) -> Reading {
        let text = String::from_utf8_lossy(output);
        let sections = evidence::parse(&text, &self.nonce);
        let evidence = Evidence(&sections);
        let problem = self.problem(evidence, failure);
        let why_unseen = match &problem {
            Some(problem) => problem,
            None if self.view.is_host() => "the node did not show it",
            None => Facts::HIDDEN_FROM_CONTAINERS,
        };
        let gathered = Gathered {
            evidence,
            files: Files::of(evidence),
            scans: Scans::of(evidence),
            plan: self.plan,
            view: &self.view,
            why_unseen,
        };
        let mut reading = Reading {
            host: self.plan.unknown_facts(Scope::Host, why_unseen),
            lacks_tools: evidence.has(Part::Missing),
            ..Reading::default()
        };
        for row in topics::TABLE
            .iter()
            .filter(|row| self.plan.topics.contains(row.topic))
        {
            (row.parse)(&gathered, &mut reading);
            silences::cover_host(evidence, row.topic, &mut reading.host);
        }
        Reading { problem, ..reading }
    }

    /// Why some facts were not read.
    fn problem(&self, evidence: Evidence, failure: Option<&str>) -> Option<String> {
        if let Some(missing) = evidence.first(Part::Missing) {
            return Some(format!(
                "the probe needs the program {}, which is not installed there",
                missing.argument
            ));
        }
        if !evidence.has(Part::End) {
            return Some(failure.unwrap_or("the probe's output was cut short").into());
        }
        let steps = topics::by_step(&self.plan.topics).map(|(step, _)| step);
        let mut unfinished = steps.filter(|step| !evidence.has_finished(*step));
        unfinished.find_map(|step| {
            let how = if evidence.was_late(step) {
                "hung"
            } else {
                "was killed"
            };
            Some(format!("reading {} {how} on the node", step.loses()?))
        })
    }
}
