//! Drops a route that fails alike everywhere, after a few tries, and tries it again from time to time.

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
/// How many nodes try a dropped route again, each time.
const RETRIES: usize = 4;
/// A dropped route rests for half of the time since it first failed, within these bounds.
const SHORTEST_REST: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_mins(2);

#[derive(Default)]
struct Tries {
    has_worked: bool,
    under_way: usize,
    refusals: usize,
    /// How many of the refusals were of a key.
    refused_keys: usize,
    silences: usize,
    has_met_unknown_host_key: bool,
    failure: Option<Failure>,
    outage: Option<Outage>,
    retry: Option<Retry>,
}

#[derive(Clone, Copy)]
struct Outage {
    first_failure: Instant,
    last_try: Instant,
}

/// One round of tries on a dropped route.
struct Retry {
    started: Instant,
    tries: usize,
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

    fn admit(&mut self, has_waited_for_scouts: bool, may_retry: bool) -> Admission {
        let admission = if self.has_worked {
            Admission::Go
        } else if self.looks_closed() {
            self.admit_while_closed(may_retry)
        } else {
            self.admit_while_in_doubt(has_waited_for_scouts)
        };
        if matches!(admission, Admission::Go) {
            self.under_way += 1;
        }
        admission
    }

    fn admit_while_in_doubt(&self, has_waited_for_scouts: bool) -> Admission {
        // Once the tries under way are enough to drop the route, more would only add a deadline.
        let awaits_verdict = self.silences > 0 && self.silences + self.under_way >= SILENCES;
        let needs_a_scout = self.under_way + self.refusals < SCOUTS;
        if !awaits_verdict && (needs_a_scout || has_waited_for_scouts) {
            Admission::Go
        } else {
            Admission::Wait
        }
    }

    fn admit_while_closed(&mut self, may_retry: bool) -> Admission {
        // Offering a refused key to more and more nodes could get this machine blocked.
        let may_retry = may_retry && self.refused_keys < REFUSALS;
        if may_retry && self.under_way == 0 && self.has_rested() {
            self.retry = Some(Retry {
                started: Instant::now(),
                tries: 0,
            });
        }
        // A try that is still under way may yet show that the route works.
        let mut is_worth_waiting = self.under_way > 0;
        if let Some(retry) = &mut self.retry {
            let is_fresh = retry.started.elapsed() < SCOUTING;
            if may_retry && is_fresh && retry.tries < RETRIES {
                retry.tries += 1;
                return Admission::Go;
            }
            is_worth_waiting &= is_fresh;
        }
        match &self.failure {
            Some(failure) if !is_worth_waiting => Admission::Closed(failure.clone()),
            _ => Admission::Wait,
        }
    }

    fn has_rested(&self) -> bool {
        self.outage.is_some_and(|outage| {
            let rest = (outage.last_try - outage.first_failure) / 2;
            outage.last_try.elapsed() >= rest.clamp(SHORTEST_REST, LONGEST_REST)
        })
    }

    /// Counts a failure against the route, if it could be the route's.
    fn count(&mut self, failure: &Failure, has_fallback: bool) {
        let silence_counts = has_fallback && self.refusals == 0;
        match failure.kind {
            FailureKind::Refused => {
                self.refusals += 1;
                self.refused_keys += 1;
            }
            FailureKind::Forbidden => self.refusals += 1,
            // A refusal says more of the route, whichever of the two comes last.
            FailureKind::UnknownHostKey if self.refusals > 0 => return,
            // It does no harm to try every node, and a rack that was reimaged says nothing of others.
            FailureKind::UnknownHostKey => {
                self.has_met_unknown_host_key = true;
                self.silences += usize::from(silence_counts);
            }
            FailureKind::Unreachable | FailureKind::UnknownHost | FailureKind::NoTunnel
                if silence_counts =>
            {
                self.silences += 1;
            }
            _ => return,
        }
        self.failure = Some(failure.clone());
        let now = Instant::now();
        self.outage.get_or_insert(Outage {
            first_failure: now,
            last_try: now,
        });
    }
}

pub struct Gate {
    tries: watch::Sender<Tries>,
    /// Whether nodes are read more than once, so that a route which comes back is of use.
    may_retry: bool,
}

/// Leave for one try. A pass that is dropped without [`Pass::record`] counts for nothing.
pub struct Pass<'a> {
    tries: &'a watch::Sender<Tries>,
}

impl Gate {
    pub fn new(may_retry: bool) -> Self {
        Self {
            tries: watch::Sender::default(),
            may_retry,
        }
    }

    pub fn has_worked(&self) -> bool {
        self.tries.borrow().has_worked
    }

    pub async fn enter(&self) -> Result<Pass<'_>, Failure> {
        let mut changes = self.tries.subscribe();
        let started = Instant::now();
        loop {
            let mut admission = Admission::Wait;
            // An admission cannot let another node in, so it wakes nobody.
            self.tries.send_if_modified(|tries| {
                admission = tries.admit(started.elapsed() >= SCOUTING, self.may_retry);
                false
            });
            match admission {
                Admission::Go => return Ok(Pass { tries: &self.tries }),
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
        let tries = self.tries.borrow();
        let was_refused = tries.refusals > 0 || tries.has_met_unknown_host_key;
        let was_only_refused = was_refused && !tries.has_worked;
        if was_only_refused || tries.looks_closed() {
            tries.failure.clone()
        } else {
            None
        }
    }

    pub fn reopen(&self) {
        self.tries.send_modify(|tries| {
            *tries = Tries {
                has_worked: tries.has_worked,
                under_way: tries.under_way,
                ..Tries::default()
            };
        });
    }
}

impl Pass<'_> {
    /// Records a success, or else `failure`.
    pub fn record(self, failure: Option<&Failure>, has_fallback: bool) {
        self.tries.send_modify(|tries| match failure {
            Some(failure) => tries.count(failure, has_fallback),
            None => tries.has_worked = true,
        });
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.tries.send_modify(|tries| {
            tries.under_way -= 1;
            if let Some(outage) = &mut tries.outage {
                outage.last_try = Instant::now();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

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
        let gate = Gate::new(true);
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
    async fn a_refused_key_is_the_complaint_whether_an_unknown_host_key_comes_before_or_after() {
        let gate = Gate::new(false);
        for kind in [
            FailureKind::UnknownHostKey,
            FailureKind::Refused,
            FailureKind::UnknownHostKey,
        ] {
            fail(&gate, kind, 1, false).await;
        }
        assert_eq!(gate.complaint().unwrap().kind, FailureKind::Refused);
    }

    #[tokio::test]
    async fn a_dead_rack_does_not_close_the_only_route() {
        let gate = Gate::new(true);
        fail(&gate, FailureKind::Unreachable, 100, false).await;
        assert!(gate.enter().await.is_ok() && gate.complaint().is_none());
    }

    #[tokio::test]
    async fn a_slow_success_outweighs_quick_refusals() {
        let gate = Gate::new(true);
        let slow = gate.enter().await.ok().unwrap();
        fail(&gate, FailureKind::Refused, REFUSALS, false).await;
        let (next, ()) = tokio::join!(gate.enter(), async { slow.record(None, false) });
        assert!(next.is_ok() && gate.complaint().is_none());
    }

    /// Sends 64 nodes through the gate at once. Each try takes `seconds`, and ends in `failure` or
    /// else in success. Returns how many were tried.
    async fn sweep(gate: &Gate, seconds: f64, failure: Option<FailureKind>) -> usize {
        let failure = failure.map(|kind| Failure::new(kind, "ssh: no"));
        let tries = (0..64).map(|_| async {
            let pass = gate.enter().await.ok()?;
            sleep(Duration::from_secs_f64(seconds)).await;
            pass.record(failure.as_ref(), true);
            Some(())
        });
        join_all(tries).await.into_iter().flatten().count()
    }

    #[tokio::test(start_paused = true)]
    async fn a_route_that_was_down_or_forbidden_serves_every_node_in_the_sweep_after_its_return() {
        for kind in [FailureKind::Unreachable, FailureKind::Forbidden] {
            let gate = Gate::new(true);
            assert!(sweep(&gate, 0.01, Some(kind)).await <= SILENCES);
            assert_eq!(sweep(&gate, 0.01, Some(kind)).await, 0);
            sleep(Duration::from_secs(30)).await;
            assert_eq!(sweep(&gate, 0.01, Some(kind)).await, RETRIES);
            assert!(gate.complaint().is_some());
            sleep(Duration::from_secs(30)).await;
            assert_eq!(sweep(&gate, 0.1, None).await, 64);
            assert!(gate.complaint().is_none());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_route_that_refuses_the_key_is_not_tried_again_however_long_it_rests() {
        let gate = Gate::new(true);
        fail(&gate, FailureKind::Refused, REFUSALS, true).await;
        sleep(Duration::from_hours(24)).await;
        assert_eq!(sweep(&gate, 0.1, None).await, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn unknown_host_keys_are_reported_but_do_not_close_the_only_route() {
        let gate = Gate::new(false);
        fail(&gate, FailureKind::UnknownHostKey, 100, false).await;
        assert!(gate.complaint().is_some());
        assert_eq!(sweep(&gate, 0.1, None).await, 64);
        assert!(gate.complaint().is_none());
    }
}
