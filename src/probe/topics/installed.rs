//! Libraries and programs that are installed on the host.

use crate::model::catalog::host;
use crate::model::{Fact, Facts, Reading};
use crate::probe::evidence::Evidence;
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::values::{first_version, read_efa_packages, version_in_name};

const LIBRARY_FOLDERS: &str = "the host's library folders";
const MLX5_VERSION: &str = "/sys/module/mlx5_core/version";

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    let Gathered {
        evidence,
        files,
        scans,
        view,
        ..
    } = gathered;
    let facts = &mut reading.host;
    let absent = || Fact::absent(LIBRARY_FOLDERS);
    match evidence
        .first(Part::Nvml)
        .map(|section| section.lines.first())
    {
        Some(Some(path)) => {
            // A running container keeps the library that it started with, whatever the host has now.
            let version = version_in_name(path).predicted_if(!view.is_host());
            facts.set(host::DRIVER_LIBRARY, version);
        }
        Some(None) if view.is_host() => facts.set(host::DRIVER_LIBRARY, absent()),
        _ => {}
    }
    // A section that is missing means that nothing is installed only once the whole topic has arrived.
    if !view.is_host() || !evidence.has(Part::Installed) {
        return;
    }
    let library = |part| evidence.first(part).map(|section| scans.library(section));
    facts.set(
        host::NCCL_VERSION,
        library(Part::HostNccl).map_or_else(absent, |nccl| nccl.version()),
    );
    facts.set(
        host::NCCL_PLUGIN_ABI,
        library(Part::HostPlugin).map_or_else(absent, |plugin| plugin.highest_abi()),
    );

    read_efa_packages(evidence.lines(Part::HostEfa), facts);
    if let Some(section) = evidence.first(Part::Libfabric)
        && let Some(version) = section
            .lines
            .iter()
            .find_map(|line| line.strip_prefix("libfabric: "))
    {
        facts.set(
            host::LIBFABRIC_VERSION,
            Fact::present(version.trim(), section.argument),
        );
    }
    let rocm = evidence.lines(Part::Rocm).first().copied();
    facts.set(
        host::ROCM_VERSION,
        Fact::found(rocm, "/opt/rocm/.info/version"),
    );
    facts.set(
        host::FABRIC_MANAGER_VERSION,
        fabric_manager_version(*evidence),
    );
    facts.set(
        host::CONTAINER_TOOLKIT_VERSION,
        program_version(*evidence, Part::Toolkit, "nvidia-ctk"),
    );

    if let Some(version) = evidence.lines(Part::Ofed).first() {
        facts.set(
            host::OFED_VERSION,
            Fact::present(version.trim(), "ofed_info -n"),
        );
    } else if files.were_read {
        facts.set(
            host::OFED_VERSION,
            Fact::found(files.get(MLX5_VERSION), MLX5_VERSION),
        );
    }
}

fn fabric_manager_version(evidence: Evidence) -> Fact {
    let Some(package) = evidence.first(Part::ForeignManager) else {
        return program_version(evidence, Part::FabricManager, "nv-fabricmanager");
    };
    match package.lines.iter().find_map(|line| first_version(line)) {
        Some(version) => Fact::present(version, package.argument),
        None => Fact::unknown(format!("{} {}", package.argument, Facts::IN_ANOTHER_ROOT)),
    }
}

fn program_version(evidence: Evidence, part: Part, program: &str) -> Fact {
    let Some(section) = evidence.first(part) else {
        return Fact::absent(program);
    };
    match section.lines.iter().find_map(|line| first_version(line)) {
        Some(version) => Fact::present(version, section.argument),
        None => Fact::unknown(format!("{} did not state its version", section.argument)),
    }
}
