//! From the rows of `sinfo` and `squeue` to an inventory.

use super::config::Config;
use super::error::Error;
use super::listing::{Printed, inventory};
use super::partitions::Partitions;
use crate::discover::options::Options;
use crate::model::JobState::{Preempted, Running, Starting, Suspended};
use crate::model::{Capacity, Inventory, SlurmAccess};

const ADA: u32 = 1000;
const TWO_BUSY_NODES: &str = "\
g1|g1|train|allocated|gpu:8|gpu:8|x|none
g2|g2|train|allocated|gpu:8|gpu:8|x|none";

#[derive(Default)]
struct Site<'a> {
    sinfo: &'a str,
    /// None if it fails.
    squeue: Option<&'a str>,
    settings: &'a str,
    partition: Option<&'a str>,
}

fn rows(text: &str) -> Vec<Vec<&str>> {
    text.lines().map(|line| line.split('|').collect()).collect()
}

impl Site<'_> {
    fn try_list(&self) -> Result<Inventory, Error> {
        let failure = Error::NotInstalled { program: "squeue" };
        let printed = Printed {
            sinfo: rows(self.sinfo),
            squeue: self.squeue.map(rows).ok_or(&failure),
            partitions: Partitions::parse(""),
        };
        let options = Options {
            partition: self.partition.map(Into::into),
            ..Options::default()
        };
        inventory(&printed, &Config::parse(self.settings, ""), &options, ADA)
    }

    fn list(&self) -> Inventory {
        self.try_list().unwrap()
    }
}

fn list(sinfo: &str, squeue: &str) -> Inventory {
    let site = Site {
        sinfo,
        squeue: Some(squeue),
        ..Site::default()
    };
    site.list()
}

fn access(inventory: &Inventory, index: usize) -> &SlurmAccess {
    inventory.targets[index].access.slurm.as_ref().unwrap()
}

fn names(inventory: &Inventory) -> Vec<&str> {
    let targets = inventory.targets.iter();
    targets.map(|target| target.node.name.as_str()).collect()
}

/// A running job of Ada's on `g1`. `request` is its fields from `OverSubscribe` to `tres-per-task`.
fn running(number: u32, request: &str) -> String {
    format!("{number}|{number}|ada|{ADA}|100|RUNNING|g1|1|2|train|{request}|None|a\n")
}

#[test]
fn each_gpu_node_is_listed_once_with_its_type_and_its_state() {
    let sinfo = "\
g1|10.0.0.1|train|idle|gpu:h100:8(S:0-1)|gpu:h100:0(IDX:N/A)|ib,p5.48xlarge|none
g1|10.0.0.1|debug|idle|gpu:h100:8(S:0-1)|gpu:h100:0(IDX:N/A)|ib,p5.48xlarge|none
g2|g2|train|idle+drain|gpu:nvidia_a100-pcie-40gb:2|gpu:0|(null)|xid 79
g3|g3|train|idle+cloud+powered_down|gpu:1g.10gb:56|gpu:0|a,b|none
c1|c1|train|idle|(null)|gpu:0|(null)|none";
    let listed = list(sinfo, "");
    assert_eq!(names(&listed), ["g1", "g2", "g3"]);
    let [typed, drained, asleep] = [0, 1, 2].map(|index| &listed.targets[index].node);
    assert_eq!(typed.machine_type.as_deref(), Some("p5.48xlarge"));
    assert_eq!(
        listed.targets[0].access.address.as_deref(),
        Some("10.0.0.1")
    );
    assert_eq!(drained.facts.value("node.reason"), Some("xid 79"));
    assert_eq!(drained.facts.value("node.cordoned"), Some("true"));
    assert_eq!(asleep.skipped.as_deref(), Some("Slurm has it powered down"));
    assert_eq!(asleep.machine_type, None);
    assert_eq!(
        [typed, drained, asleep].map(|node| node.facts.value("gpu.advertised")),
        [Some("8"), Some("2"), None]
    );
    assert!(listed.unchecked.is_empty());
}

#[test]
fn jobs_get_their_states_and_a_waiting_one_is_measured_against_its_partition() {
    let squeue = "\
7|7|ada|1|1|RUNNING|g[1-2]|2|2|train|OK|cpu=2|gres:gpu:8|N/A|N/A|None|a
8|8|ada|1|1|PENDING||1|1|train|OK|cpu=1|gres/gpu:16|N/A|N/A|PartitionConfig|big
9|9_[0-3]|ada|1|1|PENDING||1|1|train|OK|cpu=1|gres/gpu:1|N/A|N/A|JobHeldUser|later
10|10|ada|1|1|PREEMPTED|g1|1|1|train|OK|cpu=1|gres/gpu:1|N/A|N/A|None|spot
11|11|ada|1|1|RUNNING|c1|1|1|cpu|OK|cpu=1|N/A|N/A|N/A|None|no-gpu";
    let listed = list(TWO_BUSY_NODES, squeue);
    let states = listed.jobs.iter().map(|job| job.state);
    assert_eq!(
        states.collect::<Vec<_>>(),
        [Running, Starting, Suspended, Preempted]
    );
    assert_eq!(
        listed.jobs[1].unschedulable.as_ref().unwrap().capacity,
        Some(Capacity {
            resource: "gpu".into(),
            asked: 16,
            largest: 8
        })
    );
    assert_eq!(listed.jobs[0].alias, None);
    assert_eq!(listed.jobs[2].alias.as_deref(), Some("slurm:9_[0-3]"));
    assert_eq!(access(&listed, 1).jobs, ["7"]);
}

#[test]
fn a_job_that_was_cancelled_while_held_is_said_to_be_cancelled() {
    let squeue = "9|9|ada|1|1|CANCELLED||1|1|train|OK|cpu=1|gres/gpu:1|N/A|N/A|JobHeldUser|later";
    let listed = list(TWO_BUSY_NODES, squeue);
    assert_eq!(listed.jobs[0].reason.as_deref(), Some("CANCELLED"));
}

#[test]
fn a_busy_node_without_a_listed_job_has_hidden_jobs_and_an_idle_one_has_none() {
    let sinfo = "\
g1|g1|train|allocated|gpu:8|gpu:8|x|none
g2|g2|train|mixed+drain|gpu:8|gpu:0|x|none
g3|g3|train|idle|gpu:8|gpu:0|x|none";
    for (squeue, note) in [(Some(""), "jobs on g[1-2]"), (None, "jobs were not listed")] {
        let site = Site {
            sinfo,
            squeue,
            settings: "PrivateData = jobs,usage",
            ..Site::default()
        };
        let listed = site.list();
        let hidden = [0, 1, 2].map(|index| access(&listed, index).has_hidden_jobs);
        assert_eq!(hidden, [true, true, false]);
        assert!(listed.unchecked[0].reason.contains(note));
    }
}

#[test]
fn where_jobs_are_private_gpus_that_no_listed_job_explains_are_a_hidden_job_s() {
    for (request, settings, is_hidden) in [
        ("OK|cpu=1|gres/gpu:4|N/A|N/A", "PrivateData = jobs", true),
        ("OK|cpu=1|N/A|N/A|gres/gpu:2", "PrivateData = jobs", true),
        ("OK|cpu=1|gres/gpu:4|N/A|N/A", "PrivateData = none", false),
        ("OK|cpu=1|gres/gpu:8|N/A|N/A", "PrivateData = jobs", false),
        ("OK|cpu=1|N/A|gres/gpu:16|N/A", "PrivateData = jobs", false),
        ("OK|cpu=1|N/A|gres/gpu:8|N/A", "PrivateData = jobs", true),
        ("OK|cpu=1|N/A|N/A|N/A", "PrivateData = jobs", true),
        ("NO|cpu=1|gres/gpu:4|N/A|N/A", "PrivateData = jobs", false),
    ] {
        let squeue = running(7, request).replace("|g1|1|2|", "|g[1-2]|2|2|");
        let site = Site {
            sinfo: TWO_BUSY_NODES,
            squeue: Some(&squeue),
            settings,
            ..Site::default()
        };
        let listed = site.list();
        assert_eq!(access(&listed, 0).has_hidden_jobs, is_hidden, "{request}");
    }
}

#[test]
fn a_step_asks_for_the_gpus_that_its_job_has_on_the_node() {
    let gpus = |squeue: &str| {
        let listed = list(TWO_BUSY_NODES, squeue);
        access(&listed, 0).holder.as_ref().unwrap().gpus
    };
    assert_eq!(gpus(&running(7, "OK|cpu=1|N/A|gres/gpu:16|N/A")), 8);
    assert_eq!(gpus(&running(7, "OK|cpu=1|N/A|N/A|gres/gpu:4")), 8);
    assert_eq!(gpus(&running(7, "NO|cpu=1|N/A|N/A|N/A")), 8);
    let half = "OK|cpu=1|gres/gpu:4|N/A|N/A";
    assert_eq!(gpus(&[running(7, half), running(8, half)].concat()), 4);
}

#[test]
fn a_component_of_a_heterogeneous_job_is_joined_through_its_leader() {
    let squeue = "\
7|7+0|bo|5|6|RUNNING|g1|1|1|train|OK|cpu=1|gres:gpu:8|N/A|N/A|None|a
8|7+1|bo|5|6|RUNNING|g2|1|1|train|OK|cpu=1|gres:gpu:8|N/A|N/A|None|a";
    let listed = list(TWO_BUSY_NODES, squeue);
    let holder = access(&listed, 1).holder.as_ref().unwrap();
    assert_eq!((holder.job.as_str(), holder.het_group), ("7", Some(1)));
    assert_eq!((holder.uid, holder.gid), (5, 6));
    assert_eq!(access(&listed, 1).het_components["7"], "8");
}

#[test]
fn a_site_without_gres_has_its_nodes_and_its_waiting_jobs_listed() {
    let sinfo = "\
c1|c1|cpu|idle|(null)|(null)|(null)|none
g1|g1|train|idle|(null)|(null)|(null)|none";
    let waiting = "8|8|ada|1|1|PENDING||1|1|train|NO|cpu=1|N/A|N/A|N/A|Priority|big";
    let listed = list(sinfo, waiting);
    assert_eq!(names(&listed), ["c1", "g1"]);
    assert_ne!(listed.targets[0].node.pool, listed.targets[1].node.pool);
    assert!(
        listed.targets[1]
            .node
            .facts
            .get("gpu.advertised")
            .is_absent()
    );
    assert_eq!(listed.jobs.len(), 1);
    assert!(listed.unchecked[0].reason.contains("GRES"));
}

#[test]
fn a_named_partition_is_the_only_one_asked_and_needs_gres_or_an_accelerator_type() {
    let sinfo = "\
c1|c1|cpu|idle|(null)|(null)|(null)|none
g1|g1|admin|idle|gpu:8|gpu:0|(null)|none
g1|g1|train|idle|gpu:8|gpu:0|(null)|none
p1|p1|whole|idle|(null)|(null)|p5.48xlarge|none";
    let site = |partition| Site {
        sinfo,
        squeue: Some(""),
        partition: Some(partition),
        ..Site::default()
    };
    assert_eq!(access(&site("train").list(), 0).partitions, ["train"]);
    assert_eq!(names(&site("whole").list()), ["p1"]);
    let refusal = site("cpu").try_list().unwrap_err().to_string();
    assert!(refusal.ends_with("admin, train, whole"), "{refusal}");
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn fuzzed_rows_give_at_most_one_node_or_job_each(
        sinfo in crate::fuzz::damaged("g1|g1|train*|idle+drain|gpu:h100:8(S:0-1),gpu:a100:2|gpu:8|x,y|none"),
        squeue in crate::fuzz::damaged("8|7+1|ada|1|1|RUNNING|g[1-2]|2|2|train|OK|gres/gpu=2|gres/gpu:16|N/A|N/A|None|big"),
    ) {
        let listed = list(&sinfo, &squeue);
        proptest::prop_assert!(listed.targets.len() <= 1 && listed.jobs.len() <= 1);
    }
}
