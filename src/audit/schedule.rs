//! Which node is read next, and when a sweep has ended.

use std::collections::{HashSet, VecDeque};

#[derive(Default)]
pub struct Schedule {
    queue: VecDeque<String>,
    queued: HashSet<String>,
    under_way: HashSet<String>,
    /// They changed while they were being read, so that answer is already old.
    again: HashSet<String>,
    /// What the current sweep still waits for.
    awaited: HashSet<String>,
    sweep_size: usize,
    on_screen: Vec<String>,
}

impl Schedule {
    /// Queues a sweep. It ends without waiting for those of which `is_dead`, unless all are.
    pub fn sweep(&mut self, nodes: Vec<String>, is_dead: impl Fn(&str) -> bool) {
        let any_alive = nodes.iter().any(|node| !is_dead(node));
        self.awaited = nodes
            .iter()
            .filter(|node| !any_alive || !is_dead(node))
            .cloned()
            .collect();
        self.sweep_size = self.awaited.len();
        self.enqueue(nodes);
    }

    /// Queues those that are not being read, for no sweep.
    pub fn enqueue(&mut self, nodes: Vec<String>) {
        for node in nodes {
            if !self.under_way.contains(&node) && self.queued.insert(node.clone()) {
                self.queue.push_back(node);
            }
        }
    }

    /// Reads a node before any sweep's.
    pub fn at_once(&mut self, node: String) {
        if self.under_way.contains(&node) {
            self.again.insert(node);
        } else {
            self.queued.insert(node.clone());
            self.queue.push_front(node);
        }
    }

    pub fn prefer(&mut self, on_screen: Vec<String>) {
        self.on_screen = on_screen;
    }

    pub fn next(&mut self, concurrency: usize) -> Option<String> {
        if self.under_way.len() >= concurrency {
            return None;
        }
        let seen = self
            .on_screen
            .iter()
            .find(|node| self.queued.contains(*node))
            .cloned();
        // The queue may still name a node that was taken out of turn.
        let node = seen.or_else(|| {
            std::iter::from_fn(|| self.queue.pop_front()).find(|node| self.queued.contains(node))
        })?;
        self.queued.remove(&node);
        self.under_way.insert(node.clone());
        Some(node)
    }

    pub fn finished(&mut self, node: &str) {
        self.under_way.remove(node);
        self.awaited.remove(node);
        if let Some(node) = self.again.take(node) {
            self.at_once(node);
        }
    }

    pub fn has_pending(&self, node: &str) -> bool {
        self.queued.contains(node) || self.under_way.contains(node)
    }

    pub fn is_sweeping(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Whether every node has had its turn, and the sweep only waits for the last answers.
    pub fn only_waits(&self) -> bool {
        self.is_sweeping() && self.queued.is_empty()
    }

    pub fn progress(&self) -> (usize, usize) {
        (self.sweep_size - self.awaited.len(), self.sweep_size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sweeping(dead: &'static str) -> Schedule {
        let mut schedule = Schedule::default();
        schedule.sweep(["a", "b", "c"].map(String::from).into(), |node| {
            node == dead
        });
        schedule
    }

    #[test]
    fn nodes_on_screen_come_first_and_each_is_read_once() {
        let mut schedule = sweeping("");
        schedule.prefer(vec!["c".into()]);
        assert_eq!(
            std::iter::from_fn(|| schedule.next(9)).collect::<String>(),
            "cab"
        );
    }

    #[test]
    fn no_more_than_the_limit_are_under_way() {
        let mut schedule = sweeping("");
        assert_eq!(std::iter::from_fn(|| schedule.next(2)).count(), 2);
    }

    #[test]
    fn a_node_that_was_dead_does_not_hold_up_the_sweep() {
        let mut schedule = sweeping("b");
        while schedule.next(9).is_some() {}
        schedule.finished("a");
        schedule.finished("c");
        assert!(!schedule.is_sweeping());
    }

    #[test]
    fn a_change_during_a_read_causes_another() {
        let mut schedule = sweeping("");
        let node = schedule.next(1).unwrap();
        schedule.at_once(node.clone());
        schedule.finished(&node);
        assert_eq!(schedule.next(1), Some(node));
    }
}
