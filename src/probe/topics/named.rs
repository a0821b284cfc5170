//! The facts that a team names: packages, files, mounts, services, sysfs and boot parameters.

use crate::model::catalog::named;
use crate::model::{Fact, Facts, Family, ReadPlan, Reading, roll_up, secrets, text};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::view::View;

/// The script's answers are numbered in this order.
fn wanted(plan: &ReadPlan) -> impl Iterator<Item = (Family, &str)> {
    let of = |family| plan.names(family).map(move |name| (family, name));
    named::READ.into_iter().flat_map(of)
}

/// Why the script is not asked for this fact.
fn why_unasked(family: Family, name: &str, view: &View) -> Option<&'static str> {
    let path = named::path(family, name);
    let last_part = path.rsplit('/').next().unwrap_or(name);
    match family {
        Family::BootParameter | Family::Sysfs if secrets::is_secret_name(last_part) => {
            Some(Facts::WITHHELD)
        }
        // A container shares the kernel, but may have network interfaces and cgroups of its own.
        Family::Sysfs
            if !view.is_host() && (name.contains("net/") || name.contains("fs/cgroup")) =>
        {
            Some(Facts::HIDDEN_FROM_CONTAINERS)
        }
        Family::BootParameter | Family::Sysfs => None,
        _ => (!view.is_host()).then_some(Facts::HIDDEN_FROM_CONTAINERS),
    }
}

/// The lines of the script's `$named`.
pub fn requests(plan: &ReadPlan, view: &View) -> Vec<String> {
    let request = |(number, (family, name)): (usize, (Family, &str))| {
        let argument = match family {
            Family::BootParameter => name.replace('-', "_").replace('_', "[-_]"),
            Family::Mount => {
                let path = named::path(family, name);
                path.replace('\\', r"\134").replace(' ', r"\040")
            }
            Family::File | Family::Sysfs => named::path(family, name),
            _ => name.into(),
        };
        let kind = family.prefix().trim_end_matches('.');
        let is_asked = why_unasked(family, name, view).is_none();
        is_asked.then(|| format!("{number} {kind} {argument}"))
    };
    wanted(plan).enumerate().filter_map(request).collect()
}

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    for (number, (family, name)) in wanted(gathered.plan).enumerate() {
        let answer = gathered.evidence.about(Part::Named, &number.to_string());
        let fact = match why_unasked(family, name, gathered.view) {
            Some(reason) => Some(Fact::unknown(reason)),
            None => answer.and_then(|section| fact(family, name, &section.lines)),
        };
        if let Some(fact) = fact {
            reading.host.set(family.key(name), fact);
        }
    }
}

fn fact(family: Family, name: &str, lines: &[&str]) -> Option<Fact> {
    let after = |mark| lines.iter().filter_map(move |line| line.strip_prefix(mark));
    if let Some(reason) = after('?').next() {
        return Some(Fact::unknown(reason));
    }
    let values: Vec<&str> = after('=').map(str::trim).collect();
    let value = match family {
        _ if values.is_empty() && !lines.contains(&"-") => return None,
        Family::File | Family::Sysfs if values.is_empty() && text::is_glob(name) => {
            return Some(Fact::unknown("wildcards are not expanded; name one file"));
        }
        _ if values.is_empty() => None,
        // The order of a parameter that repeats matters, as for `console`.
        Family::BootParameter => Some(values.join(" ")),
        _ => roll_up::distinct(values),
    };
    let source = match family {
        Family::Package => "the package database".into(),
        Family::Service => "systemd".into(),
        Family::Mount => "/proc/mounts".into(),
        Family::BootParameter => "/proc/cmdline".into(),
        _ => named::path(family, name),
    };
    Some(Fact::found(value, source))
}
