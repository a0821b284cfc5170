use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use crate::stage::{afterwards, sh};
use crate::support::{Finish, assert_has, audit, fact, goldiff, list, run, text};

in_lab! {
    fn a_name_that_the_chosen_source_lacks_points_to_the_others() {
        crate::support::run("-w box-0").assert_refused(&["no accelerator node matches", "try --orchestrator slurm or hosts"]);
        crate::support::run("--job mistral --orchestrator k8s").assert_refused(&["no job is called", "try --orchestrator slurm"]);
    }

    fn slurm_is_found_by_itself_with_its_job_and_its_faults() {
        let report = goldiff("--json").env_remove("KUBECONFIG").finish().report();
        assert_eq!(report.statuses(), "hpc-0:ok hpc-1:drift hpc-2:drift");
        assert_eq!([report.blames("hpc-1"), report.blames("hpc-2")], ["env.NCCL_ALGO", "fabric-manager-mismatch"]);
        let job = list(&report.0["jobs"]).find(|job| job["state"] == "running").unwrap();
        assert_eq!([&job["name"], &job["state"], &job["bootstrap"]["method"], &report.node("hpc-0")["machine_type"]], ["mistral", "running", "slurm", "dgx-h100"]);
        assert_eq!((&report.workload("hpc-2")["job"], &report.workload("hpc-2")["rank"]), (&job["id"], &2.into()));
    }

    fn a_source_is_chosen_by_its_flags_and_two_can_show_at_once() {
        assert_eq!(audit("-w mega-0").0["cluster"]["also_found"], json!(["slurm"]));
        assert_eq!(audit("--partition debug --job mistral").0["cluster"]["orchestrator"], "slurm");
        run("--partition gpu").assert_refused(&["debug, train"]);
        assert_eq!(audit("--orchestrator k8s,slurm -w mega-0,hpc-0 --skip-diff").statuses(), "hpc-0:unjudged mega-0:unjudged");
    }

    fn a_drain_shows_with_its_reason_and_a_waiting_job_is_info() {
        sh("scontrol update NodeName=hpc-0 State=DRAIN Reason='xid 79 | ticket'; sbatch -J waiting -N 2 --gres gpu:8 -D /tmp --wrap true");
        let _mend = afterwards("scancel -n waiting; scontrol update NodeName=hpc-0 State=RESUME");
        let report = goldiff("--json --orchestrator slurm").env("SINFO_PARTITION", "none").finish().report();
        assert_eq!(["node.cordoned", "node.reason"].map(|key| fact(report.node("hpc-0"), key)), ["true", "xid 79 | ticket"]);
        assert_eq!(report.node("hpc-0")["status"], "ok");
        assert!(list(&report.0["jobs"]).any(|job| job["name"] == "waiting" && job["state"] == "starting"));
    }

    fn node_sets_expand_and_fold_as_scontrol_s_do() {
        let range = (0..120u32, 0..5u32, 1..4usize).prop_map(|(low, more, width)| format!("{low:0width$}-{}", low + more));
        let pattern = ("[a-c]{1,2}-?", prop::collection::vec(range, 1..4), "(x\\[1-2\\])?").prop_map(|(prefix, ranges, more)| format!("{prefix}[{}]{more}", ranges.join(",")));
        let sets = prop::collection::vec(pattern, 1..4).prop_map(|patterns| patterns.join(","));
        let names = |set: &str| sh(&format!("scontrol show hostnames '{set}'")).lines().map(String::from).collect::<std::collections::BTreeSet<_>>();
        let config = Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        // The report names, folded, every node of --nodes that the source does not list.
        let ours = |set: &str| text(&audit(&format!("--demo -w mega-0,{set}")).0["gaps"][0]).split(' ').nth(2).unwrap().trim_end_matches(',').to_owned();
        TestRunner::new(config).run(&sets, |set| {
            prop_assert_eq!(names(&ours(&set)), names(&set));
            Ok(())
        }).unwrap();
        for set in ["n[08-11],n[1,3]x[1-2]", "gpu-[7,9,8,10,20]"] {
            assert_has(&ours(set), &sh(&format!("scontrol show hostlistsorted '{set}'")).split("],").collect::<Vec<_>>());
        }
    }
}
