//! Replaces the running audit with one of another context, namespace or source.

use tokio::task::JoinSet;

use super::viewpoint::Viewpoint;
use crate::audit::{Handle, Update};

/// Starts an audit from a viewpoint, or says why it cannot.
pub type Starter<'a> = &'a dyn Fn(&Viewpoint) -> Result<Handle, String>;

/// The audit on the screen goes on until its successor has something to show, so that a slip in a
/// name costs nothing.
pub struct Audits<'a> {
    pub shown: Handle,
    coming: Option<(Viewpoint, Handle)>,
    start: Starter<'a>,
    ending: JoinSet<Update>,
}

impl<'a> Audits<'a> {
    pub fn new(shown: Handle, start: Starter<'a>) -> Self {
        Self {
            shown,
            coming: None,
            start,
            ending: JoinSet::new(),
        }
    }

    pub fn begin(&mut self, viewpoint: Viewpoint) -> Result<(), String> {
        let handle = (self.start)(&viewpoint)?;
        if let Some((_, overtaken)) = self.coming.replace((viewpoint, handle)) {
            self.ending.spawn(overtaken.finish());
        }
        Ok(())
    }

    /// Waits until the coming audit has taken over, or has failed. It may be cancelled at any time.
    pub async fn switched(&mut self) -> Result<Viewpoint, String> {
        let Some((_, handle)) = &mut self.coming else {
            return std::future::pending().await;
        };
        // An audit that lists no node fails only once its sweep has ended.
        let is_decided = |update: &Update| {
            let has_nodes = update
                .report
                .as_ref()
                .is_some_and(|it| !it.nodes.is_empty());
            update.fatal.is_some() || has_nodes
        };
        let failure = match handle.updates.wait_for(is_decided).await {
            Ok(update) => update.fatal.clone(),
            Err(_) => Some("the audit ended without a report".into()),
        };
        let Some((viewpoint, mut handle)) = self.coming.take() else {
            return std::future::pending().await;
        };
        if failure.is_none() {
            std::mem::swap(&mut self.shown, &mut handle);
        }
        self.ending.spawn(handle.finish());
        failure.map_or(Ok(viewpoint), Err)
    }

    /// Waits until all that any of them started or created is gone.
    pub async fn finish(mut self) -> Update {
        if let Some((_, handle)) = self.coming {
            self.ending.spawn(handle.finish());
        }
        let (last, _) = tokio::join!(self.shown.finish(), self.ending.join_all());
        last
    }
}
