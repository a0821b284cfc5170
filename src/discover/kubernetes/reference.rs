//! How one object names another.

const POD_GROUP: &str = "PodGroup";

/// An object in the namespace of whatever refers to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub group: String,
    pub kind: String,
    pub name: String,
}

impl Reference {
    pub fn new(api_version: &str, kind: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            group: api_version
                .rsplit_once('/')
                .map_or("", |(group, _)| group)
                .into(),
            kind: kind.into(),
            name: name.into(),
        }
    }

    pub fn is_pod(&self) -> bool {
        self.kind == "Pod"
    }

    pub fn is_batch_job(&self) -> bool {
        self.group == "batch" && self.kind == "Job"
    }

    /// What stands for the pods without an owner that carry one group's label. No such object exists.
    pub fn pod_group(name: &str) -> Self {
        Self::new("v1", POD_GROUP, name)
    }

    pub fn is_pod_group(&self) -> bool {
        self.group.is_empty() && self.kind == POD_GROUP
    }

    /// Whether no controller stands behind it, so that a pod which ends is not replaced.
    pub fn is_bare(&self) -> bool {
        self.is_pod() || self.is_pod_group()
    }
}
