//! When each exec of one node's read may start, and by when it must end.
//!
//! A node has a few places of its own and borrows more from those that all nodes share, so a frozen
//! kubelet that holds every shared place stops no other node. The node's execs share one deadline,
//! which each answer moves on: a silent node costs one timeout, however many containers it has.

use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::lock::locked;

/// With two, one frozen container cannot keep the node's others from their turn.
const OWN_PLACES: usize = 2;

pub struct ExecPlaces {
    own: Semaphore,
    last_answer: Mutex<Instant>,
}

/// Leave to run one exec, until it is dropped.
pub struct ExecPlace<'a> {
    pub deadline: Instant,
    _permit: SemaphorePermit<'a>,
}

impl Default for ExecPlaces {
    fn default() -> Self {
        Self {
            own: Semaphore::new(OWN_PLACES),
            last_answer: Mutex::new(Instant::now()),
        }
    }
}

impl ExecPlaces {
    /// None if the node has said nothing for the whole of `timeout`.
    pub async fn take<'a>(
        &'a self,
        shared: &'a Semaphore,
        timeout: Duration,
    ) -> Option<ExecPlace<'a>> {
        let asked_at = Instant::now();
        let deadline = || asked_at.max(*locked(&self.last_answer)) + timeout;
        let mut any_place = pin!(async {
            tokio::select! {
                biased;
                own = self.own.acquire() => own,
                borrowed = shared.acquire() => borrowed,
            }
        });
        loop {
            let waited = timeout_at(deadline(), &mut any_place).await;
            if deadline() <= Instant::now() {
                return None;
            }
            if let Ok(permit) = waited {
                return Some(ExecPlace {
                    deadline: deadline(),
                    _permit: permit.ok()?,
                });
            }
        }
    }

    pub fn note_answer(&self) {
        *locked(&self.last_answer) = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(3);
    const FROZEN: u64 = 1000;

    /// Reads a node whose containers take these seconds. Returns how many answered, and the seconds
    /// that the node took.
    async fn read(shared: &Semaphore, containers: &[u64]) -> (usize, u64) {
        let started = Instant::now();
        let places = &ExecPlaces::default();
        let execs = containers.iter().map(|seconds| async move {
            let place = places.take(shared, TIMEOUT).await?;
            let exec = sleep(Duration::from_secs(*seconds));
            timeout_at(place.deadline, exec).await.ok()?;
            places.note_answer();
            Some(())
        });
        let answers = join_all(execs).await.into_iter().flatten().count();
        (answers, started.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn frozen_nodes_cost_one_timeout_and_hold_up_no_healthy_node() {
        let shared = Semaphore::new(4);
        let reads = tokio::join!(
            read(&shared, &[FROZEN; 20]),
            read(&shared, &[FROZEN; 20]),
            read(&shared, &[1]),
        );
        assert_eq!(reads, ((0, 3), (0, 3), (1, 1)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_keeps_answering_has_every_container_read_beside_a_frozen_one() {
        let mut containers = [1; 10];
        containers[0] = FROZEN;
        let (answers, _) = read(&Semaphore::new(0), &containers).await;
        assert_eq!(answers, 9);
    }
}
