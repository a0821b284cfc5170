//! The facts that the conditions of a golden's `[[when]]` are tested on.

use std::borrow::Cow;

use super::case::Case;
use super::installer::{self, Installed};
use super::subject::Subject;
use crate::model::catalog::host::{INSTALLER_STACK, INSTALLER_VERSION, NODE_NAME};
use crate::model::catalog::workload::JOB_NODES;
use crate::model::{Fact, Key, Scope};

/// A user's golden takes each fact as it was read. `side` is the host or the rank that has it.
pub fn for_own_golden<'a>(case: &Case<'a>, side: Subject, key: &Key) -> Cow<'a, Fact> {
    let facts = case.facts(side);
    if key == NODE_NAME {
        return case.node(side).fact(key);
    }
    if !facts.lists(key) && installer::cannot_exist(case.node(side), key) {
        return Cow::Owned(Fact::absent("a node outside Kubernetes"));
    }
    Cow::Borrowed(facts.get(key))
}

/// A vendor means the nodes that a rank talks to, and the plugin that it runs. `subject` is the rank
/// or host that is judged. None where its plugin's release cannot be told.
pub fn for_shipped_golden<'a>(
    case: &Case<'a>,
    subject: Subject,
    side: Subject,
    key: &Key,
) -> Option<Cow<'a, Fact>> {
    if key == JOB_NODES && case.runs_alone(subject) {
        return Some(Cow::Owned(Fact::present("1", "its ranks' variables")));
    }
    let is_of_installer = key == INSTALLER_STACK || key == INSTALLER_VERSION;
    if is_of_installer && subject.scope() == Scope::Workload {
        match installer::of_rank(case.node(subject), case.facts(subject)) {
            Installed::Release(release) => {
                let value = if key == INSTALLER_STACK {
                    release.stack
                } else {
                    release.version
                };
                return Some(Cow::Owned(Fact::present(value, "the plugin in use")));
            }
            Installed::Uncertain => return None,
            Installed::Nothing => {}
        }
    }
    // A shipped golden must not hold every job with process titles at unknown.
    let fact = case.fact(side, key);
    if fact.is_known() {
        Some(Cow::Borrowed(fact))
    } else {
        Some(for_own_golden(case, side, key))
    }
}
