//! Format 1: the JSON report, in types of its own, so that the model can change while the format
//! stays. Fields are only ever added.

mod cause;
mod cluster;
mod device;
mod fact;
mod facts;
mod finding;
mod inquiry;
mod job;
mod launch;
mod node;
mod optional;
mod report;
#[cfg(test)]
mod tests;
mod vitals;
mod words;
mod workload;

pub use cause::Cause;
pub use report::Report;
