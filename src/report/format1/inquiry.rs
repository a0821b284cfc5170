//! What `why` has read of a job. It is stored whole, so that `--from` reaches the same findings.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::vitals::duration;
use crate::model::{dumps, inquiry, job_log};

/// Turns a field of the model into the format's, or back.
trait Twin<T> {
    fn twin(self) -> T;
}

macro_rules! alike_in_both {
    ($($name:ty)*) => {$(
        impl Twin<Self> for $name {
            fn twin(self) -> Self {
                self
            }
        }
    )*};
}

alike_in_both!(bool char u32 u64 String Timestamp);

impl Twin<f64> for Duration {
    fn twin(self) -> f64 {
        self.as_secs_f64()
    }
}

impl Twin<Duration> for f64 {
    fn twin(self) -> Duration {
        duration(self)
    }
}

impl<T: Twin<U>, U> Twin<Option<U>> for Option<T> {
    fn twin(self) -> Option<U> {
        self.map(Twin::twin)
    }
}

impl<T: Twin<U>, U> Twin<Vec<U>> for Vec<T> {
    fn twin(self) -> Vec<U> {
        self.into_iter().map(Twin::twin).collect()
    }
}

impl<K: Ord, T: Twin<U>, U> Twin<BTreeMap<K, U>> for BTreeMap<K, T> {
    fn twin(self) -> BTreeMap<K, U> {
        self.into_iter().map(|(key, it)| (key, it.twin())).collect()
    }
}

/// Declares the format's twin of one of the model's structs, with a conversion each way. A field
/// that the model gains or renames does not compile until the format says how to store it.
macro_rules! twins {
    ($($(#[$about:meta])* $module:ident::$name:ident { $($(#[$own:meta])* $field:ident: $kind:ty,)* })*) => {$(
        $(#[$about])*
        #[derive(Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        pub struct $name {
            $($(#[$own])* $field: $kind,)*
        }

        impl Twin<$name> for $module::$name {
            fn twin(self) -> $name {
                $name { $($field: self.$field.twin(),)* }
            }
        }

        impl Twin<$module::$name> for $name {
            fn twin(self) -> $module::$name {
                $module::$name { $($field: self.$field.twin(),)* }
            }
        }
    )*};
}

twins! {
    inquiry::Inquiry {
        ranks: Vec<Watched>,
        /// Only the lines that goldiff knows, masked.
        logs: Vec<JobLog>,
        /// Some node's or pod's log was not read.
        lacks_logs: bool,
        dumps: Dumps,
        /// What could not be read, and why.
        omissions: Vec<String>,
    }
    /// One rank, with its first sample and its last.
    inquiry::Watched {
        node: String,
        pid: u32,
        workload: String,
        rank: Option<u32>,
        role: Option<String>,
        devices: Vec<String>,
        earlier: Option<Glance>,
        latest: Option<Glance>,
        has_ended: bool,
        /// Its main thread's, each with its outermost frame first.
        stacks: Vec<Vec<Frame>>,
    }
    /// One sample. Every count is a total.
    inquiry::Glance {
        /// The seconds since the node's boot.
        at: f64,
        main: Thread,
        autograd: Vec<Thread>,
        /// The voluntary context switches of the threads that do a step's work.
        wakes: u64,
        io_bytes: u64,
        written_bytes: u64,
        log_bytes: u64,
        network_bytes: u64,
        rdma_bytes: u64,
        loaders: Vec<Thread>,
    }
    inquiry::Thread {
        pid: u32,
        /// The kernel's letter.
        state: char,
        wait_point: Option<String>,
        descriptor: Option<String>,
        /// In seconds.
        cpu_time: f64,
    }
    inquiry::Frame {
        function: String,
        file: String,
        line: u32,
    }
    job_log::JobLog {
        name: String,
        /// Null for a file to which all nodes write.
        node: Option<String>,
        rank: Option<u32>,
        /// It is that of a container which has since been replaced.
        is_previous: bool,
        lines: Vec<LogLine>,
    }
    job_log::LogLine {
        #[serde(skip_serializing_if = "Option::is_none")]
        at: Option<Timestamp>,
        text: String,
    }
    /// What PyTorch's Flight Recorder dumps say.
    dumps::Dumps {
        groups: BTreeMap<String, ProcessGroup>,
        by_rank: BTreeMap<u32, Dump>,
        /// Every rank's dump was looked for.
        are_all: bool,
    }
    dumps::ProcessGroup {
        purpose: String,
        members: Vec<u32>,
    }
    dumps::Dump {
        node: Option<String>,
        /// By the group's name.
        standings: BTreeMap<String, Standing>,
    }
    dumps::Standing {
        last_entered: u64,
        unfinished: Option<Collective>,
        waits_for_a_peer: bool,
    }
    dumps::Collective {
        number: u64,
        operation: String,
        inputs: String,
    }
}

impl From<inquiry::Inquiry> for Inquiry {
    fn from(read: inquiry::Inquiry) -> Self {
        read.twin()
    }
}

impl From<Inquiry> for inquiry::Inquiry {
    fn from(stored: Inquiry) -> Self {
        stored.twin()
    }
}
