//! A fact is present, absent, or unknown with a reason.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Version, environment, is_false};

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
    /// Separates the values of a fact on which the processes of one workload disagree.
    pub const WORKERS_DISAGREE: &str = " | ";

    pub fn present(value: impl Into<String>, source: impl Into<String>) -> Self {
        Self::Present { value: value.into(), source: source.into(), predicted: false }
    }

    pub fn absent(source: impl Into<String>) -> Self {
        Self::Absent { source: source.into(), predicted: false }
    }

    pub fn unknown(reason: impl Into<String>) -> Self {
        Self::Unknown { reason: reason.into(), last: None }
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
                Self::Present { value, .. } => Some(Box::new(LastSeen { value: value.clone(), read_at })),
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
        self.value().unwrap_or_default().split(',').filter(|item| !item.is_empty())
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
        matches!(self, Self::Present { predicted: true, .. } | Self::Absent { predicted: true, .. })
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
                let reason = stored.reason.unwrap_or_else(|| "no reason was recorded".into());
                return Ok(Self::Unknown { reason, last: stored.last });
            }
            (_, Some(Value::String(text))) => text,
            (_, Some(Value::Number(number))) if !number.is_f64() => number.to_string(),
            (_, Some(Value::Number(number))) => {
                return Err(format!("the value {number} is a float, which loses trailing zeros; put it in quotes"));
            }
            _ => return Err("a present fact needs a string as its \"value\"".into()),
        };
        Ok(Self::Present { value, source, predicted })
    }
}

/// Facts by key. Cheap to clone, so that nodes which agree share one copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Facts(Arc<BTreeMap<String, Fact>>);

static NOT_COLLECTED: LazyLock<Fact> = LazyLock::new(|| Fact::unknown(Facts::NOT_COLLECTED));
static WITHHELD: LazyLock<Fact> =
    LazyLock::new(|| Fact::unknown("its name looks like a secret, so it stays on the node"));
static NOT_STARTED: LazyLock<Fact> =
    LazyLock::new(|| Fact::unknown("no process uses the accelerator yet, and its launcher may still set this"));
static NOT_THERE: Fact = Fact::Absent { source: String::new(), predicted: false };
static NOT_EXPECTED_THERE: Fact = Fact::Absent { source: String::new(), predicted: true };

impl Facts {
    /// The reason of a fact that nobody asked for.
    pub const NOT_COLLECTED: &str = "not collected";

    /// The fact under `key`. An unlisted one is unknown, unless its whole family was read.
    pub fn get(&self, key: &str) -> &Fact {
        self.0.get(key).unwrap_or_else(|| self.unlisted(key))
    }

    fn unlisted(&self, key: &str) -> &Fact {
        let (coverage, name, is_variable) = match key.split_once('.') {
            Some(("env", name)) if environment::looks_secret(name) => return &WITHHELD,
            Some(("env", name)) => (self.get("collected.env"), name, true),
            Some(("python", name)) => (self.get("collected.python"), name, false),
            _ => return &NOT_COLLECTED,
        };
        let covers =
            |pattern: &str| pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix));
        match coverage {
            Fact::Unknown { .. } => coverage,
            _ if !coverage.items().any(covers) => &NOT_COLLECTED,
            _ if !coverage.is_predicted() => &NOT_THERE,
            _ if is_variable => &NOT_STARTED,
            _ => &NOT_EXPECTED_THERE,
        }
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.value()
    }

    pub fn lists(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn set(&mut self, key: impl Into<String>, fact: Fact) {
        Arc::make_mut(&mut self.0).insert(key.into(), fact);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Fact)> {
        self.0.iter().map(|(key, fact)| (key.as_str(), fact))
    }

    /// The facts whose key starts with `prefix`, by the rest of their key.
    pub fn family<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Fact)> {
        use std::ops::Bound::{Included, Unbounded};
        let from_prefix = self.0.range::<str, _>((Included(prefix), Unbounded));
        from_prefix.map_while(move |(key, fact)| Some((key.strip_prefix(prefix)?, fact)))
    }

    /// Takes from `other` whatever is not known here.
    pub fn fill_from(&mut self, other: &Self) {
        if self.0.is_empty() {
            return self.clone_from(other);
        }
        for (key, fact) in other.iter() {
            if self.0.get(key).is_none_or(|mine| !mine.is_known() && fact.is_known()) {
                self.set(key, fact.clone());
            }
        }
    }

    /// Equal for clones of one set, so that work on shared facts can be done once.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<String>> FromIterator<(K, Fact)> for Facts {
    fn from_iter<I: IntoIterator<Item = (K, Fact)>>(facts: I) -> Self {
        Self(Arc::new(facts.into_iter().map(|(key, fact)| (key.into(), fact)).collect()))
    }
}

/// Lets nodes that agree share one copy of their facts.
#[derive(Default)]
pub struct SharedFacts(HashSet<Facts>);

impl SharedFacts {
    pub fn share(&mut self, facts: &mut Facts) {
        match self.0.get(facts) {
            Some(shared) => facts.clone_from(shared),
            None => self.0.extend([facts.clone()]),
        }
    }

    /// Lets go of those that no node has any more.
    pub fn tidy(&mut self) {
        self.0.retain(|facts| Arc::strong_count(&facts.0) > 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_environment(coverage: Fact) -> Facts {
        [("collected.env", coverage)].into_iter().collect()
    }

    #[test]
    fn an_unlisted_variable_is_absent_only_where_its_name_was_looked_for() {
        let facts = with_environment(Fact::present("NCCL_*,RANK", "environ"));
        assert!(facts.get("env.NCCL_ALGO").is_absent());
        assert!(facts.get("env.RANK").is_absent());
        assert!(!facts.get("env.RANKS").is_known());
        assert!(!facts.get("env.NCCL_AUTH_TOKEN").is_known());
    }

    #[test]
    fn a_predicted_environment_never_shows_that_a_variable_is_absent() {
        let facts = with_environment(Fact::present("NCCL_*", "environ").predicted_if(true));
        assert!(!facts.get("env.NCCL_ALGO").is_known());
    }

    #[test]
    fn an_unread_environment_gives_its_reason_to_every_variable() {
        assert_eq!(with_environment(Fact::unknown("denied")).get("env.NCCL_ALGO").origin(), "denied");
    }

    #[test]
    fn a_stored_integer_is_text_and_a_stored_float_is_refused() {
        let read = |value| serde_json::from_str::<Fact>(&format!(r#"{{"state":"present","value":{value}}}"#));
        assert_eq!(read("8").unwrap().value(), Some("8"));
        assert!(read("2.20").unwrap_err().to_string().contains("quotes"));
    }
}
