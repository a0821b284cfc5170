//! The route through one short-lived DaemonSet that sees the host. It serves nodes without SSH, and
//! containers without a shell.

mod entry;
mod keeper;
mod manifests;
mod objects;
mod pod_state;

pub use entry::start;
