//! How one object names another.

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

    /// Whether its pods are copies that do not work together.
    pub fn runs_replicas(&self) -> bool {
        self.group == "apps" || self.is_pod()
    }
}
