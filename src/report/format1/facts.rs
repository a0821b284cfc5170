//! Facts and verdicts by key.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{self, Key};

/// Facts by key.
#[derive(Clone, Default, JsonSchema)]
#[schemars(transparent)]
pub struct Facts(#[schemars(with = "BTreeMap<String, model::Fact>")] pub model::Facts);

impl Facts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Facts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, fact)| (key.as_str(), fact)))
    }
}

impl<'de> Deserialize<'de> for Facts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let by_name = BTreeMap::<String, model::Fact>::deserialize(deserializer)?;
        Ok(Self(
            by_name
                .into_iter()
                .map(|(name, fact)| (Key::stored(name), fact))
                .collect(),
        ))
    }
}

pub type Verdicts<'a> = BTreeMap<Cow<'a, str>, model::Verdict>;

pub fn verdicts(verdicts: &model::Verdicts) -> Verdicts<'_> {
    verdicts
        .iter()
        .map(|(key, verdict)| (key.as_str().into(), *verdict))
        .collect()
}

/// For the model's types that still carry their own serde attributes.
pub mod plain {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::model::Facts;

    pub fn serialize<S: Serializer>(facts: &Facts, serializer: S) -> Result<S::Ok, S::Error> {
        super::Facts(facts.clone()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Facts, D::Error> {
        super::Facts::deserialize(deserializer).map(|facts| facts.0)
    }
}
