//! Jobs on plain hosts, where only the processes tell what belongs together.

use super::compare::{RankSource, assert_matches};
use super::job::Placement;
use crate::stage::{fault, on};
use crate::support::{Report, audit, list, wait_until};

pub fn check_on_hosts(style: &str, ranks_a_node: usize, source: RankSource) {
    for placement in Placement::healthy_and_faulty("box") {
        let _job = placement.start_on_hosts(style);
        let ranks = placement.wait_for_ranks(ranks_a_node);
        let report = audit(&format!(
            "--orchestrator hosts -w {}",
            placement.node_list()
        ));
        assert_matches(&report, &placement, &ranks, source);
        if placement.odd_node.is_some() {
            assert_eq!(report.statuses(), "box-0:ok box-1:drift box-2:ok");
        }
    }
}

fn unchecked_count(report: &Report) -> usize {
    list(&report.0["unchecked"]).count()
}

in_lab! {
    fn torchrun_with_a_static_rendezvous_is_read_rank_by_rank() {
        check_on_hosts("torchrun-static", 2, RankSource::Environment);
    }

    fn torchrun_with_a_c10d_rendezvous_is_read_rank_by_rank() {
        check_on_hosts("torchrun-c10d", 2, RankSource::Environment);
    }

    fn ranks_under_a_process_title_are_told_from_their_launcher_and_loaders() {
        check_on_hosts("torchrun-titled", 2, RankSource::Witness);
    }

    fn spawned_ranks_are_told_from_their_spawned_loaders() {
        check_on_hosts("spawn", 2, RankSource::Witness);
    }

    fn spawned_ranks_that_set_their_rendezvous_in_code_are_one_job() {
        check_on_hosts("spawn-in-code", 2, RankSource::Code);
    }

    fn mpirun_is_read_rank_by_rank() {
        check_on_hosts("mpirun", 2, RankSource::Environment);
    }

    fn jax_with_variables_is_read_from_a_virtualenv_of_symbolic_links() {
        check_on_hosts("jax-variables", 1, RankSource::Environment);
    }

    fn jax_with_only_arguments_is_one_job() {
        check_on_hosts("jax-arguments", 1, RankSource::Code);
    }

    fn a_torchrun_agent_with_no_workers_is_not_a_healthy_worker() {
        let idle = audit("--orchestrator hosts -w box-0");
        // The agent waits for box-1, which never joins.
        let start = "/opt/jobs/job start torchrun-c10d box-0,box-1";
        let _agent = fault("box-0", start, "/opt/jobs/job stop");
        wait_until("the rendezvous to open", || !on("box-0", "ss -Hltn sport 29400").is_empty());

        let report = audit("--orchestrator hosts -w box-0");
        assert_eq!(report.ranks("box-0").len(), 0);
        let agent = &report.workload("box-0")["processes"][0];
        assert_eq!(agent["role"], "launcher");
        assert_eq!(agent["pid"].to_string(), on("box-0", "cat /run/job/pid"));
        let is_unknown = report.statuses() == "box-0:unknown";
        let is_unchecked = unchecked_count(&report) > unchecked_count(&idle);
        assert!(is_unknown || is_unchecked, "{}", report.0["unchecked"]);
    }
}
