//! Applies a rule to each of its subjects. It changes nothing, so several rules can be heard at once.

use super::exam::{Exam, JobExam, Notes};
use super::fault::{Fault, Outcome, Stop};
use super::groups::communicators;
use super::rule::{Check, Rule};
use crate::judge::bootstrap::Bootstraps;
use crate::judge::case::{Case, RankSet};
use crate::judge::progress::Diagnoses;
use crate::judge::subject::{Subject, by_workload};
use crate::model::{Fact, Facts, JobId, roll_up};

pub struct Hearing<'h, 'a> {
    case: &'a Case<'a>,
    bootstraps: &'h Bootstraps,
    diagnoses: &'h Diagnoses<'a>,
    /// Each workload, with the sets of facts that an old report has joined in it, if any.
    workloads: Vec<(&'a RankSet<'a>, Vec<Facts>)>,
}

/// What a rule said of one subject, one group or one job.
#[derive(Default)]
pub struct Answer<'a> {
    pub examined: Option<Subject>,
    pub job: Option<&'a JobId>,
    pub faults: Vec<Fault>,
    pub stops: Vec<(Option<Subject>, Stop)>,
}

impl Answer<'_> {
    fn add(&mut self, subject: Option<Subject>, outcome: Outcome) {
        match outcome {
            Ok(faults) => self.faults.extend(faults),
            Err(Stop::DoesNotApply) => {}
            Err(stop) => self.stops.push((subject, stop)),
        }
    }

    fn is_quiet(&self) -> bool {
        self.faults.is_empty() && self.stops.is_empty()
    }

    fn add_notes(&mut self, notes: &Notes) {
        let passed_over = notes.passed_over.take().into_iter();
        self.stops
            .extend(passed_over.map(|(subject, stop)| (Some(subject), stop)));
    }
}

/// The answers of one rule that have anything to say.
#[derive(Default)]
struct Answers<'a>(Vec<Answer<'a>>);

impl<'a> Answers<'a> {
    fn add(&mut self, answer: Answer<'a>) {
        if !answer.is_quiet() {
            self.0.push(answer);
        }
    }
}

impl<'h, 'a> Hearing<'h, 'a> {
    pub fn new(
        case: &'a Case<'a>,
        bootstraps: &'h Bootstraps,
        diagnoses: &'h Diagnoses<'a>,
    ) -> Self {
        let with_parted_facts = |set: &'a RankSet<'a>| {
            if set.first().may_join_ranks() {
                (set, parted(&set.workload.facts))
            } else {
                (set, Vec::new())
            }
        };
        Self {
            case,
            bootstraps,
            diagnoses,
            workloads: case.rank_sets().map(with_parted_facts).collect(),
        }
    }

    pub fn hear(&self, rule: &Rule) -> Vec<Answer<'a>> {
        let mut answers = Answers::default();
        let is_in_scope = self.case.narrowing.has_scope(rule.scope());
        match rule.check {
            Check::HostAndRank(check) if !is_in_scope => self.on_ranks(check, &mut answers),
            _ if !is_in_scope => {}
            Check::Host(check) => self.on_hosts(check, &mut answers),
            Check::Rank(check) => self.on_ranks(check, &mut answers),
            Check::HostAndRank(check) => {
                self.on_hosts(check, &mut answers);
                self.on_ranks(check, &mut answers);
            }
            Check::Group { groups, check, .. } => {
                for members in groups(self.case) {
                    answers.add(self.on_group(check, &members, &Notes::default()));
                }
            }
            Check::Communicator(check) => {
                for ranks in communicators(self.case) {
                    if !self.first_ranks_speak_for_all(check, &ranks) {
                        answers.add(self.on_group(check, &ranks, &Notes::default()));
                    }
                }
            }
            Check::Job(check) => self.on_jobs(check, &mut answers),
        }
        answers.0
    }

    fn on_hosts(&self, check: fn(&Exam) -> Outcome, answers: &mut Answers<'a>) {
        for host in self.case.hosts() {
            answers.add(self.examine(check, host, &[], &Notes::default()));
        }
    }

    fn on_ranks(&self, check: fn(&Exam) -> Outcome, answers: &mut Answers<'a>) {
        for (set, parted) in &self.workloads {
            let notes = Notes::default();
            let of_first = self.examine(check, set.first(), parted, &notes);
            // Skip the other ranks if the rule has nothing to say, and could not tell them from the first.
            if of_first.is_quiet() && !notes.told_ranks_apart.get() {
                continue;
            }
            answers.add(of_first);
            for rank in &set.ranks[1..] {
                answers.add(self.examine(check, *rank, &[], &Notes::default()));
            }
        }
    }

    fn examine(
        &self,
        check: fn(&Exam) -> Outcome,
        subject: Subject,
        parted: &[Facts],
        notes: &Notes,
    ) -> Answer<'a> {
        let own = std::slice::from_ref(self.case.facts(subject));
        let mut answer = Answer {
            examined: Some(subject),
            ..Answer::default()
        };
        for facts in if parted.is_empty() { own } else { parted } {
            answer.add(
                Some(subject),
                check(&Exam::new(self.case, subject, facts, notes)),
            );
        }
        answer.faults.dedup();
        answer.add_notes(notes);
        answer
    }

    /// Whether the rule has nothing to say of each workload's first rank, and could not tell the
    /// others from that one.
    fn first_ranks_speak_for_all(&self, check: fn(&[Exam]) -> Outcome, ranks: &[Subject]) -> bool {
        let workloads: Vec<&[Subject]> = by_workload(ranks).collect();
        // Where workloads differ in size, a majority of them need not be one of the ranks.
        let are_of_one_size = workloads.iter().all(|it| it.len() == workloads[0].len());
        if workloads.len() == ranks.len() || !are_of_one_size {
            return false;
        }
        let first_ranks: Vec<Subject> = workloads.iter().map(|it| it[0]).collect();
        let notes = Notes::default();
        self.on_group(check, &first_ranks, &notes).is_quiet() && !notes.told_ranks_apart.get()
    }

    fn on_group(
        &self,
        check: fn(&[Exam]) -> Outcome,
        members: &[Subject],
        notes: &Notes,
    ) -> Answer<'a> {
        let exams: Vec<Exam> = members
            .iter()
            .map(|member| Exam::new(self.case, *member, self.case.facts(*member), notes))
            .collect();
        let mut answer = Answer::default();
        answer.add(None, check(&exams));
        answer.add_notes(notes);
        answer
    }

    fn on_jobs(&self, check: fn(&JobExam) -> Outcome, answers: &mut Answers<'a>) {
        for job in self.case.jobs {
            let exam = JobExam {
                case: self.case,
                job,
                bootstrap: self.bootstraps.get(&job.id),
                accusations: self
                    .diagnoses
                    .get(&job.id)
                    .map_or(&[], |it| &it.accusations),
            };
            let mut answer = Answer {
                job: Some(&job.id),
                ..Answer::default()
            };
            answer.add(None, check(&exam));
            answers.add(answer);
        }
    }
}

/// One set of facts for each value that an old report joined, or none where it joined nothing. The
/// report does not tell which values went together, so they are paired in its own order.
fn parted(facts: &Facts) -> Vec<Facts> {
    let mut parted: Vec<Facts> = Vec::new();
    for (key, fact) in facts
        .iter()
        .filter(|(_, fact)| roll_up::ranks_disagree(fact))
    {
        let values: Vec<_> = roll_up::values_of_ranks(fact.value().unwrap_or_default()).collect();
        while parted.len() < values.len() {
            parted.push(parted.last().unwrap_or(facts).clone());
        }
        for (position, one_rank) in parted.iter_mut().enumerate() {
            let value = values[position.min(values.len() - 1)];
            let own = Fact::found(value, fact.origin()).predicted_if(fact.is_predicted());
            one_rank.set(key, own);
        }
    }
    parted
}
