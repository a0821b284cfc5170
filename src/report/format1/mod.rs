//! Format 1: the JSON report, in types of its own, so that the model can change while the format
//! stays. Fields are only ever added.

mod device;
pub mod facts;
mod job;
mod node;
mod report;
mod workload;

pub use report::Report;
