//! Plain data. Nothing here does I/O or uses another module of ours.

pub mod catalog;
pub mod compatibility;
pub mod environment;
mod fact;
mod facts;
mod finding;
mod inventory;
mod job;
pub mod machine_type;
mod node;
pub mod nodeset;
mod plan;
mod report;
pub mod secrets;
mod selection;
pub mod text;
pub mod tpu;
mod version;

pub use fact::Fact;
pub use facts::{Facts, SharedFacts};
pub use finding::{Finding, Group, Scope, Severity};
pub use inventory::{
    Access, CloudInstance, Container, Inventory, Listing, SlurmAccess, Target, WorkloadSource,
};
pub use job::{
    Bootstrap, BootstrapMethod, Capacity, Job, JobState, Launch, Member, Permission, ServiceState,
    Unschedulable,
};
pub use node::{Cell, Expected, Node, Status, Workload};
pub use plan::ReadPlan;
pub use report::{Cluster, GoldenUse, Report, SCHEMA, Snapshot, Unchecked};
pub use selection::{Focus, Selection};
pub use version::Version;

#[expect(
    clippy::trivially_copy_pass_by_ref,
    reason = "serde passes a reference"
)]
fn is_false(flag: &bool) -> bool {
    !*flag
}
