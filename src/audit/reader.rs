//! All that the loop asks of the world outside it. Tests give the loop a fake.

use super::inquiry::{Inquired, Notify, Question, Tail};
use crate::fleet::Answer;
use crate::model::{Failure, ReadPlan, Snapshot, Target};

pub trait NodeReader: Send + Sync + 'static {
    /// How many nodes may be read at once.
    fn concurrency(&self) -> usize;

    /// Whether reading the node costs so much that a routine sweep should leave it out for now.
    fn is_resting(&self, _target: &Target) -> bool {
        false
    }

    /// Gets ready to read the `wanted` nodes. Returns a notice if that begins to create objects.
    fn prepare(&self, wanted: &mut dyn Iterator<Item = &Target>) -> Option<String>;

    /// Reads one node, under its deadline. If a part of the node answers before the rest, `early`
    /// is given what is known by then.
    fn read(
        &self,
        target: &Target,
        plan: &ReadPlan,
        early: impl FnOnce(Answer) + Send,
    ) -> impl Future<Output = Answer> + Send;

    /// Samples a job's ranks, and reads its logs and whatever else the question asks for.
    fn inquire(&self, question: &Question, notify: Notify)
    -> impl Future<Output = Inquired> + Send;

    fn tail(&self, question: &Question) -> impl Future<Output = Tail> + Send;

    /// Adds to the snapshot the routes that fail on every node, and what the route cannot see.
    fn note_limits(&self, snapshot: &mut Snapshot);

    /// The words that open an interactive SSH session on the node.
    fn ssh_words(
        &self,
        target: &Target,
    ) -> impl Future<Output = Result<Vec<String>, Failure>> + Send;

    /// Drops all that is kept for a node that has left the fleet.
    fn forget(&self, node: &str);

    /// Allows another try wherever a route was refused.
    fn forgive(&self);

    /// Removes the objects that [`NodeReader::prepare`] created.
    fn close(&self) -> impl Future<Output = ()> + Send;
}
