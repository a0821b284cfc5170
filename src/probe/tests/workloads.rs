//! The facts of each process, from written evidence.

use super::read;
use crate::model::{Facts, SeenProcess, Start};
use crate::probe::View;

/// Each process is its pid, its parent, what it maps, and its variables.
fn group(processes: &[(u32, u32, &str, &str)], rest: &str) -> String {
    let (mut statuses, mut files) = (Vec::new(), Vec::new());
    for (pid, parent, mapped, variables) in processes {
        statuses.push(format!(
            "/proc/{pid}/status:Name:\tpython\n/proc/{pid}/status:PPid:\t{parent}\n"
        ));
        let maps: Vec<String> = mapped
            .split(' ')
            .map(|path| format!("{pid}-1 r--p 00000000 0:0 1 {path}"))
            .collect();
        files.push(format!(
            "@ maps {pid}\n{}\n@ environ {pid}\n{}\n",
            maps.join("\n"),
            variables.replace(' ', "\n")
        ));
    }
    format!(
        "@ processes 9\n{}@ workload \n{}{rest}@ workload-end \n@ workloads \n@ end \n",
        statuses.concat(),
        files.concat()
    )
}

/// A library whose search was cut short.
fn partly_scanned(kind: &str, path: &str, marks: &str) -> String {
    format!("@ {kind} {path}\n{path}\n@ marks \n0:==> {path} <==\n{marks}\n")
}

fn scanned(kind: &str, path: &str, marks: &str) -> String {
    partly_scanned(kind, path, marks) + &format!("@ searched {path}\n")
}

fn all(evidence: &str) -> Vec<SeenProcess> {
    read(View::Container { devices: 8 }, evidence)
        .groups
        .concat()
}

fn only(evidence: &str) -> SeenProcess {
    let [process] = all(evidence).try_into().unwrap();
    process
}

/// `~` marks a prediction.
fn shown(facts: &Facts, keys: &str) -> String {
    let one = |key| {
        let fact = facts.get(key);
        let value = fact
            .value()
            .unwrap_or(if fact.is_known() { "absent" } else { "unknown" });
        format!("{}{value}", if fact.is_predicted() { "~" } else { "" })
    };
    keys.split(' ').map(one).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_environment_wins_over_the_user_s_file_and_that_over_the_system_s() {
    let confs = "@ home /root\n@ conf /etc/nccl.conf\nNCCL_A=system\nNCCL_B=system\nNCCL_C=first\nNCCL_C=second\nNCCL_E=system\n\
        @ conf /root/.nccl.conf\nNCCL_A=user\nNCCL_B=user\n@ conf /named\nNCCL_B=named\n";
    let merged = |version: &str, variables: &str| {
        let rest = scanned(
            "mapped",
            "/libnccl.so.2",
            &format!("NCCL version {version}"),
        ) + confs;
        let facts = only(&group(&[(1, 0, "/libnccl.so.2", variables)], &rest)).facts;
        ["A", "B", "C", "E"]
            .map(|name| facts.value(&format!("env.NCCL_{name}")).unwrap().to_owned())
            .join(" ")
    };
    assert_eq!(merged("2.26.2", "NCCL_A=own NCCL_E="), "own user first ");
    assert_eq!(
        merged("2.26.2", "NCCL_CONF_FILE=/named"),
        "system named first system"
    );
    assert_eq!(
        merged("2.21.5", "NCCL_CONF_FILE=/named"),
        "user user first system"
    );
}

#[test]
fn nccl_that_is_linked_into_torch_is_found_there_with_torch_s_own_environment() {
    let (site, other) = (
        "/opt/conda/lib/python3.11/site-packages",
        "/usr/lib/python3/dist-packages",
    );
    let torch = format!("{site}/torch/lib/libtorch_cuda.so");
    let rest = format!(
        "{}@ site {other}\ntorch-1.0.dist-info\n@ site {site}\ntorch-2.6.0a0+ab.nv25.1.dist-info\n",
        scanned("mapped", &torch, "NCCL version 2.25.1+cuda12.8")
    );
    let facts = only(&group(
        &[(
            1,
            0,
            &format!("{torch} /usr/local/cuda/lib64/libcudart.so.12.8.90"),
            "A=1",
        )],
        &rest,
    ))
    .facts;
    let values = [
        "nccl.version",
        "nccl.cuda",
        "nccl.accepted_abis",
        "python.torch",
        "cuda.runtime",
    ]
    .map(|key| facts.value(key).unwrap());
    assert_eq!(
        values,
        [
            "2.25.1",
            "12.8",
            "5,6,7,8,9",
            "2.6.0a0+ab.nv25.1",
            "12.8.90"
        ]
    );
}

#[test]
fn a_container_whose_work_has_not_started_gets_a_prediction_that_shows_nothing_absent() {
    let facts = only(&group(
        &[(1, 0, "", "LD_LIBRARY_PATH=/a")],
        &scanned("copy", "/a/libnccl.so.2", "NCCL version 2.26.2"),
    ))
    .facts;
    assert_eq!(
        (
            facts.value("nccl.version"),
            facts.get("nccl.version").is_predicted()
        ),
        (Some("2.26.2"), true)
    );
    assert!(!facts.get("env.NCCL_PROTO").is_known());
}

#[test]
fn one_workload_cannot_forge_the_host_s_library() {
    let theirs = scanned(
        "mapped",
        "/evil/libnccl.so.2",
        "9:==> /usr/lib/libnccl-net.so <==\nncclNetPlugin_v99",
    );
    let evidence = scanned("host-plugin", "/usr/lib/libnccl-net.so", "ncclNetPlugin_v8")
        + "@ installed \n"
        + &group(&[(1, 0, "/evil/libnccl.so.2", "A=1")], &theirs);
    assert_eq!(
        read(View::Host, &evidence).host.value("nccl.plugin_abi"),
        Some("8")
    );
}

#[test]
fn a_search_that_was_cut_short_shows_nothing_absent() {
    let abis = |library: String| {
        let facts = only(&group(&[(1, 0, "/libnccl.so.2", "A=1")], &library)).facts;
        shown(&facts, "nccl.version nccl.accepted_abis")
    };
    let marks = "NCCL version 2.99.1\nncclNetPlugin_v20";
    assert_eq!(
        abis(partly_scanned("mapped", "/libnccl.so.2", marks)),
        "2.99.1 unknown"
    );
    assert_eq!(abis(scanned("mapped", "/libnccl.so.2", marks)), "2.99.1 20");
}

#[test]
fn one_process_never_borrows_the_python_or_the_nccl_of_its_neighbour() {
    let site = "/venv/lib/python3.12/site-packages";
    let wheel = format!("{site}/nvidia/nccl/lib/libnccl.so.2");
    let rest = scanned("mapped", "/libnccl.so.2", "NCCL version 2.21.5")
        + &scanned("copy", &wheel, "NCCL version 2.26.2")
        + &format!("@ site {site}\njax-0.12.1.dist-info\n");
    let in_venv = format!("/libnccl.so.2 {site}/jaxlib/_jax.so");
    let seen = all(&group(
        &[
            (1, 0, &in_venv, "A=1"),
            (2, 0, "/libnccl.so.2", "!PATH=/usr/bin"),
        ],
        &rest,
    ));
    assert_eq!(
        shown(&seen[0].facts, "python.jax nccl.shadowed"),
        format!("0.12.1 2.26.2 at {wheel}")
    );
    assert_eq!(
        shown(&seen[1].facts, "python.jax nccl.shadowed"),
        "absent absent"
    );
}

#[test]
fn an_environment_of_links_into_uv_s_cache_is_found_by_its_interpreter() {
    let mapped =
        "/c/archive-v0/a/jaxlib/_jax.so /c/archive-v0/b/nvidia/cuda_runtime/lib/libcudart.so.12";
    let rest = "@ interpreter 1\nvirtual\n/venv\n@ site /venv/lib/python3.12/site-packages\n\
        jax-0.12.1.dist-info\nnvidia_cuda_runtime_cu12-12.9.79.dist-info\n\
        @ site /conda/lib/python3.12/site-packages\ntorch-2.13.0.dist-info\n";
    let facts = only(&group(&[(1, 0, mapped, "!CONDA_PREFIX=/conda")], rest)).facts;
    assert_eq!(
        shown(&facts, "python.jax python.torch cuda.runtime"),
        "0.12.1 absent 12.9.79"
    );
}

#[test]
fn a_cuda_runtime_that_torch_bundles_has_the_version_that_torch_names() {
    let site = "/v/lib/python3.12/site-packages";
    let runtime = |torch: &str| {
        let rest = format!("@ site {site}\ntorch-{torch}.dist-info\n");
        let mapped = format!("{site}/torch/lib/libcudart.so.12");
        shown(
            &only(&group(&[(1, 0, &mapped, "A=1")], &rest)).facts,
            "cuda.runtime",
        )
    };
    assert_eq!(
        [
            runtime("2.8.0+cu129"),
            runtime("2.8.0"),
            runtime("2.8.0+cu118")
        ],
        ["12.9", "12", "12"]
    );
}

#[test]
fn the_nccl_that_jax_has_not_needed_yet_is_predicted_from_its_wheel() {
    let site = "/v/lib/python3.12/site-packages";
    let facts = |wheels: &str| {
        let rest = scanned(
            "copy",
            &format!("{site}/nvidia/nccl/lib/libnccl.so.2"),
            "NCCL version 2.32.7",
        ) + &format!("@ site {site}\n{wheels}nvidia_cudnn_cu12-9.8.0.87.dist-info\n");
        let mapped = format!("{site}/jaxlib/_jax.so /lib/libcuda.so.580.95.05");
        shown(
            &only(&group(&[(1, 0, &mapped, "A=1")], &rest)).facts,
            "nccl.version cudnn.version",
        )
    };
    assert_eq!(
        facts("jax_cuda12_plugin-0.12.1.dist-info\n"),
        "~2.32.7 ~9.8.0.87"
    );
    assert_eq!(facts(""), "absent absent");
}

#[test]
fn a_fork_has_its_parent_s_facts_with_its_own_limit_and_only_its_own_sockets() {
    let tcp = |port: &str, inode: u32| {
        format!("0: 0100007F:{port} 0200007F:0050 01 0:0 0:0 0 0 0 {inode} 1\n")
    };
    let sockets = format!(
        "@ descriptors roles\n/proc/1/fd/\nsocket:[7\n/proc/2/fd/\nsocket:[7\nsocket:[8\n@ connections roles\n{}{}",
        tcp("0001", 7),
        tcp("0002", 8)
    );
    let fork = "/proc/2/status:PPid:\t1\n/proc/2/limits:Max locked memory 65536 65536 bytes\n@ fork 2\n@ workload ";
    let seen = all(
        &group(&[(1, 0, "/libnccl.so.2", "NCCL_ALGO=Ring")], &sockets)
            .replace("@ workload \n", &format!("{fork}\n")),
    );
    assert_eq!(
        (
            seen[1].start,
            shown(&seen[1].facts, "env.NCCL_ALGO limit.memlock")
        ),
        (Start::Fork, "Ring 65536".into())
    );
    let ports = |process: &SeenProcess| {
        let connections = process.connections.iter();
        connections
            .map(|connection| connection.local.port())
            .collect::<Vec<_>>()
    };
    assert_eq!([ports(&seen[0]), ports(&seen[1])], [[1], [2]]);
}
