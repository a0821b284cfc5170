//! Drops a route that fails alike everywhere, after a few tries.

use std::time::Duration;

use tokio::sync::watch;

use crate::reach::{Failure, FailureKind};

/// Refusals, without one success, that show a route to be closed to us.
const REFUSALS: usize = 5;
/// Dead nodes come in racks, so it takes more silences to give up, and only where another route remains.
const SILENCES: usize = 16;
/// Tries at once before the first success.
const SCOUTS: usize = 8;
/// Scouts that have met dead nodes must not hold up the rest.
const SCOUTING: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Record {
    has_worked: bool,
    under_way: usize,
    refusals: usize,
    silences: usize,
    failure: Option<Failure>,
}

impl Record {
    fn looks_closed(&self) -> bool {
        !self.has_worked && (self.refusals >= REFUSALS || self.silences >= SILENCES)
    }
}

#[derive(Default)]
pub struct Gate(watch::Sender<Record>);

/// One try. Dropping it without [`Pass::record`] counts for nothing.
pub struct Pass<'a>(&'a Gate);

impl Gate {
    pub async fn enter(&self) -> Result<Pass<'_>, Failure> {
        let (mut record, started) = (self.0.subscribe(), tokio::time::Instant::now());
        loop {
            let (mut outcome, is_impatient) = (None, started.elapsed() >= SCOUTING);
            self.0.send_if_modified(|record| {
                // A try that is still under way may yet show that the route works.
                if record.looks_closed() {
                    outcome = record
                        .failure
                        .clone()
                        .filter(|_| record.under_way == 0)
                        .map(Err);
                } else if record.has_worked
                    || record.under_way + record.refusals < SCOUTS
                    || is_impatient
                {
                    record.under_way += 1;
                    outcome = Some(Ok(Pass(self)));
                }
                false
            });
            match outcome {
                Some(Err(failure)) => {
                    return Err(Failure {
                        what: format!("{} on other nodes, so it was not tried here", failure.what),
                        ..failure
                    });
                }
                Some(pass) => return pass,
                None => drop(tokio::time::timeout(SCOUTING, record.changed()).await),
            }
        }
    }

    /// Why the route has never worked, if that is no one node's fault.
    pub fn complaint(&self) -> Option<Failure> {
        let record = self.0.borrow();
        record
            .failure
            .clone()
            .filter(|_| !record.has_worked && (record.refusals > 0 || record.looks_closed()))
    }

    pub fn reopen(&self) {
        self.0.send_modify(|record| {
            *record = Record {
                has_worked: record.has_worked,
                under_way: record.under_way,
                ..Record::default()
            }
        });
    }
}

impl Pass<'_> {
    pub fn record(self, failure: Option<&Failure>, has_fallback: bool) {
        self.0.0.send_modify(|record| {
            match failure.map(|failure| failure.kind) {
                None => record.has_worked = true,
                Some(FailureKind::Refused | FailureKind::Forbidden) => record.refusals += 1,
                Some(FailureKind::Unreachable | FailureKind::UnknownHost)
                    if has_fallback && record.refusals == 0 =>
                {
                    record.silences += 1;
                }
                Some(_) => return,
            }
            record.failure = failure.cloned();
        });
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|record| record.under_way -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn fail(gate: &Gate, kind: FailureKind, times: usize, has_fallback: bool) {
        for _ in 0..times {
            gate.enter()
                .await
                .ok()
                .unwrap()
                .record(Some(&Failure::new(kind, "ssh: no")), has_fallback);
        }
    }

    #[tokio::test]
    async fn a_route_that_only_refuses_is_dropped_until_it_is_reopened() {
        let gate = Gate::default();
        fail(&gate, FailureKind::Refused, REFUSALS, false).await;
        assert!(
            gate.enter()
                .await
                .is_err_and(|failure| failure.what.contains("not tried"))
        );
        gate.reopen();
        assert!(gate.enter().await.is_ok());
    }

    #[tokio::test]
    async fn a_dead_rack_does_not_close_the_only_route() {
        let gate = Gate::default();
        fail(&gate, FailureKind::Unreachable, 100, false).await;
        assert!(gate.enter().await.is_ok() && gate.complaint().is_none());
    }

    #[tokio::test]
    async fn a_slow_success_outweighs_quick_refusals() {
        let gate = Gate::default();
        let slow = gate.enter().await.ok().unwrap();
        fail(&gate, FailureKind::Refused, REFUSALS, false).await;
        let (next, ()) = tokio::join!(gate.enter(), async { slow.record(None, false) });
        assert!(next.is_ok() && gate.complaint().is_none());
    }
}
