//! Each node's health in a word or two.

use super::case::Case;
use super::ledger::Ledger;
use crate::model::catalog::host::KERNEL_LOG_READ;
use crate::model::{CauseKind, Health, JudgedNode, Severity};

pub fn attach(case: &Case, ledger: &Ledger, nodes: &mut [JudgedNode]) {
    for host in case.hosts() {
        let facts = case.facts(host);
        // Most signs of sickness are in the kernel's log, so without it no node is called well.
        let words = if facts.value(KERNEL_LOG_READ).is_some() {
            "ok"
        } else {
            "no log"
        };
        nodes[host.node].health = facts.lists(KERNEL_LOG_READ).then(|| Health {
            words: words.into(),
            verdict: None,
        });
    }
    for hit in ledger.hits().filter(|it| it.severity > Severity::Info) {
        let Some((subject, charge)) = hit.subject.zip(hit.testimony.charge()) else {
            continue;
        };
        let verdict = Some(hit.severity.into());
        if let Some(health) = &mut nodes[subject.node].health
            && charge.blame.kind == CauseKind::Sick
            && verdict > health.verdict
        {
            let words = charge.sign.as_deref().unwrap_or(charge.rule).into();
            *health = Health { words, verdict };
        }
    }
}
