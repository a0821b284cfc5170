//! The stored runs: one compressed format-1 report each, in a private folder for each cluster.

mod bounds;
mod recall;
mod run;
mod store;
#[cfg(test)]
mod tests;

pub use recall::Recollection;
pub use run::StoredRun;
pub use store::History;
