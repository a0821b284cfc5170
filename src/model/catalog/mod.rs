//! Every fact that goldiff knows, declared once: a constant for its key, and a row that goldens,
//! peers, tables, by-hand commands and `docs/facts.md` all read.

pub mod device;
pub mod env;
pub mod host;
pub mod kernel;
pub mod python;
mod row;
pub mod workload;

use std::sync::LazyLock;

use foldhash::HashMap;

pub use row::{ByHand, Compare, InCloud, Kind, RollUp, Row, SPARE, Shown};

use super::{Family, Key, Scope};

type Rows = &'static [(&'static Key, Row)];

/// The facts that belong to no family, in the order that lists show them.
pub fn fixed_rows(scope: Scope) -> Rows {
    match scope {
        Scope::Host => host::ROWS,
        Scope::Workload => workload::ROWS,
        Scope::Job => &[],
    }
}

pub fn fixed_row(scope: Scope, key: &str) -> Option<&'static Row> {
    let found = fixed_rows(scope)
        .iter()
        .find(|(fixed, _)| fixed.as_str() == key);
    found.map(|(_, row)| row)
}

/// The fixed facts, and the members of families that have a row of their own.
pub fn named_rows(scope: Scope) -> impl Iterator<Item = &'static (&'static Key, Row)> {
    let of_families = match scope {
        Scope::Host => kernel::ROWS,
        Scope::Workload => python::ROWS,
        Scope::Job => &[],
    };
    fixed_rows(scope).iter().chain(of_families)
}

/// The row of any key. One that only a later release knows is never compared.
pub fn row(scope: Scope, key: &str) -> Row {
    static NAMED: LazyLock<HashMap<(Scope, &str), Row>> = LazyLock::new(|| {
        let of = |scope| named_rows(scope).map(move |(key, row)| ((scope, key.as_str()), *row));
        of(Scope::Host).chain(of(Scope::Workload)).collect()
    });
    if let Some(row) = NAMED.get(&(scope, key)) {
        return *row;
    }
    match Family::of(key) {
        Some((family, name)) => family_row(family, name),
        None => Row::declared(Kind::Text, Compare::Never, ""),
    }
}

/// The row of a device's fact. One that only a later release knows has none.
pub fn device_row(key: &str) -> Option<&'static Row> {
    let found = device::ROWS.iter().find(|(own, _)| own.as_str() == key);
    found.map(|(_, row)| row)
}

/// The row of a member that has none of its own.
pub fn family_row(family: Family, name: &str) -> Row {
    match family {
        Family::Module => kernel::MODULE,
        Family::Sysctl => kernel::SYSCTL,
        Family::Variable => env::row(name),
        Family::Distribution => python::row(name),
    }
}

pub fn families(scope: Scope) -> &'static [Family] {
    match scope {
        Scope::Host => &[Family::Module, Family::Sysctl],
        Scope::Workload => &[Family::Variable, Family::Distribution],
        Scope::Job => &[],
    }
}

/// Whether only rules and views read the fact of this key.
pub fn is_evidence(key: &str) -> bool {
    let rows = [Scope::Host, Scope::Workload].map(|scope| fixed_row(scope, key));
    rows.iter()
        .flatten()
        .any(|row| row.is_optional && row.is_unused)
}

pub fn compare(scope: Scope, key: &str) -> Compare {
    row(scope, key).compare
}

/// The canonical spelling of a key in a family, if its name is well formed.
pub fn family_key(written: &str) -> Option<Key> {
    let (family, name) = Family::of(written)?;
    let is_made_of = |extra: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    let name = match family {
        Family::Variable if is_made_of("_") => name.into(),
        Family::Distribution if is_made_of("_.-") => python::normal_name(name),
        Family::Module if is_made_of("_-") => name.replace('-', "_"),
        Family::Sysctl if is_made_of("_.-") && !name.split('.').any(str::is_empty) => name.into(),
        _ => return None,
    };
    Some(family.key(&name))
}

/// The key that a user means by `written`, if `scope` has such a fact.
pub fn canonical(scope: Scope, written: &str) -> Option<Key> {
    match Family::of(written) {
        Some((family, _)) if families(scope).contains(&family) => family_key(written),
        Some(_) => None,
        None => fixed_rows(scope)
            .iter()
            .find(|(key, _)| key.as_str() == written)
            .map(|(key, _)| (*key).clone()),
    }
}

/// Where a fact stands in lists: the fixed ones in their order, then the families, variables last.
pub fn position(scope: Scope, key: &str) -> usize {
    let rows = fixed_rows(scope);
    let is_variable = matches!(Family::of(key), Some((Family::Variable, _)));
    rows.iter()
        .position(|(fixed, _)| fixed.as_str() == key)
        .unwrap_or(rows.len() + usize::from(is_variable))
}

/// A fact as a sentence names it.
pub fn label(scope: Scope, key: &str) -> &str {
    match Family::of(key) {
        Some((Family::Variable | Family::Distribution, name)) => name,
        _ => row(scope, key).label.unwrap_or(key),
    }
}
