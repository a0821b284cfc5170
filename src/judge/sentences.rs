//! The words of a finding.

use std::collections::HashMap;

use super::case::Case;
use super::ledger::{Charge, Hit, Majority, Testimony};
use super::places;
use super::subject::Subject;
use super::value::shown;
use crate::golden::Expectation;
use crate::model::catalog::{self, Compare};
use crate::model::{Family, Key, Scope, roll_up, text};

/// A sentence spells out this many values or cases, and counts the rest.
const SHOWN: usize = 3;

/// The subjects of a finding that have one value, in order.
pub struct Side<'h> {
    pub value: Option<&'h str>,
    pub subjects: Vec<Subject>,
}

#[derive(Default)]
pub struct Wording {
    pub message: String,
    pub expected: Option<String>,
    pub why: Option<String>,
    pub fix: String,
}

/// `hits` has the worst first, and `lead` is that one's charge.
pub fn of_rule(case: &Case, lead: &Charge, hits: &[&Hit], subjects: &[Subject]) -> Wording {
    let variants = variants(hits);
    // Every fault of the first subject is spelt out, so that fixing one does not only uncover the next.
    let of_lead = hits.iter().filter(|hit| hit.subject == hits[0].subject);
    let spelt_out = of_lead.count().max(SHOWN).min(variants.len());
    let (spelt_out, more) = variants.split_at(spelt_out);

    let is_everywhere = |(_, own): &(&Charge, Vec<Subject>)| own == subjects;
    let all_are_everywhere = variants.iter().all(is_everywhere);
    let mut sentences = Vec::new();
    let mut fixes: Vec<&str> = Vec::new();
    for (charge, own) in spelt_out {
        if all_are_everywhere {
            sentences.push(charge.message.clone());
        } else {
            let place = places::describe(case, own);
            sentences.push(format!("on {place}: {}", charge.message));
        }
        if !fixes.contains(&charge.fix.as_str()) {
            fixes.push(&charge.fix);
        }
    }
    // A question mark already ends its sentence.
    let mut message = sentences.join("; ").replace("?; ", "? ");
    if all_are_everywhere {
        message = with_pids(case, message, subjects);
    }
    if !more.is_empty() {
        message = format!(
            "{message} (and {})",
            text::count(more.len(), "similar case")
        );
    }
    Wording {
        message,
        expected: lead.expected.clone(),
        why: Some(lead.why.into()),
        fix: fixes.join(" "),
    }
}

/// Each distinct message of a rule, in the order of `hits`, with the subjects that it is true of.
fn variants<'h>(hits: &[&'h Hit]) -> Vec<(&'h Charge, Vec<Subject>)> {
    let mut variants: Vec<(&Charge, Vec<Subject>)> = Vec::new();
    let mut positions: HashMap<&str, usize> = HashMap::new();
    for hit in hits {
        let Some(charge) = hit.testimony.charge() else {
            continue;
        };
        let position = *positions.entry(&charge.message).or_insert(variants.len());
        if position == variants.len() {
            variants.push((charge, Vec::new()));
        }
        variants[position].1.extend(hit.subject);
    }
    for (_, subjects) in &mut variants {
        subjects.sort_unstable();
        subjects.dedup();
    }
    variants
}

fn with_pids(case: &Case, message: String, subjects: &[Subject]) -> String {
    match places::pids_in_place_of_ranks(case, subjects) {
        Some(pids) => format!("{message} ({pids})"),
        None => message,
    }
}

/// What each witness says that a fact should be. Where hits differ, the worst one speaks.
#[derive(Default)]
struct Wishes<'h> {
    golden: Option<&'h Expectation>,
    /// Peers in different places may want different values.
    majorities: Vec<Majority<'h>>,
    by_place: bool,
    has_peers: bool,
    was: Option<&'h str>,
}

impl<'h> Wishes<'h> {
    fn of(hits: &[&'h Hit]) -> Self {
        let mut wishes = Self::default();
        for hit in hits {
            match &hit.testimony {
                Testimony::Golden(expectation) => {
                    wishes.golden = wishes.golden.or(Some(expectation));
                }
                Testimony::Peers { majority, by_place } => wishes.add_peers(*majority, *by_place),
                Testimony::Baseline { was } => wishes.was = wishes.was.or(Some(was)),
                Testimony::Rule(_) => {}
            }
        }
        wishes
    }

    fn add_peers(&mut self, majority: Option<Majority<'h>>, by_place: bool) {
        self.has_peers = true;
        let Some(majority) = majority else { return };
        let is_new = self.majorities.iter().all(|it| it.value != majority.value);
        if self.majorities.is_empty() || (by_place && is_new && self.majorities.len() <= SHOWN) {
            self.majorities.push(majority);
            self.by_place |= by_place;
        }
    }

    /// The one value that would end the finding, if there is one.
    fn expected(&self) -> Option<String> {
        match (self.golden, &self.majorities[..]) {
            (Some(golden), _) => Some(golden.test.to_string()),
            (None, [majority]) => Some(shown(majority.value).into()),
            (None, _) => self.was.map(Into::into),
        }
    }

    fn clauses(&self, scope: Scope) -> Vec<String> {
        let peer = if scope == Scope::Host {
            "peer"
        } else {
            "other rank"
        };
        let wants = self.golden.map(|golden| golden.test.to_string());
        let mut clauses = Vec::new();
        match (wants.as_deref(), &self.majorities[..]) {
            (Some(wants), [majority]) if wants == shown(majority.value) => {
                let peers = text::count(majority.size, peer);
                clauses.push(format!("golden and {peers} have {}", or_none(wants)));
            }
            (Some("present"), _) => {
                clauses.push("golden wants it present".into());
                clauses.extend(self.peers_clause(peer, scope));
            }
            (wants, _) => {
                clauses.extend(wants.map(|wants| format!("golden wants {}", or_none(wants))));
                clauses.extend(self.peers_clause(peer, scope));
            }
        }
        clauses.extend(
            self.was
                .map(|was| format!("the baseline had {}", or_none(was))),
        );
        clauses
    }

    fn peers_clause(&self, peer: &str, scope: Scope) -> Option<String> {
        let mut values: Vec<&str> = self
            .majorities
            .iter()
            .map(|majority| or_none(shown(majority.value)))
            .collect();
        if let Some(extra) = values.get_mut(SHOWN) {
            *extra = "others";
        }
        let values = values.join(", ");
        match &self.majorities[..] {
            [] => None,
            [Majority { size, .. }] => {
                let is_local_rank = self.by_place && scope == Scope::Workload;
                let place = if is_local_rank {
                    " in the same place"
                } else {
                    ""
                };
                let have = if *size == 1 { "has" } else { "have" };
                Some(format!(
                    "{}{place} {have} {values}",
                    text::count(*size, peer)
                ))
            }
            _ => Some(format!("in the same places, {peer}s have {values}")),
        }
    }
}

fn or_none(value: &str) -> &str {
    if value == "absent" { "none" } else { value }
}

/// `hits` are on one fact, and have the worst first.
pub fn of_fact(case: &Case, hits: &[&Hit], sides: &[Side]) -> Wording {
    let Some((lead, key)) = hits[0].subject.zip(hits[0].fact.as_ref()) else {
        return Wording::default();
    };
    let scope = lead.scope();
    let wishes = Wishes::of(hits);
    let is = if case.fact(lead, key).is_predicted() {
        "would be"
    } else {
        "is"
    };
    let label = catalog::label(scope, key);

    let mut clauses = vec![format!("{label} {is} {}", found(case, sides))];
    clauses.extend(wishes.clauses(scope));
    if clauses.len() == 1 {
        let joins_ranks =
            |rank: Subject| rank.may_join_ranks() && roll_up::ranks_disagree(case.fact(rank, key));
        if hits.iter().filter_map(|hit| hit.subject).any(joins_ranks) {
            clauses.push("its own workers disagree".into());
        } else {
            clauses.push("no side is the majority".into());
        }
    }
    clauses.extend(devices_behind_hosts(case, hits, sides));
    let mut message = clauses.join("; ");
    if let [only] = sides {
        message = with_pids(case, message, &only.subjects);
    }

    let compare = catalog::compare(scope, key);
    let mut why = wishes.golden.and_then(|golden| golden.why.as_deref());
    if wishes.has_peers && matches!(compare, Compare::MustMatch | Compare::WithinSlice) {
        why = why.or(Some(
            "Ranks that disagree on this fail to start, or hang in their first collective.",
        ));
    }
    Wording {
        message,
        expected: wishes.expected(),
        why: why.map(Into::into),
        fix: fix(case, lead, key, &wishes),
    }
}

fn found(case: &Case, sides: &[Side]) -> String {
    if let [only] = sides {
        let value = shown(only.value);
        return match places::devices(case, &only.subjects) {
            Some(devices) => format!("{value} on {devices}"),
            None => value.into(),
        };
    }
    let describe = |side: &Side| {
        let place = places::describe(case, &side.subjects);
        format!("{} on {place}", shown(side.value))
    };
    let mut parts: Vec<String> = sides.iter().take(SHOWN).map(describe).collect();
    if sides.len() > SHOWN {
        parts.push(text::count(sides.len() - SHOWN, "more value"));
    }
    parts.join(", ")
}

/// Names the odd devices of hosts that a golden or the baseline blames as a whole.
fn devices_behind_hosts(case: &Case, hits: &[&Hit], sides: &[Side]) -> Option<String> {
    let is_named = |device: &Subject| {
        let mut sides = sides.iter();
        sides.any(|side| side.subjects.binary_search(device).is_ok())
    };
    let subjects = hits.iter().filter_map(|hit| hit.subject);
    let devices: Vec<Subject> = subjects
        .filter(|subject| subject.is_device() && !is_named(subject))
        .collect();
    Some(format!(
        "it differs on {}",
        places::devices(case, &devices)?
    ))
}

fn fix(case: &Case, lead: Subject, key: &Key, wishes: &Wishes) -> String {
    let label = catalog::label(lead.scope(), key);
    let is_setting = key.name_in(Family::Variable).is_some();
    let change = match wishes.expected().as_deref() {
        None if wishes.majorities.is_empty() => format!("Choose one value of {label}"),
        None => format!("Make {label} follow the pattern of the other nodes"),
        Some("absent") => format!("Remove {label}"),
        Some("present") => format!("Add {label}"),
        Some(expected) if is_setting => format!("Set {label} to {expected}"),
        Some(expected) => format!("Bring {label} to {expected}"),
    };
    let fix = if lead.scope() == Scope::Host {
        format!("{change}, draining each node first; or record the difference in the golden.")
    } else if is_setting {
        let place = where_it_is_set(case.fact(lead, key).origin());
        format!("{change} in {place}, and restart the job.")
    } else {
        format!("{change} in the image, or in what the host mounts into it, and restart the job.")
    };
    match wishes.golden.and_then(|golden| golden.source.as_ref()) {
        Some(source) => format!("{fix} Source: {source}"),
        None => fix,
    }
}

fn where_it_is_set(origin: &str) -> &str {
    let is_conf_file = origin.starts_with('/') && !origin.starts_with("/proc/");
    if is_conf_file {
        origin
    } else {
        "the job's spec, its launcher or a profile that it sources"
    }
}
