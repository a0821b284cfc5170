//! Software that is installed on the host.

use super::evidence::{Evidence, Files};
use super::{View, first_version, nccl};
use crate::model::{Fact, Facts};

const EFA_PACKAGES: &str = "/opt/amazon/efa_installed_packages";
const LIBRARY_FOLDERS: &str = "the host's library folders";

pub fn read(evidence: &Evidence, files: &Files, view: &View, facts: &mut Facts) {
    match evidence.first("nvml").map(|section| section.lines.first()) {
        Some(Some(path)) => facts.set("driver.library", version_in_name(path)),
        Some(None) if view.is_host() => facts.set("driver.library", Fact::absent(LIBRARY_FOLDERS)),
        _ => {}
    }
    if !view.is_host() || evidence.first("installed").is_none() {
        return;
    }
    let marks = nccl::Marks::collect(&evidence.sections);
    let library = |name| evidence.first(name).map(|section| marks.library(section));
    facts.set(
        "nccl.version",
        library("host-nccl").map_or_else(|| Fact::absent(LIBRARY_FOLDERS), |nccl| nccl.version()),
    );
    facts.set(
        "nccl.plugin_abi",
        library("host-plugin").map_or_else(
            || Fact::absent(LIBRARY_FOLDERS),
            |plugin| plugin.highest_abi(),
        ),
    );

    let lines = |name| {
        evidence
            .first(name)
            .map_or(&[][..], |section| &section.lines)
    };
    read_efa(lines("host-efa"), facts);
    if let Some(section) = evidence.first("libfabric")
        && let Some(version) = section
            .lines
            .iter()
            .find_map(|line| line.strip_prefix("libfabric: "))
    {
        facts.set(
            "libfabric.version",
            Fact::present(version.trim(), section.argument),
        );
    }
    facts.set(
        "rocm.version",
        Fact::found(lines("rocm").first().copied(), "/opt/rocm/.info/version"),
    );
    facts.set(
        "fabric_manager.version",
        program_version(evidence, "fabric-manager", "nv-fabricmanager"),
    );
    facts.set(
        "container_toolkit.version",
        program_version(evidence, "toolkit", "nvidia-ctk"),
    );

    let module = "/sys/module/mlx5_core/version";
    match lines("ofed").first() {
        Some(version) => facts.set(
            "ofed.version",
            Fact::present(version.trim(), "ofed_info -n"),
        ),
        None if files.was_read => facts.set("ofed.version", Fact::found(files.get(module), module)),
        None => {}
    }
}

fn program_version(evidence: &Evidence, section: &str, program: &str) -> Fact {
    let Some(section) = evidence.first(section) else {
        return Fact::absent(program);
    };
    match section.lines.iter().find_map(|line| first_version(line)) {
        Some(version) => Fact::present(version, section.argument),
        None => Fact::unknown(format!("{} did not state its version", section.argument)),
    }
}

/// The version in a name such as `libcuda.so.570.124.06`, the only place where a driver library has one.
pub fn version_in_name(path: &str) -> Fact {
    let name = path.trim_end_matches(" (deleted)");
    match name
        .rsplit_once(".so.")
        .and_then(|(_, suffix)| first_version(suffix))
    {
        Some(version) => Fact::present(version, path),
        None => Fact::unknown(format!("the name of {path} has no version")),
    }
}

/// The installer appends to its list, so the last entry counts.
pub fn read_efa(lines: &[&str], facts: &mut Facts) {
    let installer = lines
        .iter()
        .rev()
        .find_map(|line| first_version(line.strip_prefix("# EFA installer version")?));
    let libfabric = lines
        .iter()
        .rev()
        .filter(|line| line.starts_with("libfabric"))
        .find_map(|line| {
            line.split(['-', '_'])
                .find(|part| part.starts_with(|c: char| c.is_ascii_digit()))
        });
    facts.set("efa.version", Fact::found(installer, EFA_PACKAGES));
    facts.set("libfabric.version", Fact::found(libfabric, EFA_PACKAGES));
}
