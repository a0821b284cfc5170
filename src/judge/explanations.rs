//! What the rules have already said, so that goldens and peers do not say it again.

use std::collections::HashMap;

use super::ledger::HitId;
use super::subject::Subject;
use crate::model::Key;

#[derive(Default)]
pub struct Explanations {
    symptoms: HashMap<Subject, Vec<Key>>,
    rejected: HashMap<Subject, Vec<Key>>,
    absorbing: HashMap<Subject, Vec<(Key, HitId)>>,
}

impl Explanations {
    /// This fact's odd value is only the symptom of a rule's finding.
    pub fn add_symptom(&mut self, subject: Subject, key: &Key) {
        self.symptoms.entry(subject).or_default().push(key.clone());
    }

    pub fn is_symptom(&self, subject: Subject, key: &Key) -> bool {
        let symptoms = self.symptoms.get(&subject);
        symptoms.is_some_and(|symptoms| symptoms.contains(key))
    }

    /// A rule finds fault with this setting's value, so it must not become the value for others.
    pub fn reject(&mut self, subject: Subject, key: &Key) {
        self.rejected.entry(subject).or_default().push(key.clone());
    }

    pub fn is_rejected(&self, subject: Subject, key: &Key) -> bool {
        let rejected = self.rejected.get(&subject);
        rejected.is_some_and(|rejected| rejected.contains(key))
    }

    /// This hit says all that a golden which fails on the fact would.
    pub fn absorb_golden(&mut self, subject: Subject, key: Key, hit: HitId) {
        self.absorbing.entry(subject).or_default().push((key, hit));
    }

    pub fn hit_that_absorbs(&self, subject: Subject, key: &Key) -> Option<HitId> {
        let hits = self.absorbing.get(&subject)?;
        let (_, hit) = hits.iter().find(|(absorbed, _)| absorbed == key)?;
        Some(*hit)
    }
}
