//! The facts that a team names. None is read unless a golden, `get`, `--where` or `--only` asks for it.

use std::borrow::Cow;

use super::row::{ByHand, Compare, Kind, Row};
use crate::model::{Family, Topic, text};

/// Those that the probe reads, the least likely to hang first.
pub const READ: [Family; 6] = [
    Family::BootParameter,
    Family::Mount,
    Family::Sysfs,
    Family::Package,
    Family::Service,
    Family::File,
];

const LONGEST_PATH: usize = 1024;

const fn read(about: &'static str) -> Row {
    Row::read(Topic::Named, Kind::Text, Compare::Peers, about).by_hand(ByHand::Named)
}

pub(super) const PACKAGE: Row = read("A package's version in dpkg or rpm");
pub(super) const FILE: Row = read("The SHA-256 of a regular file, whose text stays on the node");
pub(super) const MOUNT: Row =
    read("The type of the file system that is mounted just there, by the mount table alone");
pub(super) const SERVICE: Row = read("A unit's active state in systemd");
pub(super) const SYSFS: Row = read("The first line of a file under `/sys`");
pub(super) const BOOT_PARAMETER: Row =
    read("A boot parameter of the kernel, or `true` for one without a value");
pub(super) const LABEL: Row = Row::declared(
    Kind::Text,
    Compare::Never,
    "A Kubernetes label of the node, or `true` for a Slurm feature",
)
.news();

/// Whether it names one place, and fits on a line of the probe.
pub(super) fn is_path(name: &str) -> bool {
    !name.is_empty()
        && name.len() <= LONGEST_PATH
        && !name.contains(text::is_unprintable)
        && !name.starts_with('~')
        && name.split('/').all(|part| part != "..")
}

/// The absolute path that a member of a family of paths stands for.
pub fn path(family: Family, name: &str) -> String {
    let mut parts: Vec<&str> = name.split('/').collect();
    parts.retain(|part| !matches!(*part, "" | "."));
    if family == Family::Sysfs && parts.first() != Some(&"sys") {
        parts.insert(0, "sys");
    }
    format!("/{}", parts.join("/"))
}

/// One spelling for all keys that name the same fact, as `sysfs./sys/x` and `sysfs.x` do. Reports keep
/// the user's own.
pub fn identity(key: &str) -> Cow<'_, str> {
    match Family::of(key) {
        Some((family, name)) if family.has_paths() => {
            [family.prefix(), &path(family, name)].concat().into()
        }
        Some((Family::BootParameter, _)) => key.replace('-', "_").into(),
        _ => key.into(),
    }
}

/// The script that shows such a fact by hand.
pub fn by_hand(key: &str) -> Option<String> {
    let (family, name) = Family::of(key)?;
    let path = text::shell_word(&path(family, name));
    let name = text::shell_word(name);
    Some(match family {
        Family::Package => format!("dpkg-query -W {name} || rpm -q {name}"),
        Family::File => format!("sha256sum {path}"),
        Family::Mount => format!("grep -F {path} /proc/mounts"),
        Family::Service => format!("systemctl status {name}"),
        Family::Sysfs => format!("head -n 1 {path}"),
        Family::BootParameter => "cat /proc/cmdline".into(),
        _ => return None,
    })
}
