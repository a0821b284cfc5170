//! What the flags ask to be read. The goldens add the facts that they name.

use super::flags::FleetFlags;
use crate::judge::CheckGlob;
use crate::model::asked::AskedFact;
use crate::model::{ReadPlan, Scope, Topic, Topics};
use crate::probe;

/// A plain host's machine type follows from these.
const OF_THE_MACHINE_TYPE: [Topic; 3] = [Topic::Os, Topic::Devices, Topic::Driver];

/// `tested` are the facts of `--where`.
pub fn of_audit(fleet: &FleetFlags, tested: &[&AskedFact], only: &[CheckGlob]) -> ReadPlan {
    let topics = match fleet.scope {
        Some(Scope::Host) => Topics::default().without(Topic::Workloads),
        // A rank is judged against its host's driver and devices, so most of the host is still read.
        Some(_) => Topics::default().without(Topic::Counters),
        None => Topics::default(),
    };
    let whole_names = only.iter().filter(|glob| !glob.has_wildcard());
    plan(topics, fleet, tested).with_keys(whole_names.map(CheckGlob::as_str))
}

/// Only what tells these facts, and which nodes are meant.
pub fn of_question(fleet: &FleetFlags, facts: &[&AskedFact], needs_type: bool) -> ReadPlan {
    let topics = Topics::none().with(OF_THE_MACHINE_TYPE.into_iter().filter(|_| needs_type));
    plan(topics, fleet, facts)
}

fn plan(mut topics: Topics, fleet: &FleetFlags, facts: &[&AskedFact]) -> ReadPlan {
    for fact in facts {
        topics = topics.with(fact.topics().iter());
    }
    // Where no scheduler lists the jobs, only their processes tell which nodes run one.
    topics = topics.with(fleet.job.as_ref().map(|_| Topic::Workloads));
    ReadPlan::of(probe::with_their_needs(&topics)).with_keys(facts.iter().map(|it| it.key.as_str()))
}
