//! `--only`, `--except` and `--scope`: the checks that a run is narrowed to.

use wildmatch::WildMatch;

use super::{check_ids, rules};
use crate::model::catalog::named;
use crate::model::check::{self, WITNESSES};
use crate::model::{Family, Key, ReadPlan, Scope, catalog, text};

const SCOPES: [Scope; 2] = [Scope::Host, Scope::Workload];

/// Names fact keys, rule ids or witnesses, where `*` stands for any text and `?` for one character.
#[derive(Clone, Debug)]
pub struct CheckGlob {
    written: String,
    glob: WildMatch,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NamesNothing(String);

impl CheckGlob {
    /// One that names nothing is refused, since a gate on it would always pass.
    pub fn parse(written: &str) -> Result<Self, NamesNothing> {
        let written = written.trim();
        let member = catalog::family_key(written);
        let parsed = Self {
            written: written.into(),
            glob: WildMatch::new(&named::identity(member.as_deref().unwrap_or(written))),
        };
        let is_in_a_family = match written.split_once(['*', '?']) {
            Some((start, _)) => Family::of(start).is_some(),
            None => member.is_some(),
        };
        let mut names = check_ids().into_iter().chain(fixed_keys());
        if is_in_a_family || names.any(|name| parsed.matches(name)) {
            return Ok(parsed);
        }
        Err(NamesNothing(match text::nearest(written, check_ids()) {
            Some(id) => format!("it names no fact or rule; did you mean {id:?}?"),
            None if written.contains(['*', '?', '-']) && Family::of(written).is_none() => {
                "it names no fact or rule; `goldiff reference facts` and `goldiff reference rules` list them".into()
            }
            None => catalog::why_no_fact(written, &SCOPES),
        }))
    }

    pub fn as_str(&self) -> &str {
        &self.written
    }

    pub fn has_wildcard(&self) -> bool {
        text::is_glob(&self.written)
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        self.glob.matches(&named::identity(name))
    }

    /// The facts of a scope that it names, as far as they can be listed.
    pub(super) fn keys(&self, scope: Scope) -> Vec<Key> {
        let named = catalog::named_rows(scope).map(|(key, _)| (*key).clone());
        let mut keys: Vec<Key> = named.filter(|key| self.matches(key)).collect();
        keys.extend(catalog::canonical(scope, &self.written).filter(|_| !self.has_wildcard()));
        keys.dedup();
        keys
    }

    fn family(&self) -> Option<Family> {
        Family::of(&self.written).map(|(family, _)| family)
    }

    fn has_family_in(&self, scope: Scope) -> bool {
        self.family()
            .is_some_and(|it| catalog::families(scope).contains(&it))
    }

    /// Packages, files and the like are read only by their whole names.
    fn matches_nothing_that_is_read(&self, plan: &ReadPlan) -> bool {
        let is_read_by_name = self.family().is_some_and(|it| named::READ.contains(&it));
        is_read_by_name && self.has_wildcard() && !plan.keys().any(|key| self.matches(key))
    }

    fn names_only_rules_of_why(&self) -> bool {
        let mut named = rules::all().filter(|rule| self.matches(rule.id)).peekable();
        named.peek().is_some() && named.all(|rule| rules::needs_inquiry(rule.id))
    }
}

fn fixed_keys<'a>() -> impl Iterator<Item = &'a str> {
    let rows = SCOPES.into_iter().flat_map(catalog::fixed_rows);
    rows.map(|(key, _)| key.as_str())
}

#[derive(Clone, Debug, Default)]
pub struct Narrowing {
    pub only: Vec<CheckGlob>,
    pub except: Vec<CheckGlob>,
    pub scope: Option<Scope>,
}

#[derive(Debug, thiserror::Error)]
pub enum JudgesNothing {
    #[error("--only {0} judges nothing in an audit, which samples no rank; run `goldiff why JOB`")]
    NoInquiry(String),
    #[error("--only {0} judges nothing without a baseline; add --since or --baseline")]
    NoBaseline(String),
    #[error(
        "--only {0} matches no fact that is read; write the whole name, or name the facts in a golden"
    )]
    NotRead(String),
    #[error("--only {0} judges nothing that --scope and --except leave; drop one of them")]
    LeftOut(String),
}

impl Narrowing {
    /// Refuses an `--only` that could only pass. `plan` has the facts that the goldens name.
    pub fn check(
        &self,
        plan: &ReadPlan,
        has_baseline: bool,
        may_inquire: bool,
    ) -> Result<(), JudgesNothing> {
        for glob in &self.only {
            let written = glob.written.clone();
            if glob.matches_nothing_that_is_read(plan) {
                return Err(JudgesNothing::NotRead(written));
            }
            if !may_inquire && glob.names_only_rules_of_why() {
                return Err(JudgesNothing::NoInquiry(written));
            }
            if self.leaves_something_of(glob, has_baseline) {
                continue;
            }
            return Err(if self.leaves(glob, check::BASELINE) {
                JudgesNothing::NoBaseline(written)
            } else {
                JudgesNothing::LeftOut(written)
            });
        }
        Ok(())
    }

    /// Whether the glob names it, and the other flags do not take it away again.
    fn leaves(&self, glob: &CheckGlob, name: &str) -> bool {
        glob.matches(name) && self.admits(&[name])
    }

    fn leaves_something_of(&self, glob: &CheckGlob, has_baseline: bool) -> bool {
        let is_a_witness_left = |witness: &str| {
            (has_baseline || witness != check::BASELINE) && self.leaves(glob, witness)
        };
        let is_a_rule_left = |rule: &rules::Rule| {
            let is_in_scope = self.has_scope(rule.scope())
                || (self.has_scope(Scope::Workload) && rule.examines_workloads());
            is_in_scope && self.leaves(glob, rule.id)
        };
        let is_a_fact_left = |scope: Scope| {
            let has_its_family = glob.has_family_in(scope) && self.admits(&[&glob.written]);
            let has_a_key = glob.keys(scope).iter().any(|key| self.leaves(glob, key));
            self.has_scope(scope) && (has_its_family || has_a_key)
        };
        WITNESSES.into_iter().any(is_a_witness_left)
            || rules::all().any(is_a_rule_left)
            || SCOPES.into_iter().any(is_a_fact_left)
    }

    /// Whether `--only` asks for this witness or fact with no wildcard.
    pub(super) fn names_in_full(&self, name: &str) -> bool {
        self.only
            .iter()
            .any(|glob| !glob.has_wildcard() && glob.matches(name))
    }

    pub(super) fn excepts(&self, key: &str) -> bool {
        self.except.iter().any(|glob| glob.matches(key))
    }

    /// Whether it is not left out by any of these names of it.
    fn admits(&self, names: &[&str]) -> bool {
        let names_it = |glob: &CheckGlob| names.iter().any(|name| glob.matches(name));
        (self.only.is_empty() || self.only.iter().any(names_it))
            && !self.except.iter().any(names_it)
    }

    pub(super) fn has_scope(&self, scope: Scope) -> bool {
        self.scope
            .is_none_or(|only| (only == Scope::Host) == (scope == Scope::Host))
    }

    /// Whether a host is judged for all that could be wrong with it, but for what `--except` names.
    pub(super) fn judges_whole_hosts(&self) -> bool {
        self.only.is_empty() && self.has_scope(Scope::Host)
    }

    /// A rule is about more than one fact, so only its id chooses it.
    pub(super) fn has_rule(&self, id: &str) -> bool {
        self.admits(&[id])
    }

    /// Whether the golden, the peers or the baseline may speak of this fact.
    pub(super) fn has_fact(&self, witness: &str, scope: Scope, key: &str) -> bool {
        self.has_scope(scope) && self.admits(&[witness, key])
    }

    /// Whether a difference in this fact excuses those that follow from it. Under `--only` it would
    /// hide them, and go unreported itself.
    pub(super) fn lets_explain(&self, cause: &str) -> bool {
        let is_judged =
            |glob: &CheckGlob| glob.matches(cause) || WITNESSES.iter().any(|it| glob.matches(it));
        self.only.is_empty() || self.only.iter().any(is_judged)
    }

    /// Whether `--only` leaves nothing but facts that it names.
    pub(super) fn has_only_facts(&self) -> bool {
        !self.only.is_empty() && !check_ids().into_iter().any(|id| self.admits(&[id]))
    }

    /// Whether anything is judged that a workload could fail.
    pub(super) fn reaches_workloads(&self) -> bool {
        let is_of_workloads = |glob: &CheckGlob| {
            !glob.keys(Scope::Workload).is_empty()
                || glob.has_family_in(Scope::Workload)
                || WITNESSES.iter().any(|it| glob.matches(it))
                || rules::all().any(|rule| rule.examines_workloads() && glob.matches(rule.id))
        };
        self.has_scope(Scope::Workload)
            && (self.only.is_empty() || self.only.iter().any(is_of_workloads))
    }

    /// `only driver.version`. None for a run that judges everything.
    pub(super) fn in_words(&self) -> Option<String> {
        let listed = |words: &str, globs: &[CheckGlob]| {
            let names = text::some_of(globs.iter().map(CheckGlob::as_str));
            (!globs.is_empty()).then(|| format!("{words} {names}"))
        };
        let parts = [
            self.scope.map(|scope| format!("only {}s", scope.name())),
            listed("only", &self.only),
            listed("all but", &self.except),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join(", and "))
    }
}
