//! Mounts that do not answer, and full disks.

use super::workloads;
use crate::model::catalog::{host, workload};
use crate::model::{Fact, Facts, Reading, roll_up};
use crate::probe::evidence::{Evidence, Section};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;

/// File systems keep a few blocks that no write can use, so a full one need not show none.
const NO_ROOM_BELOW: u64 = 1 << 20;
/// These have no room by their nature.
const READ_ONLY: &[&str] = &["squashfs", "erofs", "isofs", "cramfs"];

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    if let Some(servers) = roll_up::distinct(gathered.evidence.lines(Part::AnsweringServers)) {
        reading.host.set(
            host::MOUNTS_NFS_SERVERS,
            Fact::present(servers, "/proc/mounts"),
        );
    }
    if let Some(section) = gathered.evidence.first(Part::HostSilentMounts) {
        reading.host.set(host::MOUNTS_SILENT, silent(section));
    }
    for (group, processes) in workloads::groups(gathered.evidence).zip(&mut reading.groups) {
        let mounts = group.first(Part::OwnSilentMounts).map(silent);
        let facts = [
            (workload::DISKS_FULL, full_folders(group)),
            (workload::MOUNTS_SILENT, mounts),
        ];
        let shared: Facts = facts
            .into_iter()
            .filter_map(|(key, fact)| Some((key, fact?)))
            .collect();
        for process in processes {
            process.facts = process.facts.overlaid(&shared);
        }
    }
}

fn silent(section: &Section) -> Fact {
    let (unasked, silent): (Vec<&str>, Vec<&str>) =
        section.lines.iter().partition(|it| **it == "?");
    if silent.is_empty() && !unasked.is_empty() {
        return Fact::unknown(
            "some mounts were not asked: there were over 32, or no time was left",
        );
    }
    Fact::found(roll_up::distinct(&silent), "/proc/mounts")
}

/// None unless `stat` gave a line for each folder.
fn full_folders(group: Evidence) -> Option<Fact> {
    let folders = &group.first(Part::WrittenFolders)?.lines;
    let room = group.lines(Part::FreeRoom);
    let full = folders
        .iter()
        .zip(room)
        .filter(|(_, room)| is_full(room) == Some(true));
    let full = roll_up::distinct(full.map(|(folder, _)| folder));
    (folders.len() == room.len()).then(|| Fact::found(full, "stat -f"))
}

fn is_full(line: &str) -> Option<bool> {
    let mut words = line.split(' ');
    let mut number = || words.next()?.parse::<u64>().ok();
    let (block_size, blocks, free_blocks) = (number()?, number()?, number()?);
    // CephFS states -1 for its free inodes.
    let (inodes, free_inodes) = (number(), number());
    let has_no_room = free_blocks.saturating_mul(block_size) < NO_ROOM_BELOW
        && free_blocks < blocks.div_ceil(100);
    let is_read_only = READ_ONLY.contains(&words.next()?);
    Some(!is_read_only && (has_no_room || (inodes > Some(0) && free_inodes == Some(0))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_disk_is_full_without_blocks_or_without_inodes() {
        for (line, is_full) in [
            ("4096 1000000 3 500 400 ext2/ext3", true),
            ("4096 1000000 9000 500 0 xfs", true),
            ("4194304 1000 0 500 -1 ceph", true),
            ("4194304 1000 9 500 -1 ceph", false),
            ("4096 1000000 9000 0 0 btrfs", false),
            ("131072 900 0 70 0 squashfs", false),
        ] {
            assert_eq!(super::is_full(line), Some(is_full), "{line}");
        }
    }
}
