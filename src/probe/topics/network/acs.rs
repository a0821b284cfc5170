//! Access Control Services on the switch ports between each GPU and its nearest RDMA NIC. The
//! registers are as in Linux's `include/uapi/linux/pci_regs.h`.

use std::collections::BTreeMap;

use crate::model::catalog::host::PCIE_ACS;
use crate::model::{Fact, Reading, roll_up};
use crate::probe::evidence::Evidence;
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;

const SOURCE: &str = "/sys/bus/pci/devices/*/config";
const NEEDS_ROOT: &str = "only root on the host may read the PCIe switches' settings; pass --sudo";

const FIRST_CAPABILITY: u32 = 0x100;
const ACS: u32 = 0x000d;
const REDIRECTS_REQUESTS: u32 = 0x04;
const REDIRECTS_COMPLETIONS: u32 = 0x08;
/// Requests that ATS has translated go straight to their peer, whatever else is set.
const PASSES_TRANSLATED: u32 = 0x40;

pub fn read(gathered: &Gathered, reading: &mut Reading) {
    let evidence = gathered.evidence;
    if evidence.has(Part::VirtualMachine) {
        reading
            .host
            .set(PCIE_ACS, Fact::absent("a virtual machine"));
    }
    let Some(places) = evidence.first(Part::PlacesOnBus) else {
        return;
    };
    let places = places.lines.iter().filter_map(|line| line.split_once(' '));
    let is_active = |folder: &str| {
        let adapter = folder.rsplit('/').next();
        let mut devices = reading.devices.iter();
        devices.any(|it| it.is_active_port() && Some(it.adapter()) == adapter)
    };
    let nics: Vec<&str> = places
        .clone()
        .filter(|(name, _)| is_active(name))
        .map(|it| it.1)
        .collect();
    let gpus = places.filter(|(name, _)| *name == "gpu");
    let between = gpus.flat_map(|(_, gpu)| ports_to_nearest(gpu, &nics));

    let mut redirecting = Vec::new();
    for port in between {
        match redirects(evidence, port) {
            Some(true) => redirecting.extend(port.rsplit('/').next()),
            Some(false) => {}
            None => return reading.host.set(PCIE_ACS, Fact::unknown(NEEDS_ROOT)),
        }
    }
    let fact = Fact::found(roll_up::distinct(redirecting), SOURCE);
    reading.host.set(PCIE_ACS, fact);
}

/// The paths of the bridges above a device, from the top.
fn bridges(path: &str) -> Vec<&str> {
    let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    let is_function = |folder: &&str| {
        let name = folder.rsplit('/').next().unwrap_or_default();
        name.contains('.') && name.matches(':').count() == 2
    };
    folders.filter(is_function).collect()
}

/// None of them where no NIC shares a switch with the GPU: that traffic passes the CPU anyway.
fn ports_to_nearest<'a>(gpu: &'a str, nics: &[&'a str]) -> Vec<&'a str> {
    let above_gpu = bridges(gpu);
    let shared = |above: &Vec<&str>| {
        above
            .iter()
            .zip(&above_gpu)
            .take_while(|(a, b)| a == b)
            .count()
    };
    let nearest = nics.iter().map(|nic| bridges(nic)).max_by_key(shared);
    match nearest.map(|above_nic| (shared(&above_nic), above_nic)) {
        Some((depth @ 1.., above_nic)) => [&above_gpu[depth..], &above_nic[depth..]].concat(),
        _ => Vec::new(),
    }
}

/// None where the port's extended capabilities could not be read.
fn redirects(evidence: Evidence, port: &str) -> Option<bool> {
    let words = words_by_offset(&evidence.about(Part::SwitchPort, port)?.lines);
    words.get(&FIRST_CAPABILITY)?;
    let at = |offset: u32| words.get(&offset).copied().unwrap_or(0);
    let next = |offset: &u32| Some(at(*offset) >> 20).filter(|next| *next >= FIRST_CAPABILITY);
    // A faulty device can link its capabilities in a ring.
    let mut capabilities = std::iter::successors(Some(FIRST_CAPABILITY), next).take(words.len());
    let acs = capabilities.find(|offset| at(*offset) & 0xffff == ACS);
    let control = acs.map_or(0, |offset| at(offset + 4) >> 16);
    Some(
        control & (REDIRECTS_REQUESTS | REDIRECTS_COMPLETIONS) != 0
            && control & PASSES_TRANSLATED == 0,
    )
}

/// `od` prints an offset and four words a line, and leaves out lines that repeat.
fn words_by_offset(lines: &[&str]) -> BTreeMap<u32, u32> {
    let mut words = BTreeMap::new();
    for line in lines {
        let mut numbers = line
            .split(' ')
            .map_while(|it| u32::from_str_radix(it, 16).ok());
        if let Some(offset) = numbers.next() {
            words.extend((offset..0x1000).step_by(4).zip(numbers));
        }
    }
    words
}
