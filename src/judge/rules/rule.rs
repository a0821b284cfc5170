//! What a rule is.

use super::exam::{Exam, JobExam};
use super::fault::Outcome;
use crate::judge::blame::Blame;
use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::Scope;

pub struct Rule {
    pub id: &'static str,
    /// When it fires.
    pub fires: &'static str,
    /// Why that matters.
    pub why: &'static str,
    pub blame: Blame,
    pub(super) check: Check,
}

/// What a rule is applied to.
pub(super) enum Check {
    Host(fn(&Exam) -> Outcome),
    Rank(fn(&Exam) -> Outcome),
    HostAndRank(fn(&Exam) -> Outcome),
    /// Once for each of the `groups`. Each fault says which member has it.
    Group {
        scope: Scope,
        groups: fn(&Case) -> Vec<Vec<Subject>>,
        check: fn(&[Exam]) -> Outcome,
    },
    /// Once for the ranks that meet over the network. It must take every fact from a rank's `Exam`,
    /// and say the same however many equal ranks each workload has. Then one rank can stand for its
    /// workload, which on a healthy fleet saves most of the work.
    Communicator(fn(&[Exam]) -> Outcome),
    Job(fn(&JobExam) -> Outcome),
}

impl Rule {
    pub fn examines_workloads(&self) -> bool {
        self.scope() != Scope::Host || matches!(self.check, Check::HostAndRank(_))
    }

    pub fn scope(&self) -> Scope {
        match self.check {
            Check::Host(_) | Check::HostAndRank(_) => Scope::Host,
            Check::Rank(_) | Check::Communicator(_) => Scope::Workload,
            Check::Group { scope, .. } => scope,
            Check::Job(_) => Scope::Job,
        }
    }
}
