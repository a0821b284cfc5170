//! What keeps NCCL's own RDMA transport from GPUDirect, or makes GPUDirect fail.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rdma::{has_rdma_network, wants_rdma};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::Warning;
use crate::model::catalog::host::{
    CPU_VENDOR, DRIVER_FLAVOR, DRIVER_VERSION, EFA_DEVICES, GPU_MODEL, PCIE_ACS, RDMA_NV_MEM,
    RDMA_PORTS_ACTIVE,
};
use crate::model::catalog::kernel::NVIDIA_PEERMEM;
use crate::model::catalog::workload::NCCL_VERSION;
use crate::model::network::gpudirect;
use crate::model::{Version, Workload, text};

pub const RULES: &[Rule] = &[
    Rule {
        id: "nccl-peermem",
        fires: "NCCL is 2.22.3 or older, `nvidia_peermem` is loaded under no name that this NCCL looks for, and DMA-BUF cannot serve",
        why: "This NCCL turns GPUDirect RDMA off, and all-reduce slows many times over.",
        blame: Blame::ODD_JOB,
        check: Check::Rank(peermem_unseen),
    },
    Rule {
        id: "gpudirect-unavailable",
        fires: "A job on several nodes uses RDMA with the proprietary driver, and no peer-memory module is loaded",
        why: "Only the open driver has DMA-BUF, so every transfer is copied through the host's memory.",
        blame: Blame::BROKEN_NODE.after_host(&[NVIDIA_PEERMEM, DRIVER_FLAVOR]),
        check: Check::Rank(unavailable),
    },
    Rule {
        id: "pcie-acs",
        fires: "On bare metal, ACS redirects traffic on a PCIe switch port between a GPU and its NIC",
        why: "GPUDirect RDMA then takes a detour through the CPU, and NCCL slows down, hangs or fails with a network error.",
        blame: Blame::BROKEN_NODE,
        check: Check::Host(acs),
    },
];

/// Stops unless this rank would use GPUDirect through NCCL's own RDMA transport. EFA has another.
fn wants_gpudirect(exam: &Exam) -> Result<(), Stop> {
    applies_if(wants_rdma(exam) && !gpudirect::is_switched_off(exam))?;
    let host = exam.host();
    applies_if(host.glance(EFA_DEVICES).value().is_none())?;
    applies_if(host.need(RDMA_PORTS_ACTIVE)?.number()? > 0)
}

fn peermem_unseen(exam: &Exam) -> Outcome {
    let nccl = exam.optional(NCCL_VERSION);
    let version = nccl.version()?;
    let host = exam.host();
    let has_dma_buf = gpudirect::has_dma_buf(exam, &exam.node().facts);
    applies_if(version <= Version::of(&[2, 22, 3]) && !has_dma_buf)?;
    applies_if(host.need(NVIDIA_PEERMEM)?.is_present())?;
    wants_gpudirect(exam)?;
    if gpudirect::sees_peer_memory(exam, &exam.node().facts) {
        return HEALTHY;
    }
    host.need(RDMA_NV_MEM)?;
    let message = format!(
        "NCCL {} cannot detect nvidia_peermem here, and may run without GPUDirect RDMA",
        nccl.text()?
    );
    let fix = "Upgrade to NCCL 2.23 or later, or use DMA-BUF, with the open driver on Linux 5.12 or later.";
    let fault = Fault::new(Warning, message, fix)
        .on(NCCL_VERSION)
        .expected(">=2.23")
        .verify(host.command("ls /sys/module/nvidia_peermem /sys/kernel/mm/memory_peers"));
    Ok(vec![fault])
}

fn unavailable(exam: &Exam) -> Outcome {
    let host = exam.host();
    applies_if(host.glance(DRIVER_FLAVOR).value() == Some("proprietary"))?;
    // GeForce has no GPUDirect RDMA, whatever is loaded.
    let model = host.glance(GPU_MODEL).value().unwrap_or_default();
    applies_if(!model.contains("GeForce"))?;
    applies_if(exam.optional(NCCL_VERSION).is_present() && exam.spans_nodes())?;
    wants_gpudirect(exam)?;
    has_rdma_network(&host)?;
    if host.need(NVIDIA_PEERMEM)?.is_present() || host.need(RDMA_NV_MEM)?.is_present() {
        return HEALTHY;
    }
    let message =
        "there is no GPUDirect RDMA: the driver is proprietary, and nvidia_peermem is not loaded";
    let fix = "Load nvidia-peermem at boot, or install the open driver. Then restart the job.";
    let script = "cat /proc/driver/nvidia/version; ls /sys/module/nvidia_peermem";
    let fault = Fault::new(Warning, message, fix).verify(host.command(script));
    Ok(vec![fault])
}

fn acs(host: &Exam) -> Outcome {
    applies_if(host.glance(DRIVER_VERSION).value().is_some())?;
    applies_if(host.glance(RDMA_PORTS_ACTIVE).number() > Some(0))?;
    // Turning GPUDirect off is the documented way around it.
    let workloads = &host.node().workloads;
    let needs_it = |it: &Workload| !gpudirect::is_switched_off(&it.facts);
    applies_if(workloads.is_empty() || workloads.iter().any(needs_it))?;
    let ports = host.evidence(PCIE_ACS)?.fact;
    applies_if(ports.value().is_some())?;
    // On Arm the CPU does not say whether it is a virtual machine's.
    if host
        .glance(CPU_VENDOR)
        .value()
        .is_some_and(|it| it.starts_with("0x"))
    {
        let reason = "ACS is on, and an Arm node does not show whether it is a virtual machine, which needs it";
        return Err(Stop::NotCovered(reason.into()));
    }
    let message = format!(
        "ACS redirects traffic on {} between its GPUs and their NICs",
        text::count(ports.items().count(), "PCIe switch port")
    );
    let fix = "Turn ACS off in the BIOS, or at each boot with setpci -s PORT ECAP_ACS+0x6.w=0000 for each port that pcie.acs lists. Until then, NCCL_NET_GDR_LEVEL=0 avoids it.";
    Ok(vec![
        Fault::new(Warning, message, fix)
            .on(PCIE_ACS)
            .expected("absent"),
    ])
}
