//! Sorts the labelled lines of a step's output by node.
//!
//! Each task prints `@` and its node's name, then its output in base64, then a dot. Slurm breaks
//! and labels long lines, which base64 survives.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// The shell command that makes a task print what `shell` prints, in this form.
pub fn command(shell: &str) -> String {
    format!("export PATH=/usr/bin:/bin; echo \"@$SLURMD_NODENAME\"; {shell} | base64; echo .")
}

pub struct Task {
    pub node: String,
    encoded: String,
}

impl Task {
    /// An output that was cut short may end inside a group of four characters, which is left out.
    pub fn output(&self) -> Vec<u8> {
        let whole_groups = self.encoded.len() / 4 * 4;
        STANDARD
            .decode(&self.encoded[..whole_groups])
            .unwrap_or_default()
    }
}

pub struct Tasks {
    by_label: HashMap<String, Task>,
    max_bytes: usize,
}

impl Tasks {
    /// Each task's text is kept up to `max_bytes`.
    pub fn new(max_bytes: usize) -> Self {
        Self {
            by_label: HashMap::new(),
            max_bytes,
        }
    }

    /// Returns the task that this line ends, if it ends one.
    pub fn take_line(&mut self, line: &[u8]) -> Option<Task> {
        if !line.is_ascii() {
            return None;
        }
        let line = std::str::from_utf8(line).ok()?;
        let (label, text) = line.trim().split_once(": ")?;
        if text == "." {
            return self.by_label.remove(label);
        }
        if let Some(node) = text.strip_prefix('@') {
            // Only a task's first line names its node, so that it cannot speak for another.
            self.by_label.entry(label.into()).or_insert_with(|| Task {
                node: node.into(),
                encoded: String::new(),
            });
        } else if let Some(task) = self.by_label.get_mut(label)
            && task.encoded.len() < self.max_bytes
        {
            task.encoded.push_str(text);
        }
        None
    }

    pub fn unfinished(self) -> impl Iterator<Item = Task> {
        self.by_label.into_values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_tasks_are_told_apart_and_an_unfinished_one_keeps_its_part() {
        let mut tasks = Tasks::new(1024);
        let lines = " 0: @a\n 1: @b\n 1: cGFydGlh\n 0: d2hv\n 0: @b\n 0: bGU=\n 1: bA\n 0: .\n";
        let describe =
            |task: Task| format!("{} {}", task.node, String::from_utf8_lossy(&task.output()));
        let ended: Vec<String> = lines
            .lines()
            .filter_map(|line| tasks.take_line(line.as_bytes()))
            .map(describe)
            .collect();
        assert_eq!(ended, ["a whole"]);
        let unfinished: Vec<String> = tasks.unfinished().map(describe).collect();
        assert_eq!(unfinished, ["b partia"]);
    }
}
