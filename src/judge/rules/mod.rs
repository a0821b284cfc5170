//! The rules witness: can these parts work together? One small file a family.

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
mod sitting;
mod slices;
mod sockets;
mod spares;
mod spelling;
mod storage;
mod tpu;
mod transport;
mod verbs;

pub use rule::Rule;
use sitting::Sitting;
pub use spelling::near_miss;

use super::bootstrap::Bootstraps;
use super::case::Case;
use super::explanations::Explanations;
use super::ledger::Ledger;
use super::progress::Diagnoses;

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
    let mut sitting = Sitting::new(case, bootstraps, diagnoses, ledger);
    for rule in all().filter(|rule| case.narrowing.has_rule(rule.id)) {
        sitting.apply(rule);
    }
    sitting.into_explanations()
}
