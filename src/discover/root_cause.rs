//! The part of a library's error that is worth showing.

/// The innermost error of a chain, such as "Connection refused". The outer ones only name layers.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let innermost = chain.last().unwrap_or(error).to_string();
    match innermost.split_once(" (os error") {
        Some((words, _number)) => words.into(),
        None => innermost,
    }
}
