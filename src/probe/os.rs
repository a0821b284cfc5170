//! The operating system, the kernel, its modules and its settings.

use std::collections::HashMap;

use super::evidence::{Evidence, Files};
use super::script::sysctl_path;
use crate::model::{Fact, Facts, ReadPlan, catalog};

pub fn read(evidence: &Evidence, files: &Files, plan: &ReadPlan, facts: &mut Facts) {
    if let Some(section) = evidence.first("os-release") {
        read_release(&section.lines, facts);
    }
    if let Some(section) = evidence.first("cpu") {
        let vendor = section
            .lines
            .first()
            .and_then(|line| line.split_once(':'))
            .map(|(_, vendor)| vendor.trim());
        facts.set("cpu.vendor", Fact::found(vendor, "/proc/cpuinfo"));
    }
    if !files.was_read {
        return;
    }
    for (key, path) in [
        ("kernel.release", "/proc/sys/kernel/osrelease"),
        ("machine.model", "/sys/class/dmi/id/product_name"),
    ] {
        facts.set(key, Fact::found(files.get(path), path));
    }
    for name in plan.names(crate::model::Family::Sysctl) {
        let path = sysctl_path(name);
        let fact = if evidence
            .all("unreadable")
            .any(|section| section.argument == path)
        {
            Fact::unknown(format!("{path} may not be read; pass --sudo"))
        } else if evidence.first("os-release").is_none() && name.starts_with("net.") {
            // A container may have a network namespace, and so settings, of its own.
            continue;
        } else {
            Fact::found(
                files
                    .get(&path)
                    .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
                path,
            )
        };
        facts.set(format!("sysctl.{name}"), fact);
    }
    for name in catalog::kernel::MODULES
        .iter()
        .copied()
        .chain(plan.names(crate::model::Family::Module))
    {
        if let Some(fact) = module(evidence, files, name) {
            facts.set(format!("module.{name}"), fact);
        }
    }
}

/// None where `/sys/module` could not be seen.
pub fn module(evidence: &Evidence, files: &Files, name: &str) -> Option<Fact> {
    let loaded = evidence
        .first("modules")
        .filter(|section| files.was_read && section.lines.contains(&"/sys/module"))?;
    let (folder, file) = (
        format!("/sys/module/{name}"),
        format!("/sys/module/{name}/version"),
    );
    Some(match files.get(&file) {
        Some(version) => Fact::present(version, file),
        None => Fact::found(loaded.lines.contains(&name).then_some("loaded"), folder),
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
    let build = field("BUILD_ID").or(build_in_name.and_then(super::first_version));
    for (key, value) in [
        ("os.id", field("ID")),
        ("os.version", field("VERSION_ID")),
        ("os.build", build),
    ] {
        facts.set(key, Fact::found(value, "/etc/os-release"));
    }
}
