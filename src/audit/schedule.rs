//! Which node is read next, and when.
//!
//! A sweep reads every wanted node once, and the next sweep starts only after it has ended. So that
//! a silent node cannot delay the others, each node also has a time at which it is next due. That
//! time counts only while silent nodes hold up a sweep.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::queue::ReadQueue;

/// Past this many nodes, the time between two reads of a node grows with the fleet.
const NODES_AT_FULL_PACE: f64 = 512.0;
/// A sweep is held up once it has waited this long for the reads that it has started.
const STALL: Duration = Duration::from_secs(2);
/// Even under `--refresh 0`, sweeps that have nothing to read, or only failures to repeat, start
/// this far apart.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Schedule {
    refresh: Duration,
    queue: ReadQueue,
    /// When each read that is under way started.
    under_way: HashMap<String, Instant>,
    /// The nodes that are queued or being read because they changed.
    changed: HashSet<String>,
    /// The nodes that changed while they were being read, so that their answer is already old.
    changed_during_read: HashSet<String>,
    /// When each node that has answered since this sweep began is next due.
    due: HashMap<String, Instant>,
    sweep: Sweep,
    /// None while a sweep is under way.
    next_sweep: Option<Instant>,
}

struct Sweep {
    started: Instant,
    /// How many nodes it has had to wait for.
    size: usize,
    awaited: HashSet<String>,
    answered: HashSet<String>,
    /// When the latest of the awaited reads started.
    last_turn: Instant,
    /// Whether nodes have been read again without waiting for its end.
    is_held_up: bool,
}

impl Sweep {
    fn of(awaited: HashSet<String>) -> Self {
        let now = Instant::now();
        Self {
            started: now,
            size: awaited.len(),
            awaited,
            answered: HashSet::new(),
            last_turn: now,
            is_held_up: false,
        }
    }
}

impl Schedule {
    pub fn new(refresh: Duration) -> Self {
        Self {
            refresh,
            queue: ReadQueue::default(),
            under_way: HashMap::new(),
            changed: HashSet::new(),
            changed_during_read: HashSet::new(),
            due: HashMap::new(),
            sweep: Sweep::of(HashSet::new()),
            next_sweep: None,
        }
    }

    /// Queues a sweep of `nodes`. Dead nodes are read too, but the sweep waits for them only if no
    /// node is alive.
    pub fn start_sweep(&mut self, nodes: Vec<String>, is_dead: impl Fn(&str) -> bool) {
        let alive = nodes.iter().filter(|node| !is_dead(node));
        let mut awaited: HashSet<String> = alive.cloned().collect();
        if awaited.is_empty() {
            awaited.extend(nodes.iter().cloned());
        }
        tracing::debug!(
            nodes = nodes.len(),
            awaited = awaited.len(),
            "a sweep starts"
        );
        self.sweep = Sweep::of(awaited);
        self.next_sweep = None;
        self.due.clear();
        for node in nodes {
            // A read that is under way counts for this sweep.
            if !self.under_way.contains_key(&node) {
                self.queue.push_back(node);
            }
        }
    }

    /// Sets the time of the next sweep. `is_idle` says that no node answered in this one.
    pub fn end_sweep(&mut self, is_idle: bool) {
        // Jitter keeps several goldiffs from sweeping a fleet in step.
        let mut interval = self.interval().mul_f64(0.9 + fastrand::f64() / 5.0);
        if is_idle {
            interval = interval.max(IDLE_INTERVAL);
        }
        let took = self.sweep.started.elapsed();
        tracing::debug!(nodes = self.sweep.size, ?took, "the sweep has ended");
        self.sweep.is_held_up = false;
        self.next_sweep = Some(self.sweep.started + interval);
    }

    /// So that at least this long lies between two reads of any node.
    pub fn sweep_again_in(&mut self, pause: Duration) {
        self.next_sweep = Some(Instant::now() + pause);
    }

    pub fn next_sweep(&self) -> Option<Instant> {
        self.next_sweep
    }

    /// The time between two reads of a node.
    fn interval(&self) -> Duration {
        let nodes = f64::from(u32::try_from(self.sweep.size).unwrap_or(u32::MAX));
        self.refresh.mul_f64((nodes / NODES_AT_FULL_PACE).max(1.0))
    }

    /// When a node should next be read without waiting for the end of this sweep.
    pub fn next_due(&self) -> Option<Instant> {
        let only_waits = self.awaits_answers() && self.queue.is_empty();
        if !only_waits {
            return None;
        }
        let first = *self.due.values().min()?;
        Some(first.max(self.sweep.last_turn + STALL))
    }

    /// Queues the nodes whose time has come, if they are still wanted.
    pub fn queue_due_nodes(&mut self, is_wanted: impl Fn(&str) -> bool) {
        if !self.sweep.is_held_up {
            tracing::debug!(silent = ?self.sweep.awaited, "the sweep is held up");
            self.sweep.is_held_up = true;
        }
        let now = Instant::now();
        for (node, _) in self.due.extract_if(|_, due| *due <= now) {
            if is_wanted(&node) {
                self.queue.push_back(node);
            }
        }
    }

    /// Has a node that changed read before those of any sweep.
    pub fn read_at_once(&mut self, node: String) {
        self.changed.insert(node.clone());
        if self.under_way.contains_key(&node) {
            self.changed_during_read.insert(node);
        } else {
            self.queue.push_front(node);
        }
    }

    /// Has this sweep wait for a node that was listed after its start, unless it has answered.
    pub fn add_to_sweep(&mut self, node: &str) {
        let has_answered = self.sweep.answered.contains(node);
        if !has_answered && self.sweep.awaited.insert(node.into()) {
            self.sweep.size += 1;
        }
    }

    pub fn prefer(&mut self, on_screen: Vec<String>) {
        self.queue.prefer(on_screen);
    }

    /// The node to read now, unless `concurrency` reads are under way already.
    pub fn start_next(&mut self, concurrency: usize) -> Option<String> {
        if self.under_way.len() >= concurrency {
            return None;
        }
        let node = self.queue.pop()?;
        let now = Instant::now();
        if self.sweep.awaited.contains(&node) {
            self.sweep.last_turn = now;
        }
        self.due.remove(&node);
        self.under_way.insert(node.clone(), now);
        Some(node)
    }

    pub fn finish(&mut self, node: &str) {
        self.sweep.answered.extend(self.sweep.awaited.take(node));
        if let Some(started) = self.under_way.remove(node) {
            let due = (started + self.interval()).max(Instant::now() + STALL);
            self.due.insert(node.into(), due);
        }
        if self.changed_during_read.remove(node) {
            self.queue.push_front(node.into());
        } else {
            self.changed.remove(node);
        }
    }

    pub fn has_changed(&self, node: &str) -> bool {
        self.changed.contains(node)
    }

    pub fn awaits_changed_nodes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn awaits_answers(&self) -> bool {
        !self.sweep.awaited.is_empty()
    }

    pub fn is_held_up(&self) -> bool {
        self.sweep.is_held_up
    }

    /// The nodes that have answered in this sweep, and all that it waits for.
    pub fn progress(&self) -> (usize, usize) {
        let Sweep { size, awaited, .. } = &self.sweep;
        (size - awaited.len(), *size)
    }
}
