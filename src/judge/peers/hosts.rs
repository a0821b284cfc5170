//! The comparison of hosts, and of their devices.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::devices::{self, OddDevice, Outfits};
use super::nested;
use super::panel::{Panel, Question};
use crate::judge::ledger::{Ledger, Testimony};
use crate::judge::subject::{Part, Subject};
use crate::model::catalog::{self, Compare, Row, device};
use crate::model::check::PEERS;
use crate::model::{Key, PeerGroup, Scope, Severity};

pub fn compare<'a>(
    panel: &Panel<'_, 'a>,
    ledger: &mut Ledger<'a>,
) -> Vec<(PeerGroup, Vec<Subject>)> {
    let mut compared = Vec::new();
    for hosts in panel.case.host_groups() {
        if let [only] = hosts[..] {
            let reason = "no other node of its machine type and pool was read";
            ledger.not_checked(PEERS, reason.into(), Some(only));
        } else {
            compared.push((compare_group(panel, &hosts, ledger), hosts));
        }
    }
    for host in panel.case.hosts() {
        if panel.case.node(host).machine_type.is_none() {
            ledger.not_checked(PEERS, "its machine type is not known".into(), Some(host));
        }
    }
    compared
}

fn device_rows() -> impl Iterator<Item = &'static (&'static Key, Row)> {
    device::ROWS
        .iter()
        .filter(|(_, row)| row.compare == Compare::Peers)
}

fn compare_group<'a>(
    panel: &Panel<'_, 'a>,
    hosts: &[Subject],
    ledger: &mut Ledger<'a>,
) -> PeerGroup {
    let mut keys = panel.keys_worth_comparing(hosts);
    // Hosts with equal facts may still differ in a device.
    let devices = |host: &Subject| &panel.case.node(*host).devices;
    if hosts
        .iter()
        .any(|host| !Arc::ptr_eq(devices(host), devices(&hosts[0])))
    {
        keys.extend(device_rows().map(|(key, _)| *key));
    }

    let mut tallies = BTreeMap::new();
    for key in keys {
        let row = catalog::row(Scope::Host, key);
        let is_wanted = panel.case.narrowing.has_fact(PEERS, Scope::Host, key);
        if !is_wanted
            || row.compare != Compare::Peers
            || panel.case.node(hosts[0]).varies_with_its_pods(&row)
        {
            continue;
        }
        let question = Question { key, row };
        let knowing = panel.knowing(hosts, key, ledger);
        panel.note_masks(&knowing, key, ledger);
        if let Some(tally) = panel.tally(&knowing, hosts.len(), question) {
            tallies.insert(key.clone(), tally);
        }
        compare_fact(panel, &panel.unexplained(&knowing, key), question, ledger);
    }
    PeerGroup {
        compares: &[Compare::Peers],
        size: hosts.len(),
        tallies,
    }
}

fn compare_fact<'a>(
    panel: &Panel<'_, 'a>,
    hosts: &[Subject],
    question: Question,
    ledger: &mut Ledger<'a>,
) {
    let Question { key, row } = question;
    let outfits = match device_rows().find(|(of_device, _)| *of_device == key) {
        Some((_, device_row)) => Outfits::of(panel.case, hosts, key, device_row.is_speed),
        None => Outfits::default(),
    };
    let mut blamed = compare_devices(panel, hosts, &outfits, question, ledger);
    if hosts.iter().all(|host| outfits.has(*host)) {
        return;
    }
    let sets = panel.comparable(hosts, key, row.follows);
    for set in &sets {
        let mut outliers = panel.outliers(set, question, None);
        let with_devices = set.iter().filter(|host| outfits.has(**host)).count();
        let outlying = outliers.iter().filter(|it| outfits.has(it.subject)).count();
        // Devices have the last word on a host, unless all that have them stand against the rest.
        let stand_together = outlying == with_devices && with_devices < set.len();
        if !stand_together {
            outliers.retain(|outlier| !outfits.has(outlier.subject));
        }
        outliers.retain(|outlier| !blamed.contains(&outlier.subject));
        blamed.extend(outliers.iter().map(|outlier| outlier.subject));
        panel.blame(outliers, question, ledger);
    }
    if sets.len() > 1 {
        let mut across_sets = nested::outliers(panel, hosts, question);
        across_sets.retain(|it| !outfits.has(it.subject) && !blamed.contains(&it.subject));
        if across_sets.is_empty() {
            panel.note_kept_apart(hosts, question, row.follows, ledger);
        }
        panel.blame(across_sets, question, ledger);
    }
}

/// Compares those of `hosts` that have an outfit, and returns the ones that it blamed.
fn compare_devices<'a>(
    panel: &Panel<'_, 'a>,
    hosts: &[Subject],
    outfits: &Outfits<'a>,
    question: Question,
    ledger: &mut Ledger<'a>,
) -> HashSet<Subject> {
    let Question { key, row } = question;
    let mut hosts = hosts.to_vec();
    hosts.retain(|host| outfits.has(*host));
    for host in hosts.iter().filter(|host| outfits.has_unknown(**host)) {
        let reason = format!("{key} is unknown for some devices, which were not compared");
        ledger.not_checked(PEERS, reason, Some(*host));
    }
    // A cause that is never compared, such as how many interfaces a host kept, does not keep
    // devices apart: those that both hosts have can still be compared.
    let mut causes = row.follows.to_vec();
    causes.retain(|cause| catalog::compare(Scope::Host, cause) != Compare::Never);

    let mut blamed = HashSet::new();
    let sets = panel.comparable(&hosts, key, &causes);
    for set in &sets {
        for (host, odd) in devices::odd_ones(outfits, set, &panel.voters(set, key)) {
            blame_devices(panel, host, &odd, question, ledger);
            blamed.insert(host);
        }
    }
    if sets.len() > 1 {
        panel.note_kept_apart(&hosts, question, &causes, ledger);
    }
    blamed
}

fn blame_devices<'a>(
    panel: &Panel<'_, 'a>,
    host: Subject,
    odd: &[OddDevice<'a>],
    question: Question,
    ledger: &mut Ledger<'a>,
) {
    let key = question.key;
    let severity = panel.severity(host, question);
    let subject = |device: &OddDevice| host.with(Part::Device(device.index));
    let testimony = |device: &OddDevice<'a>| Testimony::Peers {
        majority: device.majority,
        by_place: true,
    };
    let usual = |device: &OddDevice<'a>| device.majority.map(|majority| majority.value);
    let is_like_the_host = |device: &OddDevice<'a>| {
        panel.case.facts(subject(device)).value(key) == panel.case.facts(host).value(key)
            && usual(device) == usual(&odd[0])
    };
    let node = panel.case.node(host);
    let of_that_kind = node.devices_of(node.devices[odd[0].index].kind).count();
    // Where all of its devices differ alike, naming each would add nothing.
    if odd.len() > 1 && odd.len() == of_that_kind && odd.iter().all(is_like_the_host) {
        let hit = ledger.hit_fact(host, key, severity, testimony(&odd[0]));
        let severity = hit.map_or(Severity::Info, |_| severity);
        for device in odd {
            ledger.mark_device(subject(device), key, severity);
        }
        return;
    }
    for device in odd {
        ledger.hit_fact(subject(device), key, severity, testimony(device));
    }
}
