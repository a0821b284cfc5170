//! Values that several topics find in the same forms.

use crate::model::catalog::host::{EFA_VERSION, LIBFABRIC_VERSION};
use crate::model::{Fact, Facts};

/// A count, where none means that there is no such device.
pub fn counted(count: usize, source: &str) -> Fact {
    if count == 0 {
        Fact::absent(source)
    } else {
        Fact::present(count.to_string(), source)
    }
}

/// The first run of digits and dots in `text` that has a dot inside.
pub fn first_version(text: &str) -> Option<&str> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    runs.map(|run| run.trim_matches('.'))
        .find(|run| run.contains('.'))
}

/// The version in a name such as `libcuda.so.570.124.06`, the only place where a driver library has one.
pub fn version_in_name(path: &str) -> Fact {
    let name = path.trim_end_matches(" (deleted)");
    match name
        .rsplit_once(".so.")
        .and_then(|(_, suffix)| first_version(suffix))
    {
        Some(version) => Fact::present(version, path),
        None => Fact::unknown(format!("the name of {path} has no version")),
    }
}

/// The EFA installer appends to its list of packages, so the last entry counts.
pub fn read_efa_packages(lines: &[&str], facts: &mut Facts) {
    const SOURCE: &str = "/opt/amazon/efa_installed_packages";
    let newest_first = lines.iter().rev();
    let installer = newest_first
        .clone()
        .find_map(|line| first_version(line.strip_prefix("# EFA installer version")?));
    let libfabric = newest_first
        .filter(|line| line.starts_with("libfabric"))
        .find_map(|line| {
            line.split(['-', '_'])
                .find(|part| part.starts_with(|c: char| c.is_ascii_digit()))
        });
    facts.set(EFA_VERSION, Fact::found(installer, SOURCE));
    facts.set(LIBFABRIC_VERSION, Fact::found(libfabric, SOURCE));
}
