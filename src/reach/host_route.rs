//! What a route to a host must do. Only `run` has no default.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::script::{Delivery, Script};
use crate::model::{Failure, Target};

pub trait HostRoute: Send + Sync {
    /// Runs the script on the target's host, under the node's deadline.
    fn run<'a>(&'a self, target: &'a Target, script: &'a dyn Script) -> BoxFuture<'a, Delivery>;

    /// Whether one connection serves any number of nodes, so that `--concurrency` does not apply.
    fn is_batched(&self) -> bool {
        false
    }

    /// Whether reading the node costs so much that a routine sweep should leave it out for now.
    fn is_resting(&self, _target: &Target) -> bool {
        false
    }

    /// Why the script may not open the GPUs, if it may not.
    fn why_no_devices(&self) -> Option<&'static str> {
        None
    }

    /// Gets ready to reach the `wanted` nodes. Returns a notice if that begins to create objects.
    fn prepare(&self, _wanted: &mut dyn Iterator<Item = &Target>) -> Option<String> {
        None
    }

    /// The failures that are alike on every node.
    fn complaints(&self) -> Vec<Failure> {
        Vec::new()
    }

    /// Drops what is remembered about a node that has left the fleet.
    fn forget(&self, _node: &str) {}

    /// Allows another try wherever the route was refused.
    fn forgive(&self) {}

    /// Removes what [`HostRoute::prepare`] created.
    fn close(&self) -> BoxFuture<'_, ()> {
        std::future::ready(()).boxed()
    }
}
