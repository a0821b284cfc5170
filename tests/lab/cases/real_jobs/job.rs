//! Starts and stops the jobs of `tests/lab/jobs`, and collects what their ranks say of themselves.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::stage::{Mend, fault, on};

pub const USUAL_NCCL: &str = "2.26.2";
pub const OTHER_NCCL: &str = "2.32.7";

/// A dozen processes import PyTorch at once, on what may be two busy cores.
pub const LONGEST_START: Duration = Duration::from_mins(4);

/// What one rank says of itself, as `truth.py` writes it.
#[derive(Debug, Deserialize)]
pub struct Truth {
    pub node: String,
    pub pid: u64,
    pub rank: u64,
    pub loaders: u64,
    pub nccl: String,
    pub packages: BTreeMap<String, String>,
    pub environment: BTreeMap<String, String>,
}

/// Where a job runs, and which of its nodes has [`OTHER_NCCL`].
pub struct Placement {
    pub nodes: Vec<String>,
    pub odd_node: Option<String>,
}

impl Placement {
    /// Two nodes that agree, and then three, so that the odd one is a minority.
    pub fn healthy_and_faulty(prefix: &str) -> [Self; 2] {
        let nodes = |count| (0..count).map(|index| format!("{prefix}-{index}"));
        let healthy = Self {
            nodes: nodes(2).collect(),
            odd_node: None,
        };
        let faulty = Self {
            nodes: nodes(3).collect(),
            odd_node: Some(format!("{prefix}-1")),
        };
        [healthy, faulty]
    }

    pub fn node_list(&self) -> String {
        self.nodes.join(",")
    }

    pub fn nccl_of(&self, node: &str) -> &'static str {
        if self.odd_node.as_deref() == Some(node) {
            OTHER_NCCL
        } else {
            USUAL_NCCL
        }
    }

    /// Gives each node its NCCL. Afterwards, stops what is left of the job there.
    pub fn prepare(&self) -> Vec<Mend> {
        let prepare_node = |node: &String| {
            let choose = format!(
                "/opt/jobs/job stop; /opt/jobs/job nccl {}",
                self.nccl_of(node)
            );
            let restore = format!("/opt/jobs/job stop; /opt/jobs/job nccl {USUAL_NCCL}");
            fault(node, &choose, &restore)
        };
        self.nodes.iter().map(prepare_node).collect()
    }

    pub fn start_on_hosts(&self, style: &str) -> Vec<Mend> {
        let job = self.prepare();
        for node in &self.nodes {
            on(
                node,
                &format!("/opt/jobs/job start {style} {}", self.node_list()),
            );
        }
        job
    }

    /// Waits until the whole job has finished its first collective. Returns its ranks in order.
    pub fn wait_for_ranks(&self, ranks_a_node: usize) -> Vec<Truth> {
        let started = Instant::now();
        loop {
            let mut ranks: Vec<Truth> = self.nodes.iter().flat_map(|node| truths(node)).collect();
            if ranks.len() == ranks_a_node * self.nodes.len() {
                ranks.sort_by_key(|truth| truth.rank);
                return ranks;
            }
            assert!(
                started.elapsed() < LONGEST_START,
                "the job did not start:\n{}",
                self.logs()
            );
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    fn logs(&self) -> String {
        let log = |node: &String| on(node, "hostname; tail -n 30 /run/job/log || true");
        self.nodes.iter().map(log).collect::<Vec<_>>().join("\n")
    }
}

fn truths(node: &str) -> Vec<Truth> {
    let records = on(node, "find /run/job/truth -name '*.json' -exec cat {} +");
    let parse = |record| serde_json::from_str(record).unwrap();
    records.lines().map(parse).collect()
}
