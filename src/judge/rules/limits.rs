//! Locked and shared memory.

use super::{Check, Exam, Fault, Rule, only_if};
use crate::model::Severity::Warning;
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
        check: Check::Workload(memlock_low),
    },
    Rule {
        id: "shm-small",
        fires: "A workload with NCCL and several GPUs has a `/dev/shm` of 64 MiB or less",
        why: "NCCL keeps its buffers between a node's GPUs there, and fails when it is full.",
        check: Check::Workload(shm_small),
    },
];

fn uses_nccl(exam: &mut Exam) -> Option<()> {
    only_if(
        exam.need("nccl.version")?.value().is_some() || exam.peek("rccl.version").value().is_some(),
    )
}

fn memlock_low(exam: &mut Exam) -> Option<()> {
    uses_nccl(exam)?;
    only_if(
        exam.need_host("rdma.ports_active")?.number()? > 0
            && exam.peek("env.NCCL_IB_DISABLE").value() != Some("1"),
    )?;
    let limit = exam.need("limit.memlock")?.number()?;
    only_if(
        limit
            <= if exam.spans_nodes() {
                LOW_MEMLOCK_ACROSS_NODES
            } else {
                LOW_MEMLOCK_ON_ONE_NODE
            },
    )?;
    only_if(exam.need("cap.ipc_lock")?.value() != Some("true"))?;
    let fix = "Set memlock to unlimited where the job starts (LimitMEMLOCK of slurmd or containerd; limits.conf does not reach it), or add the IPC_LOCK capability.";
    let fault = Fault::new(
        Warning,
        format!(
            "it may lock only {} of memory, on a node with RDMA",
            text::bytes(limit)
        ),
        fix,
    );
    exam.report(
        fault
            .on("limit.memlock")
            .expected("unlimited")
            .explains(&["limit.memlock"]),
    )
}

fn shm_small(exam: &mut Exam) -> Option<()> {
    uses_nccl(exam)?;
    only_if(
        exam.need("devices.held")?.number()? > 1
            && exam.peek("env.NCCL_SHM_DISABLE").value() != Some("1"),
    )?;
    let size = exam.need("shm.size")?.number()?;
    only_if(size <= DEFAULT_SHM)?;
    let fix = "Mount an emptyDir with medium: Memory at /dev/shm, or give Docker --shm-size=1g.";
    let fault = Fault::new(
        Warning,
        format!("/dev/shm is only {}, for several GPUs", text::bytes(size)),
        fix,
    );
    exam.report(
        fault
            .on("shm.size")
            .expected("1 GiB or more")
            .explains(&["shm.size"]),
    )
}
