//! A sick node on the screen.

use std::sync::Arc;

use super::{Screen, assert_shows};
use crate::model::{DeviceKind, Snapshot, vitals};
use crate::testing::job;

/// Three nodes of four GPUs, each held by one rank. The third GPU of `n1` has failed.
fn with_a_failed_gpu() -> Snapshot {
    let address = |gpu| format!("0000:0{gpu}:00.0");
    let addresses = [0, 1, 2, 3].map(address);
    let mut fleet = job(3, 4)
        .hosts(&[("kernel.log_read", "true")])
        .workers_by("devices.used", |_, local| address(local));
    for node in 0..3 {
        let errors = |gpu| if (node, gpu) == (1, 2) { "2" } else { "0" };
        let gpus = [0, 1, 2, 3].map(|gpu| (addresses[gpu].as_str(), errors(gpu)));
        fleet = fleet.devices(node, DeviceKind::Gpu, "gpu.ecc_errors", &gpus);
        for (gpu, errors) in gpus {
            let watts = if errors == "0" { 630 } else { 71 };
            Arc::make_mut(&mut fleet.nodes[node].vitals).set(gpu, vitals::POWER, watts);
        }
    }
    fleet.logged(
        1,
        2,
        "NVRM: Xid (PCI:0000:02:00): 48, An uncorrectable double bit error",
    )
}

#[test]
fn the_first_screen_leads_with_the_sick_node_and_has_its_health() {
    let shown = Screen::of(with_a_failed_gpu()).words_after("");
    assert_shows(
        &shown,
        &["✗ n1 sick", "HEALTH", "n1 llama ✗Xid 48", "n[0,2] llama ok"],
    );
}

#[test]
fn a_node_s_page_has_its_sick_gpu_apart_with_its_rank_and_its_event() {
    let mut screen = Screen::of(with_a_failed_gpu());
    let shown = screen.words_after("/ n 1 enter enter");
    assert_shows(
        &shown,
        &[
            "✗2 ✗Xid 48, 2h ago 71 W llama 6",
            "630 W llama 4-5,7",
            "Events (1)",
        ],
    );
}
