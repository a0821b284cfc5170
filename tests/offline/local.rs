//! The probe on real processes of this machine. Their libraries are stand-ins, made by the C compiler that Rust links with.
#![cfg(target_os = "linux")]

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::{Run, fact, list, run, wait_until, write_program};

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn library(path: &Path, marks: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let source = path.with_extension("c");
    std::fs::write(&source, format!("const char marks[] = \"{marks}\";")).unwrap();
    assert!(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .arg(path)
            .arg(source)
            .status()
            .unwrap()
            .success()
    );
}

fn start(library: &Path, variables: &[(&str, &str)]) -> Process {
    let process = Process(
        Command::new("sleep")
            .arg("600")
            .env("LD_PRELOAD", library)
            .envs(variables.iter().copied())
            .spawn()
            .unwrap(),
    );
    wait_for_nccl(&process);
    process
}

fn wait_for_nccl(process: &Process) {
    let maps = format!("/proc/{}/maps", process.0.id());
    wait_until("the library to load", || {
        std::fs::read_to_string(&maps).unwrap().contains("libnccl")
    });
}

fn read(process: &Process, arguments: &str) -> (Value, Run) {
    let run = run(&format!("--orchestrator local --json -vv {arguments}"));
    let workload = list(&run.report().0["nodes"][0]["workloads"])
        .find(|workload| workload["host_pid"] == process.0.id())
        .unwrap()
        .clone();
    (workload, run)
}

#[test]
fn a_library_s_version_comes_from_the_mapped_bytes_and_not_from_its_name_or_its_wheel() {
    let folder = tempfile::tempdir().unwrap();
    let site = folder.path().join("a venv/lib/python3.12/site-packages");
    let (nccl, other) = (
        site.join("nvidia/nccl/lib/libnccl.so.2.99.9"),
        folder.path().join("other"),
    );
    library(
        &nccl,
        "NCCL version mismatch\\0NCCL version 2.27.5+cuda12.9",
    );
    library(&other.join("libnccl.so.2"), "NCCL version 2.19.3+cuda12.3");
    library(
        &other.join("libnccl-net-ofi.so"),
        "ncclNetPlugin_v9\\0ncclNetPlugin_v10\\0NET/OFI Initializing aws-ofi-nccl 1.16.3-aws",
    );
    std::fs::create_dir(site.join("nvidia_nccl_cu12-2.30.4.dist-info")).unwrap();
    let conf = folder.path().join("nccl.conf");
    std::fs::write(
        &conf,
        "# tuned\nNCCL_ALGO=Ring\nNCCL_PROTO=LL\nexport NCCL_IB_TC=1\nNCCL_NET_PLUGIN=ofi",
    )
    .unwrap();
    // LD_PRELOAD splits at spaces, so the link stands in for the path.
    std::os::unix::fs::symlink(&nccl, folder.path().join("link")).unwrap();
    let variables = [
        ("LD_LIBRARY_PATH", other.to_str().unwrap()),
        ("NCCL_CONF_FILE", conf.to_str().unwrap()),
        ("NCCL_PROTO", "Simple"),
    ];
    let process = start(&folder.path().join("link"), &variables);

    let (workload, _) = read(&process, "");
    let keys = [
        "nccl.version",
        "python.nvidia-nccl-cu12",
        "nccl.plugin",
        "nccl.plugin_abis",
        "nccl.plugin_version",
        "env.NCCL_ALGO",
        "env.NCCL_PROTO",
        "env.NCCL_IB_TC",
    ];
    assert_eq!(
        keys.map(|key| fact(&workload, key)),
        [
            "2.27.5",
            "2.30.4",
            "aws-ofi-nccl",
            "9,10",
            "1.16.3",
            "Ring",
            "Simple",
            "(absent)"
        ]
    );
    assert!(fact(&workload, "nccl.shadowed").starts_with("2.19.3 at "));

    std::fs::remove_file(&nccl).unwrap();
    assert_eq!(
        fact(&read(&process, "").0, "libraries.replaced"),
        nccl.to_str().unwrap()
    );
}

#[test]
fn secrets_stay_on_the_node_even_where_a_golden_names_them() {
    let folder = tempfile::tempdir().unwrap();
    let (nccl, golden) = (
        folder.path().join("libnccl.so.2"),
        folder.path().join("golden.toml"),
    );
    library(&nccl, "NCCL version 2.27.5");
    std::fs::write(
        &golden,
        "machine_type = '*'\nenv.HF_TOKEN.present = true\nenv.MY_FLAG = 'on'",
    )
    .unwrap();
    let variables = [
        ("HF_TOKEN", "hush1\nNCCL_LEAK=hush2"),
        ("NCCL_API_key", "hush3"),
        (
            "TORCH_HUB",
            "https://me:hush4@example.org/x?signature=hush5",
        ),
        ("UNRELATED", "hush6"),
        ("MY_FLAG", "on"),
        ("NCCL_TWO_LINES", "a\nb"),
    ];
    let (workload, run) = read(
        &start(&nccl, &variables),
        &format!("--golden {}", golden.display()),
    );
    assert!(!run.stdout.contains("hush") && !run.stderr.contains("hush"));
    let keys = [
        "env.HF_TOKEN",
        "env.TORCH_HUB",
        "env.MY_FLAG",
        "env.NCCL_TWO_LINES",
    ];
    assert_eq!(
        keys.map(|key| fact(&workload, key)),
        ["(unknown)", "https://***@example.org/x?***", "on", "a\nb"]
    );
}

#[test]
fn a_fifo_where_a_conf_file_should_be_is_never_opened() {
    let folder = tempfile::tempdir().unwrap();
    let (nccl, fifo) = (
        folder.path().join("libnccl.so.2"),
        folder.path().join("nccl.conf"),
    );
    library(&nccl, "NCCL version 2.27.5");
    assert!(
        Command::new("mkfifo")
            .arg(&fifo)
            .status()
            .unwrap()
            .success()
    );
    let (workload, _) = read(
        &start(&nccl, &[("NCCL_CONF_FILE", fifo.to_str().unwrap())]),
        "",
    );
    assert_eq!(
        [
            fact(&workload, "nccl.version"),
            fact(&workload, "collected.env")
        ],
        ["2.27.5", "(unknown)"]
    );
}

/// Writes `text` into a library at this many MiB, as a larger release would have it.
fn write_at(library: &Path, mebibytes: u64, text: &str) {
    let file = std::fs::OpenOptions::new()
        .write(true)
        .open(library)
        .unwrap();
    file.write_all_at(text.as_bytes(), mebibytes << 20).unwrap();
}

#[test]
fn the_strings_of_a_newer_nccl_are_found_wherever_they_lie_and_tell_which_variables_it_reads() {
    let folder = tempfile::tempdir().unwrap();
    let nccl = folder.path().join("libnccl.so.2");
    library(&nccl, "");
    write_at(
        &nccl,
        5,
        "NCCL version 2.99.1+cuda14.0\0floatNCCL_IB_TCX\0NCCL_SOCKET_IFNAME\0",
    );
    write_at(&nccl, 11, "ncclNetPlugin_v20\0");
    write_at(&nccl, 26, "ncclNetPlugin_v21\0.shstrtab\0");
    let process = start(
        &nccl,
        &[("NCCL_IB_TCX", "1"), ("NCCL_SOCKET_IFNAMES", "eth0")],
    );
    let workload = read(&process, "").0;
    let keys = ["nccl.version", "nccl.accepted_abis", "nccl.known_variables"];
    assert_eq!(
        keys.map(|key| fact(&workload, key)),
        ["2.99.1", "20,21", "NCCL_IB_TCX"]
    );
}

#[test]
fn of_a_launcher_s_command_line_only_the_options_of_its_rendezvous_leave_the_node() {
    let folder = tempfile::tempdir().unwrap();
    let (nccl, torchrun) = (
        folder.path().join("libnccl.so.2"),
        folder.path().join("torchrun"),
    );
    library(&nccl, "NCCL version 2.27.5");
    write_program(&torchrun, "#!/bin/sh\nread -r _\n");
    let mut command = Command::new(&torchrun);
    command.args(
        "--nnodes 2 --rdzv-conf token=hush -r 3 --master_addr=head -m train --master-port 1"
            .split(' '),
    );
    let launcher = Process(
        command
            .env("LD_PRELOAD", &nccl)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    wait_for_nccl(&launcher);

    let probe = run("reference host-probe").stdout;
    let sent = Command::new("sh")
        .args(["-c", &probe])
        .output()
        .unwrap()
        .stdout;
    assert!(!String::from_utf8_lossy(&sent).contains("token=hush"));

    let report = run("--orchestrator local --json").report().0;
    let name = format!("torchrun[{}]", launcher.0.id());
    let workload = list(&report["nodes"][0]["workloads"])
        .find(|workload| workload["name"] == name)
        .unwrap();
    assert_eq!(
        [&workload["job"], &workload["processes"][0]["role"]],
        ["process:head:29500", "launcher"]
    );
}
