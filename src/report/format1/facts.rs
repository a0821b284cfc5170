//! Facts and verdicts by key.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::fact::{Fact, ReadFact};
use super::words::Verdict;
use crate::model::{self, Key};

/// Facts by key.
#[derive(Clone, Default, JsonSchema)]
#[schemars(transparent)]
pub struct Facts(#[schemars(with = "BTreeMap<String, Fact>")] pub model::Facts);

impl Facts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Facts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.0
                .iter()
                .map(|(key, fact)| (key.as_str(), Fact::of(fact))),
        )
    }
}

impl<'de> Deserialize<'de> for Facts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let by_name = BTreeMap::<String, ReadFact>::deserialize(deserializer)?;
        Ok(Self(
            by_name
                .into_iter()
                .map(|(name, fact)| (Key::stored(name), fact.0))
                .collect(),
        ))
    }
}

pub type Verdicts<'a> = BTreeMap<&'a str, Verdict>;

pub fn verdicts(verdicts: &model::Verdicts) -> Verdicts<'_> {
    verdicts
        .iter()
        .map(|(key, verdict)| (key.as_str(), Verdict::from(*verdict)))
        .collect()
}
