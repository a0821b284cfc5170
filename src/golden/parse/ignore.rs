//! The `[[ignore]]` entries of a file.

use wildmatch::WildMatch;

use super::values::{Checked, Value, list, only_keys, refuse, scalar, table, unknown};
use crate::golden::ignore::{Ignore, Nodes};
use crate::model::text::is_glob;
use crate::model::{Family, Scope, catalog, nodeset, text};

/// A short node set can expand to millions of names, and each is kept in memory.
const MOST_NAMES: usize = 2_000_000;
const ANY_TEXT: &str = "_any_text_";
const ANY_CHARACTER: &str = "_any_character_";

/// `file` is the text that the entries are in.
pub fn read_all(file: &str, entries: &[Value], checks: &[&str]) -> Checked<Vec<Ignore>> {
    let mut ignores = Vec::new();
    let mut names = 0;
    for entry in entries {
        let ignore = Ignore {
            line: text::line_at(file, entry.span().start),
            ..read(entry, checks)?
        };
        names += ignore
            .nodes
            .as_ref()
            .map_or(0, |nodes| nodes.names.len() + nodes.globs.len());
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
        &["id", "check", "fact", "nodes", "job", "until", "reason"],
    )?;
    let ignore = Ignore {
        line: 0,
        id: fields
            .get("id")
            .map(|value| id(value, checks))
            .transpose()?,
        check: fields
            .get("check")
            .map(|value| check(value, checks))
            .transpose()?,
        fact: fields.get("fact").map(fact).transpose()?,
        nodes: fields.get("nodes").map(nodes).transpose()?,
        job: fields.get("job").map(scalar).transpose()?,
        until: fields.get("until").map(date).transpose()?,
        reason: fields
            .get("reason")
            .map(scalar)
            .transpose()?
            .unwrap_or_default(),
    };
    if ignore.id.is_none() && ignore.check.is_none() && ignore.fact.is_none() {
        return refuse(
            at,
            "this [[ignore]] names nothing; add a finding's id, check = \"memlock-low\" or fact = \"os.build\"",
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

/// A finding that is info or ignored beside one that counts has a suffix, which names no other fault.
fn id(value: &Value, checks: &[&str]) -> Checked<WildMatch> {
    let written = scalar(value)?;
    let id = written
        .trim_end_matches("/ignored")
        .trim_end_matches("/info");
    if is_glob(id) {
        return Ok(WildMatch::new(id));
    }
    let parts: Vec<&str> = id.split('/').collect();
    let ["host" | "workload" | "job", _, .., about] = parts[..] else {
        let form = "copy one from the report, such as host/a3-megagpu-8g/os.build";
        return refuse(value, format!("{id:?} is no finding's id; {form}"));
    };
    let mut scopes = [Scope::Host, Scope::Workload].into_iter();
    if checks.contains(&about) || scopes.any(|scope| catalog::canonical(scope, about).is_some()) {
        return Ok(WildMatch::new(id));
    }
    refuse(
        value,
        text::no_such_fact(about, known_facts().chain(checks.iter().copied())),
    )
}

fn known_facts<'a>() -> impl Iterator<Item = &'a str> {
    let rows = [Scope::Host, Scope::Workload]
        .into_iter()
        .flat_map(catalog::fixed_rows);
    rows.map(|(key, _)| key.as_str())
}

fn check(value: &Value, checks: &[&str]) -> Checked<WildMatch> {
    let id = scalar(value)?;
    let glob = WildMatch::new(&id);
    if checks.iter().any(|check| glob.matches(check)) {
        Ok(glob)
    } else {
        refuse(value, unknown("check", &id, checks.iter().copied()))
    }
}

fn fact(value: &Value) -> Checked<WildMatch> {
    let key = scalar(value)?;
    let glob = WildMatch::new(&key);
    let names_a_fact = Family::of(&key).is_some() || known_facts().any(|fact| glob.matches(fact));
    if is_glob(&key) && names_a_fact {
        return Ok(glob);
    }
    let scopes = [Scope::Host, Scope::Workload];
    let canonical = scopes
        .into_iter()
        .find_map(|scope| catalog::canonical(scope, &key));
    match canonical {
        Some(key) => Ok(WildMatch::new(&key)),
        None => refuse(value, catalog::why_no_fact(&key, &scopes)),
    }
}

fn nodes(value: &Value) -> Checked<Nodes> {
    let written = list(value)?.join(",");
    // A node set has no place for a glob's signs, so they pass through it as text.
    let disguised = written.replace('*', ANY_TEXT).replace('?', ANY_CHARACTER);
    let names = nodeset::expand(&disguised)
        .or_else(|error| refuse(value, format!("nodes is no node set: {error}")))?;
    let mut nodes = Nodes::default();
    for name in names {
        let name = name.replace(ANY_TEXT, "*").replace(ANY_CHARACTER, "?");
        if is_glob(&name) {
            nodes.globs.push(WildMatch::new(&name));
        } else {
            nodes.names.insert(name);
        }
    }
    Ok(nodes)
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
