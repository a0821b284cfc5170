//! The values that flags take.

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValue;
use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::model::{Scope, Severity};
use crate::reach::{VIAS, Via};
use crate::report::Format;

#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("write a number of seconds, such as 30 or 0.5")]
    NotSeconds,
    #[error("nothing can answer in no time; write a number above 0")]
    NoTime,
    #[error("write an age with its unit, such as 90s, 30m, 24h or 7d")]
    NotAnAge,
    #[error("a namespace has only lower-case letters, digits and -")]
    NotANamespace,
}

impl ValueEnum for Via {
    fn value_variants<'a>() -> &'a [Self] {
        &VIAS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let value = PossibleValue::new(self.name);
        Some(match self.about {
            Some(about) => value.help(about),
            None => value,
        })
    }
}

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self::Markdown,
            Self::Brief,
            Self::Line,
            Self::Json,
            Self::Csv,
            Self::Junit,
            Self::Nodes,
            Self::Names,
            Self::Prometheus,
            Self::Events,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let named = PossibleValue::new;
        Some(match self {
            Self::Markdown | Self::WholeMarkdown => named("markdown").alias("md"),
            Self::Brief => named("brief"),
            Self::Line => named("line"),
            Self::Json => named("json"),
            Self::Csv => named("csv"),
            Self::Junit => named("junit"),
            Self::Nodes => named("nodes"),
            Self::Names => named("names"),
            Self::Prometheus => named("prometheus"),
            Self::Events => named("events"),
        })
    }
}

impl ValueEnum for Scope {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Host, Self::Workload]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum FailOn {
    Error,
    Warning,
    Never,
}

impl FailOn {
    pub fn severity(self) -> Option<Severity> {
        match self {
            Self::Error => Some(Severity::Error),
            Self::Warning => Some(Severity::Warning),
            Self::Never => None,
        }
    }
}

pub fn seconds(text: &str) -> Result<Duration, ValueError> {
    const A_YEAR: f64 = 365.0 * 86_400.0;
    match text.trim().trim_end_matches('s').parse() {
        Ok(number) if (0.0..=A_YEAR).contains(&number) => Ok(Duration::from_secs_f64(number)),
        _ => Err(ValueError::NotSeconds),
    }
}

pub fn deadline(text: &str) -> Result<Duration, ValueError> {
    let time = seconds(text)?;
    if time.is_zero() {
        return Err(ValueError::NoTime);
    }
    Ok(time)
}

pub fn age(text: &str) -> Result<SignedDuration, ValueError> {
    let span: Span = text.trim().parse().map_err(|_| ValueError::NotAnAge)?;
    let age = span.to_duration(SpanRelativeTo::days_are_24_hours());
    age.ok()
        .filter(|age| !age.is_negative())
        .ok_or(ValueError::NotAnAge)
}

pub fn namespace(text: &str) -> Result<String, ValueError> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if text.is_empty() || !text.chars().all(is_allowed) {
        return Err(ValueError::NotANamespace);
    }
    Ok(text.into())
}
