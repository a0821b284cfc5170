//! A fact is present, absent, or unknown with a reason.

use jiff::Timestamp;

use super::Version;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    Present {
        value: String,
        /// Where the value was read.
        source: String,
        /// Inferred, not observed.
        predicted: bool,
    },
    Absent {
        /// Where it was looked for.
        source: String,
        predicted: bool,
    },
    Unknown {
        reason: String,
        /// What an earlier read of this run found. It is shown, and never judged.
        last: Option<Box<LastSeen>>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
