//! What the probe did not look for, because it lies on a mount that does not answer.

use super::evidence::Evidence;
use super::part::Part;
use crate::model::catalog;
use crate::model::{Fact, Facts, Key, Scope, Topic};

/// One mount that kept the script from one kind of file.
pub struct Silence<'a> {
    pub mount: &'a str,
}

impl<'a> Silence<'a> {
    /// `sought` is the script's word for the kind of file. Outside a workload it is the topic's name.
    pub fn of(evidence: Evidence<'a>, topic: Topic, sought: &str) -> Option<Self> {
        let section = evidence.about(Part::SilentMounts, topic.name())?;
        let mut lines = section.lines.iter().filter_map(|line| line.split_once(' '));
        let (_, mount) = lines.find(|(kind, _)| *kind == sought)?;
        Some(Self { mount })
    }

    pub fn fact(&self) -> Fact {
        Fact::unknown(format!("the mount {} does not answer", self.mount))
    }

    /// Makes unknown each listed fact that the mount leaves in doubt.
    pub fn cover(&self, facts: &mut Facts, is_in_doubt: impl Fn(&Key, &Fact) -> bool) {
        let in_doubt = facts.iter().filter(|(key, fact)| is_in_doubt(key, fact));
        let unknown: Facts = in_doubt.map(|(key, _)| (key, self.fact())).collect();
        *facts = facts.overlaid(&unknown);
    }
}

/// What a topic did not find on the host may lie on such a mount, and so is not known to be absent.
pub fn cover_host(evidence: Evidence, topic: Topic, facts: &mut Facts) {
    if let Some(silence) = Silence::of(evidence, topic, topic.name()) {
        silence.cover(facts, |key, fact| {
            fact.is_absent() && catalog::row(Scope::Host, key).topic == Some(topic)
        });
    }
}
