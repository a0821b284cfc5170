//! The operating system, the kernel, its modules and its settings.

use std::collections::HashMap;

use crate::model::catalog::host;
use crate::model::{Fact, Facts, Family, Reading};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::values::first_version;

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    let Gathered {
        evidence,
        files,
        plan,
        ..
    } = gathered;
    let facts = &mut reading.host;
    if let Some(section) = evidence.first(Part::OsRelease) {
        read_release(&section.lines, facts);
    }
    if let Some(section) = evidence.first(Part::Cpu) {
        let field = section.lines.first().and_then(|line| line.split_once(':'));
        facts.set(
            host::CPU_VENDOR,
            Fact::found(field.map(|(_, vendor)| vendor.trim()), "/proc/cpuinfo"),
        );
    }
    if !files.were_read {
        return;
    }
    for (key, path) in [
        (host::KERNEL_RELEASE, "/proc/sys/kernel/osrelease"),
        (host::MACHINE_MODEL, "/sys/class/dmi/id/product_name"),
    ] {
        facts.set(key, Fact::found(files.get(path), path));
    }
    for name in plan.names(Family::Sysctl) {
        if let Some(fact) = sysctl(gathered, name) {
            facts.set(Family::Sysctl.key(name), fact);
        }
    }
    for name in plan.modules() {
        if let Some(fact) = module(gathered, name) {
            facts.set(Family::Module.key(name), fact);
        }
    }
}

pub fn sysctl_path(name: &str) -> String {
    format!("/proc/sys/{}", name.replace('.', "/"))
}

/// None for a network setting inside a container, which may have a network namespace of its own.
fn sysctl(gathered: &Gathered, name: &str) -> Option<Fact> {
    let path = sysctl_path(name);
    if gathered.evidence.about(Part::Unreadable, &path).is_some() {
        return Some(Fact::unknown(format!(
            "{path} may not be read; pass --sudo"
        )));
    }
    if !gathered.view.is_host() && name.starts_with("net.") {
        return None;
    }
    let fields = gathered
        .files
        .get(&path)
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    Some(Fact::found(fields.map(|fields| fields.join(" ")), path))
}

/// The value of a module that states no version.
pub const LOADED: &str = "loaded";

/// None where `/sys/module` could not be seen.
pub fn module(gathered: &Gathered, name: &str) -> Option<Fact> {
    let loaded = gathered.evidence.lines(Part::Modules);
    if !gathered.files.were_read || !loaded.contains(&"/sys/module") {
        return None;
    }
    let folder = format!("/sys/module/{name}");
    let file = format!("{folder}/version");
    Some(match gathered.files.get(&file) {
        Some(version) => Fact::present(version, file),
        None if loaded.contains(&name) => Fact::present(LOADED, folder),
        None => Fact::absent(folder),
    })
}

pub fn read_release(lines: &[&str], facts: &mut Facts) {
    let pairs = lines.iter().filter_map(|line| line.trim().split_once('='));
    let fields: HashMap<&str, &str> = pairs
        .map(|(name, value)| (name, value.trim_matches(['"', '\''])))
        .collect();
    let field = |name: &str| fields.get(name).copied().filter(|value| !value.is_empty());
    // Amazon Linux 2023 and Azure Linux state their build only inside a name.
    let build_in_name = match field("ID") {
        Some("amzn") => field("PRETTY_NAME"),
        Some("azurelinux" | "mariner") => field("VERSION"),
        _ => None,
    };
    let build = field("BUILD_ID").or(build_in_name.and_then(first_version));
    for (key, value) in [
        (host::OS_ID, field("ID")),
        (host::OS_VERSION, field("VERSION_ID")),
        (host::OS_BUILD, build),
    ] {
        facts.set(key, Fact::found(value, "/etc/os-release"));
    }
}
