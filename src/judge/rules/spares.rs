//! Whether an RDMA port that is down is a fault, or only a spare.

use std::collections::HashMap;

use super::exam::Exam;
use super::fault::Stop;
use super::rdma::{has_collectives, ports};
use crate::model::Severity::{Error, Info};
use crate::model::catalog::device;
use crate::model::catalog::env::NCCL_IB_HCA;
use crate::model::catalog::host::{
    GPU_ON_BUS, RDMA_PORTS_ACTIVE, RDMA_PORTS_DOWN_AMONG_SIBLINGS, RDMA_PORTS_UP,
};
use crate::model::catalog::workload::JOB_NODES;
use crate::model::environment::selects;
use crate::model::{Device, Severity};

/// On how many hosts of a group the port of each name is up, and on how many it is down.
pub struct Census<'a>(HashMap<&'a str, Count>);

#[derive(Clone, Copy, Default)]
struct Count {
    up: usize,
    down: usize,
}

impl<'a> Census<'a> {
    pub fn of(hosts: &[Exam<'a>]) -> Self {
        let mut by_name: HashMap<&str, Count> = HashMap::new();
        for port in hosts.iter().flat_map(|host| ports(host.node())) {
            let count = by_name.entry(&port.id).or_default();
            if port.is_active_port() {
                count.up += 1;
            } else {
                count.down += 1;
            }
        }
        Self(by_name)
    }

    fn count(&self, port: &Device) -> Count {
        self.0.get(port.id.as_str()).copied().unwrap_or_default()
    }

    pub fn is_mostly_down(&self, port: &Device) -> bool {
        let count = self.count(port);
        count.down > count.up
    }

    /// How much it matters that this port is down. None for a spare.
    pub fn weigh(&self, host: &Exam, port: &Device) -> Result<Option<Severity>, Stop> {
        if !self.is_mostly_down(port) || is_missed_by_a_job(host, port) {
            return Ok(Some(Error));
        }
        if self.count(port).up > 0 {
            return Ok((!self.is_spare_that_some_have_cabled(host, port)).then_some(Error));
        }
        let is_alone = self.count(port).down == 1;
        let active = siblings(host, port, Device::is_active_port);
        let on_board = siblings(host, port, |_| true);
        let gpus = gpus(host);
        // Without peers, a board that would fit the GPUs is all that shows a port to be needed.
        let completes_the_board = is_alone && fit_evenly(on_board, gpus);
        if fit_evenly(active, gpus) || (gpus > 0 && active > gpus && !completes_the_board) {
            if !active.is_multiple_of(gpus) {
                note_a_doubtful_spare(host, port);
            }
            return Ok(None);
        }
        if !stands_out_among_siblings(host, port)? {
            return Ok(None);
        }
        let is_wanted = selections(host).any(|selection| selects(selection, &port.id));
        Ok(Some(if is_alone || is_wanted { Error } else { Info }))
    }

    /// Whether this host serves its GPUs without the port, and the peers that have it have one too many.
    fn is_spare_that_some_have_cabled(&self, host: &Exam, port: &Device) -> bool {
        let gpus = gpus(host);
        let mut active = siblings(host, port, Device::is_active_port);
        let cabled_anywhere = siblings(host, port, |other| self.count(other).up > 0);
        if active == 0 {
            // A whole board may be unused, beside others that serve the GPUs.
            active = host.glance(RDMA_PORTS_UP).items().count() as u64;
        }
        let peers_fit_better = cabled_anywhere > active && fit_evenly(cabled_anywhere, gpus);
        !peers_fit_better && gpus > 0 && (active >= gpus || fit_evenly(active, gpus))
    }
}

/// A machine is built with as many ports for each GPU, or with one for each equal group of GPUs.
pub fn fit_evenly(ports: u64, gpus: u64) -> bool {
    ports > 0 && gpus > 0 && (ports.is_multiple_of(gpus) || gpus.is_multiple_of(ports))
}

/// Zero where it is not known.
fn gpus(host: &Exam) -> u64 {
    host.glance(GPU_ON_BUS).number().unwrap_or(0)
}

/// How many ports of this port's board pass the test.
fn siblings(host: &Exam, port: &Device, test: impl Fn(&Device) -> bool) -> u64 {
    let is_sibling = |other: &&Device| has_lost_its_board(port) || other.is_sibling_of(port);
    let on_board = ports(host.node()).filter(is_sibling);
    on_board.filter(|other| test(other)).count() as u64
}

/// A dead switch can look the same as ports that were never cabled.
fn note_a_doubtful_spare(host: &Exam, port: &Device) {
    let reason = format!(
        "RDMA port {} is down, and is taken for a spare; a golden's {RDMA_PORTS_ACTIVE} says how many must be up",
        port.id
    );
    host.go_on::<()>(Err(Stop::NotCovered(reason)));
}

/// A report of the first release names each port, and says no more of it.
fn has_lost_its_board(port: &Device) -> bool {
    let states = |key| port.facts.value(key).is_some();
    !states(device::RDMA_BOARD) && !states(device::RDMA_FIRMWARE)
}

/// Whether most ports of the same board are active.
fn stands_out_among_siblings(host: &Exam, port: &Device) -> Result<bool, Stop> {
    if has_lost_its_board(port) {
        let mut listed = host.need(RDMA_PORTS_DOWN_AMONG_SIBLINGS)?.fact.items();
        return Ok(listed.any(|id| id == port.id));
    }
    Ok(2 * siblings(host, port, Device::is_active_port) > siblings(host, port, |_| true))
}

/// The `NCCL_IB_HCA` of each rank here that talks to other nodes. It is empty where it is not set.
fn selections<'a>(host: &Exam<'a>) -> impl Iterator<Item = &'a str> {
    let case = host.case;
    let sets = case.rank_sets_on(host.subject).iter();
    let ranks = sets.flat_map(|set| &set.ranks);
    ranks
        .map(move |rank| case.facts(*rank))
        .filter(|rank| has_collectives(*rank) && rank.get(JOB_NODES).number() > Some(1))
        .map(|rank| rank.value(NCCL_IB_HCA).unwrap_or_default())
}

/// Whether a rank asks for the port by its whole name, and has fewer ports than GPUs without it.
fn is_missed_by_a_job(host: &Exam, port: &Device) -> bool {
    let active = || ports(host.node()).filter(|other| other.is_active_port());
    let misses_it = |selection: &str| {
        let whole_names = format!("={}", selection.trim_start_matches('='));
        let left = active().filter(|other| selects(&whole_names, &other.id));
        !selection.is_empty()
            && !selection.starts_with('^')
            && selects(&whole_names, &port.id)
            && (left.count() as u64) < gpus(host)
    };
    // Where no port of the board is active, `rdma-unavailable` names the cause.
    siblings(host, port, Device::is_active_port) > 0 && selections(host).any(misses_it)
}
