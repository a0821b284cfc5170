//! The rules witness: can these parts work together? One small file a family.

mod clerk;
mod counters;
mod cpu;
mod cuda;
mod driver;
mod events;
mod exam;
mod fabric;
mod fault;
mod gids;
mod gpu_count;
mod gpudirect;
mod gpus;
mod groups;
mod hangs;
mod hardware;
mod hearing;
mod holders;
mod imex;
mod jax;
mod jobs;
mod libtpu;
mod limits;
mod links;
mod loopback;
mod memory;
mod nccl;
mod network;
mod plugin;
mod ports;
mod ranks;
mod rdma;
mod reach;
mod releases;
mod rule;
mod settings;
mod sidecar;
mod slices;
mod sockets;
mod spares;
mod spelling;
mod storage;
mod tpu;
mod transport;
mod verbs;

use clerk::Clerk;
use hearing::Hearing;
pub use rule::Rule;
pub use spelling::near_miss;

use super::bootstrap::Bootstraps;
use super::case::Case;
use super::explanations::Explanations;
use super::ledger::Ledger;
use super::progress::Diagnoses;
use crate::parallel;

/// Rules are heard in batches of this size to bound memory, since one may answer for every rank.
const RULES_AT_ONCE: usize = 12;
/// A smaller fleet is judged in a few milliseconds, and waiting for a thread can take as long.
const NODES_WORTH_THREADS: usize = 200;

pub fn all() -> impl Iterator<Item = &'static Rule> {
    let families = [
        hardware::RULES,
        driver::RULES,
        fabric::RULES,
        memory::RULES,
        links::RULES,
        counters::RULES,
        storage::RULES,
        cpu::RULES,
        holders::RULES,
        ports::RULES,
        sockets::RULES,
        loopback::RULES,
        verbs::RULES,
        rdma::RULES,
        gids::RULES,
        gpudirect::RULES,
        cuda::RULES,
        plugin::RULES,
        transport::RULES,
        nccl::RULES,
        sidecar::RULES,
        settings::RULES,
        limits::RULES,
        libtpu::RULES,
        releases::RULES,
        ranks::RULES,
        jax::RULES,
        hangs::RULES,
        jobs::RULES,
        tpu::RULES,
    ];
    families.into_iter().flatten()
}

/// Whether only `why` gathers what the rule needs.
pub fn needs_inquiry(id: &str) -> bool {
    id != "rank-missing" && hangs::RULES.iter().any(|rule| rule.id == id)
}

pub(super) fn apply<'a>(
    case: &'a Case<'a>,
    bootstraps: &Bootstraps,
    diagnoses: &Diagnoses<'a>,
    ledger: &mut Ledger<'a>,
) -> Explanations {
    let hearing = Hearing::new(case, bootstraps, diagnoses);
    let mut clerk = Clerk::new(case, ledger);
    let rules: Vec<&Rule> = all()
        .filter(|rule| case.narrowing.has_rule(rule.id))
        .collect();
    // `parallel::map` starts no thread for one item, so a small fleet stays on this one.
    let at_once = if case.nodes.len() < NODES_WORTH_THREADS {
        1
    } else {
        RULES_AT_ONCE
    };
    for rules in rules.chunks(at_once) {
        for (rule, answers) in parallel::map(rules, |rule| (rule, hearing.hear(rule))) {
            for answer in answers {
                clerk.record(rule, answer);
            }
        }
    }
    clerk.into_explanations()
}
