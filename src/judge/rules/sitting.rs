//! Applies a rule to each of its subjects, and writes what it returns into the ledger.

use super::exam::{Exam, JobExam, Notes};
use super::fault::{Fault, Outcome, Stop};
use super::groups::communicators;
use super::rule::{Check, Rule};
use crate::judge::bootstrap::Bootstraps;
use crate::judge::case::{Case, RankSet};
use crate::judge::explanations::Explanations;
use crate::judge::ledger::{Charge, Gap, Hit, Ledger, Testimony};
use crate::judge::progress::Diagnoses;
use crate::judge::subject::{Part, Subject, by_workload};
use crate::model::catalog::workload::DEVICES_USED;
use crate::model::{Fact, Facts, Family, JobId, Key, Severity, roll_up};

pub struct Sitting<'s, 'a> {
    case: &'a Case<'a>,
    bootstraps: &'s Bootstraps,
    diagnoses: &'s Diagnoses<'a>,
    ledger: &'s mut Ledger<'a>,
    explanations: Explanations,
    /// Each workload, with the sets of facts that an old report has joined in it, if any.
    workloads: Vec<(&'a RankSet<'a>, Vec<Facts>)>,
}

/// What a rule said of one subject, one group or one job.
#[derive(Default)]
struct Answer {
    faults: Vec<Fault>,
    stops: Vec<(Option<Subject>, Stop)>,
}

impl Answer {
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

impl<'s, 'a> Sitting<'s, 'a> {
    pub fn new(
        case: &'a Case<'a>,
        bootstraps: &'s Bootstraps,
        diagnoses: &'s Diagnoses<'a>,
        ledger: &'s mut Ledger<'a>,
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
            ledger,
            explanations: Explanations::default(),
            workloads: case.rank_sets().map(with_parted_facts).collect(),
        }
    }

    pub fn into_explanations(self) -> Explanations {
        self.explanations
    }

    pub fn apply(&mut self, rule: &Rule) {
        let is_in_scope = self.case.narrowing.has_scope(rule.scope());
        match rule.check {
            Check::HostAndRank(check) if !is_in_scope => self.on_ranks(rule, check),
            _ if !is_in_scope => {}
            Check::Host(check) => self.on_hosts(rule, check),
            Check::Rank(check) => self.on_ranks(rule, check),
            Check::HostAndRank(check) => {
                self.on_hosts(rule, check);
                self.on_ranks(rule, check);
            }
            Check::Group { groups, check, .. } => {
                for members in groups(self.case) {
                    self.on_group(rule, check, &members);
                }
            }
            Check::Communicator(check) => {
                for ranks in communicators(self.case) {
                    if !self.first_ranks_speak_for_all(check, &ranks) {
                        self.on_group(rule, check, &ranks);
                    }
                }
            }
            Check::Job(check) => self.on_jobs(rule, check),
        }
    }

    fn on_hosts(&mut self, rule: &Rule, check: fn(&Exam) -> Outcome) {
        for host in self.case.hosts() {
            self.examine(rule, check, host, &[]);
        }
    }

    fn on_ranks(&mut self, rule: &Rule, check: fn(&Exam) -> Outcome) {
        let workloads = std::mem::take(&mut self.workloads);
        for (set, parted) in &workloads {
            let speaks_for_all = self.examine(rule, check, set.first(), parted);
            if !speaks_for_all {
                for rank in &set.ranks[1..] {
                    self.examine(rule, check, *rank, &[]);
                }
            }
        }
        self.workloads = workloads;
    }

    /// Returns whether the rule had nothing to say, and would say the same of the workload's other ranks.
    fn examine(
        &mut self,
        rule: &Rule,
        check: fn(&Exam) -> Outcome,
        subject: Subject,
        parted: &[Facts],
    ) -> bool {
        let own = std::slice::from_ref(self.case.facts(subject));
        let notes = Notes::default();
        let mut answer = Answer::default();
        for facts in if parted.is_empty() { own } else { parted } {
            answer.add(
                Some(subject),
                check(&Exam::new(self.case, subject, facts, &notes)),
            );
        }
        answer.faults.dedup();
        answer.add_notes(&notes);
        let is_quiet = answer.is_quiet();
        self.record(rule, answer, Some(subject), None);
        is_quiet && !notes.told_ranks_apart.get()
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
        self.ask_about_group(check, &first_ranks, &notes).is_quiet()
            && !notes.told_ranks_apart.get()
    }

    fn on_group(&mut self, rule: &Rule, check: fn(&[Exam]) -> Outcome, members: &[Subject]) {
        let answer = self.ask_about_group(check, members, &Notes::default());
        self.record(rule, answer, None, None);
    }

    fn ask_about_group(
        &self,
        check: fn(&[Exam]) -> Outcome,
        members: &[Subject],
        notes: &Notes,
    ) -> Answer {
        let exams: Vec<Exam> = members
            .iter()
            .map(|member| Exam::new(self.case, *member, self.case.facts(*member), notes))
            .collect();
        let mut answer = Answer::default();
        answer.add(None, check(&exams));
        answer.add_notes(notes);
        answer
    }

    fn on_jobs(&mut self, rule: &Rule, check: fn(&JobExam) -> Outcome) {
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
            let mut answer = Answer::default();
            answer.add(None, check(&exam));
            self.record(rule, answer, None, Some(&job.id));
        }
    }

    fn record(
        &mut self,
        rule: &Rule,
        answer: Answer,
        examined: Option<Subject>,
        job: Option<&'a JobId>,
    ) {
        for (stopped, stop) in answer.stops {
            match stop {
                Stop::DoesNotApply => {}
                Stop::Needs(subject, key) => self.ledger.gap(rule.id, subject, &key, Gap::Unknown),
                Stop::DoesNotParse(subject, key, wanted) => {
                    self.ledger
                        .gap(rule.id, subject, &key, Gap::Unparsable(wanted));
                }
                // A gate that names a rule must not pass where the rule cannot tell.
                Stop::NotCovered(reason)
                    if stopped.is_some() && !self.case.narrowing.only.is_empty() =>
                {
                    self.leave_unconfirmed(rule, stopped, format!("{}: {reason}", rule.id));
                }
                Stop::NotCovered(reason) => self.ledger.not_checked(rule.id, reason, stopped),
                Stop::Unconfirmed(reason) => self.leave_unconfirmed(rule, stopped, reason),
            }
        }
        for mut fault in answer.faults {
            fault.subject = fault.subject.or(examined);
            self.record_fault(rule, fault, job);
        }
    }

    fn leave_unconfirmed(&mut self, rule: &Rule, stopped: Option<Subject>, reason: String) {
        let Some(subject) = stopped else { return };
        let job = self.case.job_of(subject);
        if self.case.ignore(rule.id, stopped, job, None).is_some() {
            self.ledger.not_checked(rule.id, reason, stopped);
        } else {
            self.ledger.leave_incomplete(subject, reason);
        }
    }

    fn record_fault(&mut self, rule: &Rule, fault: Fault, job: Option<&'a JobId>) {
        let case = self.case;
        let own_value = || case.facts(fault.subject?).value(fault.fact.as_ref()?);
        let in_ranks = fault.symptoms_in_ranks.iter().copied();
        let symptoms = fault.symptoms.iter().chain(in_ranks).cloned().collect();
        let setting = fault.subject.zip(fault.fact.as_ref());
        let setting = setting.filter(|(_, key)| key.name_in(Family::Variable).is_some());
        let fix = match setting.and_then(|(rank, key)| file_that_sets(case.fact(rank, key))) {
            Some(file) => format!("{} The setting is in {file}.", fault.fix),
            None => fault.fix,
        };
        let ranks_on_its_devices = ranks_on(case, fault.subject, &fault.devices);
        let counting = self.ledger.hit(Hit {
            subject: fault.subject,
            job: job.or_else(|| case.job_of(fault.subject?)),
            severity: fault.severity,
            fact: fault.fact.clone(),
            value: fault
                .found
                .map(Into::into)
                .or_else(|| own_value().map(Into::into)),
            testimony: Testimony::Rule(Box::new(Charge {
                rule: rule.id,
                scope: rule.scope(),
                why: rule.why,
                blame: fault
                    .unit
                    .map_or(rule.blame, |unit| rule.blame.within(unit)),
                symptoms,
                message: fault.message,
                expected: fault.expected,
                fix,
                verify: fault.verify,
                sign: fault.sign,
                remedy: fault.remedy,
                ranks_on_its_devices,
                ranks: fault.ranks,
                with_golden: false,
            })),
            ignored: None,
        });
        let Some(subject) = fault.subject else { return };

        let severity = counting.map_or(Severity::Info, |_| fault.severity);
        if let Some((rank, key)) = setting
            && severity > Severity::Info
        {
            self.explanations.reject(rank, key);
        }
        for (index, key) in fault.devices {
            self.ledger
                .mark_device(subject.with(Part::Device(index)), key, severity);
        }
        if let Some((hit, key)) = counting.zip(fault.fact)
            && fault.absorbs_golden
        {
            self.explanations.absorb_golden(subject, key, hit);
        }
        for key in &fault.symptoms {
            self.explanations.add_symptom(subject, key);
        }
        for key in fault.symptoms_in_ranks {
            for rank in case.rank_sets_on(subject).iter().flat_map(|set| &set.ranks) {
                self.explanations.add_symptom(*rank, key);
            }
        }
    }
}

/// The ranks that hold any of these devices of a host.
fn ranks_on(case: &Case, host: Option<Subject>, devices: &[(usize, &Key)]) -> Vec<Subject> {
    let Some(host) = host.filter(|_| !devices.is_empty()) else {
        return Vec::new();
    };
    let is_named = |id| {
        devices
            .iter()
            .any(|(index, _)| case.node(host).devices[*index].id == id)
    };
    let ranks = case.rank_sets_on(host).iter().flat_map(|set| &set.ranks);
    let holds_one = |rank: &Subject| case.fact(*rank, DEVICES_USED).items().any(is_named);
    ranks.copied().filter(holds_one).collect()
}

/// Unsetting a variable does not undo a line of `nccl.conf`.
fn file_that_sets(variable: &Fact) -> Option<&str> {
    variable.value()?;
    Some(variable.origin()).filter(|origin| origin.ends_with("nccl.conf"))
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
