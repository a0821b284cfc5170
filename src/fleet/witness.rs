//! What other processes tell of a rank's variables, where its own environment does not.
//!
//! The kernel shows only the environment that a process started with, and a title overwrites even
//! that. A loader that starts as a new program inherits the rank's variables as they then are, and
//! a launcher holds those that it passed on. Either is a prediction.

use super::roles::{Rank, TORCH_LOADER};
use crate::model::catalog::{env, workload};
use crate::model::{Fact, Facts, Family, Key, SeenProcess, Start};

/// A launcher gives each rank its own value of these.
const OF_ONE_RANK: &[&Key] = &[env::LOCAL_RANK, env::SLURM_LOCALID];
/// torchrun sets these too, whatever its own environment has.
const SET_BY_TORCHRUN: &[&Key] = &[
    env::MASTER_ADDR,
    env::MASTER_PORT,
    env::WORLD_SIZE,
    env::GROUP_RANK,
];

const LOADER: &str = "the environment of its loader";
const LAUNCHER: &str = "the environment of its launcher";
const STARTED_RANK: &str = "the environment of a rank that it started";

/// The rank's facts, with what its witnesses add. `ranks` are all those of its workload.
pub fn facts(rank: &Rank, ranks: &[Rank], group: &[SeenProcess]) -> Facts {
    let process = rank.process;
    let mut facts = process.facts.clone();
    let is_new_program = |other: &&SeenProcess| {
        matches!(other.start, Start::Program | Start::Spawn) && !other.is_retitled
    };
    let mut loaders = rank.loaders.iter().copied().filter(is_new_program);
    if process.is_retitled {
        let is_loader =
            |other: &&SeenProcess| other.name == TORCH_LOADER || other.start == Start::Spawn;
        let mut above = process
            .ancestors
            .iter()
            .filter_map(|pid| group.iter().find(|other| other.pid == *pid));
        if let Some(loader) = loaders.find(is_loader) {
            fill_in(&mut facts, loader, LOADER, |_| true);
            facts.set(workload::COLLECTED_LATE_ENV, Fact::present("true", LOADER));
        } else if let Some(launcher) = above.find(|other| !other.is_retitled) {
            fill_in(&mut facts, launcher, LAUNCHER, |key| {
                is_passed_on(key, launcher)
            });
        }
    } else if let Some(loader) = loaders.find(|other| other.name == TORCH_LOADER) {
        add_late_variables(&mut facts, loader, LOADER, |_| true);
    } else if let Some(started) = ranks
        .iter()
        .map(|other| other.process)
        .filter(is_new_program)
        .find(|other| other.is_below(process))
    {
        add_late_variables(&mut facts, started, STARTED_RANK, |key| {
            is_passed_on(key, started)
        });
    }
    facts
}

fn is_passed_on(key: &Key, witness: &SeenProcess) -> bool {
    let is_replaced = witness.launcher.is_some() && SET_BY_TORCHRUN.contains(&key);
    !is_replaced && !OF_ONE_RANK.contains(&key) && !env::RANKS.contains(&key)
}

/// Takes from the witness all that the title has hidden.
fn fill_in(
    facts: &mut Facts,
    witness: &SeenProcess,
    source: &str,
    is_wanted: impl Fn(&Key) -> bool,
) {
    let own = facts.clone();
    // A variable that the witness lacks stays unlisted, since the rank may still have been given it.
    facts.retain(|key, _| key.name_in(Family::Variable).is_none());
    for (key, fact) in witness.facts.iter() {
        let is_hidden = match Family::of(key) {
            Some((Family::Variable, _)) => fact.value().is_some(),
            Some(_) => !own.get(key).is_known(),
            None => own.lists(key) && !own.get(key).is_known(),
        };
        if is_hidden && is_wanted(key) {
            facts.set(key, as_told(key, fact, source));
        }
    }
}

/// Takes the variables that the program has set since it started.
fn add_late_variables(
    facts: &mut Facts,
    witness: &SeenProcess,
    source: &str,
    is_wanted: impl Fn(&Key) -> bool,
) {
    for (key, fact) in witness.facts.iter() {
        // The dynamic loader read its own variables once, when the rank started.
        let takes_effect = key
            .name_in(Family::Variable)
            .is_some_and(|name| !name.starts_with("LD_"));
        if takes_effect
            && is_wanted(key)
            && fact.value().is_some()
            && fact.value() != facts.value(key)
        {
            facts.set(key, as_told(key, fact, source));
        }
    }
    facts.set(workload::COLLECTED_LATE_ENV, Fact::present("true", source));
}

/// A variable from a conf file keeps that file as its source.
fn as_told(key: &Key, fact: &Fact, source: &str) -> Fact {
    let is_variable = key == workload::COLLECTED_ENV || key.name_in(Family::Variable).is_some();
    match fact {
        Fact::Present { value, .. } if is_variable && fact.origin().starts_with("/proc/") => {
            Fact::present(value, source).predicted_if(true)
        }
        _ => fact.clone().predicted_if(true),
    }
}
