//! One fact, as it is written and as it is read back.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::optional::is_default;
use crate::model;

#[derive(Serialize, JsonSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Fact<'a> {
    Present {
        value: &'a str,
        /// Where the value was read.
        #[serde(default)]
        source: &'a str,
        /// Inferred, not observed.
        #[serde(default, skip_serializing_if = "is_default")]
        predicted: bool,
    },
    Absent {
        /// Where it was looked for.
        #[serde(default, skip_serializing_if = "is_default")]
        source: &'a str,
        #[serde(default, skip_serializing_if = "is_default")]
        predicted: bool,
    },
    Unknown {
        reason: &'a str,
        /// What an earlier read of this run found. It is shown, and never judged.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        last: Option<LastSeen>,
    },
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LastSeen {
    value: String,
    read_at: Timestamp,
}

impl<'a> Fact<'a> {
    pub fn of(fact: &'a model::Fact) -> Self {
        let predicted = fact.is_predicted();
        match fact {
            model::Fact::Present { value, source, .. } => Self::Present {
                value,
                source,
                predicted,
            },
            model::Fact::Absent { source, .. } => Self::Absent { source, predicted },
            model::Fact::Unknown { reason, last } => Self::Unknown {
                reason,
                last: last.as_ref().map(|last| LastSeen {
                    value: last.value.clone(),
                    read_at: last.read_at,
                }),
            },
        }
    }
}

/// A fact that was read back. Serde would buffer each one for a tagged enum, so this takes every
/// field that any state has, in one pass.
#[derive(Deserialize)]
#[serde(try_from = "StoredFact")]
pub struct ReadFact(pub model::Fact);

#[derive(Deserialize)]
#[serde(expecting = "a fact, which is an object with a \"state\"")]
pub struct StoredFact {
    state: StoredState,
    value: Option<Value>,
    source: Option<String>,
    reason: Option<String>,
    #[serde(default)]
    predicted: bool,
    last: Option<LastSeen>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredState {
    Present,
    Absent,
    Unknown,
}

#[derive(Debug, thiserror::Error)]
pub enum BadValue {
    #[error("the value {0} is a float, which loses trailing zeros; put it in quotes")]
    Float(serde_json::Number),
    #[error("a present fact needs a string as its \"value\"")]
    NoText,
}

impl TryFrom<StoredFact> for ReadFact {
    type Error = BadValue;

    fn try_from(stored: StoredFact) -> Result<Self, BadValue> {
        let source = stored.source.unwrap_or_default();
        let fact = match stored.state {
            StoredState::Present => model::Fact::present(text_of(stored.value)?, source),
            StoredState::Absent => model::Fact::absent(source),
            StoredState::Unknown => model::Fact::Unknown {
                reason: stored
                    .reason
                    .unwrap_or_else(|| "no reason was recorded".into()),
                last: stored.last.map(|LastSeen { value, read_at }| {
                    Box::new(model::LastSeen { value, read_at })
                }),
            },
        };
        Ok(Self(fact.predicted_if(stored.predicted)))
    }
}

/// A script that edits a report may write a whole number without quotes.
fn text_of(value: Option<Value>) -> Result<String, BadValue> {
    match value {
        Some(Value::String(text)) => Ok(text),
        Some(Value::Number(number)) if number.is_f64() => Err(BadValue::Float(number)),
        Some(Value::Number(number)) => Ok(number.to_string()),
        _ => Err(BadValue::NoText),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_integer_is_text_and_a_stored_float_is_refused() {
        let read = |value| {
            let json = format!(r#"{{"state":"present","value":{value}}}"#);
            serde_json::from_str::<ReadFact>(&json).map(|read| read.0)
        };
        assert_eq!(read("8").unwrap().value(), Some("8"));
        assert!(read("2.20").unwrap_err().to_string().contains("quotes"));
    }
}
