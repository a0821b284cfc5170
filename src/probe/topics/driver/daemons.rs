//! NVIDIA's daemons: the fabric manager, and the one that keeps idle GPUs initialised.

use crate::model::catalog::host;
use crate::model::{Fact, Facts};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::values::counted;

/// The kernel cuts a process's name at 15 bytes.
const FABRIC_MANAGER: &str = "nv-fabricmanage";
const PERSISTENCE_DAEMON: &str = "nvidia-persiste";
const NAMES: &str = "/proc/*/comm";
const PRODUCT_DATA: &str = "/sys/class/infiniband/*/device/vpd";

pub fn keeps_gpus_initialised(gathered: &Gathered) -> bool {
    let running = gathered.evidence.lines(Part::Daemons);
    running.contains(&PERSISTENCE_DAEMON)
}

pub fn read_fabric_manager(gathered: &Gathered, facts: &mut Facts) {
    let Some(daemons) = gathered.evidence.first(Part::Daemons) else {
        return;
    };
    let is_running = daemons.lines.contains(&FABRIC_MANAGER);
    if is_running || daemons.argument == "all" {
        let running = Fact::present(is_running.to_string(), NAMES);
        facts.set(host::FABRIC_MANAGER_RUNNING, running);
    } else if gathered.view.is_host() {
        let hidden = Fact::unknown("this login is not shown the host's processes");
        facts.set(host::FABRIC_MANAGER_RUNNING, hidden);
    }
    if let Some(bridges) = gathered.evidence.first(Part::SwitchBridges) {
        let count = counted(bridges.lines.len(), PRODUCT_DATA);
        facts.set(host::NVSWITCH_BRIDGES, count);
    }
}
