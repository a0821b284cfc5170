//! What an `[[ignore]]` covers.

use crate::model::Snapshot;
use crate::testing::{criteria, fleet, load};

fn waiving(fleet: Snapshot, golden: &str, waiver: &str) -> Vec<String> {
    let text = format!("{golden}\n[[ignore]]\n{waiver}\nreason = 'known'");
    fleet.judged_with(&text).alarms()
}

fn with_two_faults() -> Snapshot {
    fleet(3)
        .host(1, &[("os.build", "1")])
        .rank(2, &[("env.NCCL_ALGO", "Ring")])
}

#[test]
fn an_id_or_a_glob_covers_its_findings_and_no_others() {
    let host = "warning os.build n1";
    let rank = "error env.NCCL_ALGO n2";
    for (waiver, left) in [
        ("id = 'host/test-8g/os.build'", &[rank][..]),
        ("id = 'host/test-8g/os.build/ignored'", &[rank]),
        ("id = 'host/other/os.build'", &[rank, host]),
        ("id = 'workload/research/llama/env.NCCL_ALGO'", &[host]),
        ("id = 'workload/*/env.NCCL_*'", &[host]),
        ("fact = 'os.*'", &[rank]),
        ("fact = 'env.NCCL_A???'", &[host]),
        ("fact = 'os.*'\nnodes = 'x*,n[1-1]*'", &[rank]),
        ("check = 'pe*'\njob = 'research/*'", &[host]),
        ("check = 'pe*'\njob = 'serving/*'", &[rank, host]),
    ] {
        assert_eq!(waiving(with_two_faults(), "", waiver), left, "{waiver}");
    }
}

#[test]
fn a_rule_s_waiver_covers_the_golden_s_view_of_the_same_fault() {
    let stale = || {
        let healthy = fleet(2).hosts(&[
            ("nvswitch.count", "4"),
            ("fabric_manager.version", "570.124.06"),
        ]);
        healthy.host(1, &[("fabric_manager.version", "570.86.15")])
    };
    let golden = "host.fabric_manager.version = '570.124.06'";
    assert_eq!(stale().judged_with(golden).alarms().len(), 2);
    for waiver in [
        "check = 'fabric-manager-mismatch'",
        "id = 'host/test-8g/fabric-manager-mismatch'",
    ] {
        assert!(waiving(stale(), golden, waiver).is_empty(), "{waiver}");
    }
}

#[test]
fn a_rule_s_waiver_does_not_cover_another_fault_of_the_same_version() {
    let too_new = || fleet(2).ranks(&[("cuda.runtime", "13.0")]);
    let golden = "workload.cuda.runtime = { below = '13' }";
    assert_eq!(too_new().judged_with(golden).alarms().len(), 2);
    let left = waiving(too_new(), golden, "check = 'cuda-too-new'");
    assert_eq!(left, ["error cuda.runtime n0,n1"]);
}

#[test]
fn a_rule_s_waiver_does_not_cover_ranks_that_disagree() {
    let one_on_sockets = fleet(3)
        .hosts(&[("rdma.ports_active", "8")])
        .ranks(&[("limit.memlock", "unlimited")])
        .rank(1, &[("env.NCCL_IB_DISABLE", "1")]);
    let left = waiving(one_on_sockets, "", "check = 'nccl-slow-transport'");
    assert_eq!(left, ["error env.NCCL_IB_DISABLE n1"]);
}

#[test]
fn waivers_may_be_spread_over_several_files_beside_one_golden() {
    let waiver =
        |fact| format!("machine_type = '*'\n[[ignore]]\nfact = '{fact}'\nreason = 'known'");
    let golden = "machine_type = '*'\nhost.os.id = 'ubuntu'";
    let files = [
        ("a.toml", &*waiver("os.build")),
        ("b.toml", golden),
        ("c.toml", &*waiver("env.NCCL_ALGO")),
    ];
    let report = with_two_faults().judged_by(&criteria(load(&files).unwrap()));
    assert_eq!(report.alarms(), ["error os.id n0,n1,n2"]);
    assert!(report.goldens[0].source.ends_with("b.toml"));
    assert!(load(&[("a.toml", golden), ("b.toml", golden)]).is_err());
}

#[test]
fn an_id_or_a_glob_that_can_fit_nothing_is_refused() {
    for (waiver, told) in [
        ("id = 'os.build'", "no finding's id"),
        ("id = 'host/a3/os.biuld'", "did you mean \"os.build\"?"),
        ("fact = 'drivr.*'", "no known fact"),
        ("check = 'nope-*'", "is no check"),
    ] {
        let text = format!("machine_type = '*'\n[[ignore]]\n{waiver}\nreason = 'known'");
        let error = load(&[("w.toml", &text)]).unwrap_err();
        assert!(error.contains(told), "{error}");
    }
}
