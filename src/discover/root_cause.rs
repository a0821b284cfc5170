//! The part of a library's error that is worth showing.

use crate::model::text;

/// The innermost error of a chain, such as "Connection refused". The outer ones only name layers.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    text::without_error_number(&chain.last().unwrap_or(error))
}
