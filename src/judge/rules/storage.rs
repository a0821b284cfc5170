//! Disks that are full, and mounts that do not answer.

use super::events::{self, MEND_THE_MOUNT};
use super::exam::Exam;
use super::fault::{Fault, Outcome, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Info, Warning};
use crate::model::catalog::{host, workload};
use crate::model::{Key, Scope, text};

pub const RULES: &[Rule] = &[
    Rule {
        id: "disk-full",
        fires: "A file system has no room or no inodes left, where a job has its working folder or a file open for writing, or at its `/tmp` or `/dev/shm`",
        why: "Its next checkpoint, log line or compiled kernel fails, often on one rank alone.",
        blame: Blame::SICK_NODE,
        check: Check::Rank(disk_full),
    },
    Rule {
        id: "mount-stuck",
        fires: "A network or FUSE mount does not answer, or the kernel's log has lost an NFS or Lustre server and not found it again",
        why: "A rank that touches the mount hangs and cannot be killed, and all others wait for it.",
        blame: Blame::SICK_NODE,
        check: Check::HostAndRank(mount_stuck),
    },
];

fn disk_full(rank: &Exam) -> Outcome {
    applies_if(rank.node().has_answered() && rank.subject.is_process())?;
    let folders = rank.evidence(workload::DISKS_FULL)?;
    applies_if(folders.is_present())?;
    let message = format!(
        "there is no room left in {}",
        text::some_of(folders.fact.items())
    );
    let fix = "Free some room or some inodes there, or have the job write elsewhere.";
    let fault = Fault::new(Warning, message, fix).sign("disk full");
    Ok(vec![fault.on(workload::DISKS_FULL)])
}

fn mount_stuck(exam: &Exam) -> Outcome {
    let host = exam.host();
    let mut faults = events::faults(&host, "mount-stuck");
    faults.extend(silent(&host, host::MOUNTS_SILENT));
    if exam.subject.scope() == Scope::Host {
        exam.go_on(exam.evidence(host::MOUNTS_SILENT));
        return Ok(faults);
    }
    // A container's mounts are mostly its host's, under other names.
    applies_if(faults.iter().all(|fault| fault.severity == Info))?;
    Ok(Vec::from_iter(silent(exam, workload::MOUNTS_SILENT)))
}

fn silent(exam: &Exam, key: &Key) -> Option<Fault> {
    let mounts = exam.glance(key);
    mounts.value()?;
    let message = format!(
        "the mount at {} does not answer",
        text::some_of(mounts.items())
    );
    Some(
        Fault::new(Warning, message, MEND_THE_MOUNT)
            .sign("stuck mount")
            .on(key),
    )
}
