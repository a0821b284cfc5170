//! Facts and verdicts by key.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::{MapAccess, Visitor};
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
        deserializer.deserialize_map(FactsByName).map(Self)
    }
}

/// A key's text, which is copied only if it has an escape.
#[derive(Deserialize)]
#[serde(transparent)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// A large report holds half a million facts, so they are not put in a map on their way.
struct FactsByName;

impl<'de> Visitor<'de> for FactsByName {
    type Value = model::Facts;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry::<Name, ReadFact>().transpose());
        entries
            .map(|entry| entry.map(|(name, fact)| (Key::stored(&name.0), fact.0)))
            .collect()
    }
}

pub type Verdicts<'a> = BTreeMap<&'a str, Verdict>;

pub fn verdicts(verdicts: &model::Verdicts) -> Verdicts<'_> {
    verdicts
        .iter()
        .map(|(key, verdict)| (key.as_str(), Verdict::from(*verdict)))
        .collect()
}
