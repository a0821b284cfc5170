//! A finding's id: its scope, its job or else its machine type, and its rule or else its fact.

use crate::model::{JobId, Node, Scope};

pub fn of_finding(scope: Scope, job: Option<&JobId>, node: Option<&Node>, about: &str) -> String {
    let within = match (job, node) {
        (Some(job), _) => job.to_string(),
        (None, Some(node)) => of_type(node.type_name()),
        (None, None) => String::new(),
    };
    [scope.name(), &within, about].join("/")
}

pub fn of_type(machine_type: &str) -> String {
    machine_type.to_lowercase().replace(' ', "-")
}

/// The id of one node's own finding.
pub fn on_node(id: &str, node: &Node) -> String {
    format!("{id}/{}", node.name)
}
