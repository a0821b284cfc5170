//! GPUDirect RDMA, which NCCL's own RDMA transport gets from a peer-memory client or from DMA-BUF.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rdma::{has_rdma_network, wants_rdma};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::Warning;
use crate::model::Version;
use crate::model::catalog::env::{NCCL_DMABUF_ENABLE, NCCL_NET_GDR_LEVEL};
use crate::model::catalog::host::{
    DRIVER_FLAVOR, EFA_DEVICES, GPU_MODEL, KERNEL_RELEASE, RDMA_NV_MEM, RDMA_PEER_MEMORY,
    RDMA_PORTS_ACTIVE,
};
use crate::model::catalog::kernel::NVIDIA_PEERMEM;
use crate::model::catalog::workload::NCCL_VERSION;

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
];

/// Stops unless this rank would use GPUDirect through NCCL's own RDMA transport. EFA has another.
fn wants_gpudirect(exam: &Exam) -> Result<(), Stop> {
    let level = exam.glance(NCCL_NET_GDR_LEVEL).value();
    applies_if(wants_rdma(exam) && !matches!(level, Some("0" | "LOC")))?;
    let host = exam.host();
    applies_if(host.glance(EFA_DEVICES).value().is_none())?;
    applies_if(host.need(RDMA_PORTS_ACTIVE)?.number()? > 0)
}

/// DMA-BUF takes the open driver, Linux 5.12 and NCCL 2.13, which has it on by default.
fn has_dma_buf(exam: &Exam, nccl: &Version) -> bool {
    let host = exam.host();
    host.glance(DRIVER_FLAVOR).value() == Some("open")
        && host.glance(KERNEL_RELEASE).version() >= Some(Version::of(&[5, 12]))
        && *nccl >= Version::of(&[2, 13])
        && exam.glance(NCCL_DMABUF_ENABLE).value() != Some("0")
}

fn peermem_unseen(exam: &Exam) -> Outcome {
    let nccl = exam.optional(NCCL_VERSION);
    let version = nccl.version()?;
    applies_if(version <= Version::of(&[2, 22, 3]) && !has_dma_buf(exam, &version))?;
    let host = exam.host();
    applies_if(host.need(NVIDIA_PEERMEM)?.is_present())?;
    wants_gpudirect(exam)?;
    // Each of these releases looks for `nv_mem`, and for one other name.
    let other_name = if version < Version::of(&[2, 22]) {
        "nvidia-peermem"
    } else {
        "nv_mem_nc"
    };
    let mut clients = host.glance(RDMA_PEER_MEMORY).items();
    if clients.any(|client| client == other_name) || host.need(RDMA_NV_MEM)?.is_present() {
        return HEALTHY;
    }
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
