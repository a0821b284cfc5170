//! What the watches, and the questions asked beside them, tell the session.

use std::collections::BTreeSet;

use super::feed::{Feed, Object, ObjectName, Resource};
use super::refusal::Refusal;
use crate::model::Permission;

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every message is the large one"
)]
pub enum Message {
    Feed(Feed, FeedEvent),
    Kinds(Result<Vec<Resource>, Refusal>),
    Namespaces(Result<BTreeSet<String>, Refusal>),
    Permission(ObjectName, Permission),
    /// What keeps the credential from being renewed, or None once it has been.
    Renewal(Option<String>),
}

pub enum FeedEvent {
    /// One page of a list. After the last page, an object that was on none of them is gone.
    Page {
        objects: Vec<(ObjectName, Object)>,
        is_first: bool,
        is_last: bool,
    },
    /// None where the object is no longer of interest.
    Changed(ObjectName, Option<Object>),
    /// It holds the object's last state.
    Deleted(ObjectName, Option<Object>),
    /// The first list has failed. Unless it was forbidden, a watch tries it again.
    Refused(Refusal),
    /// The watch has failed for this cause, and is being tried again.
    Down(String),
    Up,
}
