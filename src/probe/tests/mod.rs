//! The parsers on written evidence. The script itself runs against real processes in `tests/`.

mod driver;
mod fuzz;
mod health;
mod log;
mod network;
mod recordings;
mod samples;
mod secrets;
mod workloads;

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::model::{DeviceKind, Facts, ReadPlan, Reading, Topic, Topics};
use crate::testing::seeded;

/// `@` stands for the nonce.
fn read(view: View, evidence: &str) -> Reading {
    Probe::new(&ReadPlan::default(), view, "NONCE".into())
        .interpret(evidence.replace("@ ", "NONCE ").as_bytes(), None)
}

fn host(pci: &str, modules: &str, files: &str, rest: &str) -> Facts {
    whole_host(pci, modules, files, rest).host
}

fn whole_host(pci: &str, modules: &str, files: &str, rest: &str) -> Reading {
    let kernel = format!(
        "@ modules \n/sys/module\n{modules}\n@ pci \n/sys/bus/pci/devices\n{pci}\n@ files \n{files}\n@ finished kernel\n"
    );
    read(
        View::Host,
        &format!(
            "{kernel}{rest}@ installed \n@ workloads \n@ finished software\n@ finished driver\n@ end \n"
        ),
    )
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
fn a_step_that_hung_leaves_its_facts_unknown_and_a_hung_driver_is_a_fact() {
    let reading = read(
        View::Host,
        "@ os-release \nID=cos\n@ finished kernel\n@ nvml \n@ late software\n@ daemons all\nnvidia-persiste\n@ asking-smi /bin/nvidia-smi\n@ late driver\n@ end \n",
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

#[test]
fn each_port_interface_and_gpu_is_a_device_with_its_own_facts() {
    let port = |nic: &str, rate: &str| {
        let folder = format!("/sys/class/infiniband/{nic}/ports/1");
        format!("{folder}/state:4: ACTIVE\n{folder}/rate:{rate} Gb/sec (4X NDR)\n")
    };
    let gpu = |address: &str, vbios: &str| {
        let file = format!("/proc/driver/nvidia/gpus/{address}/information");
        format!("{file}:Model: H100\n{file}:Video BIOS: {vbios}\n")
    };
    let files = port("a", "400")
        + &port("b", "200")
        + &port("storage", "200")
        + "/sys/class/net/eth0/mtu:1460\n/sys/class/net/eth1/mtu:8244\n/sys/module/nvidia/version:570.1";
    let driver = format!(
        "@ nvidia \n{}{}",
        gpu("0:0:5.0", "96.01"),
        gpu("0:0:4.0", "96.00")
    );
    let reading = whole_host("", "nvidia", &files, &driver);
    let values = |kind, key: &str| -> Vec<String> {
        let devices = reading.devices.iter().filter(|device| device.kind == kind);
        devices
            .map(|device| {
                format!(
                    "{} {:?} {}",
                    device.id,
                    device.index,
                    device.facts.value(key).unwrap()
                )
            })
            .collect()
    };
    assert_eq!(
        values(DeviceKind::RdmaPort, "rdma.rate"),
        ["a/1 None 400", "b/1 None 200", "storage/1 None 200"]
    );
    assert_eq!(
        values(DeviceKind::Nic, "nic.mtu"),
        ["eth0 None 1460", "eth1 None 8244"]
    );
    assert_eq!(
        values(DeviceKind::Gpu, "gpu.vbios"),
        ["0:0:4.0 Some(0) 96.00", "0:0:5.0 Some(1) 96.01"]
    );
    let joined = ["rdma.rate", "nic.mtu", "gpu.vbios"].map(|key| reading.host.value(key).unwrap());
    assert_eq!(joined, ["200,400", "1460,8244", "96.00,96.01"]);
}

#[test]
fn a_login_that_slurm_has_adopted_may_see_no_gpu_and_any_other_may_not() {
    let status = |cgroup: &str| {
        let smi = format!("@ own-cgroup \n{cgroup}\n@ smi 6\nNo devices were found\n");
        host("", "", "", &smi)
            .value("nvidia_smi.status")
            .map(String::from)
    };
    assert_eq!(
        status("0::/system.slice/slurmstepd.scope/job_7/step_extern/user"),
        None
    );
    assert_eq!(
        status("0::/user.slice").unwrap(),
        "exit 6: No devices were found"
    );
}

#[test]
fn the_scripts_print_exactly_the_sections_that_the_parsers_know() {
    let call = regex::Regex::new(r"(?m)(?:^|[&|{)] |then |else |^ +)(?:section|library) ([a-z-]+)")
        .unwrap();
    let code = script::files()
        .chain(super::inquiry::SCRIPTS)
        .flat_map(str::lines)
        .filter(|line| !line.trim_start().starts_with('#'));
    let calls = code.flat_map(|line| call.captures_iter(line));
    let printed: BTreeSet<&str> = calls.map(|call| call.get(1).unwrap().as_str()).collect();
    assert_eq!(printed, part::Part::NAMES.iter().copied().collect());
}

#[test]
fn no_two_scripts_define_one_function() {
    let lines = script::files()
        .chain(super::inquiry::SCRIPTS)
        .flat_map(str::lines);
    let mut names = BTreeSet::new();
    for name in lines.filter_map(|line| line.strip_suffix("() {")) {
        assert!(names.insert(name), "{name}");
    }
}

#[test]
fn a_request_for_one_topic_runs_and_reports_only_that_one() {
    let mut plan = ReadPlan::default();
    plan.topics = Topics::from_iter([Topic::Os]);
    let probe = Probe::new(&plan, View::Host, "NONCE".into());
    let script = format!(
        "{}{}",
        *FUNCTIONS,
        probe.call(std::time::Duration::from_secs(30))
    );
    let output = std::process::Command::new("sh")
        .args(["-c", &script])
        .output()
        .unwrap()
        .stdout;
    let reading = probe.interpret(&output, None);
    assert_eq!((&reading.problem, &reading.unfinished), (&None, &None));
    assert!(
        reading.host.value("kernel.release").is_some() && !reading.host.lists("driver.version")
    );
    assert!(!String::from_utf8_lossy(&output).contains("NONCE pci"));
}

const RECORDED: &str = include_str!("../../../tests/fixtures/evidence-mega-3.txt");

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn output_that_is_cut_short_loses_facts_and_never_changes_one(cut in 0..RECORDED.len()) {
        let (whole, part) = (read(View::Host, RECORDED), read(View::Host, &RECORDED[..cut]));
        prop_assert!(part.problem.is_some() && whole.problem.is_none());
        let processes = part.groups.iter().flatten().zip(whole.groups.iter().flatten());
        let sides = processes.map(|(part, whole)| (&part.facts, &whole.facts));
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
}
