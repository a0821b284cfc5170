//! The comparison of one fact among the ranks of one group.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use super::crowd::Hearing;
use super::marks::Marks;
use super::panel::{Outlier, Panel, Question};
use super::pattern::{Pattern, Sample};
use super::sides::Sides;
use super::{interfaces, local_ranks};
use crate::judge::ledger::{Ledger, Testimony};
use crate::judge::subject::Subject;
use crate::model::catalog::Compare;
use crate::model::check::PEERS;
use crate::model::spelling::{Meaning, meaning};
use crate::model::{Family, Severity, Tally, Usual, environment, roll_up};

pub struct RankFact<'r, 'p, 'a> {
    pub panel: &'r Panel<'p, 'a>,
    pub question: Question<'a>,
    pub hearing: &'r Hearing,
}

impl<'a> RankFact<'_, '_, 'a> {
    /// Blames the ranks that differ. Returns None where all know the fact and agree on it.
    pub fn compare(&self, ledger: &mut Ledger<'a>) -> Option<Tally> {
        let Question { key, row } = self.question;
        let panel = self.panel;
        let mut knowing = panel.knowing(&self.hearing.ranks, key, ledger);
        if row.compare == Compare::Roughly {
            knowing.retain(|rank| ledger.require_fit(PEERS, *rank, key));
        }
        panel.note_masks(&knowing, key, ledger);
        let mut tally = panel.tally(&knowing, self.hearing.ranks.len(), self.question)?;
        tally.compared += self.hearing.left_out;
        if tally.usual == Usual::Absent {
            tally.agreeing += self.hearing.left_out;
        }

        let ranks = panel.unexplained(&knowing, key);
        let sets = panel.comparable(&ranks, key, row.follows);
        if sets.len() > 1 {
            panel.note_kept_apart(&ranks, self.question, row.follows, ledger);
        }
        for set in sets {
            let differs_by_nature = self.compare_set(&set, ledger);
            if differs_by_nature {
                tally.usual = Usual::Divided;
                tally.agreeing = 0;
            }
        }
        Some(tally)
    }

    /// Returns whether the value follows the rank, so that no one value is the usual one.
    fn compare_set(&self, ranks: &[Subject], ledger: &mut Ledger<'a>) -> bool {
        let Question { key, row } = self.question;
        let case = self.panel.case;
        let may_differ = matches!(row.compare, Compare::Peers | Compare::Roughly);
        if !may_differ || !Sides::of(case, ranks, key).differ() {
            self.against_the_majority(ranks, None, false, ledger);
            return false;
        }
        let has_places = local_ranks::varies_inside_most(case, ranks, key);
        if self.against_a_pattern(ranks, has_places, ledger)
            || self.join_numbered_values(ranks)
            || self.hold_own_addresses(ranks)
        {
            return true;
        }
        if !has_places {
            self.against_the_majority(ranks, None, false, ledger);
            return false;
        }
        if Sides::of(case, ranks, key).differ_by_nature(row.compare) {
            return true;
        }
        // One workload has no other whose places could vouch for its own, so only its choice of
        // devices is taken on trust.
        let is_one_workload = ranks.iter().all(|rank| rank.whole() == ranks[0].whole());
        let name = key.name_in(Family::Variable);
        if is_one_workload && name.is_some_and(|name| environment::selector(name).is_none()) {
            let started_alike = local_ranks::started_alike(case, ranks);
            self.against_the_majority(&started_alike, None, false, ledger);
            return false;
        }
        for place in local_ranks::by_place(case, ranks, key) {
            self.against_the_majority(&place.ranks, place.tiebreak.as_ref(), true, ledger);
        }
        true
    }

    fn against_the_majority(
        &self,
        ranks: &[Subject],
        tiebreak: Option<&Meaning<'a>>,
        by_place: bool,
        ledger: &mut Ledger<'a>,
    ) {
        let key = self.question.key;
        let outliers = self.panel.outliers(ranks, self.question, tiebreak);
        let odd: Vec<Subject> = outliers.iter().map(|outlier| outlier.subject).collect();
        let valid = interfaces::valid_on_their_nodes(self.panel.case, ranks, &odd, key);
        let valid: HashSet<Subject> = valid.into_iter().collect();
        let first_stand_in = self.hearing.stand_ins.first();
        let has_stand_ins = first_stand_in.is_some_and(|rank| ranks.contains(rank));
        for Outlier {
            subject,
            mut majority,
        } in outliers
        {
            if let Some(majority) = &mut majority
                && has_stand_ins
            {
                majority.size += self.hearing.left_out;
            }
            let severity = if valid.contains(&subject) {
                Severity::Info
            } else {
                self.panel.severity(subject, self.question)
            };
            ledger.hit_fact(
                subject,
                key,
                severity,
                Testimony::Peers { majority, by_place },
            );
        }
    }

    /// Where most values follow their ranks, blames the ranks whose values do not, and returns true.
    fn against_a_pattern(
        &self,
        ranks: &[Subject],
        has_places: bool,
        ledger: &mut Ledger<'a>,
    ) -> bool {
        let key = self.question.key;
        let case = self.panel.case;
        if key.name_in(Family::Variable).is_none() {
            return false;
        }
        let meaning_of = |rank: &Subject| meaning(key, case.facts(*rank).value(key));
        let meanings: Vec<Meaning> = ranks.iter().map(meaning_of).collect();
        let marks: Vec<Marks> = ranks
            .iter()
            .map(|rank| Marks::of(case, *rank, key))
            .collect();
        let samples = meanings.iter().zip(&marks).map(|(meaning, marks)| Sample {
            value: meaning.as_deref(),
            marks,
        });
        let Some((pattern, follows)) = Pattern::find(key, &samples.collect::<Vec<_>>()) else {
            return false;
        };
        let followers = follows.iter().filter(|it| **it).count();
        if followers == ranks.len() {
            return true;
        }
        // A tie with one plain value goes to the pattern only where a node's own ranks show it.
        let sides = Sides::of(case, ranks, key);
        let of_one_value = sides.iter().map(|(_, side)| side.len()).max().unwrap_or(0);
        let has_neighbours = ranks
            .windows(2)
            .any(|pair| pair[0].whole() == pair[1].whole());
        if followers < of_one_value || (followers == of_one_value && !has_neighbours) {
            return false;
        }
        // Nodes may all skip a port alike, as in 0, 1, 2, 4. Their places judge that better.
        let is_device_list = key
            .name_in(Family::Variable)
            .and_then(environment::selector)
            .is_some();
        let is_one_workload = ranks.iter().all(|rank| rank.whole() == ranks[0].whole());
        if has_places && (is_device_list || !is_one_workload && self.places_agree(ranks)) {
            return false;
        }
        for ((rank, marks), follows) in ranks.iter().zip(&marks).zip(follows) {
            if !follows {
                let wanted = pattern.value_for(marks);
                let severity = self.panel.severity(*rank, self.question);
                ledger.hit_fact(
                    *rank,
                    key,
                    severity,
                    Testimony::Pattern { wanted, followers },
                );
            }
        }
        true
    }

    /// Whether three workloads or more each have an address of their own in one and the same text.
    fn hold_own_addresses(&self, ranks: &[Subject]) -> bool {
        let mut owners = HashMap::new();
        let mut texts = HashSet::new();
        for rank in ranks {
            let value = self.panel.case.facts(*rank).value(self.question.key);
            let Some((address, text)) = value.and_then(around_an_address) else {
                return false;
            };
            texts.insert(text);
            if *owners.entry(address).or_insert(rank.whole()) != rank.whole() {
                return false;
            }
        }
        let workloads = ranks.chunk_by(|a, b| a.whole() == b.whole()).count();
        texts.len() == 1 && workloads >= 3 && owners.len() == workloads
    }

    /// Whether the ranks of each place have one value on every node.
    fn places_agree(&self, ranks: &[Subject]) -> bool {
        let key = self.question.key;
        let case = self.panel.case;
        let places = local_ranks::by_place(case, ranks, key);
        places
            .iter()
            .all(|place| !Sides::of(case, &place.ranks, key).differ())
    }

    /// A report of the first release joins a workload's values, and does not say which rank had which.
    /// Values that differ only in their numbers, and that no two workloads share, follow the rank.
    fn join_numbered_values(&self, ranks: &[Subject]) -> bool {
        let mut seen = HashSet::new();
        let mut shapes = HashSet::new();
        for rank in ranks {
            let fact = self.panel.case.fact(*rank, self.question.key);
            if !rank.may_join_ranks() || !roll_up::ranks_disagree(fact) {
                return false;
            }
            for value in roll_up::values_of_ranks(fact.value().unwrap_or_default()) {
                if !seen.insert(value) {
                    return false;
                }
                shapes.insert(value.map(|value| value.replace(|c: char| c.is_ascii_digit(), "")));
            }
        }
        shapes.len() == 1
    }
}

/// The first IPv4 address in a value, with the text before and after it.
fn around_an_address(value: &str) -> Option<(&str, (&str, &str))> {
    let mut words = value.split(|c: char| !c.is_ascii_digit() && c != '.');
    let address = words.find(|word| word.parse::<Ipv4Addr>().is_ok())?;
    Some((address, value.split_once(address)?))
}
