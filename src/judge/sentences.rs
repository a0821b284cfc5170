//! The words of a finding.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use super::case::Case;
use super::claims::{Claim, Side, Wishes, in_order};
use super::ledger::{Charge, Hit, Majority, Testimony};
use super::places;
use super::subject::Subject;
use super::value::shown;
use crate::model::catalog::{self, Compare, Kind};
use crate::model::{Family, Key, Scope, roll_up, text};

/// Ends the fix of a host's difference, which may be meant.
pub const OR_RECORD_IT: &str = "; or record the difference in the golden.";

/// A sentence spells out this many values or cases, and counts the rest.
const SHOWN: usize = 3;

#[derive(Default)]
pub struct Wording {
    pub message: String,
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
    for (charge, own) in spelt_out {
        if all_are_everywhere {
            sentences.push(charge.message.clone());
        } else {
            let place = places::describe(case, own);
            sentences.push(format!("on {place}: {}", charge.message));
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
        why: Some(lead.why.into()),
        fix: fix_of_rule(case, &variants, spelt_out.len(), subjects),
    }
}

/// The first `most` distinct fixes. One that is not for all `subjects` says whom it is for.
fn fix_of_rule(
    case: &Case,
    variants: &[(&Charge, Vec<Subject>)],
    most: usize,
    subjects: &[Subject],
) -> String {
    let fixes = merged(
        variants
            .iter()
            .map(|(charge, own)| (charge.fix.as_str(), &own[..])),
    );
    let mut sentences = Vec::new();
    for (fix, own) in fixes.iter().take(most) {
        if own == subjects || own.is_empty() {
            sentences.push((*fix).to_owned());
        } else {
            sentences.push(format!("On {}: {fix}", places::describe(case, own)));
        }
    }
    sentences.join(" ")
}

/// Each distinct text in the order in which it first comes, with all the subjects that it came with.
fn merged<'s, T: Copy + Eq + Hash>(
    parts: impl Iterator<Item = (T, &'s [Subject])>,
) -> Vec<(T, Vec<Subject>)> {
    let mut merged: Vec<(T, Vec<Subject>)> = Vec::new();
    let mut positions = HashMap::new();
    for (text, subjects) in parts {
        let position = *positions.entry(text).or_insert(merged.len());
        if position == merged.len() {
            merged.push((text, Vec::new()));
        }
        merged[position].1.extend(subjects);
    }
    let ordered = merged.into_iter().map(|(text, own)| (text, in_order(own)));
    ordered.collect()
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

/// A value as a sentence quotes it. The finding's groups have the whole of it.
pub fn quoted(value: &str) -> Cow<'_, str> {
    text::abridged(value, text::LONGEST_VALUE)
}

pub fn or_none(value: &str) -> Cow<'_, str> {
    quoted(if value == "absent" { "none" } else { value })
}

/// What the witnesses want, one clause each. `rival_changed` says that another claim of the finding
/// has changed since the baseline.
fn clauses(wishes: &Wishes, scope: Scope, rival_changed: bool) -> Vec<String> {
    let peer = if scope == Scope::Host {
        "peer"
    } else {
        "other rank"
    };
    let mut clauses = Vec::new();
    match (wishes.golden.as_deref(), &wishes.majorities[..]) {
        (Some(wants), [majority]) if wants == shown(majority.value) => {
            let peers = text::count(majority.size, peer);
            clauses.push(format!("golden and {peers} have {}", or_none(wants)));
        }
        (Some("present"), _) => {
            clauses.push("golden wants it present".into());
            clauses.extend(peers_clause(wishes, peer, scope));
        }
        (wants, _) => {
            clauses.extend(wants.map(|wants| format!("golden wants {}", or_none(wants))));
            clauses.extend(peers_clause(wishes, peer, scope));
        }
    }
    if let Some(was) = wishes.was {
        clauses.push(format!("the baseline had {}", or_none(was)));
    } else if wishes.is_as_in_baseline && rival_changed {
        clauses.push("it has not changed since the baseline".into());
    }
    clauses
}

fn peers_clause(wishes: &Wishes, peer: &str, scope: Scope) -> Option<String> {
    if let Some((followers, wanted)) = wishes.pattern {
        let pattern = format!("{} follow a pattern", text::count(followers, peer));
        return Some(match wanted {
            Some(wanted) => format!("{pattern} that gives {}", quoted(wanted)),
            None => pattern,
        });
    }
    let majorities = wishes.majorities.iter().take(SHOWN);
    let mut values: Vec<Cow<str>> = majorities.map(|it| or_none(shown(it.value))).collect();
    if wishes.majorities.len() > SHOWN {
        values.push("others".into());
    }
    let values = values.join(", ");
    match &wishes.majorities[..] {
        [] => None,
        [Majority { size, .. }] => {
            let is_local_rank = wishes.by_place && scope == Scope::Workload;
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

/// `hits` are on one fact, and have the worst first.
pub fn of_fact(case: &Case, hits: &[&Hit], claims: &[Claim]) -> Wording {
    let Some((lead, key)) = hits[0].subject.zip(hits[0].fact.as_ref()) else {
        return Wording::default();
    };
    let scope = lead.scope();
    let label = quoted(catalog::label(scope, key));
    let mut parts = match claims {
        [only] => vec![one_claim(case, key, only)],
        _ => several_claims(case, key, claims),
    };
    parts.extend(devices_behind_hosts(case, hits, claims));
    let mut message = format!("{label} {}", parts.join("; "));
    if let [claim] = claims
        && let [only] = &claim.sides[..]
    {
        message = with_pids(case, message, &only.subjects);
    }

    let golden = hits.iter().find_map(|hit| match hit.testimony {
        Testimony::Golden(expectation) => Some(expectation),
        _ => None,
    });
    let mut why = golden.and_then(|golden| golden.why.as_deref());
    let must_match = matches!(
        catalog::compare(scope, key),
        Compare::MustMatch | Compare::WithinSlice
    );
    if must_match && claims.iter().any(|claim| claim.wishes.has_peers) {
        why = why.or(Some(
            "Ranks that disagree on this fail to start, or hang in their first collective.",
        ));
    }
    let fix = fix(case, key, scope, claims);
    Wording {
        message,
        why: why.map(Into::into),
        fix: match golden.and_then(|golden| golden.source.as_ref()) {
            Some(source) => format!("{fix} Source: {source}"),
            None => fix,
        },
    }
}

fn verb(claim: &Claim) -> &'static str {
    if claim.wishes.is_predicted {
        "would be"
    } else {
        "is"
    }
}

/// The claim's clauses, or else why it has none.
fn grounds(case: &Case, key: &Key, claim: &Claim, rival_changed: bool) -> Vec<String> {
    let scope = claim.sides[0].subjects[0].scope();
    let wishes = &claim.wishes;
    let mut clauses = clauses(wishes, scope, rival_changed);
    let has_no_wish = wishes.expected().is_none() && wishes.majorities.is_empty();
    if has_no_wish && wishes.pattern.is_none() {
        let joins_ranks =
            |rank: Subject| rank.may_join_ranks() && roll_up::ranks_disagree(case.fact(rank, key));
        let reason = if claim.subjects().into_iter().any(joins_ranks) {
            "its own workers disagree"
        } else {
            "no side is the majority"
        };
        clauses.insert(0, reason.into());
    }
    clauses
}

/// `is 2; 3 peers have 1`
fn one_claim(case: &Case, key: &Key, claim: &Claim) -> String {
    let grounds = grounds(case, key, claim, false).join("; ");
    format!(
        "{} {}; {grounds}",
        verb(claim),
        found(case, key, &claim.sides)
    )
}

/// `is 2 on n2 in pool a, where 3 peers have 1`, and the same for each other claim.
fn several_claims(case: &Case, key: &Key, claims: &[Claim]) -> Vec<String> {
    let has_changed = claims.iter().any(|claim| claim.wishes.was.is_some());
    let pools: BTreeSet<_> = claims.iter().map(|claim| claim.wishes.pool).collect();
    let mut parts = Vec::new();
    for claim in claims.iter().take(SHOWN) {
        let mut part = format!("{} {}", verb(claim), found_and_where(case, &claim.sides));
        if let Some(pool) = claim.wishes.pool
            && pools.len() > 1
        {
            part = format!("{part} in pool {pool}");
        }
        let grounds = grounds(case, key, claim, has_changed).join(" and ");
        let subject = if parts.is_empty() { "" } else { "it " };
        parts.push(format!("{subject}{part}, where {grounds}"));
    }
    if claims.len() > SHOWN {
        let more = text::count(claims.len() - SHOWN, "more case");
        parts.push(format!("and {more}"));
    }
    parts
}

fn found(case: &Case, key: &Key, sides: &[Side]) -> String {
    if let [only] = sides {
        // A count of devices is absent where there are none.
        let is_count = catalog::row(only.subjects[0].scope(), key).kind == Kind::Number;
        let value = quoted(shown(only.value.or(is_count.then_some("0"))));
        return match places::devices(case, &only.subjects) {
            Some(devices) => format!("{value} on {devices}"),
            None => value.into(),
        };
    }
    found_and_where(case, sides)
}

fn found_and_where(case: &Case, sides: &[Side]) -> String {
    let describe = |side: &Side| {
        let place = places::describe(case, &side.subjects);
        format!("{} on {place}", quoted(shown(side.value)))
    };
    let mut parts: Vec<String> = sides.iter().take(SHOWN).map(describe).collect();
    if sides.len() > SHOWN {
        parts.push(text::count(sides.len() - SHOWN, "more value"));
    }
    parts.join(", ")
}

/// Names the odd devices of hosts that a golden or the baseline blames as a whole.
fn devices_behind_hosts(case: &Case, hits: &[&Hit], claims: &[Claim]) -> Option<String> {
    let is_named = |device: &Subject| {
        let mut sides = claims.iter().flat_map(|claim| &claim.sides);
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

fn fix(case: &Case, key: &Key, scope: Scope, claims: &[Claim]) -> String {
    let subjects: Vec<Vec<Subject>> = claims.iter().map(Claim::subjects).collect();
    let changes: Vec<String> = claims
        .iter()
        .map(|it| change(key, scope, &it.wishes))
        .collect();
    let changes = changes.iter().map(String::as_str);
    let changes = merged(changes.zip(subjects.iter().map(Vec::as_slice)));
    let mut steps = Vec::new();
    for (change, own) in changes.iter().take(SHOWN) {
        if changes.len() == 1 {
            steps.push((*change).to_owned());
        } else {
            steps.push(format!("{change} on {}", places::describe(case, own)));
        }
    }
    if changes.len() > SHOWN {
        steps.push("give each other group its own expected value".into());
    }
    let mut steps = steps.join(", and ");
    steps[..1].make_ascii_uppercase();

    if scope == Scope::Host {
        format!("{steps}, draining each node first{OR_RECORD_IT}")
    } else if key.name_in(Family::Variable).is_some() {
        let origins = subjects
            .iter()
            .flatten()
            .map(|it| case.fact(*it, key).origin());
        let places: BTreeSet<&str> = origins.map(where_it_is_set).collect();
        let places = places
            .into_iter()
            .take(SHOWN)
            .collect::<Vec<_>>()
            .join(" or in ");
        format!("{steps} in {places}, and restart the job.")
    } else {
        format!("{steps} in the image, or in what the host mounts into it, and restart the job.")
    }
}

/// What to do about one claim. It starts with a verb in lower case.
fn change(key: &Key, scope: Scope, wishes: &Wishes) -> String {
    let label = quoted(catalog::label(scope, key));
    let is_setting = key.name_in(Family::Variable).is_some();
    let has_no_model = wishes.majorities.is_empty() && wishes.pattern.is_none();
    match wishes.expected() {
        None if has_no_model => format!("choose one value of {label}"),
        None => format!("make {label} follow the pattern of the other nodes"),
        Some("absent") => format!("remove {label}"),
        Some("present") => format!("add {label}"),
        Some(expected) if is_setting => format!("set {label} to {}", quoted(expected)),
        Some(expected) => format!("bring {label} to {}", quoted(expected)),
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
