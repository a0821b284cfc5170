//! Releases with a published fault, from `known-bad-releases.tsv`, and the conditions that it names.

use super::exam::Exam;
use super::fault::{Fault, Outcome};
use super::groups::communicators;
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Info, Warning};
use crate::model::catalog::env::{
    FI_EFA_SET_CUDA_SYNC_MEMOPS, MEGASCALE_NUM_SLICES, NCCL_ALGO, NCCL_CROSS_NIC, NCCL_PROTO,
    WORLD_SIZE,
};
use crate::model::catalog::host::{self, CPU_VENDOR, EFA_DEVICES, GPU_COUNT, RDMA_PORTS_ACTIVE};
use crate::model::catalog::workload::{EFA_VERSION, LIMIT_STACK, NCCL_VERSION};
use crate::model::compatibility::{BadRelease, bad_releases};
use crate::model::network::{Rank, gpudirect};
use crate::model::{Plugin, Scope, Version, fabric};

pub const RULES: &[Rule] = &[Rule {
    id: "known-bad-release",
    fires: "Its maker names this release as bad, and the condition that it gives holds (info, where only one of the two is so)",
    why: "The maker has published this fault, and a later release fixes it.",
    blame: Blame::BROKEN_JOB,
    check: Check::Group {
        scope: Scope::Workload,
        groups: communicators,
        check: known_bad,
    },
}];

/// What takes all ranks of a job to tell.
struct AcrossRanks {
    differ_in_cross_nic: bool,
    have_mixed_cpus: bool,
    count: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Holds,
    /// It does not hold, or cannot be seen to.
    NotSeen,
    /// The documented way around it is in place, or the release is not what this rank uses.
    Avoided,
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn known_bad(ranks: &[Exam]) -> Outcome {
    let differ = |value: &dyn for<'e> Fn(&Exam<'e>) -> Option<&'e str>| {
        let mut values = ranks.iter().filter_map(value);
        values
            .next()
            .is_some_and(|first| values.any(|it| it != first))
    };
    let across = AcrossRanks {
        differ_in_cross_nic: differ(&|rank| Some(rank.setting(NCCL_CROSS_NIC).unwrap_or("2"))),
        have_mixed_cpus: differ(&|rank| rank.node().facts.value(CPU_VENDOR)),
        count: ranks.len() as u64,
    };
    let mut faults = Vec::new();
    for rank in ranks {
        // A later release has every earlier fix, so one fault says enough of each library.
        let mut told = Vec::new();
        let mut own = Vec::new();
        for release in bad_releases() {
            if !told.contains(&release.name)
                && let Some(fault) = fault(rank, release, &across)
            {
                told.push(release.name);
                own.push(fault);
            }
        }
        // Info would lengthen the one line of an alarm.
        let worst = own.iter().map(|fault| fault.severity).max();
        faults.extend(
            own.into_iter()
                .filter(|fault| Some(fault.severity) == worst),
        );
    }
    Ok(faults)
}

fn fault(rank: &Exam, release: &BadRelease, across: &AcrossRanks) -> Option<Fault> {
    let written = rank.glance(&release.fact).value()?;
    let version = Version::parse(written)?;
    let is_before_the_fix = version.against(&Version::parse(release.fixed_in)?)?.is_lt();
    if !is_before_the_fix || version < release.first {
        return None;
    }
    let BadRelease {
        name,
        fixed_in,
        fault,
        source,
        ..
    } = release;
    let (severity, message) = match (
        condition(release.condition, rank, across)?,
        release.is_named,
    ) {
        (Condition::Holds, true) => (
            Warning,
            format!("{name} {written} is known to be bad here: {fault}"),
        ),
        (Condition::NotSeen, true) => (
            Info,
            format!("{name} {written} is known to be bad: {fault}"),
        ),
        (Condition::Holds, false) => (
            Info,
            format!("{name} {written} is older than {fixed_in}, which fixes {fault}"),
        ),
        _ => return None,
    };
    let way_around = if release.fact == *EFA_VERSION {
        ", or set FI_EFA_SET_CUDA_SYNC_MEMOPS=0"
    } else {
        ""
    };
    let fix = format!("Upgrade to {name} {fixed_in} or later{way_around}. See {source}");
    let fault = Fault::new(severity, message, fix)
        .at(rank.subject)
        .on(&release.fact);
    Some(fault.expected(format!(">={fixed_in}")))
}

/// None for a name that the table should not have.
fn condition(name: &str, rank: &Exam, across: &AcrossRanks) -> Option<Condition> {
    let node = &rank.node().facts;
    let uses_efa = || node.value(EFA_DEVICES).is_some() && rank.spans_nodes();
    let uses_nvlink = || rank.spans_nodes() && fabric::is_used_between_nodes(rank, node);
    let is_of_the_plugin = matches!(
        name,
        "efa" | "efa-installer-1.35" | "efa-with-algorithm-set"
    );
    if is_of_the_plugin && !has_aws_s_plugin(rank) {
        return Some(Condition::Avoided);
    }
    let holds = match name {
        "unstated" => false,
        "several-slices" => rank.glance(MEGASCALE_NUM_SLICES).number() > Some(1),
        "efa" => uses_efa(),
        "efa-with-algorithm-set" => {
            uses_efa()
                && rank
                    .setting(NCCL_ALGO)
                    .or(rank.setting(NCCL_PROTO))
                    .is_some()
        }
        "efa-installer-1.35" => {
            let installers = [node.get(host::EFA_VERSION), rank.glance(EFA_VERSION)];
            uses_efa()
                && installers
                    .iter()
                    .any(|it| it.version() >= Some(Version::of(&[1, 35])))
        }
        "nccl-2.19-with-sync-memops" => {
            let is_off = |word: &&str| rank.is_set_to(FI_EFA_SET_CUDA_SYNC_MEMOPS, word);
            let has_new_nccl = rank.glance(NCCL_VERSION).version() >= Some(Version::of(&[2, 19]));
            if ["0", "false", "no", "off"].iter().any(is_off) || !has_new_nccl || !uses_efa() {
                return Some(Condition::Avoided);
            }
            // Until a rank runs, its launcher may still set the variable.
            rank.glance(FI_EFA_SET_CUDA_SYNC_MEMOPS).is_known()
        }
        "a-nic-for-each-gpu-with-ll128" => {
            let ports = node.get(RDMA_PORTS_ACTIVE).number();
            let allows_ll128 = rank
                .setting(NCCL_PROTO)
                .is_none_or(|list| list.to_uppercase().contains("LL128") != list.starts_with('^'));
            rank.spans_nodes()
                && ports.is_some()
                && ports >= node.get(GPU_COUNT).number()
                && allows_ll128
        }
        "ranks-differ-in-cross-nic" => across.differ_in_cross_nic && rank.spans_nodes(),
        "mixed-cpus" => across.have_mixed_cpus && rank.spans_nodes(),
        "nvlink-between-over-80-ranks" => {
            uses_nvlink() && rank.glance(WORLD_SIZE).number().unwrap_or(across.count) > 80
        }
        "nvlink-with-unlimited-stack" => {
            uses_nvlink() && rank.setting(LIMIT_STACK) == Some("unlimited")
        }
        "nvlink-rack-without-gpudirect" => {
            rank.spans_nodes() && fabric::spans_nodes(node) && gpudirect::is_switched_off(rank)
        }
        "arm" => node
            .value(CPU_VENDOR)
            .is_some_and(|it| it.starts_with("0x")),
        _ => return None,
    };
    Some(if holds {
        Condition::Holds
    } else {
        Condition::NotSeen
    })
}

/// Other plugins state a version too. A report of the first release does not name the plugin.
fn has_aws_s_plugin(rank: &Exam) -> bool {
    let plugins = super::network::plugins(rank);
    let is_on_efa = rank.node().facts.value(EFA_DEVICES).is_some();
    plugins.contains(&Plugin::Ofi) || (plugins.is_empty() && is_on_efa)
}
