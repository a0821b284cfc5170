//! Whether the pods of one Kubernetes owner work together.

/// From the weakest tie to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cohesion {
    /// Copies that serve one by one.
    Replicas,
    /// The workers of another scheduler, which runs many users' jobs in them.
    Shared,
    /// They are ranks only if their processes name one coordinator.
    Unproven,
    #[default]
    Ranks,
}

impl Cohesion {
    /// What an owner's kind alone says of its pods.
    pub fn of_kind(kind: &str) -> Self {
        match kind {
            "Deployment"
            | "ReplicaSet"
            | "ReplicationController"
            | "DaemonSet"
            | "CloneSet"
            | "RayService" => Self::Replicas,
            "NodeSet" | "SlurmCluster" | "RayCluster" => Self::Shared,
            "Pod" | "StatefulSet" | "Workflow" | "CronWorkflow" | "TaskRun" | "PipelineRun" => {
                Self::Unproven
            }
            _ => Self::Ranks,
        }
    }
}
