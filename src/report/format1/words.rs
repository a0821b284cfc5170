//! The fields that hold one of a fixed set of words.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model;

/// Declares the format's twin of one of the model's enums, with a conversion each way. A variant
/// that the model gains or renames does not compile until the format says how to spell it.
macro_rules! words {
    ($($(#[$attribute:meta])* $name:ident { $($(#[$own:meta])* $variant:ident,)* })*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        $(#[$attribute])*
        pub enum $name {
            $($(#[$own])* $variant,)*
        }

        impl From<model::$name> for $name {
            fn from(value: model::$name) -> Self {
                match value {
                    $(model::$name::$variant => Self::$variant,)*
                }
            }
        }

        impl From<$name> for model::$name {
            fn from(word: $name) -> Self {
                match word {
                    $($name::$variant => Self::$variant,)*
                }
            }
        }
    )*};
}

words! {
    #[derive(Default)]
    Status { Drift, #[default] Unknown, Ok, Unjudged, Skipped, }

    /// The verdict on one fact. A known fact without one is fine.
    #[schemars(rename = "Cell")]
    Verdict {
        Info,
        /// A check needs the fact, and it is unknown or does not parse.
        Missing,
        Warning,
        Error,
    }

    Severity { Info, Warning, Error, }

    Scope { Host, Workload, Job, }

    #[derive(Default)]
    JobState {
        Starting,
        Running,
        Stopping,
        Finished,
        Failed,
        Preempted,
        Suspended,
        #[default]
        #[serde(other)]
        Unknown,
    }

    #[derive(Default)]
    ServiceState {
        Good,
        Missing,
        NotHeadless,
        SelectsOtherPods,
        HidesUnreadyPods,
        #[default]
        #[serde(other)]
        Unknown,
    }

    #[derive(Default)]
    Progress { Moving, Stalled, #[default] Unknown, }
    BootstrapMethod { Explicit, Ompi, Slurm, GkeTpu, GceTpu, K8s, }
}
