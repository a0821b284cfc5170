//! Plain data. Nothing here does I/O or uses another module of ours.

pub mod address;
pub mod asked;
pub mod catalog;
mod cause;
mod change;
pub mod check;
mod cloud;
mod cohesion;
pub mod compatibility;
pub mod condition;
pub mod counter_limits;
mod device;
pub mod drain;
pub mod dumps;
pub mod environment;
pub mod fabric;
mod fact;
mod facts;
mod failure;
mod finding;
mod focus;
pub mod inquiry;
mod inventory;
mod job;
mod job_id;
pub mod job_log;
pub mod job_lookup;
pub mod kernel_log;
mod key;
mod listing;
pub mod machine_type;
pub mod network;
mod node;
pub mod nodeset;
mod orchestrator;
mod plan;
mod plugin;
mod process;
mod reading;
mod report;
pub mod roll_up;
mod scope;
pub mod secrets;
mod selection;
mod shared;
pub mod spelling;
mod table;
pub mod text;
mod topic;
pub mod tpu;
mod verdict;
mod version;
pub mod vitals;

pub use cause::{Cause, CauseKind, Owner, Unit};
pub use change::{Change, Changed, FactChange, Holder};
pub use cohesion::Cohesion;
pub use device::{Device, DeviceKind};
pub use fact::{Fact, LastSeen};
pub use facts::Facts;
pub use failure::{Failure, FailureKind};
pub use finding::{Finding, Group, Severity};
pub use focus::Focus;
pub use inquiry::{Inquiry, Progress};
pub use inventory::{
    Access, CloudInstance, Container, Inventory, Listing, SlurmAccess, SlurmHolder, Target,
    TpuWorker, WorkloadSource,
};
pub use job::{
    Bootstrap, BootstrapMethod, Capacity, Job, JobState, Launch, LeftToKubernetes, Member,
    Permission, ServiceState, Unschedulable,
};
pub use job_id::JobId;
pub use key::{AsKey, Family, Key};
pub use node::{Bystander, Node, Workload};
pub use orchestrator::Orchestrator;
pub use plan::ReadPlan;
pub use plugin::Plugin;
pub use process::{Process, Role};
pub use reading::{
    Attempt, Connection, DeviceUser, LaunchOptions, Reading, SeenProcess, Start, Usage,
};
pub use report::{Cluster, GoldenUse, Report, SCHEMA, Snapshot, Unchecked};
pub use scope::Scope;
pub use selection::{Selection, SelectionError};
pub use shared::SharedFacts;
pub use topic::{Topic, Topics};
pub use verdict::{
    Expected, Health, JudgedJob, JudgedNode, JudgedWorkload, PeerGroup, Status, Tally, Usual,
    Verdict, Verdicts,
};
pub use version::Version;
pub use vitals::{Counters, Event, Vitals};
