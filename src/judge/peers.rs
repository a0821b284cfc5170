//! The peers witness: is it what the others have?

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use super::ledger::{Ledger, Subject, Testimony, shown};
use crate::model::catalog::{self, Compare};
use crate::model::{Fact, Scope, Severity, Workload, environment};

pub const CHECK: &str = "peers";

pub fn apply(ledger: &mut Ledger) {
    for hosts in host_groups(ledger) {
        match hosts[..] {
            [only] => {
                ledger.not_checked(
                    CHECK,
                    "no other node of its machine type and pool was read".into(),
                    Some(only),
                );
            }
            _ => compare_group(ledger, &hosts, &[Compare::Peers]),
        }
    }
    for host in ledger
        .hosts()
        .filter(|host| ledger.node(*host).machine_type.is_none())
        .collect::<Vec<_>>()
    {
        ledger.not_checked(CHECK, "its machine type is not known".into(), Some(host));
    }

    let communicator = |workload: &Workload| {
        workload
            .communicator
            .clone()
            .or_else(|| workload.role.clone())
    };
    for ranks in workload_groups(ledger, |_, workload| communicator(workload)) {
        if let [only] = ranks[..]
            && let Some(job) = ledger
                .job_of(only)
                .filter(|_| ledger.fact(only, "job.nodes").number() > Some(1))
        {
            ledger.not_checked(
                CHECK,
                format!("no other rank of {job} in the same role was read"),
                Some(only),
            );
        }
        compare_group(ledger, &ranks, &[Compare::MustMatch]);
    }
    for ranks in workload_groups(ledger, |_, workload| {
        (communicator(workload), workload.slice.clone())
    }) {
        compare_group(ledger, &ranks, &[Compare::WithinSlice]);
    }
    // Tuning, paths and limits rightly follow the machine.
    for ranks in workload_groups(ledger, |machine_type, workload| {
        (workload.role.clone(), machine_type.map(str::to_lowercase))
    }) {
        compare_group(ledger, &ranks, &[Compare::Peers, Compare::Roughly]);
    }
    for subject in ledger.workloads() {
        compare_workers(ledger, subject);
    }
}

/// Hosts by machine type and pool.
pub fn host_groups(ledger: &Ledger) -> Vec<Vec<Subject>> {
    let mut groups: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
    for host in ledger.hosts() {
        let node = ledger.node(host);
        if let Some(machine_type) = &node.machine_type {
            groups
                .entry((machine_type.to_lowercase(), &node.pool))
                .or_default()
                .push(host);
        }
    }
    groups.into_values().collect()
}

/// Workloads by job, restart attempt and `part`.
fn workload_groups<K: Ord>(
    ledger: &Ledger,
    part: impl Fn(Option<&str>, &Workload) -> K,
) -> Vec<Vec<Subject>> {
    let mut groups: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
    for subject in ledger.workloads() {
        if let Some(workload) = ledger
            .workload(subject)
            .filter(|workload| workload.job.is_some())
        {
            let part = part(ledger.node(subject).machine_type.as_deref(), workload);
            groups
                .entry((&workload.job, &workload.attempt, part))
                .or_default()
                .push(subject);
        }
    }
    groups.into_values().collect()
}

fn compare_group(ledger: &mut Ledger, members: &[Subject], wanted: &[Compare]) {
    let Some(scope) = members
        .first()
        .map(|member| member.scope())
        .filter(|_| members.len() > 1)
    else {
        return;
    };
    for key in keys_that_vary(ledger, members) {
        let compare = catalog::compare(scope, key);
        if !wanted.contains(&compare) {
            continue;
        }
        // A prediction is never compared with an observation, nor a fact across those that it follows.
        let mut comparable: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
        let is_known_for_some = members
            .iter()
            .any(|member| ledger.fact(*member, key).is_known());
        for member in members {
            let fact = ledger.fact(*member, key);
            if !fact.is_known() {
                if is_known_for_some {
                    ledger.need(CHECK, *member, key);
                }
            } else if !ledger
                .explained
                .get(member)
                .is_some_and(|keys| keys.iter().any(|explained| explained == key))
            {
                let causes: Vec<Option<&str>> = catalog::row(scope, key)
                    .follows
                    .iter()
                    .map(|cause| value_of_cause(ledger, *member, cause))
                    .collect();
                comparable
                    .entry((fact.is_predicted(), causes))
                    .or_default()
                    .push(*member);
            }
        }
        for members in comparable.values() {
            compare_fact(ledger, members, key, compare);
        }
        if comparable.len() > 1 {
            say_what_was_kept_apart(
                ledger,
                &comparable.into_values().flatten().collect::<Vec<_>>(),
                key,
                compare,
            );
        }
    }
}

/// Where no finding will point at the reason for keeping members apart, their difference must not pass in silence.
fn say_what_was_kept_apart(ledger: &mut Ledger, members: &[Subject], key: &str, compare: Compare) {
    let sides = by_value(ledger, members, key);
    let Some(fewest) = sides
        .values()
        .min_by_key(|side| side.len())
        .filter(|_| sides.len() > 1)
    else {
        return;
    };
    let has_prediction = members
        .iter()
        .any(|member| ledger.fact(*member, key).is_predicted());
    for member in fewest {
        let ignored = catalog::row(member.scope(), key)
            .follows
            .iter()
            .find(|cause| ledger.ignores(CHECK, cause, *member));
        let why = match ignored {
            Some(cause) => format!("it follows {cause}, which is ignored"),
            None if has_prediction && compare == Compare::MustMatch => {
                "some ranks have not loaded it yet".into()
            }
            None => continue,
        };
        ledger.not_checked(
            CHECK,
            format!("{key} differs, and was not compared: {why}"),
            Some(*member),
        );
    }
}

fn value_of_cause<'a>(ledger: &Ledger<'a>, subject: Subject, key: &str) -> Option<&'a str> {
    let own = ledger.facts(subject);
    if own.lists(key) {
        own.value(key)
    } else {
        ledger.facts(subject.host()).value(key)
    }
}

/// One pass over all facts, so that the many on which everyone agrees cost nothing more.
fn keys_that_vary<'a>(ledger: &Ledger<'a>, members: &[Subject]) -> Vec<&'a str> {
    let mut identities = HashSet::new();
    let distinct: Vec<_> = members
        .iter()
        .map(|member| ledger.facts(*member))
        .filter(|facts| identities.insert(facts.identity()))
        .collect();
    let mut agreeing: BTreeMap<&str, (&Fact, usize)> = BTreeMap::new();
    for (key, fact) in distinct.iter().flat_map(|facts| facts.iter()) {
        let (first, count) = agreeing.entry(key).or_insert((fact, 0));
        *count += usize::from(first.is_known() == fact.is_known() && first.value() == fact.value());
    }
    agreeing
        .into_iter()
        .filter(|(_, (_, count))| *count < distinct.len())
        .map(|(key, _)| key)
        .collect()
}

fn compare_fact(ledger: &mut Ledger, members: &[Subject], key: &str, compare: Compare) {
    let sides = by_value(ledger, members, key);
    if sides.len() < 2 || differs_by_nature(&sides, members.len(), key, compare) {
        return;
    }
    let fails = |member: &Subject| {
        ledger
            .failing
            .get(member)
            .is_some_and(|keys| keys.contains(&key))
    };
    let (failing, passing): (Vec<Subject>, Vec<Subject>) =
        members.iter().partition(|member| fails(member));
    let must_match = matches!(compare, Compare::MustMatch | Compare::WithinSlice);
    let passing_sides = by_value(ledger, &passing, key);
    // Those on which the fact is ignored, such as canaries, do not outvote the rest.
    let voters: Vec<Subject> = passing
        .iter()
        .copied()
        .filter(|member| !ledger.ignores(CHECK, key, *member))
        .collect();
    let tally = by_value(
        ledger,
        if voters.is_empty() { &passing } else { &voters },
        key,
    );
    let most = tally.values().map(Vec::len).max().unwrap_or(0);
    let largest: Vec<_> = tally
        .iter()
        .filter(|(_, side)| side.len() == most)
        .collect();
    let majority = if let [only] = largest[..] {
        Some(only)
    } else {
        None
    };
    let others =
        majority.map(|(_, side)| (shown(ledger.fact(side[0], key).value()).to_owned(), most));

    // The golden's own severity stands, unless the ranks cannot work together.
    for member in failing {
        let severity = if must_match {
            Severity::Error
        } else {
            Severity::Info
        };
        ledger.hit_fact(
            member,
            key,
            severity,
            Testimony::Peers {
                others: others.clone(),
            },
        );
    }
    let usual = majority.map(|(meaning, _)| meaning);
    for member in passing_sides
        .iter()
        .filter(|(meaning, _)| Some(*meaning) != usual)
        .flat_map(|(_, side)| side)
    {
        // A vendor's floor says what can work, not that a team means its nodes to differ.
        let is_allowed = ledger
            .marks
            .expected
            .get(member)
            .is_some_and(|expected| expected.contains_key(key))
            && ledger
                .golden(*member)
                .is_some_and(|golden| golden.has_own_test(member.scope(), key));
        let severity = match (must_match, is_allowed) {
            (true, _) => Severity::Error,
            (false, true) => Severity::Info,
            (false, false) => Severity::Warning,
        };
        ledger.hit_fact(
            *member,
            key,
            severity,
            Testimony::Peers {
                others: others.clone(),
            },
        );
    }
}

type Sides<'a> = BTreeMap<Option<Cow<'a, str>>, Vec<Subject>>;

/// Two spellings of one setting are one side.
fn by_value<'a>(ledger: &Ledger<'a>, members: &[Subject], key: &str) -> Sides<'a> {
    let (mut sides, variable) = (Sides::new(), key.strip_prefix("env.").unwrap_or_default());
    for member in members {
        sides
            .entry(environment::meaning(
                variable,
                ledger.fact(*member, key).value(),
            ))
            .or_default()
            .push(*member);
    }
    sides
}

fn differs_by_nature(sides: &Sides, members: usize, key: &str, compare: Compare) -> bool {
    match compare {
        // A variable of which every rank has its own value, such as a path with the rank in it.
        Compare::Peers => {
            key.starts_with("env.")
                && members > 2
                && sides.len() == members
                && !sides.contains_key(&None)
        }
        Compare::Roughly => {
            let amounts: Option<Vec<u64>> = sides
                .keys()
                .map(|value| value.as_ref()?.parse().ok())
                .collect();
            amounts.is_some_and(|amounts| {
                amounts
                    .iter()
                    .min()
                    .zip(amounts.iter().max())
                    .is_some_and(|(min, max)| max - min <= max / 10)
            })
        }
        _ => false,
    }
}

/// The ranks inside one workload are peers too.
fn compare_workers(ledger: &mut Ledger, subject: Subject) {
    if ledger
        .workload(subject)
        .is_none_or(|workload| workload.rank.is_none())
    {
        return;
    }
    let must_match = |(key, _): &(&crate::model::Key, &Fact)| {
        catalog::compare(Scope::Workload, key) == Compare::MustMatch
    };
    let is_suspect = |(_, fact): &(&crate::model::Key, &Fact)| {
        !fact.is_known() || fact.value().is_some_and(|value| value.contains(" | "))
    };
    for (key, fact) in ledger
        .facts(subject)
        .iter()
        .filter(is_suspect)
        .filter(must_match)
    {
        ledger.need(CHECK, subject, key);
        if fact.is_known() {
            ledger.hit_fact(
                subject,
                key,
                Severity::Error,
                Testimony::Peers { others: None },
            );
        }
    }
}
