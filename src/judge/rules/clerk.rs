//! Writes the rules' answers into the ledger.

use super::fault::{Fault, Stop};
use super::hearing::Answer;
use super::rule::Rule;
use crate::judge::case::Case;
use crate::judge::explanations::Explanations;
use crate::judge::ledger::{Charge, Gap, Hit, Ledger, Testimony};
use crate::judge::subject::{Part, Subject};
use crate::model::catalog::workload::DEVICES_USED;
use crate::model::{Fact, Family, JobId, Key, Severity};

pub struct Clerk<'c, 'a> {
    case: &'a Case<'a>,
    ledger: &'c mut Ledger<'a>,
    explanations: Explanations,
}

impl<'c, 'a> Clerk<'c, 'a> {
    pub fn new(case: &'a Case<'a>, ledger: &'c mut Ledger<'a>) -> Self {
        Self {
            case,
            ledger,
            explanations: Explanations::default(),
        }
    }

    pub fn into_explanations(self) -> Explanations {
        self.explanations
    }

    pub fn record(&mut self, rule: &Rule, answer: Answer<'a>) {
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
            fault.subject = fault.subject.or(answer.examined);
            self.record_fault(rule, fault, answer.job);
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
