//! Which variables may differ between ranks, and which spellings are one setting.

use std::sync::Arc;

use crate::golden::Goldens;
use crate::judge::Criteria;
use crate::model::{Report, Severity, Snapshot, Usual};
use crate::testing::{ABSENT, criteria, fleet, job};

const HCA: &str = "env.NCCL_IB_HCA";
const IFNAME: &str = "env.NCCL_SOCKET_IFNAME";
/// No list names it, so only its value can excuse it.
const UNLISTED: &str = "env.TORCH_SCRATCH";

/// A job whose ranks have these values, in order.
fn with_values(per_node: u32, key: &str, values: &[&str]) -> Snapshot {
    let nodes = u32::try_from(values.len()).unwrap() / per_node;
    job(nodes, per_node).workers_by(key, |rank, _| values[usize::try_from(rank).unwrap()].into())
}

fn blamed(snapshot: Snapshot) -> Vec<u32> {
    let findings = snapshot.judged().findings.into_iter();
    let alarms = findings.filter(|finding| finding.severity > Severity::Info);
    alarms.flat_map(|finding| finding.ranks).collect()
}

#[test]
fn a_word_in_its_name_does_not_hide_a_setting() {
    for (name, value) in [
        ("TORCH_DISTRIBUTED_DEBUG", "DETAIL"),
        ("NCCL_IB_RESILIENCY_PORT_FAILOVER", "1"),
        ("FI_MR_CACHE_MONITOR", "disabled"),
        ("OFI_NCCL_MR_CACHE_DISABLE", "1"),
        ("JAX_DEBUG_NANS", "1"),
        ("MEGASCALE_PORT", "8082"),
        ("NCCL_RAS_ENABLE", "0"),
    ] {
        let setting = [(&*format!("env.{name}"), value)];
        assert_eq!(blamed(job(3, 1).worker(1, &setting)), [1], "{name}");
        job(3, 1).ranks(&setting).judged().assert_silent();
    }
}

#[test]
fn labels_logging_profilers_and_service_links_on_one_rank_are_silent() {
    for (name, value) in [
        ("CUDA_VERSION", "12.8.1"),
        ("CUDA_HOME", "/usr/local/cuda"),
        ("PYTORCH_BUILD_VERSION", "2.9.0"),
        ("NCCL_DEBUG_SUBSYS", "INIT"),
        ("FI_LOG_LEVEL", "info"),
        ("TORCH_DISTRIBUTED_DEBUG", "INFO"),
        ("XLA_FLAGS", "--xla_dump_to=/logs --xla_dump_hlo_as_text"),
        ("CUDA_INJECTION64_PATH", "/opt/nsys/libToolsInjection64.so"),
        ("LD_PRELOAD", "/opt/nsys/libToolsInjectionProxy64.so"),
        ("JAX_WORKERS_SERVICE_HOST", "10.0.0.7"),
        ("JAX_WORKERS_PORT", "tcp://10.0.0.7:80"),
        ("JAX_WORKERS_PORT_80_TCP_ADDR", "10.0.0.7"),
    ] {
        let setting = [(&*format!("env.{name}"), value)];
        assert_eq!(
            job(3, 2).worker(0, &setting).judged().findings,
            [],
            "{name}"
        );
    }
    let allocator = [("env.LD_PRELOAD", "/usr/lib/libtcmalloc.so")];
    assert_eq!(blamed(job(3, 2).worker(0, &allocator)), [0]);
}

#[test]
fn a_value_that_holds_its_rank_host_pod_or_pid_is_silent_even_between_two_ranks() {
    for (nodes, per_node) in [(2, 1), (1, 2), (2, 2), (3, 4), (12, 1)] {
        let node = |rank: u64| rank / u64::from(per_node);
        let values: [&dyn Fn(u64, u64) -> String; 7] = [
            &|rank, _| format!("/logs/{rank}"),
            &|rank, _| format!("/run0/rank_{rank:03}.json"),
            &|_, local| format!("/scratch/gpu{local}"),
            &|rank, _| format!("/logs/n{}/out", node(rank)),
            &|rank, _| format!("/logs/llama-{}", node(rank)),
            &|rank, local| format!("n0:/n{}/{local}.log", node(rank)),
            &|rank, _| format!("/tmp/pid-{}", 100 + rank),
        ];
        for value in values {
            let report = job(nodes, per_node).workers_by(UNLISTED, value).judged();
            assert_eq!(report.findings, [], "{}", value(1, 1));
        }
    }
    let mut named = with_values(1, UNLISTED, &["/logs/ada", "/logs/grace-b"]);
    assert_eq!(blamed(named.clone()), [0, 1]);
    named.nodes[0].name = "ada.example.org".into();
    named.nodes[1].name = "grace-b.example.org".into();
    named.judged().assert_silent();
}

#[test]
fn random_names_and_own_addresses_are_silent_and_what_stands_beside_them_is_not() {
    let cache = |n: &str| format!("/vgpu/{n}f0e2c1a-7b3d-4e5f-8a9b-0c1d2e3f4a5b.cache");
    let (first, second) = (cache("1"), cache("2"));
    let long = format!("/l/{}", "0".repeat(70_000));
    for (values, odd) in [
        (&[&*first, &*second][..], &[][..]),
        (&["/tmp/tmp.Ab3dEf6hIj/x", "/tmp/tmp.Zy9xWv8uTs/x"], &[]),
        (
            &[
                "/tmp/tmpa1b2c3d4/x",
                "/tmp/tmp_9z8y7x6/x",
                "/tmp/tmpq1w2e3r4/y",
            ],
            &[2],
        ),
        (&["10.0.0.7:80", "10.0.3.9:80", "10.0.1.4:80"], &[]),
        (&["10.0.0.7:80", "10.0.0.7:80", "10.0.1.4:80"], &[2]),
        (&[&*long, "/l/1", "/l/2"], &[0]),
    ] {
        assert_eq!(
            blamed(with_values(1, UNLISTED, values)),
            odd,
            "{}",
            values[1]
        );
    }
    let builds = ["/opt/nccl-v0/lib", "/opt/nccl-v1/lib"];
    assert_eq!(
        blamed(with_values(1, "env.LD_LIBRARY_PATH", &builds)),
        [0, 1]
    );
}

#[test]
fn one_flag_that_follows_the_rank_excuses_no_other_flag() {
    let with = |second: &str| {
        let first = "--xla_gpu_x=true --xla_gpu_cache_dir=/c/0";
        with_values(1, "env.XLA_FLAGS", &[first, second])
    };
    with("--xla_gpu_cache_dir=/c/1 --xla_gpu_x")
        .judged()
        .assert_silent();
    assert_eq!(
        blamed(with("--xla_gpu_x=false --xla_gpu_cache_dir=/c/1")),
        [0, 1]
    );
    assert_eq!(
        blamed(with("--xla_gpu_x=true --xla_gpu_cache_dir=/c/7")),
        [0, 1]
    );
}

#[test]
fn a_setting_that_equals_its_rank_by_chance_is_not_excused() {
    for (key, values) in [
        ("env.FI_EFA_USE_DEVICE_RDMA", &["0", "1"][..]),
        ("env.XLA_FLAGS", &["--level=0", "--level=1"]),
        ("env.LD_LIBRARY_PATH", &["/cuda-12.0", "/cuda-12.1"]),
        ("env.NCCL_CROSS_NIC", &["0", "1", "2"]),
        ("env.MEGASCALE_PORT", &["8081", "8082", "8083"]),
        (IFNAME, &["eth0", "eth1"]),
        (HCA, &["mlx5_0", "mlx5_1"]),
    ] {
        assert_eq!(
            blamed(with_values(1, key, values)).len(),
            values.len(),
            "{key}"
        );
    }
    for (key, values) in [
        (UNLISTED, &["0", "1", "2"][..]),
        (UNLISTED, &["9000", "9001", "9002"]),
        ("env.TORCH_SHARD_ID", &["0", "1"]),
    ] {
        with_values(1, key, values).judged().assert_silent();
    }
    assert_eq!(
        blamed(with_values(1, UNLISTED, &["9000", "9000", "9001"])),
        [2]
    );
}

#[test]
fn three_ranks_with_unrelated_values_are_not_silent_on_three_nodes_or_on_one() {
    for per_node in [1, 3] {
        for (key, values) in [
            ("env.NCCL_IB_TC", ["32", "64", "96"]),
            ("env.NCCL_TOPO_FILE", ["/a.xml", "/b.xml", "/c.xml"]),
        ] {
            assert_eq!(blamed(with_values(per_node, key, &values)), [0, 1, 2]);
        }
    }
}

#[test]
fn on_a_lone_node_ranks_may_choose_their_ports_and_inherit_from_the_first() {
    let ports = with_values(4, HCA, &["mlx5_0", "mlx5_3", "mlx5_4", "mlx5_9"]);
    ports.judged().assert_silent();
    let lazy = || with_values(3, "env.CUDA_MODULE_LOADING", &[ABSENT, "LAZY", "LAZY"]);
    assert_eq!(blamed(lazy()), [0]);
    let started_by_first = lazy().worker(0, &[("env.LOCAL_RANK", ABSENT)]);
    started_by_first.judged().assert_silent();
}

#[test]
fn the_rank_that_breaks_a_pattern_is_blamed_alone_and_told_its_own_value() {
    let report = with_values(1, UNLISTED, &["/r/0", "/r/1", "/r/0", "/r/3"]).judged();
    assert_eq!(report.findings[0].ranks, [2]);
    assert_eq!(
        report.findings[0].message,
        "TORCH_SCRATCH is /r/0; 3 other ranks follow a pattern that gives /r/2"
    );
    let report = with_values(2, HCA, &["mlx5_0", "mlx5_1", "mlx5_0", "mlx5_0"]).judged();
    assert_eq!(report.findings[0].ranks, [3]);
    assert_eq!(report.findings[0].expected.as_deref(), Some("mlx5_1"));

    let alike_on_each_node = ["/g/0", "/g/1", "/g/2", "/g/4"].repeat(2);
    with_values(4, UNLISTED, &alike_on_each_node)
        .judged()
        .assert_silent();
}

#[test]
fn an_old_report_s_joined_values_may_follow_the_rank() {
    let with = |second| {
        let first = fleet(2).rank(0, &[(UNLISTED, "/r/0 | /r/1")]);
        first.rank(1, &[(UNLISTED, second)]).judged()
    };
    with("/r/2 | /r/3").assert_silent();
    assert_eq!(with("/other/2 | /r/3").alarms().len(), 1);
}

#[test]
fn two_spellings_are_one_side_even_beside_a_third_value() {
    for (key, values) in [
        ("env.NCCL_PROTO", ["Simple,LL", "ll,simple", "LL128"]),
        ("env.NCCL_BUFFSIZE", ["0x400000", "4194304", "8388608"]),
        ("env.NCCL_NET_GDR_LEVEL", ["PIX", "1", "SYS"]),
        ("env.NCCL_P2P_DISABLE", ["0", ABSENT, "1"]),
        (HCA, ["=a,b", "=b,a", "^a,b"]),
        ("env.JAX_ENABLE_X64", ["True", "1", "false"]),
        (
            "env.LIBTPU_INIT_ARGS",
            ["--a --b=2", "--b=2  --a=true", "--a"],
        ),
        ("env.LD_LIBRARY_PATH", ["/a:/b", "/a/:/b:/a:", "/b:/a"]),
    ] {
        with_values(1, key, &values[..2]).judged().assert_silent();
        assert_eq!(blamed(with_values(1, key, &values)), [2], "{key}");
    }
    let tie = with_values(1, "env.NCCL_PROTO", &["LL", "ll", "Simple", "simple"]);
    assert_eq!(tie.judged().findings[0].groups.len(), 2);
}

#[test]
fn an_interface_that_exists_on_its_own_node_is_info() {
    let with = |names: [&str; 3], on_last: &str| {
        let seen = with_values(1, IFNAME, &names).ranks(&[("net.interfaces", "eth0,lo")]);
        seen.rank(2, &[("net.interfaces", on_last)]).judged()
    };
    let own = with(["eth0", "eth0", "ens5"], "ens5,lo");
    own.assert_silent();
    assert_eq!(own.about(IFNAME).severity, Severity::Info);
    for report in [
        with(["eth0", "eth0", "ens5"], "eth0,lo"),
        with(["eth0", "eth0", "lo"], "eth0,lo"),
        with(["eth9", "eth9", "ens5"], "ens5,lo"),
    ] {
        assert_eq!(report.alarms(), ["warning env.NCCL_SOCKET_IFNAME n2"]);
    }
}

#[test]
fn ports_under_other_names_are_info_and_fewer_ports_are_not() {
    let with = |list, ports| {
        let job = with_values(1, HCA, &["mlx5", "mlx5", list]);
        let usual = job.hosts(&[("rdma.ports_up", "mlx5_0/1,mlx5_1/1")]);
        blamed(usual.host(2, &[("rdma.ports_up", ports)]))
    };
    assert!(with("ibp", "ibp0/1,ibp1/1").is_empty());
    assert_eq!(with("ibp0", "ibp0/1,ibp1/1"), [2]);
    assert_eq!(with("mlx5_0", "mlx5_0/1,mlx5_1/1"), [2]);
}

#[test]
fn a_slice_s_variables_must_agree_within_it_whether_or_not_the_orchestrator_names_it() {
    const NUMBER: &str = "env.MEGASCALE_SLICE_ID";
    const HOSTS: &str = "env.TPU_WORKER_HOSTNAMES";
    for is_named in [true, false] {
        let slices = || {
            let mut job = job(6, 1)
                .workers_by(NUMBER, |rank, _| (rank / 3).to_string())
                .workers_by(HOSTS, |rank, _| {
                    if rank < 3 { "a,b,c" } else { "d,e,f" }.into()
                });
            for (index, node) in job.nodes.iter_mut().enumerate() {
                node.workloads[0].slice = is_named.then(|| (index / 3).to_string());
            }
            job
        };
        slices().judged().assert_silent();
        let renumbered = slices().worker(1, &[(NUMBER, "1")]).judged();
        assert_eq!(renumbered.alarms(), ["error env.MEGASCALE_SLICE_ID n1"]);
        let other_hosts = slices().worker(4, &[(HOSTS, "d,e")]).judged();
        assert_eq!(other_hosts.alarms(), ["error env.TPU_WORKER_HOSTNAMES n4"]);
    }
}

#[test]
fn another_spelling_or_a_new_pod_s_name_is_no_change_since_the_baseline() {
    let against = |then: &str, now: &str| {
        let with = |value| fleet(1).ranks(&[("env.XLA_FLAGS", value)]);
        with(now).judged_by(&Criteria {
            baseline: Some(Arc::new(with(then))),
            ..criteria(Goldens::default())
        })
    };
    against("--a --b", "--b --a").assert_silent();
    against("--a=/c/llama-x7k", "--a=/c/llama-0").assert_silent();
    assert_eq!(against("--a=/d/llama-x7k", "--a=/c/llama-0").exit_code, 1);
}

fn each_with_a_variable_of_its_own(size: u32) -> Snapshot {
    let own = |fleet: Snapshot, node| fleet.rank(node, &[(&*format!("env.FI_V{node}"), "1")]);
    (0..size as usize).fold(job(size, 2), own)
}

#[test]
fn a_variable_that_one_workload_has_is_held_against_all_the_others() {
    let mut snapshot = each_with_a_variable_of_its_own(40);
    snapshot.nodes[0] = job(40, 2).titled().nodes.remove(0);
    let report: Report = snapshot.judged();
    assert_eq!(report.findings.len(), 39);
    let finding = report.about("env.FI_V7");
    assert_eq!(finding.ranks, [14, 15]);
    assert_eq!(finding.message, "FI_V7 is 1; 76 other ranks have none");
    let mut groups = report.nodes[7].workloads[0].peers.iter();
    let tally = groups
        .find_map(|group| group.tallies.get("env.FI_V7"))
        .unwrap();
    assert_eq!(
        (&tally.usual, tally.agreeing, tally.compared),
        (&Usual::Absent, 78, 80)
    );
}
