//! From hits to findings: one fact or rule is one finding, however many nodes and ranks share it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::case::Case;
use super::claims::{self, Side, Wishes, in_order};
use super::ledger::{Hit, Ledger};
use super::subject::Subject;
use super::value::shown;
use super::{ids, places, rules, sentences, verify};
use crate::model::{Finding, Group, JobId, Key, Scope, Severity, Unit, catalog, check};

/// A finding may be on thousands of nodes, and is made anew at each read. This many get a command.
const NODES_WITH_A_COMMAND: usize = 256;

/// Hits on one fact that are only info, or ignored, are kept apart so that they blame nobody.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Counts,
    Info,
    Ignored,
}

/// Every id that a finding's `checks` can hold, in the order that it lists them.
pub fn check_ids() -> Vec<&'static str> {
    check::WITNESSES
        .into_iter()
        .chain(rules::all().map(|rule| rule.id))
        .collect()
}

/// The findings, worst first, and the hits of each.
pub fn collect<'h, 'a>(
    case: &Case,
    ledger: &'h Ledger<'a>,
) -> (Vec<Finding>, Vec<Vec<&'h Hit<'a>>>) {
    let mut findings = Vec::new();
    for (id, hits) in by_id(case, ledger.hits()) {
        for (index, (weight, mut hits)) in by_weight(hits).into_iter().enumerate() {
            let suffix = match (index, weight) {
                (0, _) => "",
                (_, Weight::Ignored) => "/ignored",
                _ => "/info",
            };
            hits.sort_by_key(|hit| (Reverse(hit.severity), hit.subject));
            findings.push((finding(case, ledger, format!("{id}{suffix}"), &hits), hits));
        }
    }
    // Among equals, what stops a job comes before what differs on a host.
    findings.sort_by_cached_key(|(finding, _)| {
        let position = |key: &String| catalog::position(finding.scope, key);
        (
            Reverse(finding.severity),
            Reverse(finding.checks.len()),
            Reverse(finding.scope),
            finding.fact.as_ref().map(position),
            finding.id.clone(),
        )
    });
    findings.into_iter().unzip()
}

fn scope(hit: &Hit) -> Scope {
    match (hit.testimony.charge(), hit.subject) {
        (Some(charge), _) if charge.scope == Scope::Job => Scope::Job,
        (_, Some(subject)) => subject.scope(),
        (_, None) => Scope::Job,
    }
}

fn by_id<'h, 'a>(
    case: &Case,
    hits: impl Iterator<Item = &'h Hit<'a>>,
) -> BTreeMap<String, Vec<&'h Hit<'a>>> {
    let mut by_id: BTreeMap<String, Vec<&Hit>> = BTreeMap::new();
    for hit in hits {
        let about = match hit.testimony.charge() {
            Some(charge) => charge.rule,
            None => hit.fact.as_deref().unwrap_or_default(),
        };
        let node = hit.subject.map(|subject| case.node(subject));
        let mut id = ids::of_finding(scope(hit), hit.job, node, about);
        let is_per_node = hit
            .testimony
            .charge()
            .is_some_and(|it| it.blame.is_per_node);
        if let Some(node) = node.filter(|_| is_per_node && hit.severity > Severity::Info) {
            id = ids::on_node(&id, node);
        }
        by_id.entry(id).or_default().push(hit);
    }
    by_id
}

/// All hits on one subject count if any of them does. A device counts with its host.
fn by_weight<'h, 'a>(hits: Vec<&'h Hit<'a>>) -> BTreeMap<Weight, Vec<&'h Hit<'a>>> {
    let blamed = |hit: &Hit| match hit.subject {
        Some(device) if device.is_device() => Some(device.host()),
        other => other,
    };
    let alarms = hits.iter().filter(|hit| hit.severity > Severity::Info);
    let counting: HashSet<Option<Subject>> = alarms.map(|hit| blamed(hit)).collect();
    let mut by_weight: BTreeMap<Weight, Vec<&Hit>> = BTreeMap::new();
    for hit in hits {
        let weight = if hit.ignored.is_some() {
            Weight::Ignored
        } else if counting.contains(&blamed(hit)) {
            Weight::Counts
        } else {
            Weight::Info
        };
        by_weight.entry(weight).or_default().push(hit);
    }
    by_weight
}

/// `hits` is not empty, and its worst comes first.
fn finding(case: &Case, ledger: &Ledger, id: String, hits: &[&Hit]) -> Finding {
    let lead = hits[0];
    let subjects = in_order(hits.iter().filter_map(|hit| hit.subject).collect());
    let claims = claims::of(case, ledger, hits);
    let wording = match lead.testimony.charge() {
        Some(charge) => sentences::of_rule(case, charge, hits, &subjects),
        None => sentences::of_fact(case, hits, &claims),
    };
    let mut groups = Vec::new();
    for claim in &claims {
        let sides = claim.sides.iter();
        groups.extend(sides.map(|side| group(case, &claim.wishes, side)));
    }
    let charges = hits.iter().filter_map(|hit| hit.testimony.charge());
    let unit = lead.testimony.charge().and_then(|it| it.blame.unit);
    let ranks: BTreeSet<u32> = subjects
        .iter()
        .chain(charges.clone().flat_map(|it| &it.ranks_on_its_devices))
        .filter_map(|subject| case.rank_number(*subject))
        .chain(charges.flat_map(|charge| charge.ranks.iter().copied()))
        .collect();
    Finding {
        id,
        checks: checks(hits),
        severity: lead.severity,
        scope: scope(lead),
        fact: lead.fact.as_deref().map(Into::into),
        machine_type: lead
            .subject
            .and_then(|subject| case.node(subject).machine_type.clone()),
        job: lead.job.map(JobId::to_string),
        jobs: jobs(case, lead, &subjects),
        ranks: ranks.into_iter().collect(),
        nodes: places::node_names(case, &subjects),
        expected: shared_expectation(lead, &groups),
        groups,
        message: match lead.ignored {
            Some(reason) => format!("{} (ignored: {reason})", wording.message),
            None => wording.message,
        },
        why: wording.why,
        fix: wording.fix,
        verify: by_hand(case, lead).unwrap_or_default(),
        verify_by_node: by_hand_on_each_node(case, hits),
        ignored: lead.ignored.map(Into::into),
        facts_at_fault: facts_at_fault(hits),
        is_about_startup: unit == Some(Unit::Startup),
        is_about_progress: unit == Some(Unit::Progress),
    }
}

fn facts_at_fault(hits: &[&Hit]) -> BTreeSet<(Scope, Key)> {
    let mut facts: BTreeSet<(Scope, &Key)> = BTreeSet::new();
    for hit in hits {
        facts.extend(hit.fact.iter().map(|key| (scope(hit), key)));
        if let Some(charge) = hit.testimony.charge() {
            facts.extend(charge.symptoms.iter().map(|key| (scope(hit), key)));
            facts.extend(
                charge
                    .blame
                    .rank_facts
                    .iter()
                    .map(|key| (Scope::Workload, *key)),
            );
            facts.extend(
                charge
                    .blame
                    .host_facts
                    .iter()
                    .map(|key| (Scope::Host, *key)),
            );
        }
    }
    facts
        .into_iter()
        .map(|(scope, key)| (scope, key.clone()))
        .collect()
}

/// None where the groups are expected to have different values.
fn shared_expectation(lead: &Hit, groups: &[Group]) -> Option<String> {
    match groups {
        [] => lead.testimony.charge()?.expected.clone(),
        [first, others @ ..] if others.iter().all(|it| it.expected == first.expected) => {
            first.expected.clone()
        }
        _ => None,
    }
}

fn group(case: &Case, wishes: &Wishes, side: &Side) -> Group {
    let wholes = side.subjects.chunk_by(|a, b| a.whole() == b.whole());
    let workloads = wholes.filter_map(|ranks| Some(case.workload(ranks[0])?.id()));
    let ranks = side.subjects.iter().filter_map(|it| case.rank_number(*it));
    let pool_of = |subject: &Subject| &case.node(*subject).pool;
    let pool = pool_of(&side.subjects[0]);
    let is_of_one_pool = side.subjects.iter().all(|it| pool_of(it) == pool);
    let baseline = if wishes.is_as_in_baseline {
        Some(shown(side.value))
    } else {
        wishes.was
    };
    Group {
        value: side.value.map(Into::into),
        expected: wishes.expected().map(Into::into),
        baseline: baseline.map(Into::into),
        pool: if is_of_one_pool { pool.clone() } else { None },
        nodes: places::node_names(case, &side.subjects),
        workloads: workloads.collect(),
        ranks: Vec::from_iter(ranks.collect::<BTreeSet<u32>>()),
    }
}

/// The finding's own job, and every job on a host that is at fault.
fn jobs(case: &Case, lead: &Hit, subjects: &[Subject]) -> Vec<String> {
    let mut jobs: BTreeSet<&str> = lead.job.into_iter().map(JobId::as_str).collect();
    // A node on which a job has lost a rank is no trouble for its other jobs.
    let is_at_fault = |it: &&Subject| it.scope() == Scope::Host && scope(lead) != Scope::Job;
    for host in subjects.iter().filter(is_at_fault) {
        let workloads = case.node(*host).workloads.iter();
        jobs.extend(workloads.filter_map(|workload| workload.job.as_deref()));
    }
    jobs.into_iter().map(Into::into).collect()
}

fn checks(hits: &[&Hit]) -> Vec<&'static str> {
    let mut agreeing = HashSet::new();
    for hit in hits {
        agreeing.insert(hit.testimony.check());
        if hit
            .testimony
            .charge()
            .is_some_and(|charge| charge.with_golden)
        {
            agreeing.insert(check::GOLDEN);
        }
    }
    let mut checks = check_ids();
    checks.retain(|check| agreeing.contains(check));
    checks
}

fn by_hand(case: &Case, lead: &Hit) -> Option<String> {
    let of_rule = lead.testimony.charge().and_then(|it| it.verify.clone());
    of_rule.or_else(|| Some(verify::fact(case, lead.subject?, lead.fact.as_ref()?)))
}

/// For each of the first nodes at fault, the command for its worst hit.
fn by_hand_on_each_node(case: &Case, hits: &[&Hit]) -> Vec<String> {
    let mut worst: BTreeMap<usize, &Hit> = BTreeMap::new();
    for hit in hits {
        if let Some(subject) = hit.subject {
            worst.entry(subject.node).or_insert(hit);
        }
    }
    let first = worst.into_values().take(NODES_WITH_A_COMMAND);
    first
        .map(|hit| by_hand(case, hit).unwrap_or_default())
        .collect()
}
