//! The golden witness: is it what was qualified?

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::case::{Case, RankSet};
use super::conditions;
use super::explanations::Explanations;
use super::installer::Installed;
use super::ledger::{Gap, Ledger, Testimony};
use super::lone_runs::LoneRun;
use super::subject::{Part, Subject};
use super::value;
use crate::golden::{Block, Expectation, Golden, SHIPPED};
use crate::model::catalog::named;
use crate::model::check::GOLDEN;
use crate::model::{Expected, Facts, Key, Scope, Version, roll_up, secrets};

const IDLE_JOB: &str = "no process of the job uses an accelerator yet, so the settings that its launcher adds are not known";
const PRESUMED_ALONE: &str =
    "no variable shows that the job's pods meet each other, so each is judged as a job on one node";

/// How each subject stands with its golden.
#[derive(Default)]
pub struct Standing<'a> {
    expected: HashMap<Subject, Expected>,
    failures: HashMap<Subject, Vec<&'a Key>>,
}

impl Standing<'_> {
    pub fn expected(&self, subject: Subject) -> Option<&Expected> {
        self.expected.get(&subject)
    }

    pub fn fails(&self, subject: Subject, key: &Key) -> bool {
        let failures = self.failures.get(&subject);
        failures.is_some_and(|failures| failures.contains(&key))
    }
}

/// A block or an expectation, and whether it ships with goldiff.
#[derive(Clone, Copy)]
struct Authored<T> {
    part: T,
    is_shipped: bool,
}

/// What applies once the conditions are settled: later blocks have replaced earlier ones, key by key.
struct InForce<'a> {
    expectations: Vec<Authored<&'a Expectation>>,
    in_words: Expected,
}

struct Witness<'w, 'a> {
    case: &'a Case<'a>,
    explanations: &'w Explanations,
    ledger: &'w mut Ledger<'a>,
    standing: Standing<'a>,
    /// By golden, scope, and which of its blocks hold.
    settled: HashMap<(*const Golden, Scope, Vec<bool>), Rc<InForce<'a>>>,
    /// Whether the subject at hand has passed every test so far, and none was left undecided.
    is_clean: bool,
    /// The facts on which the subject fits a user's block whose conditions are unknown. It may be a
    /// canary, so no other block's test may fail it on those.
    in_doubt: Vec<Key>,
}

pub fn apply<'a>(
    case: &'a Case<'a>,
    explanations: &Explanations,
    require_golden: bool,
    ledger: &mut Ledger<'a>,
) -> Standing<'a> {
    let mut witness = Witness {
        case,
        explanations,
        ledger,
        standing: Standing::default(),
        settled: HashMap::new(),
        is_clean: true,
        in_doubt: Vec::new(),
    };
    for host in case.hosts() {
        witness.note_presumed_lone_runs(host);
        match case.golden(host) {
            Some(golden) if golden.checks_anything() => witness.judge_node(golden, host),
            _ => witness.go_without_golden(host, require_golden),
        }
    }
    witness.standing
}

fn blocks(golden: &Golden) -> impl Iterator<Item = Authored<&Block>> {
    golden.layers.iter().flat_map(|layer| {
        let is_shipped = layer.origin == SHIPPED;
        let blocks = layer.blocks.iter();
        blocks.map(move |part| Authored { part, is_shipped })
    })
}

fn settle<'a>(golden: &'a Golden, scope: Scope, holding: &[bool]) -> InForce<'a> {
    let mut by_key = BTreeMap::new();
    for (block, _) in blocks(golden).zip(holding).filter(|(_, holds)| **holds) {
        let expectations = block.part.expectations.iter();
        for part in expectations.filter(|expectation| expectation.scope == scope) {
            let is_shipped = block.is_shipped;
            by_key.insert(named::identity(&part.key), Authored { part, is_shipped });
        }
    }
    let in_words = by_key
        .values()
        .map(|expectation| {
            (
                expectation.part.key.clone(),
                expectation.part.test.to_string(),
            )
        })
        .collect();
    InForce {
        expectations: by_key.into_values().collect(),
        in_words: Arc::new(in_words),
    }
}

/// Whether any of these tests may come out differently for the ranks of one workload.
fn tells_ranks_apart<'t>(mut tests: impl Iterator<Item = &'t Expectation>, set: &RankSet) -> bool {
    !set.varying.is_empty() && tests.any(|test| set.may_vary(&test.key))
}

impl<'a> Witness<'_, 'a> {
    fn note_presumed_lone_runs(&mut self, host: Subject) {
        let case = self.case;
        let mut sets = case.rank_sets_on(host).iter();
        if sets.any(|set| case.lone_run(set.first()) == Some(LoneRun::Presumed)) {
            self.ledger
                .not_checked(GOLDEN, PRESUMED_ALONE.into(), Some(host));
        }
    }

    fn go_without_golden(&mut self, host: Subject, require_golden: bool) {
        let machine_type = self.case.node(host).machine_type.as_deref();
        let machine_type = machine_type.unwrap_or("a node of unknown type");
        let lack = format!("there is no golden for {machine_type}");
        let reason = format!("{lack}; peers and rules still judge it");
        self.ledger.not_checked(GOLDEN, reason, Some(host));
        if require_golden {
            let reason = format!("{lack}, and --require-golden asks for one");
            self.ledger.leave_incomplete(host, reason);
        } else if self.case.narrowing.names_in_full(GOLDEN) {
            self.ledger.leave_incomplete(host, lack);
        }
    }

    fn judge_node(&mut self, golden: &'a Golden, host: Subject) {
        for key in golden.hidden_by_shipped() {
            let reason = format!(
                "the shipped golden's {key} lies over that of the \"*\" golden; set it in a golden for {}",
                golden.machine_type
            );
            self.ledger.not_checked(GOLDEN, reason, Some(host));
        }
        self.judge(golden, host);
        for set in self.case.rank_sets_on(host) {
            let expected = self.judge(golden, set.first());
            let tests = golden
                .blocks()
                .flat_map(|block| block.conditions.iter().chain(&block.expectations));
            let speaks_for_all = self.is_clean && !tells_ranks_apart(tests, set);
            for rank in &set.ranks[1..] {
                if speaks_for_all {
                    self.standing.expected.insert(*rank, expected.clone());
                } else {
                    self.judge(golden, *rank);
                }
            }
        }
    }

    fn judge(&mut self, golden: &'a Golden, subject: Subject) -> Expected {
        self.is_clean = true;
        self.in_doubt.clear();
        let holding: Vec<bool> = blocks(golden)
            .map(|block| self.holds(block, subject))
            .collect();
        let in_force = self
            .settled
            .entry((std::ptr::from_ref(golden), subject.scope(), holding))
            .or_insert_with_key(|(_, scope, holding)| Rc::new(settle(golden, *scope, holding)))
            .clone();
        for expectation in &in_force.expectations {
            if self.is_wanted(expectation.part) && !self.in_doubt.contains(&expectation.part.key) {
                self.test(subject, *expectation);
            }
        }
        if subject.scope() == Scope::Host {
            self.note_what_other_workloads_need(golden, subject, &in_force);
        }
        let expected = in_force.in_words.clone();
        self.standing.expected.insert(subject, expected.clone());
        expected
    }

    fn is_wanted(&self, expectation: &Expectation) -> bool {
        let narrowing = self.case.narrowing;
        narrowing.has_fact(GOLDEN, expectation.scope, &expectation.key)
    }

    /// A host may lack what the golden asks of it only under some workloads. Such a workload may come
    /// later, or run already in a namespace that was not listed, so the pass is not a plain one.
    fn note_what_other_workloads_need(
        &mut self,
        golden: &Golden,
        host: Subject,
        in_force: &InForce,
    ) {
        let case = self.case;
        let passes = |test: &Expectation| test.test.passes(case.facts(host).get(&test.key));
        let is_of_host = |test: &&Expectation| test.scope == Scope::Host;
        for block in golden.blocks() {
            let waits_for_a_workload = !block.conditions.iter().all(|test| is_of_host(&test));
            let mut of_host = block.conditions.iter().filter(is_of_host);
            if !waits_for_a_workload || !of_host.all(|test| passes(test) == Some(true)) {
                continue;
            }
            for expectation in block.expectations.iter().filter(is_of_host) {
                let Expectation { key, test, .. } = expectation;
                let is_said_elsewhere =
                    in_force.in_words.contains_key(key) || self.explanations.is_symptom(host, key);
                if passes(expectation) == Some(false)
                    && !is_said_elsewhere
                    && self.is_wanted(expectation)
                {
                    let reason = format!(
                        "{key} is not {test}, which the golden asks only under some jobs, and no such job was seen on the node"
                    );
                    self.ledger.not_checked(GOLDEN, reason, Some(host));
                }
            }
        }
    }

    /// A condition on workloads holds for a host if it holds for any rank there.
    fn holds(&mut self, block: Authored<&Block>, subject: Subject) -> bool {
        let has_scope = |tests: &[Expectation], scope| tests.iter().any(|test| test.scope == scope);
        let conditions = &block.part.conditions;
        let mut expectations = block.part.expectations.iter();
        if !expectations.any(|it| it.scope == subject.scope() && self.is_wanted(it)) {
            return false;
        }
        if subject.scope() == Scope::Workload || !has_scope(conditions, Scope::Workload) {
            return self.conditions_pass(block, subject);
        }
        let sets = self.case.rank_sets_on(subject).iter();
        let mut ranks = sets.flat_map(|set| {
            if tells_ranks_apart(conditions.iter(), set) {
                &set.ranks[..]
            } else {
                &set.ranks[..1]
            }
        });
        ranks.any(|rank| self.conditions_pass(block, *rank))
    }

    fn conditions_pass(&mut self, block: Authored<&Block>, subject: Subject) -> bool {
        let mut gaps = Vec::new();
        // Why the block can be neither applied nor ruled out, although nothing is unknown.
        let mut left_out = None;
        for condition in &block.part.conditions {
            let side = match condition.scope {
                Scope::Host => subject.host(),
                _ => subject,
            };
            let key = &condition.key;
            let fact = if block.is_shipped {
                conditions::for_shipped_golden(self.case, subject, side, key)
            } else {
                Some(conditions::for_own_golden(self.case, side, key))
            };
            let Some(fact) = fact else {
                left_out = Some(Installed::UNCERTAIN.into());
                continue;
            };
            let passes = condition.test.passes(&fact);
            if condition.test.has_range() {
                if let Some(wanted) = value::misfit(side, key, &fact) {
                    gaps.push((side, key, Gap::Unparsable(wanted)));
                    continue;
                }
                // A text such as an image's tag `latest` is no error, but no range can place it.
                let has_no_number = |text| text != "unlimited" && Version::parse(text).is_none();
                if passes == Some(false) && fact.value().is_some_and(has_no_number) {
                    left_out = Some(format!(
                        "{key} is not a version, so a [[when]] on its range was left out"
                    ));
                    continue;
                }
                if let Some(bound) = condition.test.undecided_bound(&fact) {
                    left_out = Some(format!(
                        "{key} has fewer parts than {bound}, so a [[when]] on its range was left out"
                    ));
                }
            }
            match passes {
                Some(true) => {}
                Some(false) => return false,
                None if block.is_shipped && self.awaits_launcher(side, key) => {
                    left_out = Some(IDLE_JOB.into());
                }
                None => gaps.push((side, key, Gap::Unknown)),
            }
        }
        if let Some(reason) = left_out {
            self.ledger.not_checked(GOLDEN, reason, Some(subject));
            return false;
        }
        for (side, key, gap) in &gaps {
            self.is_clean = false;
            self.ledger.gap(GOLDEN, *side, key, *gap);
        }
        if !gaps.is_empty() && !block.is_shipped {
            self.doubt(block.part, subject);
        }
        gaps.is_empty()
    }

    fn doubt(&mut self, block: &Block, subject: Subject) {
        for Expectation {
            scope, key, test, ..
        } in &block.expectations
        {
            let side = match scope {
                Scope::Host => subject.host(),
                _ => subject,
            };
            if test.passes(self.case.facts(side).get(key)) != Some(false) {
                self.in_doubt.push(key.clone());
            }
        }
    }

    /// Whether it is a variable of a pod that waits for work, as the workers of MPI and Ray do.
    fn awaits_launcher(&self, subject: Subject, key: &Key) -> bool {
        let reason = self.case.facts(subject).get(key).origin();
        reason == Facts::NOT_STARTED && self.case.is_in_idle_job(subject)
    }

    fn test(&mut self, subject: Subject, authored: Authored<&'a Expectation>) {
        let Expectation { key, test, .. } = authored.part;
        if test.has_range() && !self.ledger.require_fit(GOLDEN, subject, key) {
            self.is_clean = false;
        }
        let fact = self.case.facts(subject).get(key);
        let passes_if_unset = || test.passes(self.case.fact(subject, key)) == Some(true);
        match test.passes(fact) {
            Some(true) => {
                if test.compares_text() && fact.value().is_some_and(secrets::is_masked) {
                    let reason = format!("the masked part of {key} was not tested");
                    self.ledger.not_checked(GOLDEN, reason, Some(subject));
                }
                if let Some((bound, value)) = test.undecided_bound(fact).zip(fact.value()) {
                    let reason = format!(
                        "{key} is {value}, which has fewer parts than the bound {bound}, and so is not covered"
                    );
                    self.ledger.not_checked(GOLDEN, reason, Some(subject));
                }
            }
            None if authored.is_shipped && passes_if_unset() => {}
            None if authored.is_shipped && self.awaits_launcher(subject, key) => {
                self.ledger
                    .not_checked(GOLDEN, IDLE_JOB.into(), Some(subject));
            }
            None => {
                self.is_clean = false;
                self.ledger.gap(GOLDEN, subject, key, Gap::Unknown);
            }
            Some(false) if test.except_devices.is_some() => {
                self.test_each_device(subject, authored.part);
            }
            Some(false) => self.fail(subject, authored.part),
        }
    }

    /// The host's joined value has failed, but the devices behind that may all be excepted.
    fn test_each_device(&mut self, host: Subject, expectation: &'a Expectation) {
        let Expectation { key, test, .. } = expectation;
        let joined = self.case.fact(host, key);
        if !joined.items().any(|value| test.accepts(value)) {
            return self.fail(host, expectation);
        }
        let devices = &self.case.node(host).devices;
        let of_devices = roll_up::of_devices(devices.iter(), key, "");
        if of_devices.value() != joined.value() {
            let reason =
                format!("{key} is not {test} on some device, and the report does not say on which");
            return self.ledger.not_checked(GOLDEN, reason, Some(host));
        }
        let excepted = test.except_devices.as_ref();
        for (index, device) in devices.iter().enumerate() {
            let is_excepted = excepted.is_some_and(|names| names.is_match(&device.id));
            let value = device.facts.value(key);
            if !is_excepted && value.is_some_and(|value| !test.accepts(value)) {
                self.standing.failures.entry(host).or_default().push(key);
                self.fail(host.with(Part::Device(index)), expectation);
            }
        }
    }

    fn fail(&mut self, subject: Subject, expectation: &'a Expectation) {
        let Expectation { key, severity, .. } = expectation;
        self.is_clean = false;
        self.standing.failures.entry(subject).or_default().push(key);
        if let Some(hit) = self.explanations.hit_that_absorbs(subject, key) {
            self.ledger.join_golden(hit, *severity);
        } else {
            let testimony = Testimony::Golden(expectation);
            self.ledger.hit_fact(subject, key, *severity, testimony);
        }
    }
}
