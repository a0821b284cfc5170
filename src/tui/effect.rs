//! What `update` asks of the world outside.

use std::sync::Arc;

use super::viewpoint::Viewpoint;
use crate::audit::Command;
use crate::model::{JobId, Report};

pub enum Effect {
    Quit,
    Audit(Command),
    Copy(String),
    Switch(Viewpoint),
    Save(Arc<Report>),
    /// Asks the audit how to log in to this node.
    FindSsh(String),
    /// Asks the audit for the ends of a job's logs on this node.
    ReadLog(JobId, String),
    /// Lends the terminal to the program with these words.
    Shell(Vec<String>),
}
