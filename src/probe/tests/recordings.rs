//! The health parsers on what real machines printed. Those files are not part of this project: `GOLDIFF_RECORDINGS` names their folder.

use std::time::Duration;

use jiff::Timestamp;

use super::whole_host;
use crate::model::{Reading, kernel_log, vitals};
use crate::probe::topics::health::{GPU_FIELDS, gpus::bus_address};
use crate::probe::topics::log;

fn recording(name: &str) -> String {
    let folder = std::env::var("GOLDIFF_RECORDINGS").expect("GOLDIFF_RECORDINGS names the folder");
    std::fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

/// Each event as `name device severity lines`.
fn events(lines: &[String]) -> Vec<String> {
    let sent = super::log::sent(&lines.join("\n"));
    let lines: Vec<&str> = sent.lines().collect();
    let events = log::events(&lines, Duration::from_hours(100), Timestamp::now());
    let words = events.iter().map(|event| {
        let meaning = kernel_log::meaning(&event.text).unwrap();
        let device = event.device.as_deref().unwrap_or("-");
        format!(
            "{} {device} {} {}",
            meaning.name(),
            meaning.severity.unwrap().name(),
            event.lines
        )
    });
    words.collect()
}

/// These were printed with other options than `-r`, so each line gets a raw head, a second after the last.
fn as_raw(name: &str) -> Vec<String> {
    let raw = |(second, line): (usize, &str)| {
        let head_s_end = if line.starts_with('[') {
            "] "
        } else {
            "+00:00 "
        };
        let text = line.split_once(head_s_end).map_or(line, |it| it.1);
        format!("<4>[{second}.000000] {text}")
    };
    recording(name).lines().enumerate().map(raw).collect()
}

#[test]
#[ignore = "needs the recordings"]
fn each_recorded_log_gives_its_events() {
    let of = |name| events(&as_raw(name));
    assert_eq!(of("dmesg-xid-119.txt"), ["Xid 119 0000:9b:00.0 error 5"]);
    assert_eq!(
        of("dmesg-xid-94-64.txt"),
        [
            "Xid 94 0000:0f:00.0 warning 1",
            "Xid 64 0000:0f:00.0 error 1"
        ]
    );
    assert_eq!(
        of("dmesg-xid-13-iso.txt"),
        [
            "Xid 13 0000:38:00.0 info 16",
            "Xid 43 0000:38:00.0 info 1",
            "oom - warning 1"
        ]
    );
    assert_eq!(
        of("dmesg-xid-nvlink5.txt"),
        [
            "Xid 149 0009:01:00.0 error 3",
            "Xid 149 0008:01:00.0 error 2"
        ]
    );
    assert_eq!(
        of("dmesg-sxid.txt"),
        [
            "SXid 20034 0000:00:00.0 error 1",
            "SXid 12028 0000:05:00.0 info 2"
        ]
    );
    assert_eq!(of("dmesg-libnccl-segfault.txt"), ["segfault - info 2"]);

    let of_kmsg = |name| {
        events(
            &recording(name)
                .lines()
                .map(String::from)
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(of_kmsg("kmsg-peermem.txt"), ["peermem - info 7"]);
    assert_eq!(of_kmsg("kmsg-raw.txt"), [""; 0]);
}

fn with_one_gpu(address: &str, evidence: &str) -> Reading {
    let gpu = format!("/proc/driver/nvidia/gpus/{address}/information");
    let uuid = "GPU-00000000-0000-0000-0000-000000000000";
    let evidence = format!(
        "@ nvidia \n{gpu}:Model: H100\n{gpu}:GPU UUID: {uuid}\n{gpu}:Device Minor: 0\n{evidence}"
    );
    whole_host(
        "",
        "nvidia",
        "/sys/module/nvidia/version:590.48.01",
        &evidence,
    )
}

#[test]
#[ignore = "needs the recordings"]
fn each_recorded_gpu_gives_its_state() {
    for (name, facts, gauges) in [
        (
            "smi-h100-590-idle.csv",
            "0 ok None Disabled 16",
            "0 69 41 46 5",
        ),
        (
            "smi-h100-590-load.csv",
            "0 ok None Disabled 16",
            "100 631 59 26 5",
        ),
        (
            "smi-h200-mig-590-load.csv",
            "0 ok None Enabled 16",
            "- 295 36 46 5",
        ),
        ("smi-l40s-595.csv", "0 ok None - 16", "100 144 63 25 4"),
    ] {
        // The recordings ask for every field, and the throttle reasons by their newer name.
        let text = recording(name).replace("clocks_event_reasons.", "clocks_throttle_reasons.");
        let (head, line) = text.split_once('\n').unwrap();
        let fields: Vec<&str> = head
            .split(", ")
            .filter_map(|it| it.split(' ').next())
            .collect();
        let place = fields.iter().position(|it| *it == "pci.bus_id").unwrap();
        let address = bus_address(line.split(", ").nth(place).unwrap()).unwrap();
        let reading = with_one_gpu(
            &address,
            &format!("@ smi-fields {}\n@ smi 0\n{line}\n", fields.join(",")),
        );

        let keys = [
            "gpu.ecc_errors",
            "gpu.remapping",
            "gpu.recovery",
            "gpu.mig_mode",
            "pcie.width",
        ];
        let read = keys.map(|key| reading.devices[0].facts.value(key).unwrap_or("-"));
        assert_eq!(read.join(" "), facts, "{name}");
        let names = [
            vitals::USE,
            vitals::POWER,
            vitals::TEMPERATURE,
            vitals::TEMPERATURE_MARGIN,
            vitals::PCIE_GENERATION,
        ];
        let read = names.map(|it| {
            reading
                .vitals
                .now(&address, it)
                .map_or("-".into(), |it| it.to_string())
        });
        assert_eq!(read.join(" "), gauges, "{name}");
        assert!(
            reading
                .vitals
                .now(&address, vitals::THROTTLE_REASONS)
                .is_some()
        );
        assert_eq!(reading.vitals.slowdown(&address), None, "{name}");
    }
}

/// goldiff never asks for XML, so each value is handed over as the CSV query prints it.
#[test]
#[ignore = "needs the recordings"]
fn the_gpus_that_were_recorded_as_xml_give_their_state() {
    let tags = [
        ("pci.bus_id", "pci_bus_id"),
        ("mig.mode.current", "current_mig"),
        (
            "ecc.errors.uncorrected.volatile.total",
            "dram_uncorrectable",
        ),
        ("remapped_rows.failure", "remapped_row_failure"),
        ("pcie.link.width.current", "current_link_width"),
        ("temperature.gpu.tlimit", "gpu_temp_tlimit"),
    ];
    for (name, facts, margin) in [
        ("smi-a10g-515.xml", "- 0 ok 8", None),
        ("smi-a100-535.xml", "Enabled 0 - 16", None),
        ("smi-ada-595.xml", "- - ok 16", Some(49)),
    ] {
        let xml = recording(name);
        let values = tags.map(|(_, tag)| {
            let rest = xml.split_once(&format!("<{tag}>")).map_or("N/A", |it| it.1);
            rest.split(['<', 'x']).next().unwrap()
        });
        let (fields, address) = (
            tags.map(|it| it.0).join(","),
            bus_address(values[0]).unwrap(),
        );
        let evidence = format!("@ smi-fields {fields}\n@ smi 0\n{}\n", values.join(", "));
        let reading = with_one_gpu(&address, &evidence);

        let keys = [
            "gpu.mig_mode",
            "gpu.ecc_errors",
            "gpu.remapping",
            "pcie.width",
        ];
        let read = keys.map(|key| reading.devices[0].facts.value(key).unwrap_or("-"));
        assert_eq!(read.join(" "), facts, "{name}");
        assert_eq!(
            reading.vitals.now(&address, vitals::TEMPERATURE_MARGIN),
            margin
        );
    }
}

#[test]
#[ignore = "needs the recordings"]
fn a_new_driver_knows_every_field_and_an_old_one_the_basic_ones() {
    let unknown_to = |name| {
        let help = recording(name);
        let unknown = GPU_FIELDS
            .iter()
            .filter(|field| !help.contains(&format!("\"{field}\"")));
        unknown.copied().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(unknown_to("smi-h100-590-help-query-gpu.txt"), "");
    assert_eq!(
        unknown_to("smi-old-help-query-gpu.txt"),
        "fabric.state fabric.status fabric.clusterUuid remapped_rows.pending remapped_rows.failure \
         ecc.errors.uncorrected.aggregate.sram.thresholdExceeded gpu_recovery_action temperature.gpu.tlimit"
    );
}

#[test]
#[ignore = "needs the recordings"]
fn recorded_nvlinks_are_counted() {
    for (name, links) in [
        ("nvlink-status-h100.txt", "18/18"),
        ("nvlink-status-a100.txt", "12/12"),
    ] {
        let reading = with_one_gpu(
            "0000:04:00.0",
            &format!("@ nvlinks \n{}\n", recording(name)),
        );
        assert_eq!(reading.devices[0].facts.value("gpu.nvlinks"), Some(links));
    }
}

#[test]
#[ignore = "needs the recordings"]
fn recorded_counters_are_read() {
    let (port, bus) = (
        recording("sysfs-infiniband-h100.txt"),
        recording("sysfs-pcie-aer-psi.txt"),
    );
    let of_port = port
        .lines()
        .map(|line| format!("/sys/class/infiniband/{line}"));
    let totals = bus.lines().filter(|line| line.contains(":TOTAL_ERR_"));
    let lines: Vec<String> = of_port.chain(totals.map(String::from)).collect();
    let read = whole_host("", "", "", &format!("@ counters \n{}\n", lines.join("\n"))).vitals;
    let names = [
        "link_downed",
        "excessive_buffer_overrun_errors",
        "port_rcv_errors",
    ];
    assert_eq!(
        names.map(|name| read.now("mlx5_4/1", name)),
        [0, 15, 14].map(Some)
    );
    assert_eq!(read.now("0000:01:00.0", vitals::PCIE_ERRORS), Some(0));
}
