//! The parsers on outputs that other people published. Those files are not part of this project: `GOLDIFF_SAMPLES` names their folder.

use crate::model::Facts;
use crate::probe::topics::driver::smi;
use crate::probe::topics::os;
use crate::probe::topics::workloads::{cgroup, environment};

/// Every sample whose name starts with `prefix`, by the rest of its name.
fn samples(prefix: &str) -> Vec<(String, String)> {
    let folder =
        std::env::var("GOLDIFF_SAMPLES").expect("GOLDIFF_SAMPLES names the folder of samples");
    let files = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let named = files.filter_map(|path| {
        Some((
            path.file_stem()?.to_str()?.strip_prefix(prefix)?.to_owned(),
            std::fs::read_to_string(&path).unwrap(),
        ))
    });
    let mut found: Vec<_> = named.collect();
    found.sort();
    found
}

fn each(prefix: &str, read: impl Fn(&str, &[&str]) -> String) -> Vec<String> {
    samples(prefix)
        .iter()
        .map(|(name, text)| read(name, &text.lines().collect::<Vec<_>>()))
        .collect()
}

fn values(facts: &Facts, keys: &[&str]) -> String {
    keys.iter()
        .map(|key| facts.value(key).unwrap_or("-"))
        .collect::<Vec<_>>()
        .join(" ")
}

fn from_driver_file(path: &str, lines: &[&str], files: &str) -> Facts {
    let section: Vec<String> = lines
        .iter()
        .map(|line| format!("/proc/driver/nvidia/{path}:{line}"))
        .collect();
    super::host(
        "",
        "",
        files,
        &format!("@ nvidia \n{}\n", section.join("\n")),
    )
}

#[test]
#[ignore = "needs the samples"]
fn every_os_release_is_read() {
    let read = |_: &str, lines: &[&str]| {
        let mut facts = Facts::default();
        os::read_release(lines, &mut facts);
        values(&facts, &["os.id", "os.version", "os.build"])
    };
    let expected = [
        "amzn 2023 2023.8.20250915",
        "azurelinux 3.0 3.0.20241005",
        "bottlerocket 0.4.0 7303622",
        "bottlerocket 1.47.0 6154605b",
        "amzn 2 -",
        "cos 109 17800.218.69",
        "cos 97 16919.103.16",
        "rocky 8.9 -",
        "rocky 9.3 -",
        "ubuntu 22.04 -",
        "ubuntu 24.04 -",
    ];
    assert_eq!(each("os-release-", read), expected);
}

#[test]
#[ignore = "needs the samples"]
fn every_file_of_the_driver_is_read() {
    let versions = each("nvidia-version-", |_, lines| {
        values(
            &from_driver_file("version", lines, ""),
            &["driver.version", "driver.flavor"],
        )
    });
    assert_eq!(
        versions,
        [
            "525.60.11 open",
            "565.57.01 open",
            "580.142 open",
            "550.90.07 proprietary",
            "580.173.02 proprietary"
        ]
    );
    let keys = ["gpu.count", "gpu.model", "gpu.vbios", "gpu.firmware"];
    let gpus = each("gpu-information-", |_, lines| {
        values(
            &from_driver_file(
                "gpus/0:0:4.0/information",
                lines,
                "/sys/module/nvidia/version:570.1",
            ),
            &keys,
        )
    });
    assert_eq!(
        gpus,
        [
            "1 NVIDIA H100 80GB HBM3 96.00.99.00.01 535.129.03",
            "1 NVIDIA L4 95.04.29.00.07 580.65.06",
            "1 Tesla V100-SXM2-16GB 88.00.41.00.01 -"
        ]
    );
}

#[test]
#[ignore = "needs the samples"]
fn every_output_of_nvidia_smi_is_read() {
    let read = |name: &str, lines: &[&str]| match name {
        "csv" => smi::parse_gpus("0", lines).unwrap()[0].name.to_owned(),
        // Even with exit code 0, as some of these have been seen with.
        _ if name.starts_with("fail-") => (smi::parse_gpus("0", lines).unwrap_err().to_string()
            == format!("exit 0: {}", lines[0]))
        .to_string(),
        _ => smi::banner_cuda(lines).unwrap_or("-").into(),
    };
    assert_eq!(
        each("nvidia-smi-", read).join(" "),
        "11.4 12.0 12.2 12.4 12.8 13.3 NVIDIA RTX A5000 true true true true true true true -"
    );
}

#[test]
#[ignore = "needs the samples"]
fn every_cgroup_file_gives_its_innermost_container_or_its_slurm_job() {
    let read = |_: &str, lines: &[&str]| {
        cgroup::container_id(lines)
            .map(|id| &id[..4])
            .or(cgroup::slurm_job(lines))
            .unwrap_or("-")
            .into()
    };
    assert_eq!(
        each("cgroup-", read),
        [
            "53fb", "bc96", "d56b", "280678", "d56b", "53fb", "d56b", "1392969", "-", "e28a"
        ]
    );
}

#[test]
#[ignore = "needs the samples"]
fn every_nccl_conf_is_read() {
    let last = |_: &str, lines: &[&str]| {
        format!("{:?}", environment::conf_settings(lines).last().unwrap())
    };
    assert_eq!(
        each("nccl-conf-", last),
        [
            r#"("NCCL_IGNORE_CPU_AFFINITY", "1")"#,
            r#"("NCCL_SOCKET_IFNAME", "=ens1f0")"#
        ]
    );
}
