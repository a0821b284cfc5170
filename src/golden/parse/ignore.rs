//! The `[[ignore]]` entries of a file.

use std::collections::BTreeSet;

use super::values::{
    Checked, Value, list, only_keys, refuse, scalar, table, unknown, unknown_fact,
};
use crate::golden::layer::Ignore;
use crate::model::{Family, Key, Scope, catalog, nodeset};

/// Each name is kept in memory, and a few characters can name a great many.
const MOST_NAMES: usize = 2_000_000;

pub fn read_all(entries: &[Value], checks: &[&str]) -> Checked<Vec<Ignore>> {
    let mut ignores = Vec::new();
    let mut names = 0;
    for entry in entries {
        let ignore = read(entry, checks)?;
        names += ignore.nodes.as_ref().map_or(0, BTreeSet::len);
        if names > MOST_NAMES {
            return refuse(
                entry,
                format!(
                    "the [[ignore]] entries name over {MOST_NAMES} nodes in all; leave out nodes to mean every node"
                ),
            );
        }
        ignores.push(ignore);
    }
    Ok(ignores)
}

fn read(at: &Value, checks: &[&str]) -> Checked<Ignore> {
    let fields = table(at, "[[ignore]]")?;
    only_keys(
        fields,
        "key of [[ignore]]",
        &["check", "fact", "nodes", "job", "until", "reason"],
    )?;
    let ignore = Ignore {
        check: fields
            .get("check")
            .map(|value| check(value, checks))
            .transpose()?,
        fact: fields.get("fact").map(fact).transpose()?,
        nodes: fields
            .get("nodes")
            .map(nodes)
            .transpose()?
            .map(FromIterator::from_iter),
        job: fields.get("job").map(scalar).transpose()?,
        until: fields.get("until").map(date).transpose()?,
        reason: fields
            .get("reason")
            .map(scalar)
            .transpose()?
            .unwrap_or_default(),
    };
    if ignore.check.is_none() && ignore.fact.is_none() {
        return refuse(
            at,
            "this [[ignore]] names nothing; add check = \"memlock-low\" or fact = \"os.build\"",
        );
    }
    if ignore.reason.trim().is_empty() {
        return refuse(
            at,
            "this [[ignore]] has no reason, which the report shows; add reason = \"...\"",
        );
    }
    Ok(ignore)
}

fn check(value: &Value, checks: &[&str]) -> Checked<String> {
    let id = scalar(value)?;
    if checks.contains(&id.as_str()) {
        Ok(id)
    } else {
        refuse(value, unknown("check", &id, checks.iter().copied()))
    }
}

fn fact(value: &Value) -> Checked<Key> {
    let key = scalar(value)?;
    let scopes = [Scope::Host, Scope::Workload];
    let is_like_a_variable = !key.contains('.') && key == key.to_uppercase();
    let as_variable = is_like_a_variable.then(|| Family::Variable.key(&key));
    let known = scopes
        .into_iter()
        .flat_map(catalog::fixed_rows)
        .map(|(key, _)| key.as_str())
        .chain(as_variable.as_deref());
    let canonical = scopes
        .into_iter()
        .find_map(|scope| catalog::canonical(scope, &key));
    canonical.map_or_else(|| refuse(value, unknown_fact(&key, known)), Ok)
}

fn nodes(value: &Value) -> Checked<Vec<String>> {
    nodeset::expand(&list(value)?.join(","))
        .or_else(|error| refuse(value, format!("nodes is no node set: {error}")))
}

fn date(value: &Value) -> Checked<jiff::civil::Date> {
    let text = scalar(value)?;
    let day = text
        .split(['T', ' '])
        .next()
        .filter(|day| day.len() == "2027-01-31".len());
    day.and_then(|day| day.parse().ok()).map_or_else(
        || {
            refuse(
                value,
                format!("{text:?} is no date; write it as 2027-01-31"),
            )
        },
        Ok,
    )
}
