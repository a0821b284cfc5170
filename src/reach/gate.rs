//! Drops a route that fails alike everywhere, after a few tries.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::model::{Failure, FailureKind};

/// This many refusals, without one success, show that a route is closed to us.
const REFUSALS: usize = 5;
/// Dead nodes come in racks, so it takes more silences than refusals to give up. Silences count
/// only where another route remains.
const SILENCES: usize = 16;
/// How many nodes are tried at once before the first success.
const SCOUTS: usize = 8;
/// The other nodes wait only this long for the scouts, which may all have met dead nodes.
const SCOUTING: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Tries {
    has_worked: bool,
    under_way: usize,
    refusals: usize,
    silences: usize,
    failure: Option<Failure>,
}

enum Admission {
    Go,
    Wait,
    Closed(Failure),
}

impl Tries {
    fn looks_closed(&self) -> bool {
        !self.has_worked && (self.refusals >= REFUSALS || self.silences >= SILENCES)
    }

    fn admit(&mut self, has_waited_for_scouts: bool) -> Admission {
        if self.looks_closed() {
            // A try that is still under way may yet show that the route works.
            return match &self.failure {
                Some(failure) if self.under_way == 0 => Admission::Closed(failure.clone()),
                _ => Admission::Wait,
            };
        }
        let needs_a_scout = self.under_way + self.refusals < SCOUTS;
        if self.has_worked || needs_a_scout || has_waited_for_scouts {
            self.under_way += 1;
            Admission::Go
        } else {
            Admission::Wait
        }
    }
}

#[derive(Default)]
pub struct Gate(watch::Sender<Tries>);

/// Leave for one try. A pass that is dropped without [`Pass::record`] counts for nothing.
pub struct Pass<'a> {
    tries: &'a watch::Sender<Tries>,
}

impl Gate {
    pub async fn enter(&self) -> Result<Pass<'_>, Failure> {
        let mut changes = self.0.subscribe();
        let started = Instant::now();
        loop {
            let mut admission = Admission::Wait;
            // An admission cannot let another node in, so it wakes nobody.
            self.0.send_if_modified(|tries| {
                admission = tries.admit(started.elapsed() >= SCOUTING);
                false
            });
            match admission {
                Admission::Go => return Ok(Pass { tries: &self.0 }),
                Admission::Wait => drop(timeout(SCOUTING, changes.changed()).await),
                Admission::Closed(failure) => {
                    let what = format!("{} on other nodes, so it was not tried here", failure.what);
                    return Err(Failure { what, ..failure });
                }
            }
        }
    }

    /// Why the route has never worked, if that is no single node's fault.
    pub fn complaint(&self) -> Option<Failure> {
        let tries = self.0.borrow();
        let was_only_refused = !tries.has_worked && tries.refusals > 0;
        if was_only_refused || tries.looks_closed() {
            tries.failure.clone()
        } else {
            None
        }
    }

    pub fn reopen(&self) {
        self.0.send_modify(|tries| {
            tries.refusals = 0;
            tries.silences = 0;
            tries.failure = None;
        });
    }
}

impl Pass<'_> {
    /// Records a success, or else `failure`.
    pub fn record(self, failure: Option<&Failure>, has_fallback: bool) {
        self.tries.send_modify(|tries| {
            match failure.map(|failure| failure.kind) {
                None => tries.has_worked = true,
                Some(FailureKind::Refused | FailureKind::Forbidden) => tries.refusals += 1,
                Some(
                    FailureKind::Unreachable | FailureKind::UnknownHost | FailureKind::NoTunnel,
                ) if has_fallback && tries.refusals == 0 => tries.silences += 1,
                Some(_) => return,
            }
            tries.failure = failure.cloned();
        });
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.tries.send_modify(|tries| tries.under_way -= 1);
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
