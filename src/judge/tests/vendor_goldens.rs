//! Healthy set-ups that a shipped golden must pass, each beside the fault that it must still find.

use crate::model::{Fact, Family, Orchestrator, Report, Severity, Snapshot};
use crate::testing::{ABSENT, fleet, job};

const MEGA: &str = "a3-megagpu-8g";

fn mentions(report: &Report, text: &str) -> bool {
    let reasons = report.not_checked_by("golden");
    reasons.iter().any(|reason| reason.contains(text))
}

fn with_gib(machine_type: &str, model: &str, gpus: &str) -> Snapshot {
    let counts = [
        "gpu.count",
        "gpu.on_bus",
        "gpu.advertised",
        "rdma.ports_active",
    ];
    fleet(2)
        .of_type(machine_type)
        .hosts(&counts.map(|key| (key, gpus)))
        .hosts(&[("gpu.model", model)])
        .ranks(&[("limit.memlock", "unlimited"), ("cuda.runtime", "12.8.90")])
}

fn a4x() -> Snapshot {
    with_gib("a4x-highgpu-4g", "NVIDIA GB200", "4")
}

#[test]
fn a_sweep_needs_none_of_the_settings_between_nodes() {
    let sweep = |nodes| {
        job(nodes, 2)
            .of_type(MEGA)
            .ranks(&[("env.WORLD_SIZE", "2"), ("env.MASTER_ADDR", "localhost")])
            .ranks(&[("job.nodes", "3")])
            .workers_by("env.RANK", |_, local| local.to_string())
    };
    sweep(3).judged().assert_silent();
    sweep(1).judged().assert_silent();
    let in_old_report = fleet(3)
        .of_type(MEGA)
        .ranks(&[("env.RANK", "0"), ("env.WORLD_SIZE", "8")]);
    in_old_report.judged().assert_silent();

    // The first pod of a larger world counts from zero too.
    let first_pod = sweep(1).ranks(&[("env.WORLD_SIZE", "6")]).judged();
    assert!(first_pod.alarms().len() > 10);
    assert!(job(3, 2).of_type(MEGA).judged().alarms().len() > 10);
}

#[test]
fn pods_that_show_no_sign_of_meeting_are_judged_alone_and_the_report_says_so() {
    let batch = || {
        let mut fleet = fleet(3).of_type(MEGA).ranks(&[("env.RANK", ABSENT)]);
        for node in &mut fleet.nodes {
            let facts = &mut node.workloads[0].facts;
            facts.retain(|key, _| !key.starts_with("env.NCCL_"));
        }
        fleet
    };
    let report = batch().judged();
    report.assert_silent();
    assert!(mentions(&report, "judged as a job on one node"));
    for sign in [("env.MASTER_ADDR", "llama-0"), ("env.NCCL_CROSS_NIC", "0")] {
        assert!(batch().ranks(&[sign]).judged().alarms().len() > 10);
    }
    let of_an_image = [
        ("env.NCCL_CUMEM_ENABLE", "0"),
        ("env.NCCL_SOCKET_IFNAME", "^docker0"),
        ("python.jax", "0.6.2"),
    ];
    batch().ranks(&of_an_image).judged().assert_silent();

    let mut with_names = batch();
    with_names.jobs[0].launch = Some(crate::model::Launch {
        subdomain: Some("llama".into()),
        ..Default::default()
    });
    assert!(with_names.judged().alarms().len() > 10);
}

#[test]
fn workers_that_all_wait_for_work_are_ok_and_their_settings_are_not_checked() {
    let mut idle = fleet(2).of_type(MEGA).hosts(&[("nic.count", "9")]);
    for node in &mut idle.nodes {
        let workload = &mut node.workloads[0];
        workload.pid = None;
        let facts = workload.facts.iter();
        workload.facts = facts
            .filter(|(key, _)| key.name_in(Family::Variable).is_none())
            .map(|(key, fact)| (key, fact.clone().predicted_if(true)))
            .collect();
    }
    let report = idle.clone().judged();
    report.assert_silent();
    assert!(mentions(&report, "no process of the job"));
    assert_eq!(
        idle.clone().judged_with("env.NCCL_ALGO = 'Ring'").exit_code,
        3
    );
    let wrong = idle.ranks(&[("env.NCCL_BUFFSIZE", "1")]).judged();
    assert_eq!(wrong.alarms(), ["error env.NCCL_BUFFSIZE n0,n1"]);
}

#[test]
fn a_host_that_would_fail_under_a_job_that_is_not_in_view_says_so() {
    let idle = |nics| {
        let mut fleet = fleet(1).of_type(MEGA).hosts(&[("nic.count", nics)]);
        fleet.nodes[0].workloads.clear();
        fleet.judged()
    };
    idle("1").assert_silent();
    assert!(mentions(&idle("1"), "nic.count is not >=9"));
    assert!(!mentions(&idle("9"), "nic.count"));
}

#[test]
fn a_version_with_too_few_parts_is_not_covered() {
    let with = |cuda| a4x().ranks(&[("cuda.runtime", cuda)]).judged();
    with("12").assert_silent();
    assert!(mentions(&with("12"), "fewer parts than the bound 12.8"));
    for old in ["11", "12.0", "12.6.77"] {
        assert_eq!(with(old).alarms(), ["error cuda.runtime n0,n1"]);
    }

    let short = || fleet(1).ranks(&[("cuda.runtime", "12")]);
    for golden in [
        "workload.'cuda.runtime' = { below = '12.8' }",
        "[[when]]\nif.'cuda.runtime' = { min = '12.8' }\nenv.NCCL_ALGO = 'Ring'",
    ] {
        let report = short().judged_with(golden);
        report.assert_silent();
        assert!(mentions(&report, "fewer parts"));
    }
    let by_rule = fleet(1).ranks(&[("cuda.driver_library", "570")]).judged();
    by_rule.assert_silent();
    assert_eq!(by_rule.not_checked_by("cuda-compat-stale").len(), 1);
}

#[test]
fn the_node_s_installer_speaks_only_for_a_pod_that_uses_its_files() {
    let on_new_node = || {
        a4x()
            .hosts(&[("installer.stack", "gib"), ("installer.version", "v1.1.0")])
            .ranks(&[("nccl.version", "2.27.5")])
    };
    let too_old = ["error nccl.version n0,n1"];
    let of_node = || on_new_node().ranks(&[("pod_installer.version", ABSENT)]);
    assert_eq!(of_node().judged().alarms(), too_old);

    let mut of_image = of_node();
    for node in &mut of_image.nodes {
        let plugin = Fact::present("8", "/usr/local/gib/lib64/libnccl-net.so");
        node.workloads[0].facts.set("nccl.plugin_abi", plugin);
    }
    for uncertain in [of_image.clone(), on_new_node()] {
        let report = uncertain.judged();
        report.assert_silent();
        assert!(mentions(&report, "another release"));
    }
    let stated = |version| {
        let plugin = [("nccl.plugin", "gib"), ("nccl.plugin_version", version)];
        of_image.clone().ranks(&plugin).judged()
    };
    stated("1.0.7").assert_silent();
    assert_eq!(stated("1.1.0").alarms(), too_old);
}

#[test]
fn an_idle_gib_node_outside_kubernetes_is_ok() {
    let idle = |orchestrator: Orchestrator| {
        let mut fleet = with_gib("a4-highgpu-8g", "NVIDIA B200", "8");
        for node in &mut fleet.nodes {
            node.orchestrator = orchestrator.clone();
            node.workloads.clear();
            node.facts.retain(|key, _| !key.starts_with("installer."));
        }
        fleet.judged()
    };
    idle(Orchestrator::Slurm).assert_silent();
    assert_eq!(idle(Orchestrator::Kubernetes).exit_code, 3);
}

/// The names are those of `g_nv_name_released.h` in NVIDIA/open-gpu-kernel-modules at each tag from
/// 535 on, and the A100's under the drivers before those.
#[test]
fn each_name_that_the_driver_has_had_for_a_gpu_passes() {
    let passes = |machine_type, model| {
        let fleet = fleet(1).of_type(machine_type);
        let alarms = fleet.hosts(&[("gpu.model", model)]).judged().alarms();
        !alarms.iter().any(|alarm| alarm.contains("gpu.model"))
    };
    for (machine_type, models) in [
        ("a4x-highgpu-4g", "HGX GB200;NVIDIA HGX GB200;NVIDIA GB200"),
        ("a4-highgpu-8g", "NVIDIA B200"),
        ("a3-ultragpu-8g", "NVIDIA H200"),
        ("p5.48xlarge", "NVIDIA H100 80GB HBM3"),
        ("p4d.24xlarge", "NVIDIA A100-SXM4-40GB;A100-SXM4-40GB"),
        ("Standard_ND96amsr_A100_v4", "NVIDIA A100-SXM4-80GB"),
    ] {
        for model in models.split(';') {
            assert!(passes(machine_type, model), "{model}");
        }
        assert!(!passes(machine_type, "NVIDIA GH200 480GB"));
    }
    assert!(!passes("a4-highgpu-8g", "NVIDIA GB200"));
    assert!(!passes("a4x-highgpu-4g", "NVIDIA B200"));
}

#[test]
fn each_gpu_nic_needs_the_mtu_and_the_host_s_own_do_not() {
    let on_gke = "eth0 eth1 eth2 eth3 eth4 eth5 eth6 eth7 eth8 eth9";
    let on_vm =
        "enp0s19 enp192s20 enp145s0 enp146s0 enp152s0 enp153s0 enp198s0 enp199s0 enp205s0 enp206s0";
    for names in [on_gke, on_vm] {
        let names: Vec<&str> = names.split(' ').collect();
        let with_small = |small: &[&str]| {
            let mtu = |name| if small.contains(name) { "1460" } else { "8896" };
            let nics: Vec<_> = names.iter().map(|name| (*name, mtu(name))).collect();
            let fleet = with_gib("a3-ultragpu-8g", "NVIDIA H200", "8");
            fleet.nics(0, &nics).nics(1, &nics).judged()
        };
        with_small(&names[..2]).assert_silent();
        let report = with_small(&[names[0], names[5]]);
        assert_eq!(report.alarms(), ["warning nic.mtu n0,n1"]);
        let message = &report.about("nic.mtu").message;
        assert!(message.contains(names[5]), "{message}");
    }
    let joined = [("nic.visible", "10"), ("nic.mtu", "1460,8896")];
    let old = with_gib("a3-ultragpu-8g", "NVIDIA H200", "8").hosts(&joined);
    assert!(mentions(&old.judged(), "does not say on which"));
}

#[test]
fn one_of_allows_each_device_its_own_value_but_splits_no_variable() {
    let golden = "host.'rdma.rate' = { one_of = [200, 400] }";
    let with = |rates| fleet(1).hosts(&[("rdma.rate", rates)]).judged_with(golden);
    with("200,400").assert_silent();
    assert_eq!(with("100,400").alarms(), ["error rdma.rate n0"]);
    let both = fleet(1).judged_with("env.NCCL_PROTO = { one_of = ['Simple', 'LL128'] }");
    assert_eq!(both.alarms(), ["error env.NCCL_PROTO n0"]);
}

#[test]
fn a_libtpu_newer_than_jax_s_pin_is_info_unless_other_ranks_have_the_pin() {
    let severity = |jax, name, versions: [&str; 2]| {
        let report = fleet(2)
            .hosts(&[("tpu.chips", "4")])
            .ranks(&[("python.jax", jax), ("python.jaxlib", jax)])
            .rank(0, &[(name, versions[0])])
            .rank(1, &[(name, versions[1])])
            .judged();
        report.about("jax-libtpu-mismatch").severity
    };
    let of_release = |versions| severity("0.5.2", "python.libtpu", versions);
    assert_eq!(of_release(["0.0.13"; 2]), Severity::Info);
    assert_eq!(of_release(["0.0.8"; 2]), Severity::Warning);
    assert_eq!(of_release(["0.0.10", "0.0.13"]), Severity::Warning);
    let of_nightly = |version| severity("0.4.33", "python.libtpu-nightly", [version; 2]);
    assert_eq!(of_nightly("0.1.dev20241002"), Severity::Info);
    assert_eq!(of_nightly("0.1.dev20240911"), Severity::Warning);
}
