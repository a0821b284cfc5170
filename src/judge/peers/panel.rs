//! How one fact is compared within a group, for hosts and for ranks alike.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::sides::Sides;
use crate::judge::case::Case;
use crate::judge::explanations::Explanations;
use crate::judge::golden::Standing;
use crate::judge::ledger::{Gap, Ledger, Majority, Testimony};
use crate::judge::subject::Subject;
use crate::model::check::PEERS;

use crate::model::catalog::{self, Compare, Row, workload};
use crate::model::spelling::Meaning;
use crate::model::{Facts, Family, Key, Severity, Tally, Usual, secrets};

/// The case, and what the earlier witnesses said of it.
pub struct Panel<'p, 'a> {
    pub case: &'a Case<'a>,
    pub explanations: &'p Explanations,
    pub standing: &'p Standing<'p>,
}

/// The fact that a group is compared on.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub key: &'a Key,
    pub row: Row,
}

/// A member that differs, and what it differs from.
pub struct Outlier<'a> {
    pub subject: Subject,
    pub majority: Option<Majority<'a>>,
}

impl<'a> Panel<'_, 'a> {
    /// The keys on which any of `members` differs from the first, and those that the first masks.
    /// The many facts on which all agree cost nothing more.
    pub fn keys_worth_comparing(&self, members: &[Subject]) -> BTreeSet<&'a Key> {
        let mut keys = BTreeSet::new();
        let first = self.case.facts(members[0]);
        let mut identities = HashSet::new();
        for member in members {
            let facts = self.case.facts(*member);
            if identities.insert(facts.identity()) {
                keys.extend(facts.differing_keys(first));
            }
        }
        let masked = first
            .iter()
            .filter(|(_, fact)| fact.value().is_some_and(secrets::is_masked));
        keys.extend(masked.map(|(key, _)| key));
        keys
    }

    /// The members that know the fact. Where any does, each of the others is incomplete.
    pub fn knowing(&self, members: &[Subject], key: &Key, ledger: &mut Ledger) -> Vec<Subject> {
        let (knowing, unknowing): (Vec<Subject>, Vec<Subject>) = members
            .iter()
            .partition(|member| self.case.fact(**member, key).is_known());
        if !knowing.is_empty() {
            for member in unknowing {
                // An idle GPU without persistence mode never states this, however healthy it is.
                if self.case.fact(member, key).origin() == Facts::UNINITIALISED {
                    let reason = format!(
                        "{key}: {}, as when it is idle without persistence mode",
                        Facts::UNINITIALISED
                    );
                    ledger.not_checked(PEERS, reason, Some(member));
                } else {
                    ledger.gap(PEERS, member, key, Gap::Unknown);
                }
            }
        }
        knowing
    }

    /// Leaves out the members whose value a rule has already explained.
    pub fn unexplained(&self, members: &[Subject], key: &Key) -> Vec<Subject> {
        let is_explained = |member: &Subject| self.explanations.is_symptom(*member, key);
        members
            .iter()
            .copied()
            .filter(|it| !is_explained(it))
            .collect()
    }

    /// A prediction is never compared with an observation, nor a fact across its `causes`.
    pub fn comparable(&self, members: &[Subject], key: &Key, causes: &[&Key]) -> Vec<Vec<Subject>> {
        // Where loaders show what every rank has set in code, a rank without such a variable has not set it.
        let shows_late_variables =
            |member: &Subject| self.case.facts(*member).lists(workload::COLLECTED_LATE_ENV);
        let is_variable = key.name_in(Family::Variable).is_some();
        let are_seen_alike = is_variable && members.iter().all(shows_late_variables);
        let mut sets: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
        for member in members {
            let is_predicted = !are_seen_alike && self.case.fact(*member, key).is_predicted();
            let causes: Vec<Option<&str>> = causes
                .iter()
                .map(|cause| self.value_of_cause(*member, cause))
                .collect();
            // A loader knows more of a rank than its launcher does.
            let is_by_loader = is_variable && is_predicted && shows_late_variables(member);
            sets.entry((is_predicted, is_by_loader, causes))
                .or_default()
                .push(*member);
        }
        sets.into_values().collect()
    }

    /// A rank's fact may follow one of its host.
    fn value_of_cause(&self, member: Subject, cause: &Key) -> Option<&'a str> {
        let own = self.case.facts(member);
        let holder = if own.lists(cause) {
            member
        } else {
            member.host()
        };
        let may_explain = self.case.narrowing.lets_explain(cause)
            || catalog::compare(holder.scope(), cause) == Compare::Never;
        self.case.facts(holder).value(cause).filter(|_| may_explain)
    }

    /// Members that fail their golden or a rule have no vote. Nor have canaries, on which the fact is
    /// ignored, unless they are all that is left.
    pub fn voters(&self, members: &[Subject], key: &Key) -> Vec<Subject> {
        let fails =
            |member| self.standing.fails(member, key) || self.explanations.is_rejected(member, key);
        let passing = members.iter().filter(|it| !fails(**it));
        let (canaries, others): (Vec<Subject>, Vec<Subject>) =
            passing.partition(|member| self.case.ignores(PEERS, **member, key));
        if others.is_empty() { canaries } else { others }
    }

    /// The members that differ from the majority. In a tie that is all of them, unless `tiebreak`
    /// is the value of a side.
    pub fn outliers(
        &self,
        members: &[Subject],
        question: Question,
        tiebreak: Option<&Meaning<'a>>,
    ) -> Vec<Outlier<'a>> {
        let Question { key, row } = question;
        let sides = Sides::of(self.case, members, key);
        if !sides.differ() || sides.differ_by_nature(row.compare) {
            return Vec::new();
        }
        let votes = Sides::of(self.case, &self.voters(members, key), key);
        let by_tiebreak = || votes.iter().find(|(meaning, _)| Some(*meaning) == tiebreak);
        let usual = votes.largest().or_else(by_tiebreak);
        let majority = usual.map(|(meaning, side)| Majority {
            value: meaning.as_ref().and(self.case.facts(side[0]).value(key)),
            size: side.len(),
        });
        let mut outliers = Vec::new();
        for (meaning, side) in sides.iter() {
            let is_usual = usual.is_some_and(|(usual, _)| usual == meaning);
            for subject in side.iter().copied() {
                if !is_usual || self.standing.fails(subject, key) {
                    outliers.push(Outlier { subject, majority });
                }
            }
        }
        outliers
    }

    pub fn severity(&self, member: Subject, question: Question) -> Severity {
        let Question { key, row } = question;
        if matches!(row.compare, Compare::MustMatch | Compare::WithinSlice) {
            return Severity::Error;
        }
        if self.case.node(member).leaves_to_its_cloud(&row) {
            return Severity::Info;
        }
        // A vendor's floor says what can work, not that a team means its nodes to differ.
        let has_own_test = self
            .case
            .golden(member)
            .is_some_and(|golden| golden.has_own_test(member.scope(), key));
        let is_tested = self
            .standing
            .expected(member)
            .is_some_and(|it| it.contains_key(key));
        // Where the golden fails, its own severity stands.
        if self.standing.fails(member, key) || (has_own_test && is_tested) {
            Severity::Info
        } else {
            Severity::Warning
        }
    }

    pub fn blame(&self, outliers: Vec<Outlier<'a>>, question: Question, ledger: &mut Ledger<'a>) {
        for Outlier { subject, majority } in outliers {
            let severity = self.severity(subject, question);
            let testimony = Testimony::Peers {
                majority,
                by_place: false,
            };
            ledger.hit_fact(subject, question.key, severity, testimony);
        }
    }

    /// Members that show the same masked value may still differ behind the mask.
    pub fn note_masks(&self, members: &[Subject], key: &Key, ledger: &mut Ledger) {
        let is_masked = |it: &Subject| {
            self.case
                .facts(*it)
                .value(key)
                .is_some_and(secrets::is_masked)
        };
        let masked: Vec<Subject> = members.iter().copied().filter(is_masked).collect();
        let sides = Sides::of(self.case, &masked, key);
        for (_, side) in sides.iter().filter(|(_, side)| side.len() > 1) {
            for member in side {
                let reason = format!("the masked part of {key} was not compared");
                ledger.not_checked(PEERS, reason, Some(*member));
            }
        }
    }

    /// `members` were compared in several sets. Where no finding will point at the reason for that,
    /// their difference must not pass in silence.
    pub fn note_kept_apart(
        &self,
        members: &[Subject],
        question: Question,
        causes: &[&Key],
        ledger: &mut Ledger,
    ) {
        let key = question.key;
        let sides = Sides::of(self.case, members, key);
        if !sides.differ() {
            return;
        }
        let shared_reason = self.why_kept_apart(members, question, causes);
        for member in sides.smallest() {
            let ignored = causes
                .iter()
                .find(|cause| self.case.ignores(PEERS, *member, cause));
            let narrowing = self.case.narrowing;
            let is_judged = narrowing.has_fact(PEERS, member.scope(), key);
            let excepted = causes
                .iter()
                .find(|cause| is_judged && narrowing.excepts(cause));
            let own_reason = ignored
                .or(excepted)
                .map(|cause| format!("it follows {cause}, which is ignored"));
            if let Some(why) = own_reason.as_ref().or(shared_reason.as_ref()) {
                let reason = format!("{key} differs, and was not compared: {why}");
                ledger.not_checked(PEERS, reason, Some(*member));
            }
        }
    }

    fn why_kept_apart(
        &self,
        members: &[Subject],
        question: Question,
        causes: &[&Key],
    ) -> Option<String> {
        let Question { key, row } = question;
        let is_predicted = |member: &&Subject| self.case.fact(**member, key).is_predicted();
        if let Some(predicted) = members.iter().find(is_predicted) {
            if predicted.is_process() && key.name_in(Family::Variable).is_some() {
                return Some(
                    "some ranks show it only through their launcher or their loader".into(),
                );
            }
            if row.compare == Compare::MustMatch {
                return Some("some ranks have not loaded it yet".into());
            }
        }
        let scope = members[0].scope();
        let differs_unnoticed = |cause: &&&Key| {
            let row = catalog::fixed_row(scope, cause);
            row.is_some_and(|row| row.compare == Compare::Never)
                && Sides::of(self.case, members, cause).differ()
        };
        let cause = causes.iter().find(differs_unnoticed)?;
        Some(format!("it follows {cause}, which differs too"))
    }

    /// None where all `group_size` members know the fact and agree on it.
    pub fn tally(
        &self,
        knowing: &[Subject],
        group_size: usize,
        question: Question,
    ) -> Option<Tally> {
        let key = question.key;
        let sides = Sides::of(self.case, knowing, key);
        if knowing.is_empty() || (!sides.differ() && knowing.len() == group_size) {
            return None;
        }
        let mut voters = self.voters(knowing, key);
        if voters.is_empty() {
            voters = knowing.to_vec();
        }
        let is_observed = |voter: &Subject| !self.case.fact(*voter, key).is_predicted();
        if voters.iter().any(is_observed) {
            voters.retain(is_observed);
        }
        let poll = Sides::of(self.case, &voters, key);
        let (usual, agreeing) = match poll.largest() {
            Some((None, _)) => (Usual::Absent, sides.with(&None).len()),
            Some((meaning, side)) => {
                let value = self.case.facts(side[0]).value(key).unwrap_or_default();
                (Usual::Value(value.into()), sides.with(meaning).len())
            }
            None => (Usual::Divided, 0),
        };
        Some(Tally {
            usual,
            agreeing,
            compared: knowing.len(),
        })
    }
}
