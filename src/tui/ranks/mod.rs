//! The tables of ranks.

mod of_job;
mod of_workload;
mod rank;

pub use of_job::RankTable;
pub use of_workload::processes;
