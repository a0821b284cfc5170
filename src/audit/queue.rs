//! The nodes that wait for their turn to be read. None waits twice.

use std::collections::{HashSet, VecDeque};

#[derive(Default)]
pub struct ReadQueue {
    /// It may still name nodes that were taken out of turn. Only those in `waiting` count.
    order: VecDeque<String>,
    waiting: HashSet<String>,
    on_screen: Vec<String>,
}

impl ReadQueue {
    pub fn push_back(&mut self, node: String) {
        if self.waiting.insert(node.clone()) {
            self.order.push_back(node);
        }
    }

    pub fn push_front(&mut self, node: String) {
        self.waiting.insert(node.clone());
        self.order.push_front(node);
    }

    /// Whenever one of these nodes waits, it goes first.
    pub fn prefer(&mut self, on_screen: Vec<String>) {
        self.on_screen = on_screen;
    }

    pub fn pop(&mut self) -> Option<String> {
        for node in &self.on_screen {
            if let Some(node) = self.waiting.take(node) {
                return Some(node);
            }
        }
        loop {
            let node = self.order.pop_front()?;
            if self.waiting.remove(&node) {
                return Some(node);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_on_screen_come_first_then_urgent_ones_and_each_comes_once() {
        let mut queue = ReadQueue::default();
        for node in ["a", "b", "c", "d", "a"] {
            queue.push_back(node.into());
        }
        queue.push_front("d".into());
        queue.prefer(vec!["c".into()]);
        let order: String = std::iter::from_fn(|| queue.pop()).collect();
        assert_eq!(order, "cdab");
    }
}
