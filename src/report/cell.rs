//! What one cell of a table says of a fact.

use crate::model::catalog::Kind;
use crate::model::{Fact, Verdict, text};

/// Worst last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CellState {
    #[default]
    NotApplicable,
    Absent,
    /// It has a value, and no verdict.
    Known,
    Info,
    Reading,
    /// Unknown, and shown with the value that it had before.
    Stale,
    Unknown,
    Warning,
    Error,
}

impl CellState {
    pub fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Info => Self::Info,
            Verdict::Missing => Self::Unknown,
            Verdict::Warning => Self::Warning,
            Verdict::Error => Self::Error,
        }
    }

    /// Whether a finding names the fact.
    pub fn has_finding(self) -> bool {
        matches!(self, Self::Info | Self::Warning | Self::Error)
    }

    pub fn is_at_fault(self) -> bool {
        self >= Self::Warning
    }

    pub fn is_unread(self) -> bool {
        matches!(self, Self::Reading | Self::Stale | Self::Unknown)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cell {
    pub text: String,
    pub state: CellState,
}

impl Cell {
    pub fn new(text: impl Into<String>, state: CellState) -> Self {
        Self {
            text: text.into(),
            state,
        }
    }

    pub fn not_applicable() -> Self {
        Self::new("-", CellState::NotApplicable)
    }

    /// `is_reading` says that the node's first answer is still to come.
    pub fn unknown(is_reading: bool) -> Self {
        if is_reading {
            Self::new("", CellState::Reading)
        } else {
            Self::new("unknown", CellState::Unknown)
        }
    }

    pub fn of(fact: &Fact, kind: Kind, verdict: Option<Verdict>, is_reading: bool) -> Self {
        let mut cell = match fact {
            Fact::Present { value, .. } if fact.is_predicted() => {
                Self::new(format!("~{}", display(kind, value)), CellState::Known)
            }
            Fact::Present { value, .. } => Self::new(display(kind, value), CellState::Known),
            Fact::Absent { .. } => Self::new(ABSENT, CellState::Absent),
            Fact::Unknown {
                last: Some(last), ..
            } => Self::new(display(kind, &last.value), CellState::Stale),
            Fact::Unknown { .. } => Self::unknown(is_reading),
        };
        match verdict {
            // The cell of an unknown fact already says more than this verdict does.
            Some(Verdict::Missing) if !fact.is_known() => {}
            Some(verdict) => cell.state = CellState::of(verdict),
            None => {}
        }
        cell
    }
}

const ABSENT: &str = "none";

/// A value as a person would write it.
pub fn display(kind: Kind, value: &str) -> String {
    match (kind, value.parse::<u64>()) {
        (Kind::Abi, Ok(_)) => format!("v{value}"),
        (Kind::Bytes, Ok(size)) => text::bytes(size),
        _ if value.is_empty() => "\"\"".into(),
        _ => text::printable(value).into_owned(),
    }
}

/// The same for a value that may be absent.
pub fn display_or_none(kind: Kind, value: Option<&str>) -> String {
    value.map_or_else(|| ABSENT.into(), |value| display(kind, value))
}
