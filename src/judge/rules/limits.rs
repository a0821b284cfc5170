//! Locked and shared memory.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::Warning;
use crate::model::catalog::workload::{
    CAP_IPC_LOCK, DEVICES_HELD, LIMIT_MEMLOCK, NCCL_VERSION, RCCL_VERSION, SHM_SIZE,
};
use crate::model::catalog::{env, host};
use crate::model::text;

/// NVIDIA advises unlimited. Only a limit as low as the defaults of Linux and systemd is an alarm.
const LOW_MEMLOCK_ACROSS_NODES: u64 = 64 << 20;
/// On one node NCCL opens the NICs but moves no data through them.
const LOW_MEMLOCK_ON_ONE_NODE: u64 = 64 << 10;
/// What Docker and Kubernetes give a container that asks for nothing.
const DEFAULT_SHM: u64 = 64 << 20;

pub const RULES: &[Rule] = &[
    Rule {
        id: "memlock-low",
        fires: "On a node with active RDMA ports, a process with NCCL and without `CAP_IPC_LOCK` may lock only 64 MiB or less (64 KiB, in a job on one node)",
        why: "RDMA pins its buffers, so memory registration fails.",
        blame: Blame::ODD_JOB,
        check: Check::Rank(memlock_low),
    },
    Rule {
        id: "shm-small",
        fires: "A workload with NCCL and several GPUs has a `/dev/shm` of 64 MiB or less",
        why: "NCCL keeps its buffers between a node's GPUs there, and fails when it is full.",
        blame: Blame::ODD_JOB,
        check: Check::Rank(shm_small),
    },
];

fn uses_nccl(exam: &Exam) -> Result<bool, Stop> {
    Ok(exam.need(NCCL_VERSION)?.is_present() || exam.optional(RCCL_VERSION).is_present())
}

fn memlock_low(exam: &Exam) -> Outcome {
    applies_if(uses_nccl(exam)?)?;
    applies_if(exam.host().need(host::RDMA_PORTS_ACTIVE)?.number()? > 0)?;
    applies_if(!exam.has_set(env::NCCL_IB_DISABLE))?;
    let limit = exam.need(LIMIT_MEMLOCK)?.bytes()?;
    let is_low = limit <= LOW_MEMLOCK_ON_ONE_NODE
        || (limit <= LOW_MEMLOCK_ACROSS_NODES && exam.spans_nodes());
    if !is_low || exam.need(CAP_IPC_LOCK)?.fact.value() == Some("true") {
        return HEALTHY;
    }
    let limit = text::bytes(limit);
    let message = format!("it may lock only {limit} of memory, on a node with RDMA");
    let fix = "Set memlock to unlimited where the job starts (LimitMEMLOCK of slurmd or containerd; limits.conf does not reach it), or add the IPC_LOCK capability.";
    let fault = Fault::new(Warning, message, fix)
        .on(LIMIT_MEMLOCK)
        .expected("unlimited")
        .explains(&[LIMIT_MEMLOCK]);
    Ok(vec![fault])
}

fn shm_small(exam: &Exam) -> Outcome {
    applies_if(uses_nccl(exam)?)?;
    applies_if(exam.need(DEVICES_HELD)?.number()? > 1)?;
    applies_if(!exam.has_set(env::NCCL_SHM_DISABLE))?;
    let size = exam.need(SHM_SIZE)?.bytes()?;
    if size > DEFAULT_SHM {
        return HEALTHY;
    }
    let message = format!("/dev/shm is only {}, for several GPUs", text::bytes(size));
    let fix = "Mount an emptyDir with medium: Memory at /dev/shm, or give Docker --shm-size=1g.";
    let fault = Fault::new(Warning, message, fix)
        .on(SHM_SIZE)
        .expected("1 GiB or more")
        .explains(&[SHM_SIZE]);
    Ok(vec![fault])
}
