//! A change in words.

use jiff::{SignedDuration, Timestamp};

use super::cell::display_or_none;
use super::phrases::{device_set, ranks};
use crate::model::catalog::{self, Compare, Kind};
use crate::model::{Change, Changed, FactChange, Holder, JobId, Scope};

/// How long a changed cell shows its old value.
const RECENT_FOR: SignedDuration = SignedDuration::from_secs(30);

pub fn is_recent(change: &Change, now: Timestamp) -> bool {
    !change.is_since_baseline && now.duration_since(change.at) < RECENT_FOR
}

pub fn is_of_compared_fact(change: &Change) -> bool {
    let Changed::Fact(fact) = &change.what else {
        return false;
    };
    scope(fact).is_none_or(|scope| catalog::compare(scope, &fact.key) != Compare::Never)
}

/// The side of a node on which the fact stands. A device's fact is on neither.
pub fn scope(change: &FactChange) -> Option<Scope> {
    match change.holder {
        Holder::Host => Some(Scope::Host),
        Holder::Workload | Holder::Ranks => Some(Scope::Workload),
        Holder::Devices(_) => None,
    }
}

fn kind(change: &FactChange) -> Kind {
    match scope(change) {
        Some(scope) => catalog::row(scope, &change.key).kind,
        None => catalog::device_row(&change.key).map_or(Kind::Text, |row| row.kind),
    }
}

pub fn old_value(change: &FactChange) -> String {
    display_or_none(kind(change), change.old.as_deref())
}

pub fn describe(change: &Change) -> String {
    let who = || ranks(&change.ranks).unwrap_or_else(|| "a rank".into());
    let who_of = |job: &Option<JobId>| {
        job.as_ref()
            .map_or_else(who, |job| format!("{job} {}", who()))
    };
    let devices = |ids: &[String]| device_set(ids.iter().map(String::as_str));
    match &change.what {
        Changed::Fact(fact) => {
            let label =
                scope(fact).map_or(fact.key.as_str(), |scope| catalog::label(scope, &fact.key));
            let new = display_or_none(kind(fact), fact.new.as_deref());
            let values = format!("{label} {} → {new}", old_value(fact));
            match &fact.holder {
                Holder::Host | Holder::Workload => values,
                Holder::Ranks => format!("{}: {values}", who()),
                Holder::Devices(ids) => format!("{}: {values}", devices(ids)),
            }
        }
        Changed::NodeJoined => "joined".into(),
        Changed::NodeLeft => "left".into(),
        Changed::StoppedAnswering { reason } => format!("stopped answering: {reason}"),
        Changed::AnswersAgain => "answers again".into(),
        Changed::DevicesAdded { ids } => format!("{} appeared", devices(ids)),
        Changed::DevicesGone { ids } => format!("{} disappeared", devices(ids)),
        Changed::WorkloadStarted { id } => format!("{id} started"),
        Changed::WorkloadEnded { id } => format!("{id} ended"),
        Changed::RanksStarted { job } => format!("{} started", who_of(job)),
        Changed::RanksEnded { job } => format!("{} ended", who_of(job)),
        Changed::JobState {
            id,
            old,
            new,
            reason,
        } => {
            let states = match old {
                Some(old) => format!("job {id} {} → {}", old.name(), new.name()),
                None => format!("job {id} is {}", new.name()),
            };
            match reason {
                Some(reason) => format!("{states} ({reason})"),
                None => states,
            }
        }
    }
}
