//! Who is there. A source is a stream of inventories, already reduced to our own types.

mod back_off;
pub mod cloud_tpu;
mod detect;
mod hosts;
mod kubernetes;
mod local;
mod options;
mod poll;
mod root_cause;
mod running;
mod search;
mod slurm;
mod source;

pub use detect::open;
pub use kubernetes::logs::pod_logs;
pub use options::{JaxJobs, Options, SharedClient};
pub use slurm::output::{JobOutput, job_output};
