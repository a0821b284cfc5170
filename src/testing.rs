//! What the unit tests build their fleets from: the healthy node of the demo's recording, changed fact by fact.

use std::sync::LazyLock;

use proptest::test_runner::{Config, RngSeed};

use crate::golden::{Goldens, Loader};
use crate::judge::{Criteria, check_ids, judge};
use crate::model::{Fact, Facts, Finding, Job, JobState, Node, Report, Severity, Snapshot};

pub const JOB: &str = "research/llama";
/// As a value, these make a fact absent or unknown.
pub const ABSENT: &str = "(absent)";
pub const UNKNOWN: &str = "(unknown)";

/// The same cases on every run.
pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn recording() -> Snapshot {
    static RECORDING: LazyLock<Snapshot> = LazyLock::new(|| {
        crate::report::json::read("demo", include_str!("../assets/demo/report.json")).unwrap()
    });
    RECORDING.clone()
}

pub fn set(facts: &mut Facts, changes: &[(&str, &str)]) {
    for (key, value) in changes {
        let fact = match *value {
            ABSENT => Fact::absent("a test"),
            UNKNOWN => Fact::unknown("a test"),
            _ => Fact::present(*value, "/a/test"),
        };
        facts.set(*key, fact);
    }
}

/// Healthy nodes `n0`, `n1`... of a type without a shipped golden, each with one rank of one job.
pub fn fleet(size: u32) -> Snapshot {
    let mut healthy = recording()
        .nodes
        .into_iter()
        .find(|node| node.name == "mega-0")
        .unwrap();
    set(
        &mut healthy.workloads[0].facts,
        &[
            ("nccl.shadowed", ABSENT),
            ("nccl.profile", ABSENT),
            ("job.nodes", &size.to_string()),
        ],
    );
    let node = |rank: u32| {
        let mut node = Node {
            name: format!("n{rank}"),
            machine_type: Some("test-8g".into()),
            ..healthy.clone()
        };
        let workload = &mut node.workloads[0];
        (workload.name, workload.rank) = (format!("llama-{rank}"), Some(rank));
        set(
            &mut workload.facts,
            &[
                ("env.RANK", &rank.to_string()),
                ("env.JOB_COMPLETION_INDEX", &rank.to_string()),
            ],
        );
        node
    };
    let job = Job {
        id: crate::model::JobId::stored(JOB),
        name: "llama".into(),
        namespace: Some("research".into()),
        kind: "Job".into(),
        state: JobState::Running,
        size: size as usize,
        ..Job::default()
    };
    Snapshot {
        nodes: (0..size).map(node).collect(),
        jobs: vec![job],
        taken_at: recording().taken_at,
        ..Snapshot::default()
    }
}

impl Snapshot {
    pub fn host(mut self, node: usize, changes: &[(&str, &str)]) -> Self {
        set(&mut self.nodes[node].facts, changes);
        self
    }

    pub fn rank(mut self, node: usize, changes: &[(&str, &str)]) -> Self {
        set(&mut self.nodes[node].workloads[0].facts, changes);
        self
    }

    pub fn hosts(self, changes: &[(&str, &str)]) -> Self {
        (0..self.nodes.len()).fold(self, |fleet, node| fleet.host(node, changes))
    }

    pub fn ranks(self, changes: &[(&str, &str)]) -> Self {
        (0..self.nodes.len()).fold(self, |fleet, node| fleet.rank(node, changes))
    }

    pub fn of_type(mut self, machine_type: &str) -> Self {
        self.nodes
            .iter_mut()
            .for_each(|node| node.machine_type = Some(machine_type.into()));
        self
    }

    /// Against the shipped goldens alone.
    pub fn judged(self) -> Report {
        self.judged_by(&criteria(Goldens::default()))
    }

    /// Against a golden for the fleet's type, given without its head.
    pub fn judged_with(self, golden: &str) -> Report {
        let text = format!("machine_type = {:?}\n{golden}", self.nodes[0].type_name());
        self.judged_by(&criteria(load(&[("golden.toml", &text)]).unwrap()))
    }

    pub fn judged_by(self, criteria: &Criteria) -> Report {
        let now = self.taken_at;
        judge(self, criteria, now)
    }
}

pub fn criteria(goldens: Goldens) -> Criteria {
    Criteria {
        goldens,
        fail_on: Some(Severity::Warning),
        ..Criteria::default()
    }
}

/// Loads a folder of these files. The folder's own path is left out of any error.
pub fn load(files: &[(&str, &str)]) -> Result<Goldens, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let is_json = files[0].0.rsplit('.').next() == Some("json");
    let path = if is_json {
        folder.path().join(files[0].0)
    } else {
        folder.path().into()
    };
    let loader = Loader {
        paths: vec![path],
        machine_type: Some("test-8g".into()),
        checks: check_ids(),
        ..Loader::default()
    };
    loader.load().map_err(|error| {
        error
            .to_string()
            .replace(&format!("{}/", folder.path().display()), "")
    })
}

impl Report {
    /// Each warning and error as `severity subject nodes`.
    pub fn alarms(&self) -> Vec<String> {
        let line = |finding: &Finding| {
            format!(
                "{} {} {}",
                finding.severity.name(),
                finding.subject(),
                finding.nodes.join(",")
            )
            .trim()
            .into()
        };
        self.findings
            .iter()
            .filter(|finding| finding.severity > Severity::Info)
            .map(line)
            .collect()
    }

    pub fn about(&self, subject: &str) -> &Finding {
        self.findings
            .iter()
            .find(|finding| finding.subject() == subject)
            .unwrap_or_else(|| panic!("nothing on {subject} in {:?}", self.findings))
    }

    #[track_caller]
    pub fn assert_silent(&self) {
        assert_eq!(
            (self.alarms(), self.exit_code),
            (Vec::new(), 0),
            "{:?}",
            self.unchecked
        );
    }
}
