//! The parsers on written evidence. The script itself runs against real processes in `tests/`.

mod samples;
mod secrets;

use proptest::prelude::*;

use super::*;
use crate::model::Facts;
use crate::testing::seeded;

/// `@` stands for the nonce.
fn read(view: View, evidence: &str) -> Reading {
    Probe::new(&ReadPlan::default(), view, "NONCE".into())
        .interpret(evidence.replace("@ ", "NONCE ").as_bytes(), None)
}

fn host(pci: &str, modules: &str, files: &str, rest: &str) -> Facts {
    let kernel = format!(
        "@ modules \n/sys/module\n{modules}\n@ pci \n/sys/bus/pci/devices\n{pci}\n@ files \n{files}\n@ finished read_kernel\n"
    );
    read(
        View::Host,
        &format!(
            "{kernel}{rest}@ installed \n@ workloads \n@ finished read_software\n@ finished read_driver\n@ end \n"
        ),
    )
    .host
}

/// Each process is its pid, its parent, what it maps, and its variables.
fn group(processes: &[(u32, u32, &str, &str)], rest: &str) -> String {
    let status = |(pid, parent, ..): &(u32, u32, &str, &str)| {
        format!("/proc/{pid}/status:Name:\tpython\n/proc/{pid}/status:PPid:\t{parent}\n")
    };
    let files = |(pid, _, mapped, variables): &(u32, u32, &str, &str)| {
        let maps: Vec<String> = mapped
            .split(' ')
            .map(|path| format!("0-1 r--p 00000000 0:0 1 {path}"))
            .collect();
        format!(
            "@ maps {pid}\n{}\n@ environ {pid}\n{}\n",
            maps.join("\n"),
            variables.replace(' ', "\n")
        )
    };
    let (statuses, files): (String, String) = (
        processes.iter().map(status).collect(),
        processes.iter().map(files).collect(),
    );
    format!(
        "@ processes 9\n{statuses}@ workload \n{files}{rest}@ workload-end \n@ workloads \n@ end \n"
    )
}

fn scanned(kind: &str, path: &str, marks: &str) -> String {
    format!("@ {kind} {path}\n{path}\n@ marks \n0:==> {path} <==\n{marks}\n")
}

fn only(evidence: &str) -> Seen {
    let mut workloads = read(View::Container { devices: 8 }, evidence).workloads;
    assert_eq!(workloads.len(), 1);
    workloads.remove(0)
}

#[test]
fn tpu_chips_nvswitches_and_efa_devices_are_told_from_their_vendors_other_devices() {
    let pci = "0:0:4.0 0x1ae0 0x0076 0xff0000\n0:0:4.1 0x1ae0 0x0076 0xff0000\n0:0:5.0 0x1ae0 0x0084 0x120000\n\
        0:0:6.0 0x10de 0x22a3 0x068000\n0:0:7.0 0x1d0f 0xefa1 0x020000\n0:0:8.0 0x1d0f 0xec20 0x020000";
    let facts = host(pci, "", "", "");
    let values = [
        "tpu.chips",
        "tpu.model",
        "nvswitch.count",
        "gpu.on_bus",
        "efa.devices",
        "nic.count",
    ]
    .map(|key| facts.value(key));
    assert_eq!(
        values,
        [Some("1"), Some("7x"), Some("1"), None, Some("1"), Some("2")]
    );
}

#[test]
fn an_amd_node_has_its_driver_gpus_and_rocm() {
    let files = "/sys/module/amdgpu/version:6.10.5\n/sys/bus/pci/devices/0:0:4.0/product_name:AMD Instinct MI300X OAM";
    let facts = host(
        "0:0:4.0 0x1002 0x74a1 0x120000",
        "amdgpu",
        files,
        "@ rocm \n6.3.1-48\n",
    );
    let values = [
        "driver.version",
        "gpu.vendor",
        "gpu.count",
        "gpu.model",
        "rocm.version",
    ]
    .map(|key| facts.value(key).unwrap());
    assert_eq!(
        values,
        ["6.10.5", "amd", "1", "AMD Instinct MI300X OAM", "6.3.1-48"]
    );
}

#[test]
fn an_uninitialised_gpu_s_stand_ins_are_unknown_and_not_drift() {
    let information = "/proc/driver/nvidia/gpus/0:0:4.0/information";
    let facts = host(
        "",
        "nvidia",
        "/sys/module/nvidia/version:570.1",
        &format!("@ nvidia \n{information}:Model: Unknown\n{information}:Video BIOS: ??.??.??\n"),
    );
    assert!(
        ["gpu.model", "gpu.vbios", "gpu.firmware"]
            .iter()
            .all(|key| !facts.get(key).is_known())
    );
    assert_eq!(facts.value("gpu.count"), Some("1"));
}

#[test]
fn a_down_port_stands_out_only_beside_active_ports_of_its_own_board() {
    let port = |device: &str, board: &str, state: &str| {
        format!(
            "/sys/class/infiniband/{device}/board_id:{board}\n/sys/class/infiniband/{device}/ports/1/state:{state}\n"
        )
    };
    let (up, down) = ("4: ACTIVE", "1: DOWN");
    let ports = [
        port("a", "X", up),
        port("b", "X", up),
        port("c", "X", down),
        port("storage", "Y", down),
        port("mlx5_an0", "Z", up),
    ]
    .concat();
    let facts = host(
        "",
        "",
        &format!("{ports}/sys/class/infiniband/a/ports/1/gids/3:0000:ffff"),
        "",
    );
    let values = [
        "rdma.ports_active",
        "rdma.ports_down",
        "rdma.ports_down_among_siblings",
        "rdma.gids",
    ]
    .map(|key| facts.value(key).unwrap());
    assert_eq!(values, ["2", "c/1,storage/1", "c/1", "a/1=3"]);
}

#[test]
fn the_ranks_are_read_and_not_their_launcher_or_their_data_loaders() {
    let nccl = "/lib/libnccl.so.2";
    let processes = [
        (1, 0, nccl, "RANK=1"),
        (2, 1, nccl, "RANK=9 LOCAL_RANK=1 NCCL_ALGO=Ring"),
        (3, 1, nccl, "RANK=8 LOCAL_RANK=0 NCCL_ALGO=Ring"),
        (4, 3, nccl, "RANK=8 LOCAL_RANK=0 NCCL_ALGO=Tree"),
    ];
    let seen = only(&group(&processes, ""));
    assert_eq!(
        (
            seen.pid,
            seen.rank,
            seen.workers,
            seen.facts.value("env.NCCL_ALGO")
        ),
        (Some(3), Some(8), 2, Some("Ring"))
    );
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
fn a_step_that_hung_leaves_its_facts_unknown_and_a_hung_driver_is_a_fact() {
    let reading = read(
        View::Host,
        "@ os-release \nID=cos\n@ finished read_kernel\n@ nvml \n@ late read_software\n@ asking-smi /bin/nvidia-smi\n@ late read_driver\n@ end \n",
    );
    assert_eq!(reading.host.value("os.id"), Some("cos"));
    assert_eq!(
        reading.host.get("driver.library").origin(),
        "reading libraries and processes hung on the node"
    );
    assert_eq!(
        reading.host.value("nvidia_smi.status"),
        Some("hangs: no answer in 5 s")
    );
}

const RECORDED: &str = include_str!("../../../tests/fixtures/evidence-mega-3.txt");

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn output_that_is_cut_short_loses_facts_and_never_changes_one(cut in 0..RECORDED.len()) {
        let (whole, part) = (read(View::Host, RECORDED), read(View::Host, &RECORDED[..cut]));
        prop_assert!(part.problem.is_some() && whole.problem.is_none());
        let sides = part.workloads.iter().zip(&whole.workloads).map(|(part, whole)| (&part.facts, &whole.facts));
        for (part, whole) in sides.chain([(&part.host, &whole.host)]) {
            for (key, fact) in part.iter().filter(|(_, fact)| fact.is_known()) {
                prop_assert_eq!(fact.value(), whole.get(key).value(), "{}", key);
            }
        }
    }

    #[test]
    fn text_without_the_nonce_cannot_open_a_section(noise in "(?s)(.|\n|NONC|end |os-release |ID=x){0,30}") {
        prop_assert_eq!(read(View::Host, &format!("{noise}\n{RECORDED}{noise}")).host, read(View::Host, RECORDED).host);
    }

    #[test]
    fn damaged_evidence_still_gives_every_host_fact_a_state(at in 0..RECORDED.len(), junk in prop::collection::vec(any::<u8>(), 0..4), cut in 0..40usize) {
        let mut bytes = RECORDED.as_bytes().to_vec();
        bytes.splice(at..bytes.len().min(at + cut), junk);
        let reading = Probe::new(&ReadPlan::default(), View::Host, "NONCE".into()).interpret(&bytes, None);
        prop_assert_eq!(reading.host.iter().count(), read(View::Host, RECORDED).host.iter().count());
    }
}
