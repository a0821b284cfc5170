//! Every fact that goldiff knows, declared once: a constant for its key, and a row that goldens,
//! peers, tables, by-hand commands and `docs/facts.md` all read.

pub mod device;
pub mod env;
pub mod host;
pub mod kernel;
pub mod named;
pub mod python;
mod row;
pub mod workload;

use std::sync::LazyLock;

use foldhash::HashMap;

pub use row::{ByHand, Compare, InCloud, Kind, RollUp, Row, SPARE, Shown};

use super::{Family, Key, Scope, text};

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
        Family::Package => named::PACKAGE,
        Family::File => named::FILE,
        Family::Mount => named::MOUNT,
        Family::Service => named::SERVICE,
        Family::Sysfs => named::SYSFS,
        Family::BootParameter => named::BOOT_PARAMETER,
        Family::Label => named::LABEL,
    }
}

pub fn families(scope: Scope) -> &'static [Family] {
    match scope {
        Scope::Host => &[
            Family::Module,
            Family::Sysctl,
            Family::Package,
            Family::File,
            Family::Mount,
            Family::Service,
            Family::Sysfs,
            Family::BootParameter,
            Family::Label,
        ],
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
    // Such a name is a program's argument, and must not pass for an option or a pattern.
    let is_word = |extra: &str| is_made_of(extra) && !name.starts_with('-');
    let name = match family {
        Family::Variable if is_made_of("_") => name.into(),
        Family::Distribution if is_made_of("_.-") => python::normal_name(name),
        Family::Module if is_made_of("_-") => name.replace('-', "_"),
        Family::Sysctl if is_made_of("_.-") && !name.split('.').any(str::is_empty) => name.into(),
        Family::Package if is_word("_.+:-") => name.into(),
        Family::Service if is_word("_.@:-") => name.into(),
        Family::BootParameter if is_word("_.-") => name.into(),
        Family::Label if is_word("_./-") => name.into(),
        _ if family.has_paths() && named::is_path(name) => name.into(),
        _ => return None,
    };
    Some(family.key(&name))
}

/// Why `typed` names no fact of these scopes, and then what to write instead.
pub fn why_no_fact(typed: &str, scopes: &[Scope]) -> String {
    let typed: String = typed.chars().take(100).collect();
    if let Some((family, _)) = Family::of(&typed) {
        let remedy = match family {
            _ if family.has_paths() => "write a whole path, without .. or ~",
            Family::Variable => "use only letters, digits and _",
            _ => "write one plain name after the dot, with no spaces or wildcards",
        };
        return format!("{typed:?} is not a well-formed name; {remedy}");
    }
    let mut known: Vec<String> = Vec::new();
    for scope in scopes {
        known.extend(fixed_rows(*scope).iter().map(|(key, _)| key.to_string()));
        for family in families(*scope) {
            known.extend(member_meant(&typed, *family));
        }
    }
    text::no_such_fact(&typed, known.iter().map(String::as_str))
}

/// The member of a family that `typed` stands for, if only its prefix is misspelt or missing.
fn member_meant(typed: &str, family: Family) -> Option<String> {
    let is_meant = match typed.split_once('.') {
        Some((prefix, _)) => {
            strsim::osa_distance(&format!("{}.", prefix.to_lowercase()), family.prefix()) <= 1
        }
        None => match family {
            Family::Variable => typed == typed.to_uppercase(),
            Family::Module => kernel::MODULES.contains(&typed),
            Family::Distribution => python::READ.contains(&typed),
            _ => false,
        },
    };
    let name = typed.split_once('.').map_or(typed, |(_, name)| name);
    let key = family_key(&family.key(name)).filter(|_| is_meant)?;
    Some(key.to_string())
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
