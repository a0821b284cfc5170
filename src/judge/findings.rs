//! From hits to findings: one cause is one finding, however many nodes share it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::ledger::{Hit, Ledger, Subject, Testimony, shown};
use super::verify;
use crate::model::{Fact, Finding, Group, Scope, Severity, catalog, nodeset, text};

/// Hits on one fact that are only info, or ignored, are kept apart so that they blame nobody.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Counts,
    Info,
    Ignored,
}

pub fn collect(ledger: &Ledger) -> Vec<Finding> {
    let mut by_id: BTreeMap<String, Vec<&Hit>> = BTreeMap::new();
    for hit in &ledger.hits {
        by_id.entry(id(ledger, hit)).or_default().push(hit);
    }
    let mut findings = Vec::new();
    for (id, hits) in by_id {
        let mut worst: HashMap<Option<Subject>, Severity> = HashMap::new();
        for hit in hits.iter().filter(|hit| hit.ignored.is_none()) {
            worst
                .entry(hit.subject)
                .and_modify(|severity| *severity = hit.severity.max(*severity))
                .or_insert(hit.severity);
        }
        let mut by_weight: BTreeMap<Weight, Vec<&Hit>> = BTreeMap::new();
        for hit in hits {
            let counts = worst
                .get(&hit.subject)
                .is_some_and(|severity| *severity > Severity::Info);
            let weight = if hit.ignored.is_some() {
                Weight::Ignored
            } else if counts {
                Weight::Counts
            } else {
                Weight::Info
            };
            by_weight.entry(weight).or_default().push(hit);
        }
        for (index, (weight, mut hits)) in by_weight.into_iter().enumerate() {
            let suffix = match (index, weight) {
                (0, _) => "",
                (_, Weight::Ignored) => "/ignored",
                _ => "/info",
            };
            hits.sort_by_key(|hit| (Reverse(hit.severity), hit.subject));
            findings.push(finding(ledger, format!("{id}{suffix}"), &hits));
        }
    }
    // Among equals, what stops a job comes before what differs on a host.
    findings.sort_by_cached_key(|finding| {
        (
            Reverse(finding.severity),
            Reverse(finding.checks.len()),
            Reverse(finding.scope),
            finding
                .fact
                .as_ref()
                .map(|key| catalog::position(finding.scope, key)),
            finding.id.clone(),
        )
    });
    findings
}

fn scope(hit: &Hit) -> Scope {
    match &hit.testimony {
        Testimony::Rule { rule, .. } if rule.scope() == Scope::Job => Scope::Job,
        _ => hit.subject.map_or(Scope::Job, Subject::scope),
    }
}

fn id(ledger: &Ledger, hit: &Hit) -> String {
    let within = hit.job.map(String::from).or_else(|| {
        Some(
            ledger
                .node(hit.subject?)
                .type_name()
                .to_lowercase()
                .replace(' ', "-"),
        )
    });
    let about = match &hit.testimony {
        Testimony::Rule { rule, .. } => rule.id,
        _ => hit.fact.as_deref().unwrap_or_default(),
    };
    format!(
        "{}/{}/{about}",
        scope(hit).name(),
        within.unwrap_or_default()
    )
}

/// `hits` is not empty, and its worst comes first.
fn finding(ledger: &Ledger, id: String, hits: &[&Hit]) -> Finding {
    let lead = hits[0];
    let subjects: BTreeMap<Subject, &Hit> = hits
        .iter()
        .rev()
        .filter_map(|hit| Some((hit.subject?, *hit)))
        .collect();
    let mut groups: BTreeMap<Option<&str>, Group> = BTreeMap::new();
    let (mut jobs, mut ranks) = (BTreeSet::from_iter(lead.job), BTreeSet::new());
    for (subject, hit) in &subjects {
        let node = ledger.node(*subject);
        let group = groups.entry(hit.value.as_deref()).or_insert_with(|| Group {
            value: hit.value.clone(),
            nodes: Vec::new(),
            workloads: Vec::new(),
        });
        if group.nodes.last() != Some(&node.name) {
            group.nodes.push(node.name.clone());
        }
        match ledger.workload(*subject) {
            Some(workload) => {
                group.workloads.push(workload.id());
                ranks.extend(workload.rank);
            }
            None => jobs.extend(
                node.workloads
                    .iter()
                    .filter_map(|workload| workload.job.as_deref()),
            ),
        }
    }
    let mut nodes: Vec<String> = subjects
        .keys()
        .map(|subject| ledger.node(*subject).name.clone())
        .collect();
    nodes.dedup();
    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.nodes.len()));
    let mut checks: Vec<&'static str> = hits.iter().map(|hit| hit.testimony.check()).collect();
    checks.extend(
        hits.iter()
            .any(|hit| {
                matches!(
                    hit.testimony,
                    Testimony::Rule {
                        with_golden: true,
                        ..
                    }
                )
            })
            .then_some(super::golden::CHECK),
    );
    let order = super::check_ids();
    checks.sort_by_key(|check| order.iter().position(|known| known == check));
    checks.dedup();

    let mut finding = Finding {
        id,
        checks,
        severity: lead.severity,
        scope: scope(lead),
        fact: lead.fact.clone(),
        machine_type: lead
            .subject
            .and_then(|subject| ledger.node(subject).machine_type.clone()),
        job: lead.job.map(Into::into),
        jobs: jobs.into_iter().map(Into::into).collect(),
        ranks: ranks.into_iter().collect(),
        nodes,
        expected: None,
        groups,
        message: String::new(),
        why: None,
        fix: String::new(),
        verify: lead
            .subject
            .zip(lead.fact.as_deref())
            .map(|(subject, key)| verify::fact(ledger, subject, key))
            .unwrap_or_default(),
        ignored: lead.ignored.map(Into::into),
    };
    match &lead.testimony {
        Testimony::Rule {
            rule,
            message,
            expected,
            fix,
            verify,
            ..
        } => {
            let others = finding.groups.len().saturating_sub(1);
            finding.message = if others == 0 {
                message.clone()
            } else {
                format!("{message} (and {})", text::count(others, "similar case"))
            };
            (finding.expected, finding.why, finding.fix) =
                (expected.clone(), Some(rule.why.into()), fix.clone());
            if let Some(verify) = verify {
                finding.verify.clone_from(verify);
            }
        }
        _ => describe_fact(ledger, &mut finding, hits),
    }
    if let Some(reason) = lead.ignored {
        finding.message = format!("{} (ignored: {reason})", finding.message);
    }
    finding
}

fn describe_fact(ledger: &Ledger, finding: &mut Finding, hits: &[&Hit]) {
    let key = finding.fact.as_deref().unwrap_or_default();
    let label = catalog::label(finding.scope, key);
    let peer = if finding.scope == Scope::Host {
        "peer"
    } else {
        "other rank"
    };
    let (mut wants, mut others, mut was, mut source) = (None, None, None, None);
    for hit in hits.iter().rev() {
        match &hit.testimony {
            Testimony::Golden {
                wants: text,
                why,
                source: link,
            } => {
                (wants, finding.why, source) = (Some(text.as_str()), why.clone(), link.as_deref());
            }
            Testimony::Peers {
                others: Some((value, count)),
            } => others = Some((value.as_str(), *count)),
            Testimony::Baseline { was: value } => was = Some(value.as_str()),
            _ => {}
        }
    }
    let is_predicted = hits[0]
        .subject
        .is_some_and(|subject| ledger.fact(subject, key).is_predicted());
    let mut clauses = vec![format!(
        "{label} {} {}",
        if is_predicted { "would be" } else { "is" },
        found(&finding.groups)
    )];
    let have = |count: usize| {
        format!(
            "{} {}",
            text::count(count, peer),
            if count == 1 { "has" } else { "have" }
        )
    };
    let or_none = |value: &str| {
        if value == "absent" {
            "none".to_owned()
        } else {
            value.to_owned()
        }
    };
    match (wants, others) {
        (Some(wants), Some((value, count))) if wants == value => {
            clauses.push(format!(
                "golden and {} have {}",
                text::count(count, peer),
                or_none(value)
            ));
        }
        _ => {
            clauses.extend(wants.map(|wants| {
                format!(
                    "golden wants {}",
                    if wants == "present" {
                        "it present".into()
                    } else {
                        or_none(wants)
                    }
                )
            }));
            clauses
                .extend(others.map(|(value, count)| format!("{} {}", have(count), or_none(value))));
        }
    }
    clauses.extend(was.map(|was| format!("the baseline had {}", or_none(was))));
    if clauses.len() == 1 {
        let within_one = finding.groups.iter().any(|group| {
            group
                .value
                .as_deref()
                .is_some_and(|value| value.contains(" | "))
        });
        clauses.push(
            if within_one {
                "its own workers disagree"
            } else {
                "no side is the majority"
            }
            .into(),
        );
    }
    finding.message = clauses.join("; ");
    finding.expected = wants
        .or(others.map(|(value, _)| value))
        .or(was)
        .map(Into::into);

    let must_match = matches!(
        catalog::compare(finding.scope, key),
        catalog::Compare::MustMatch | catalog::Compare::WithinSlice
    );
    if finding.why.is_none() && must_match && finding.checks.contains(&super::peers::CHECK) {
        finding.why = Some(
            "Ranks that disagree on this fail to start, or hang in their first collective.".into(),
        );
    }
    let is_setting = key.starts_with("env.");
    let change = match finding.expected.as_deref() {
        None => format!("Choose one value of {label}"),
        Some("absent") => format!("Remove {label}"),
        Some("present") => format!("Add {label}"),
        Some(expected) => format!(
            "{} {label} to {expected}",
            if is_setting { "Set" } else { "Bring" }
        ),
    };
    finding.fix = match finding.scope {
        Scope::Host => {
            format!("{change}, draining each node first; or record the difference in the golden.")
        }
        _ if is_setting => format!(
            "{change} in {}, and restart the job.",
            setting_origin(ledger, hits[0], key)
        ),
        _ => format!(
            "{change} in the image, or in what the host mounts into it, and restart the job."
        ),
    };
    if let Some(source) = source {
        finding.fix = format!("{} Source: {source}", finding.fix);
    }
}

fn setting_origin<'a>(ledger: &Ledger<'a>, hit: &Hit, key: &str) -> &'a str {
    let origin = hit
        .subject
        .map(|subject| ledger.fact(subject, key).origin());
    origin
        .filter(|origin| origin.starts_with('/') && !origin.starts_with("/proc/"))
        .unwrap_or("the job's spec, its launcher or a profile that it sources")
}

fn found(groups: &[Group]) -> String {
    const SHOWN: usize = 3;
    if let [only] = groups {
        return shown(only.value.as_deref()).into();
    }
    let side = |group: &Group| {
        let nodes = Some(nodeset::fold(&group.nodes))
            .filter(|set| set.len() <= 40)
            .unwrap_or_else(|| text::count(group.nodes.len(), "node"));
        format!("{} on {nodes}", shown(group.value.as_deref()))
    };
    let more = (groups.len() > SHOWN).then(|| text::count(groups.len() - SHOWN, "more value"));
    groups
        .iter()
        .take(SHOWN)
        .map(side)
        .chain(more)
        .collect::<Vec<_>>()
        .join(", ")
}
