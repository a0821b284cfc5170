use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use super::*;
use crate::model::{Cluster, JobId, ReadPlan, Scope, Snapshot, Topic};
use crate::testing::fleet;

fn history() -> (TempDir, History) {
    let folder = tempfile::tempdir().unwrap();
    let history = History::at(folder.path().join("history"));
    (folder, history)
}

fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(hours)
}

fn lab(mut snapshot: Snapshot) -> Snapshot {
    snapshot.cluster.name = "lab".into();
    snapshot
}

fn with_kernel(kernel: &str) -> Snapshot {
    lab(fleet(2).hosts(&[("kernel.release", kernel)]))
}

fn store(history: &History, hours: i64, mut snapshot: Snapshot) {
    snapshot.taken_at = hours_ago(hours);
    history.store(&snapshot.judged()).unwrap();
}

fn runs(history: &History) -> Vec<StoredRun> {
    history.runs_of(&with_kernel("").cluster).readable
}

fn recalled_kernels(history: &History, hours: i64) -> String {
    let baseline = history
        .recall(&with_kernel("now"), hours_ago(hours))
        .baseline;
    let nodes = baseline.iter().flat_map(|it| &it.nodes);
    let kernels: Vec<&str> = nodes
        .filter_map(|it| it.facts.value("kernel.release"))
        .collect();
    kernels.join(" ")
}

#[test]
fn a_run_is_a_private_format_1_report_and_one_without_news_is_skipped() {
    let (_folder, history) = history();
    for (hours, kernel) in [(5, "a"), (4, "a"), (3, "b"), (2, "a"), (1, "a")] {
        store(&history, hours, with_kernel(kernel));
    }
    let runs = runs(&history);
    assert_eq!(runs.len(), 3);
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        (mode(&runs[0].path), mode(runs[0].path.parent().unwrap())),
        (0o600, 0o700)
    );
    let text = crate::input::read_unpacked_text(&runs[0].path, 1 << 20).unwrap();
    let report: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (&report["schema"], &report["nodes"][1]["name"]),
        (&1.into(), &"n1".into())
    );
}

#[test]
fn each_node_gets_its_newest_reading_that_is_old_enough() {
    let (_folder, history) = history();
    store(&history, 72, with_kernel("a"));
    let mut one_node = with_kernel("b");
    one_node.nodes.truncate(1);
    store(&history, 48, one_node);
    let mut with_one_down = with_kernel("c");
    with_one_down.nodes[1].facts = ReadPlan::default().unknown_facts(Scope::Host, "down");
    store(&history, 30, with_one_down);
    store(&history, 1, with_kernel("d"));
    let recalled = [0, 24, 40, 60, 100].map(|hours| recalled_kernels(&history, hours));
    assert_eq!(recalled, ["d d", "c a", "b a", "a a", ""]);
}

#[test]
fn a_return_to_an_earlier_state_is_stored_after_a_run_on_some_nodes() {
    let (_folder, history) = history();
    store(&history, 3, with_kernel("a"));
    let mut one_node = with_kernel("b");
    one_node.nodes.truncate(1);
    store(&history, 2, one_node);
    store(&history, 1, with_kernel("a"));
    assert_eq!(recalled_kernels(&history, 0), "a a");
}

#[test]
fn a_run_about_hosts_or_another_job_hides_no_earlier_workload() {
    let (_folder, history) = history();
    store(&history, 4, with_kernel("a"));
    let mut other_job = with_kernel("b");
    other_job.focus = Some(JobId::stored("other/job"));
    other_job.nodes[0].workloads[0]
        .job
        .clone_from(&other_job.focus);
    store(&history, 3, other_job);
    let mut hosts = with_kernel("c");
    hosts.topics = hosts.topics.without(Topic::Workloads);
    hosts.nodes[0].workloads.clear();
    store(&history, 2, hosts);
    let baseline = history
        .recall(&with_kernel("now"), hours_ago(1))
        .baseline
        .unwrap();
    assert_eq!(recalled_kernels(&history, 1), "c c");
    assert_eq!(baseline.nodes[0].workloads.len(), 2);
}

#[test]
fn a_run_by_exec_or_without_the_golden_hides_no_earlier_fact() {
    let (_folder, history) = history();
    let with = |facts: &[(&str, &str)]| with_kernel("a").hosts(facts);
    store(&history, 4, with(&[("package.jq", "1"), ("os.id", "cos")]));
    store(&history, 3, with(&[("os.id", "ubuntu")]));
    store(&history, 2, with(&[("os.id", crate::testing::UNKNOWN)]));
    let recalled = history.recall(&with(&[("package.jq", "2")]), hours_ago(1));
    let facts = &recalled.baseline.unwrap().nodes[0].facts;
    assert_eq!(
        ["package.jq", "os.id"].map(|key| facts.value(key)),
        [Some("1"), Some("ubuntu")]
    );
}

#[test]
fn clusters_of_one_name_on_two_servers_are_kept_apart() {
    let (_folder, history) = history();
    let mut other = with_kernel("a");
    other.cluster = Cluster {
        server: "https://127.0.0.2/../..".into(),
        ..other.cluster
    };
    store(&history, 1, other);
    assert_eq!(
        (
            runs(&history).len(),
            history.runs_of_all_clusters().readable.len()
        ),
        (0, 1)
    );
}

#[test]
fn a_damaged_run_costs_a_note_and_the_same_reading_is_stored_again() {
    let (_folder, history) = history();
    store(&history, 3, with_kernel("a"));
    store(&history, 2, with_kernel("b"));
    let newest = &runs(&history)[0];
    File::options()
        .write(true)
        .open(&newest.path)
        .unwrap()
        .set_len(newest.bytes - 100)
        .unwrap();
    fs::write(newest.path.with_file_name("stray.json.gz"), "text").unwrap();
    let notes = history.recall(&with_kernel("now"), hours_ago(1)).notes;
    assert_eq!((notes.len(), &*recalled_kernels(&history, 1)), (2, "a a"));
    store(&history, 1, with_kernel("b"));
    assert_eq!(recalled_kernels(&history, 0), "b b");
}

#[test]
fn runs_expire_a_month_after_they_were_last_confirmed_and_other_files_stay() {
    let (_folder, history) = history();
    store(&history, 2000, with_kernel("a"));
    store(&history, 1000, with_kernel("b"));
    let beside = |name| runs(&history)[0].path.with_file_name(name);
    let others = [beside(".unfinished-x"), beside("notes.txt")];
    let long_ago = SystemTime::now() - Duration::from_hours(31 * 24);
    for path in runs(&history).iter().map(|it| &it.path).chain(&others) {
        File::options()
            .append(true)
            .create(true)
            .open(path)
            .unwrap()
            .set_modified(long_ago)
            .unwrap();
    }
    store(&history, 0, with_kernel("b"));
    assert_eq!(
        (runs(&history).len(), &*recalled_kernels(&history, 24)),
        (1, "b b")
    );
    assert_eq!(others.map(|it| it.exists()), [false, true]);
}

#[test]
fn a_busy_hour_does_not_push_out_the_days_before() {
    let (folder, history) = history();
    store(&history, 0, with_kernel("a"));
    let model = runs(&history).remove(0);
    let minutes = (0..60).chain((1..=7).map(|days| days * 24 * 60));
    let made = minutes.map(|minutes| {
        let mut run = StoredRun {
            path: folder.path().join(format!("{minutes}.run")),
            bytes: bounds::MOST_BYTES / 12,
            ..model.clone()
        };
        run.summary.at -= SignedDuration::from_mins(minutes);
        fs::write(&run.path, "").unwrap();
        run
    });
    let all: Vec<StoredRun> = made.collect();
    bounds::thin_out(all.clone());
    assert_eq!(all.iter().filter(|it| it.path.exists()).count(), 12);
    let is_kept = |minutes: u32| folder.path().join(format!("{minutes}.run")).exists();
    assert_eq!([0, 24 * 60, 7 * 24 * 60].map(is_kept), [true; 3]);
}

#[test]
fn many_at_once_leave_only_whole_runs() {
    let (_folder, history) = history();
    std::thread::scope(|threads| {
        for kernel in 0..8 {
            let history = &history;
            threads.spawn(move || store(history, kernel, with_kernel(&kernel.to_string())));
        }
    });
    assert_eq!(
        runs(&history)
            .iter()
            .filter(|it| it.snapshot().is_ok())
            .count(),
        8
    );
}

fn one_stored_run() -> Vec<u8> {
    let (_folder, history) = history();
    store(&history, 2, with_kernel("a"));
    fs::read(&runs(&history)[0].path).unwrap()
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_fuzzed_run_is_recalled_as_it_was_or_not_at_all(bytes in crate::fuzz::damaged_bytes(&one_stored_run())) {
        let (_folder, history) = history();
        store(&history, 2, with_kernel("a"));
        fs::write(&runs(&history)[0].path, bytes).unwrap();
        let kernels = recalled_kernels(&history, 1);
        proptest::prop_assert!(["", "a a"].contains(&&*kernels), "{kernels}");
    }
}
