//! Gives faults to the ranks of a running job, and holds what `why` says against them.

use std::time::Duration;

use serde_json::{Value, json};

use super::job::Placement;
use crate::stage::on;
use crate::support::{Report, list, run, text, wait_until};

pub struct HungJob<'a> {
    pub placement: &'a Placement,
    pub ranks_a_node: usize,
    /// The job, and the flags that reach it.
    pub arguments: String,
    /// A rank then notes the pid that it has in its pod, which is not its node's.
    pub is_in_pods: bool,
}

pub fn py_spy() -> String {
    on("box-0", "readlink /opt/software") + "/py-spy/bin/py-spy"
}

impl HungJob<'_> {
    pub fn node_of(&self, rank: usize) -> &str {
        &self.placement.nodes[rank / self.ranks_a_node]
    }

    pub fn why(&self, flags: &str) -> Report {
        run(&format!("why {} --json {flags}", self.arguments)).report()
    }

    pub fn give(&self, rank: usize, fault: &str) {
        on(
            self.node_of(rank),
            &format!("echo {fault} >/run/job/fault-{rank}"),
        );
    }

    pub fn give_all(&self, fault: &str) {
        for node in &self.placement.nodes {
            on(node, &format!("echo {fault} >/run/job/fault-all"));
        }
    }

    pub fn signal(&self, rank: usize, signal: &str) {
        let own = format!("$(cat /run/job/pid-{rank})");
        let pid = if self.is_in_pods {
            format!(
                "$(grep -lP \"^NSpid:.*\\t{own}$\" $(pgrep -f train_faulty | sed 's|.*|/proc/&/status|') | cut -d/ -f3)"
            )
        } else {
            own
        };
        on(self.node_of(rank), &format!("kill -{signal} {pid}"));
    }

    fn step(&self) -> String {
        on(self.node_of(0), "cat /run/job/step-0 2>/dev/null || true")
    }

    pub fn wait_until_all_have_begun(&self) {
        for rank in 0..self.ranks_a_node * self.placement.nodes.len() {
            let noted = format!("cat /run/job/pid-{rank} 2>/dev/null || true");
            let started = std::time::Instant::now();
            while on(self.node_of(rank), &noted).is_empty() {
                assert!(
                    started.elapsed() < super::job::LONGEST_START,
                    "rank {rank} did not start"
                );
                std::thread::sleep(Duration::from_millis(300));
            }
        }
    }

    pub fn wait_for_standstill(&self) {
        wait_until("the job to stand still", || {
            let before = self.step();
            std::thread::sleep(Duration::from_millis(900));
            self.step() == before
        });
    }

    /// Takes the rank's fault away, and sees that the job has come to no harm.
    pub fn release(&self, rank: usize) {
        let before = self.step();
        on(self.node_of(rank), &format!("rm -f /run/job/fault-{rank}"));
        wait_until("the job to go on", || {
            let now = self.step();
            !now.is_empty() && now != before
        });
    }

    /// The job's one `stuck` cause must blame this rank and its node, and no other, by this rule.
    #[track_caller]
    pub fn assert_blames(&self, report: &Report, rank: usize, rule: &str) -> String {
        let cause = stuck_cause(report);
        let blamed = (&cause["ranks"], &cause["nodes"]);
        let context = format!("{cause:#}\n{}", report.0["unchecked"]);
        assert_eq!(
            blamed,
            (&json!([rank]), &json!([self.node_of(rank)])),
            "{context}"
        );
        let finding = report.findings(rule).next();
        assert_eq!(
            finding.map(|it| &it["ranks"]),
            Some(&json!([rank])),
            "{context}"
        );
        assert_eq!(report.0["exit_code"], 1);
        text(&cause["summary"]).into()
    }

    /// Returns the cause's summary.
    #[track_caller]
    pub fn assert_names(&self, rank: usize, fault: &str, flags: &str, rule: &str) -> String {
        self.give(rank, fault);
        self.wait_for_standstill();
        let report = self.why(&format!("--sample 1 {flags}"));
        assert_eq!(
            report.0["jobs"][0]["progress"], "stalled",
            "{}",
            report.0["jobs"]
        );
        self.assert_blames(&report, rank, rule)
    }
}

#[track_caller]
pub fn stuck_cause(report: &Report) -> &Value {
    let causes: Vec<&Value> = list(&report.0["causes"])
        .filter(|it| it["kind"] == "stuck")
        .collect();
    assert_eq!(causes.len(), 1, "{causes:#?}\n{}", report.0["jobs"]);
    causes[0]
}
