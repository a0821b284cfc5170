//! The golden witness: is it what was qualified?

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::ledger::{Ledger, Subject, Testimony};
use crate::golden::{Block, Expectation, Golden};
use crate::model::{Expected, Scope};

pub const CHECK: &str = "golden";

/// What applies once the conditions are settled: later blocks have replaced earlier ones, key by key.
struct InForce<'a> {
    expectations: Vec<&'a Expectation>,
    in_words: Expected,
}

pub fn apply<'a>(ledger: &mut Ledger<'a>, require_golden: bool) {
    let mut settled: HashMap<(*const Golden, Scope, Vec<bool>), InForce<'a>> = HashMap::new();
    for host in ledger.hosts() {
        let Some(golden) = ledger.golden(host) else {
            without_golden(ledger, host, require_golden);
            continue;
        };
        for key in golden.hidden_by_shipped() {
            let reason = format!(
                "the shipped golden's {key} lies over that of the \"*\" golden; set it in a golden for {}",
                golden.machine_type
            );
            ledger.not_checked(CHECK, reason, Some(host));
        }
        for subject in std::iter::once(host).chain(ledger.workloads_on(host)) {
            let holding: Vec<bool> = golden
                .blocks()
                .map(|block| holds(ledger, block, subject))
                .collect();
            let in_force = settled
                .entry((std::ptr::from_ref(golden), subject.scope(), holding))
                .or_insert_with_key(|(_, scope, holding)| settle(golden, *scope, holding));
            ledger
                .marks
                .expected
                .insert(subject, in_force.in_words.clone());
            for expectation in &in_force.expectations {
                check(ledger, subject, expectation);
            }
        }
    }
}

fn without_golden(ledger: &mut Ledger, host: Subject, require_golden: bool) {
    let machine_type = ledger
        .node(host)
        .machine_type
        .as_deref()
        .unwrap_or("a node of unknown type");
    ledger.not_checked(
        CHECK,
        format!("there is no golden for {machine_type}; peers and rules still judge it"),
        Some(host),
    );
    if require_golden {
        ledger.marks.incomplete.push((
            host.node,
            format!("there is no golden for {machine_type}, and --require-golden asks for one"),
        ));
    }
}

fn settle<'a>(golden: &'a Golden, scope: Scope, holding: &[bool]) -> InForce<'a> {
    let blocks = golden.blocks().zip(holding).filter(|(_, holds)| **holds);
    let of_scope = blocks
        .flat_map(|(block, _)| &block.expectations)
        .filter(|expectation| expectation.scope == scope);
    let by_key: BTreeMap<&str, &Expectation> = of_scope
        .map(|expectation| (expectation.key.as_str(), expectation))
        .collect();
    let in_words = by_key
        .iter()
        .map(|(key, expectation)| ((*key).into(), expectation.test.to_string()))
        .collect();
    InForce {
        expectations: by_key.into_values().collect(),
        in_words: Arc::new(in_words),
    }
}

/// A condition on workloads holds for a host if it holds for any workload there.
fn holds(ledger: &mut Ledger, block: &Block, subject: Subject) -> bool {
    if !block
        .expectations
        .iter()
        .any(|expectation| expectation.scope == subject.scope())
    {
        return false;
    }
    if subject.workload.is_none()
        && block
            .conditions
            .iter()
            .any(|condition| condition.scope == Scope::Workload)
    {
        return ledger
            .workloads_on(subject)
            .any(|workload| conditions_pass(ledger, block, workload));
    }
    conditions_pass(ledger, block, subject)
}

fn conditions_pass(ledger: &mut Ledger, block: &Block, subject: Subject) -> bool {
    let side = |condition: &Expectation| {
        if condition.scope == Scope::Host {
            subject.host()
        } else {
            subject
        }
    };
    let mut unknown = Vec::new();
    for condition in &block.conditions {
        match condition
            .test
            .passes(ledger.fact(side(condition), &condition.key))
        {
            Some(true) => {}
            Some(false) => return false,
            None => unknown.push(condition),
        }
    }
    for condition in &unknown {
        ledger.need(CHECK, side(condition), &condition.key);
    }
    unknown.is_empty()
}

fn check<'a>(ledger: &mut Ledger<'a>, subject: Subject, expectation: &'a Expectation) {
    let key = expectation.key.as_str();
    match expectation.test.passes(ledger.fact(subject, key)) {
        Some(true) => {}
        None => ledger.need(CHECK, subject, key),
        Some(false) => {
            ledger.failing.entry(subject).or_default().push(key);
            if let Some(hit) = ledger
                .absorbing
                .get(&(subject, key.into()))
                .map(|index| &mut ledger.hits[*index])
            {
                hit.severity = hit.severity.max(expectation.severity);
                if let Testimony::Rule { with_golden, .. } = &mut hit.testimony {
                    *with_golden = true;
                }
                return;
            }
            let (why, source) = (expectation.why.clone(), expectation.source.clone());
            ledger.hit_fact(
                subject,
                key,
                expectation.severity,
                Testimony::Golden {
                    wants: expectation.test.to_string(),
                    why,
                    source,
                },
            );
        }
    }
}
