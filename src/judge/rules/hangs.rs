//! Jobs that hang or have died, and the rank that is to blame. `judge/progress` weighs the evidence.

use super::exam::JobExam;
use super::fault::{Fault, Outcome};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::judge::case::Case;
use crate::judge::progress::{Accusation, Place, Trouble};
use crate::judge::subject::Subject;
use crate::judge::verify;
use crate::model::Unit;

const BLAME: Blame = Blame::STUCK_JOB.within(Unit::Progress);
const ALL_WAIT: &str =
    "Every other rank waits for it in their next collective, until that times out.";

/// Of several findings about one job, the first here leads the cause.
pub const RULES: &[Rule] = &[
    Rule {
        id: "rank-died-first",
        fires: "Under `why`, the logs show which rank failed first, or that no one rank did",
        why: "The other ranks then fail with errors of their own, and a launcher often names one of those.",
        blame: BLAME,
        check: Check::Job(|exam| faults(exam, Trouble::DiedFirst)),
    },
    Rule {
        id: "rank-stopped",
        fires: "Under `why`, a rank is stopped by a signal or a debugger in both samples",
        why: ALL_WAIT,
        blame: BLAME,
        check: Check::Job(|exam| faults(exam, Trouble::Stopped)),
    },
    Rule {
        id: "rank-missing",
        fires: "A rank of the world that a job states does not run (info while the job may be starting, or where not all of its nodes were read; under `why` an error, unless the job moves)",
        why: ALL_WAIT,
        blame: BLAME,
        check: Check::Job(|exam| faults(exam, Trouble::Missing)),
    },
    Rule {
        id: "rank-stalled",
        fires: "Under `why`, a rank of a stalled job waits for something else than the rest, or Flight Recorder dumps show it to be behind",
        why: ALL_WAIT,
        blame: BLAME,
        check: Check::Job(|exam| faults(exam, Trouble::Stalled)),
    },
    Rule {
        id: "rank-diverged",
        fires: "Under `why`, a rank of a stalled job is elsewhere in the program than the rest, by its Python stack or its dump",
        why: "A collective ends only once every rank has entered the same one.",
        blame: BLAME,
        check: Check::Job(|exam| faults(exam, Trouble::Diverged)),
    },
    Rule {
        id: "job-stalled",
        fires: "Under `why`, nothing moves in a job, and no rank stands out",
        why: "It holds its accelerators and does no work.",
        blame: BLAME,
        check: Check::Job(|exam| faults(exam, Trouble::JobStalled)),
    },
];

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn faults(exam: &JobExam, trouble: Trouble) -> Outcome {
    let accusations = exam.accusations.iter().filter(|it| it.trouble == trouble);
    Ok(accusations.flat_map(|it| faults_of(exam, it)).collect())
}

/// One fault for each place that is still in view, or else one for the job.
fn faults_of(exam: &JobExam, accusation: &Accusation) -> Vec<Fault> {
    let fault = Fault::new(accusation.severity, &accusation.message, &accusation.fix);
    let subjects = accusation
        .places
        .iter()
        .filter_map(|it| subject(exam.case, it));
    let mut faults: Vec<Fault> = subjects
        .map(
            |subject| match by_hand(exam.case, subject, accusation.trouble) {
                Some(command) => fault.clone().at(subject).verify(command),
                None => fault.clone().at(subject),
            },
        )
        .collect();
    if faults.is_empty() {
        faults.push(fault);
    }
    faults[0].ranks.clone_from(&accusation.ranks);
    faults
}

fn subject(case: &Case, place: &Place) -> Option<Subject> {
    // A launcher prints a host's name with its domain.
    let short_name = place.node.split('.').next()?;
    let host = case
        .host_named(&place.node)
        .or(case.host_named(short_name))?;
    let process = place.process.as_ref().and_then(|(workload, pid)| {
        let sets = case.rank_sets_on(host).iter();
        let own = sets.filter(|set| set.workload.id() == *workload);
        let mut ranks = own.flat_map(|set| &set.ranks);
        ranks.find(|rank| case.process(**rank).is_some_and(|it| it.pid == *pid))
    });
    Some(process.copied().unwrap_or(host))
}

fn by_hand(case: &Case, subject: Subject, trouble: Trouble) -> Option<String> {
    let script = "grep -E \"^State|ctxt\" /proc/PID/status; cat /proc/PID/wchan";
    let shows_it = subject.is_process() && trouble != Trouble::Diverged;
    shows_it.then(|| verify::run(case, subject, script))
}
