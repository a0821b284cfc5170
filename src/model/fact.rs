//! A fact is present, absent, or unknown with a reason.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Version, is_false};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "lowercase", try_from = "StoredFact")]
#[schemars(!try_from)]
pub enum Fact {
    Present {
        value: String,
        /// Where the value was read.
        #[serde(default)]
        source: String,
        /// Inferred, not observed.
        #[serde(default, skip_serializing_if = "is_false")]
        predicted: bool,
    },
    Absent {
        /// Where it was looked for.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        source: String,
        #[serde(default, skip_serializing_if = "is_false")]
        predicted: bool,
    },
    Unknown {
        reason: String,
        /// What an earlier read of this run found. It is shown, and never judged.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        last: Option<Box<LastSeen>>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct LastSeen {
    pub value: String,
    pub read_at: Timestamp,
}

impl Fact {
    pub fn present(value: impl Into<String>, source: impl Into<String>) -> Self {
        Self::Present {
            value: value.into(),
            source: source.into(),
            predicted: false,
        }
    }

    pub fn absent(source: impl Into<String>) -> Self {
        Self::Absent {
            source: source.into(),
            predicted: false,
        }
    }

    pub fn unknown(reason: impl Into<String>) -> Self {
        Self::Unknown {
            reason: reason.into(),
            last: None,
        }
    }

    /// Present if the place that was read held a value, else absent.
    pub fn found(value: Option<impl Into<String>>, source: impl Into<String>) -> Self {
        match value {
            Some(value) => Self::present(value, source),
            None => Self::absent(source),
        }
    }

    pub fn predicted_if(mut self, inferred: bool) -> Self {
        if let Self::Present { predicted, .. } | Self::Absent { predicted, .. } = &mut self {
            *predicted |= inferred;
        }
        self
    }

    /// Keeps what `earlier` knew beside a fact that can no longer be read.
    pub fn remember(&mut self, earlier: &Self, read_at: Timestamp) {
        if let Self::Unknown { last, .. } = self {
            *last = match earlier {
                Self::Present { value, .. } => Some(Box::new(LastSeen {
                    value: value.clone(),
                    read_at,
                })),
                Self::Unknown { last, .. } => last.clone(),
                Self::Absent { .. } => None,
            };
        }
    }

    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Present { value, .. } => Some(value),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<u64> {
        self.value()?.parse().ok()
    }

    pub fn version(&self) -> Option<Version> {
        Version::parse(self.value()?)
    }

    /// The items of a value that is a comma-separated list.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value()
            .unwrap_or_default()
            .split(',')
            .filter(|item| !item.is_empty())
    }

    /// Where it was read, or why it could not be.
    pub fn origin(&self) -> &str {
        match self {
            Self::Present { source, .. } | Self::Absent { source, .. } => source,
            Self::Unknown { reason, .. } => reason,
        }
    }

    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unknown { .. })
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent { .. })
    }

    pub fn is_predicted(&self) -> bool {
        matches!(
            self,
            Self::Present {
                predicted: true,
                ..
            } | Self::Absent {
                predicted: true,
                ..
            }
        )
    }
}

/// Reads a fact in one pass, which a tagged enum cannot, and takes a number without quotes.
#[derive(Deserialize)]
struct StoredFact {
    state: StoredState,
    value: Option<serde_json::Value>,
    source: Option<String>,
    reason: Option<String>,
    #[serde(default)]
    predicted: bool,
    last: Option<Box<LastSeen>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredState {
    Present,
    Absent,
    Unknown,
}

impl TryFrom<StoredFact> for Fact {
    type Error = String;

    fn try_from(stored: StoredFact) -> Result<Self, String> {
        use serde_json::Value;
        let (source, predicted) = (stored.source.unwrap_or_default(), stored.predicted);
        let value = match (stored.state, stored.value) {
            (StoredState::Absent, _) => return Ok(Self::Absent { source, predicted }),
            (StoredState::Unknown, _) => {
                let reason = stored
                    .reason
                    .unwrap_or_else(|| "no reason was recorded".into());
                return Ok(Self::Unknown {
                    reason,
                    last: stored.last,
                });
            }
            (_, Some(Value::String(text))) => text,
            (_, Some(Value::Number(number))) if !number.is_f64() => number.to_string(),
            (_, Some(Value::Number(number))) => {
                return Err(format!(
                    "the value {number} is a float, which loses trailing zeros; put it in quotes"
                ));
            }
            _ => return Err("a present fact needs a string as its \"value\"".into()),
        };
        Ok(Self::Present {
            value,
            source,
            predicted,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_integer_is_text_and_a_stored_float_is_refused() {
        let read = |value| {
            serde_json::from_str::<Fact>(&format!(r#"{{"state":"present","value":{value}}}"#))
        };
        assert_eq!(read("8").unwrap().value(), Some("8"));
        assert!(read("2.20").unwrap_err().to_string().contains("quotes"));
    }
}
