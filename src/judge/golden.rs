//! The golden witness: is it what was qualified?

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::case::{Case, RankSet};
use super::check::GOLDEN;
use super::explanations::Explanations;
use super::ledger::{Gap, Ledger, Testimony};
use super::subject::Subject;
use super::value;
use crate::golden::{Block, Expectation, Golden, SHIPPED};
use crate::model::{Expected, Key, Scope, Version, secrets};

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
    };
    for host in case.hosts() {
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
            by_key.insert(&part.key, Authored { part, is_shipped });
        }
    }
    let in_words = by_key
        .iter()
        .map(|(key, expectation)| ((*key).clone(), expectation.part.test.to_string()))
        .collect();
    InForce {
        expectations: by_key.into_values().collect(),
        in_words: Arc::new(in_words),
    }
}

fn has_range(expectation: &Expectation) -> bool {
    expectation.test.min.is_some() || expectation.test.below.is_some()
}

/// Whether any of these tests may come out differently for the ranks of one workload.
fn tells_ranks_apart<'t>(mut tests: impl Iterator<Item = &'t Expectation>, set: &RankSet) -> bool {
    !set.varying.is_empty() && tests.any(|test| set.may_vary(&test.key))
}

impl<'a> Witness<'_, 'a> {
    fn go_without_golden(&mut self, host: Subject, require_golden: bool) {
        let machine_type = self.case.node(host).machine_type.as_deref();
        let machine_type = machine_type.unwrap_or("a node of unknown type");
        let lack = format!("there is no golden for {machine_type}");
        let reason = format!("{lack}; peers and rules still judge it");
        self.ledger.not_checked(GOLDEN, reason, Some(host));
        if require_golden {
            let reason = format!("{lack}, and --require-golden asks for one");
            self.ledger.leave_incomplete(host, reason);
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
        let holding: Vec<bool> = blocks(golden)
            .map(|block| self.holds(block, subject))
            .collect();
        let in_force = self
            .settled
            .entry((std::ptr::from_ref(golden), subject.scope(), holding))
            .or_insert_with_key(|(_, scope, holding)| Rc::new(settle(golden, *scope, holding)))
            .clone();
        for expectation in &in_force.expectations {
            self.test(subject, *expectation);
        }
        let expected = in_force.in_words.clone();
        self.standing.expected.insert(subject, expected.clone());
        expected
    }

    /// A condition on workloads holds for a host if it holds for any rank there.
    fn holds(&mut self, block: Authored<&Block>, subject: Subject) -> bool {
        let has_scope = |tests: &[Expectation], scope| tests.iter().any(|test| test.scope == scope);
        let conditions = &block.part.conditions;
        if !has_scope(&block.part.expectations, subject.scope()) {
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
        let mut incomparable = None;
        for condition in &block.part.conditions {
            let side = match condition.scope {
                Scope::Host => subject.host(),
                _ => subject,
            };
            let key = &condition.key;
            // A shipped golden must not hold every job with process titles at unknown.
            let fact = if block.is_shipped {
                self.case.fact(side, key)
            } else {
                self.case.facts(side).get(key)
            };
            let passes = condition.test.passes(fact);
            if has_range(condition) {
                if let Some(wanted) = value::misfit(side, key, fact) {
                    gaps.push((side, key, Gap::Unparsable(wanted)));
                    continue;
                }
                let has_no_number = |text| text != "unlimited" && Version::parse(text).is_none();
                if passes == Some(false) && fact.value().is_some_and(has_no_number) {
                    incomparable = Some(key);
                    continue;
                }
            }
            match passes {
                Some(true) => {}
                Some(false) => return false,
                None => gaps.push((side, key, Gap::Unknown)),
            }
        }
        // A text such as an image's tag `latest` is no error, but no range can place it.
        if let Some(key) = incomparable {
            let reason = format!("{key} is not a version, so a [[when]] on its range was left out");
            self.ledger.not_checked(GOLDEN, reason, Some(subject));
            return false;
        }
        for (side, key, gap) in &gaps {
            self.is_clean = false;
            self.ledger.gap(GOLDEN, *side, key, *gap);
        }
        gaps.is_empty()
    }

    fn test(&mut self, subject: Subject, authored: Authored<&'a Expectation>) {
        let Expectation { key, test, .. } = authored.part;
        if has_range(authored.part) && !self.ledger.require_fit(GOLDEN, subject, key) {
            self.is_clean = false;
        }
        let fact = self.case.facts(subject).get(key);
        let passes_if_unset = || test.passes(self.case.fact(subject, key)) == Some(true);
        match test.passes(fact) {
            Some(true) => {
                let reads_the_value = !test.one_of.is_empty() || test.matches.is_some();
                if reads_the_value && fact.value().is_some_and(secrets::is_masked) {
                    let reason = format!("the masked part of {key} was not tested");
                    self.ledger.not_checked(GOLDEN, reason, Some(subject));
                }
            }
            None if authored.is_shipped && passes_if_unset() => {}
            None => {
                self.is_clean = false;
                self.ledger.gap(GOLDEN, subject, key, Gap::Unknown);
            }
            Some(false) => self.fail(subject, authored.part),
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
