//! The keys and tests under `[host]`, `[workload]`, `[env]` and `if`.

use regex::RegexBuilder;
use toml::de::DeTable;

use super::values::{Checked, TomlKey, Value, list, only_keys, refuse, scalar, unknown};
use crate::golden::layer::Expectation;
use crate::golden::test::Test;
use crate::model::catalog::host::NODE_NAME;
use crate::model::catalog::{self, Kind};
use crate::model::{Family, Key, Scope, Severity, Version, nodeset};

const TESTS: &[&str] = &[
    "equals", "one_of", "min", "below", "matches", "present", "absent",
];
const NOTES: &[&str] = &["if_present", "except_devices", "severity", "why", "source"];

pub struct ExpectationReader<'a> {
    /// Where to look a key up, in order.
    pub scopes: &'a [Scope],
    pub text: &'a str,
}

impl ExpectationReader<'_> {
    /// A dotted key without quotes arrives as nested tables, so this descends until it has a fact's whole name.
    pub fn read_all(
        &self,
        table: &DeTable,
        prefix: &str,
        found: &mut Vec<Expectation>,
    ) -> Checked<()> {
        for (key, value) in table {
            let name = format!("{prefix}{}", key.get_ref().trim());
            match value.get_ref().as_table() {
                Some(inner) if !self.is_test(&name, value, inner) => {
                    self.read_all(inner, &format!("{name}."), found)?;
                }
                _ => {
                    let Some((scope, name)) = self.resolve(&name) else {
                        return self.refuse_key(key, &name);
                    };
                    if found
                        .iter()
                        .any(|earlier| earlier.scope == scope && earlier.key == name)
                    {
                        return refuse(key, format!("{name:?} is named twice; keep one of them"));
                    }
                    found.push(read(scope, name, value)?);
                }
            }
        }
        Ok(())
    }

    /// Whether a table is the test of the fact `name`, rather than more of a dotted key.
    fn is_test(&self, name: &str, value: &Value, inner: &DeTable) -> bool {
        let names_a_test = inner
            .keys()
            .any(|key| TESTS.contains(&key.get_ref().as_ref()));
        let continues_a_key = inner.keys().any(|key| {
            self.scopes
                .iter()
                .any(|scope| catalog::fixed_row(*scope, &format!("{name}.{key}")).is_some())
        });
        let is_inline = self
            .text
            .get(value.span())
            .is_some_and(|written| written.starts_with('{'));
        let may_have_dots = Family::of(name)
            .is_some_and(|(family, _)| !matches!(family, Family::Module | Family::Variable));
        names_a_test
            || inner.is_empty()
            || (self.resolve(name).is_some() && !continues_a_key && (is_inline || !may_have_dots))
    }

    fn resolve(&self, name: &str) -> Option<(Scope, Key)> {
        self.scopes
            .iter()
            .find_map(|scope| Some((*scope, catalog::canonical(*scope, name)?)))
    }

    /// Refuses a name that is no fact here, with the likeliest reason.
    fn refuse_key<T>(&self, key: &TomlKey, name: &str) -> Checked<T> {
        if let Some(scope) = [Scope::Host, Scope::Workload]
            .into_iter()
            .find(|scope| catalog::canonical(*scope, name).is_some())
        {
            return refuse(
                key,
                format!(
                    "{name:?} is a fact of the {0}; move it under [{0}]",
                    scope.name()
                ),
            );
        }
        if let Some((Family::Variable, variable)) = Family::of(name)
            && let Some((Family::Variable, bare)) = Family::of(variable)
        {
            return refuse(
                key,
                format!("under [env] a variable has no prefix; write {bare}"),
            );
        }
        refuse(key, catalog::why_no_fact(name, self.scopes))
    }
}

fn read(scope: Scope, key: Key, value: &Value) -> Checked<Expectation> {
    let mut expectation = read_as_written(scope, key, value)?;
    expectation.test.ignores_case =
        catalog::row(scope, &expectation.key).kind == Kind::TextInAnyCase;
    expectation.test.counts_revision = expectation.key.name_in(Family::Package).is_some();
    expectation.test.joins_devices =
        scope == Scope::Host && catalog::device_row(&expectation.key).is_some();
    if expectation.key == *NODE_NAME {
        let sets = expectation
            .test
            .one_of
            .iter()
            .map(|set| nodeset::expand(set));
        match sets.collect::<Result<Vec<_>, _>>() {
            Ok(sets) => expectation.test.one_of = sets.concat(),
            Err(error) => return refuse(value, format!("that is no node set: {error}")),
        }
        // A node's name is in the letter case that its source gives it.
        expectation.test.ignores_case = true;
    }
    if expectation.test.except_devices.is_some() && !expectation.test.joins_devices {
        let key = &expectation.key;
        return refuse(
            value,
            format!("{key} is not a fact of each device; remove except_devices"),
        );
    }
    Ok(expectation)
}

fn read_as_written(scope: Scope, key: Key, value: &Value) -> Checked<Expectation> {
    let mut expectation = Expectation {
        scope,
        key,
        test: Test::default(),
        severity: Severity::Error,
        why: None,
        source: None,
    };
    let Some(fields) = value.get_ref().as_table() else {
        return Ok(Expectation {
            test: Test::equals(scalar(value)?),
            ..expectation
        });
    };
    only_keys(fields, "test", &[TESTS, NOTES].concat())?;
    expectation.test = read_test(value, fields)?;
    expectation.why = fields.get("why").map(scalar).transpose()?;
    expectation.source = fields.get("source").map(scalar).transpose()?;
    if let Some(severity) = fields.get("severity") {
        let typed = scalar(severity)?;
        let known = [Severity::Error, Severity::Warning, Severity::Info];
        let Some(named) = known
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(typed.trim()))
        else {
            return refuse(
                severity,
                unknown("severity", &typed, known.map(Severity::name)),
            );
        };
        expectation.severity = named;
    }
    Ok(expectation)
}

fn read_test(at: &Value, fields: &DeTable) -> Checked<Test> {
    let flag = |name| fields.get(name).map(flag).transpose();
    let bound = |name| fields.get(name).map(bound).transpose();
    let given: Vec<&str> = TESTS
        .iter()
        .copied()
        .filter(|name| fields.contains_key(*name))
        .collect();
    let excepted = fields.get("except_devices").map(pattern).transpose()?;
    let test = Test {
        one_of: match fields.get("equals") {
            Some(value) => vec![scalar(value)?],
            None => fields
                .get("one_of")
                .map(list)
                .transpose()?
                .unwrap_or_default(),
        },
        min: bound("min")?,
        below: bound("below")?,
        matches: fields.get("matches").map(pattern).transpose()?,
        absent: flag("absent")? == Some(true) || flag("present")? == Some(false),
        if_present: flag("if_present")? == Some(true),
        except_devices: excepted.map(|(_, names)| names),
        ..Test::default()
    };
    let tests_a_value = given
        .iter()
        .any(|name| !matches!(*name, "present" | "absent"));
    let version = |bound: &Option<String>| bound.as_deref().and_then(Version::parse);
    if given.is_empty() {
        refuse(
            at,
            format!("this tests nothing; add one of {}", TESTS.join(", ")),
        )
    } else if (test.absent && given.len() > 1)
        || (given.contains(&"equals") && given.contains(&"one_of"))
    {
        refuse(
            at,
            format!(
                "{} exclude each other; keep one, or use if_present = true for a value that may be absent",
                given.join(" and ")
            ),
        )
    } else if test.if_present && !test.absent && (!tests_a_value || given.contains(&"present")) {
        refuse(
            at,
            "with if_present, only a test of the value makes sense; remove present or if_present",
        )
    } else if version(&test.min)
        .zip(version(&test.below))
        .is_some_and(|(min, below)| min >= below)
    {
        refuse(
            at,
            "no value is both at least min and under below; raise below",
        )
    } else {
        Ok(test)
    }
}

fn flag(value: &Value) -> Checked<bool> {
    scalar(value)?
        .trim()
        .to_lowercase()
        .parse()
        .or_else(|_| refuse(value, "this is a switch; write true or false"))
}

fn bound(value: &Value) -> Checked<String> {
    let text = scalar(value)?.trim().to_owned();
    if !Version::is_a_bound(&text) {
        return refuse(
            value,
            format!(
                "{text:?} is not a plain number or version; write it as \"570.86.15\" or 1073741824"
            ),
        );
    }
    Ok(text)
}

fn pattern(value: &Value) -> Checked<(String, regex::Regex)> {
    let written = scalar(value)?;
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(1 << 20).build();
    // The pattern is compiled alone first, since a stray bracket could pair with those that anchor it.
    match build(&written).and_then(|_| build(&format!("^(?:{written})$"))) {
        Ok(regex) => Ok((written, regex)),
        Err(error) => {
            let error = error.to_string();
            let cause = error
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            refuse(
                value,
                format!(
                    "{written:?} is not a regular expression: {cause}; put a \\ before a bracket or dot that is meant as text"
                ),
            )
        }
    }
}
