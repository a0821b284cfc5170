//! The rules witness: can these parts work together? One small file a family.

mod cuda;
mod driver;
mod exam;
mod jax;
mod jobs;
mod libtpu;
mod limits;
mod nccl;
mod ranks;
mod rdma;
mod settings;
mod tpu;

use std::collections::HashMap;

pub use settings::near_miss;

use exam::{Exam, Fault};

use super::ledger::{Ledger, Subject};
use crate::model::{Job, Scope};

#[derive(Debug)]
pub struct Rule {
    pub id: &'static str,
    /// When it fires.
    pub fires: &'static str,
    /// Why that matters.
    pub why: &'static str,
    check: Check,
}

/// A check stops early, with `None`, where it does not apply or lacks a fact.
#[derive(Debug)]
enum Check {
    Host(fn(&mut Exam) -> Option<()>),
    Workload(fn(&mut Exam) -> Option<()>),
    /// On the host, and then in each workload.
    Both(fn(&mut Exam) -> Option<()>),
    /// Once for each group of peers.
    Hosts(fn(&mut Exam, &[Subject])),
    Job(fn(&mut Exam, &Job, &[Subject]) -> Option<()>),
}

impl Rule {
    pub fn scope(&self) -> Scope {
        match self.check {
            Check::Host(_) | Check::Hosts(_) | Check::Both(_) => Scope::Host,
            Check::Workload(_) => Scope::Workload,
            Check::Job(_) => Scope::Job,
        }
    }
}

pub fn all() -> impl Iterator<Item = &'static Rule> {
    let families = [
        driver::RULES,
        rdma::RULES,
        cuda::RULES,
        nccl::RULES,
        settings::RULES,
        limits::RULES,
        libtpu::RULES,
        ranks::RULES,
        jax::RULES,
        jobs::RULES,
        tpu::RULES,
    ];
    families.into_iter().flatten()
}

pub fn apply(ledger: &mut Ledger) {
    let (hosts, workloads): (Vec<Subject>, _) = (ledger.hosts().collect(), ledger.workloads());
    let mut groups = super::peers::host_groups(ledger);
    groups.extend(
        hosts
            .iter()
            .filter(|host| ledger.node(**host).machine_type.is_none())
            .map(|host| vec![*host]),
    );
    let mut ranks: HashMap<&str, Vec<Subject>> = HashMap::new();
    for subject in &workloads {
        if let Some(job) = ledger.job_of(*subject) {
            ranks.entry(job).or_default().push(*subject);
        }
    }
    let jobs = &ledger.snapshot.jobs;

    for rule in all() {
        let mut exam = Exam::new(ledger, rule);
        let mut on_each = |subjects: &[Subject], check: fn(&mut Exam) -> Option<()>| {
            for subject in subjects {
                check(exam.of(*subject));
            }
        };
        match rule.check {
            Check::Host(check) => on_each(&hosts, check),
            Check::Workload(check) => on_each(&workloads, check),
            Check::Both(check) => on_each(&[&hosts[..], &workloads].concat(), check),
            Check::Hosts(check) => groups.iter().for_each(|group| check(&mut exam, group)),
            Check::Job(check) => {
                for job in jobs {
                    check(
                        exam.of_job(job),
                        job,
                        ranks.get(job.id.as_str()).map_or(&[], Vec::as_slice),
                    );
                }
            }
        }
    }
}

/// Goes on only where `condition` holds.
fn only_if(condition: bool) -> Option<()> {
    condition.then_some(())
}
