//! Which versions work together. Each table in `data/` names its source, and `assets/tables.py` brings
//! those of NCCL and libtpu up to date. `None` means that a table does not cover a version.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::{Key, Version};

type Tsv = LazyLock<Vec<Vec<&'static str>>>;

macro_rules! table {
    ($file:literal) => {
        LazyLock::new(|| super::table::rows(include_str!(concat!("data/", $file))).collect())
    };
}

static DRIVER_CUDA: Tsv = table!("driver-cuda.tsv");
static CUDA_FLOORS: Tsv = table!("cuda-floors.tsv");
static NCCL_ABIS: Tsv = table!("nccl-abis.tsv");
static LIBTPU_PINS: Tsv = table!("libtpu-pins.tsv");
static SIDECAR_PAIRS: Tsv = table!("sidecar-pairs.tsv");
static ENFORCED_SETTINGS: Tsv = table!("enforced-settings.tsv");
static NCCL_VARIABLES: Tsv = table!("nccl-variables.tsv");
static KNOWN_BAD_RELEASES: Tsv = table!("known-bad-releases.tsv");

/// The name of the rows in `nccl-variables.tsv` that say up to which release it lists NCCL's variables.
const COVERS: &str = "covers";

/// A fault that the maker of some releases has published.
pub struct BadRelease {
    pub fact: Key,
    pub name: &'static str,
    pub first: Version,
    pub fixed_in: &'static str,
    /// The maker names the bad releases, and not only the one with the fix.
    pub is_named: bool,
    pub condition: &'static str,
    pub fault: &'static str,
    pub source: &'static str,
}

pub fn bad_releases() -> &'static [BadRelease] {
    static ALL: LazyLock<Vec<BadRelease>> = LazyLock::new(|| {
        let release = |row: &Vec<&'static str>| {
            Some(BadRelease {
                fact: Key::fixed(row[0]),
                name: row[1],
                first: Version::parse(row[2])?,
                fixed_in: row[3],
                is_named: row[4] == "named",
                condition: row[5],
                fault: row[6],
                source: row[7],
            })
        };
        KNOWN_BAD_RELEASES.iter().filter_map(release).collect()
    });
    &ALL
}

pub fn driver_branches() -> impl Iterator<Item = &'static str> {
    DRIVER_CUDA.iter().map(|row| row[0])
}

/// The newest CUDA that a driver supports.
pub fn driver_cuda(driver: &Version) -> Option<&'static str> {
    DRIVER_CUDA
        .iter()
        .find(|row| row[0].parse() == Ok(driver.major()))
        .map(|row| row[1])
}

/// The oldest driver that runs a CUDA release.
pub fn cuda_floor(cuda: &Version) -> Option<&'static str> {
    CUDA_FLOORS
        .iter()
        .find(|row| row[0].parse() == Ok(cuda.major()))
        .map(|row| row[1])
}

pub fn nccl_abis(nccl: &Version) -> Option<RangeInclusive<u32>> {
    let series = Some(nccl.series());
    let row = NCCL_ABIS
        .iter()
        .find(|row| Version::parse(row[0]) <= series && series <= Version::parse(row[1]))?;
    Some(row[2].parse().ok()?..=row[3].parse().ok()?)
}

/// Whether the list of NCCL's variables was made with this release in view.
pub fn knows_variables_of(nccl: &Version) -> bool {
    Version::parse(newest_nccl_with_known_variables()).is_some_and(|newest| *nccl <= newest)
}

/// Three numbers, as the probe compares them.
pub fn newest_nccl_with_known_variables() -> &'static str {
    let mark = NCCL_VARIABLES.iter().rfind(|row| row[0] == COVERS);
    mark.map_or("0.0.0", |row| row[1])
}

pub fn nccl_variables() -> &'static BTreeSet<&'static str> {
    static NAMES: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
        let names = NCCL_VARIABLES.iter().map(|row| row[0]);
        names.filter(|name| *name != COVERS).collect()
    });
    &NAMES
}

pub fn is_enforced_setting(name: &str) -> bool {
    ENFORCED_SETTINGS.iter().any(|row| row[0] == name)
}

pub struct LibtpuPin {
    pub minimum_jaxlib: Option<Version>,
    pub package: &'static str,
    /// A version, or a prefix that ends in `.*`.
    pub pin: &'static str,
}

/// Only an exact release has a pin: a nightly has its own.
pub fn libtpu_pin(framework: &str, release: &str) -> Option<LibtpuPin> {
    let release = release.split('+').next()?;
    let row = LIBTPU_PINS
        .iter()
        .find(|row| row[0] == framework && row[1] == release)?;
    Some(LibtpuPin {
        minimum_jaxlib: Version::parse(row[2]),
        package: row[3],
        pin: row[4],
    })
}

/// The sidecar that an installer release needs.
pub fn sidecar_for(stack: &str, installer: &Version) -> Option<&'static str> {
    let row = SIDECAR_PAIRS
        .iter()
        .find(|row| row[0] == stack && Version::parse(row[1]).as_ref() == Some(installer));
    row.map(|row| row[2])
}

pub fn knows_sidecar(stack: &str, sidecar: &Version) -> bool {
    SIDECAR_PAIRS
        .iter()
        .any(|row| row[0] == stack && Version::parse(row[2]).as_ref() == Some(sidecar))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_has_its_table_s_columns() {
        for (table, columns) in [
            (&DRIVER_CUDA, 2),
            (&CUDA_FLOORS, 2),
            (&NCCL_ABIS, 4),
            (&LIBTPU_PINS, 5),
            (&SIDECAR_PAIRS, 3),
        ] {
            assert!(table.iter().all(|row| row.len() == columns));
        }
    }

    #[test]
    fn the_rows_that_were_read_from_wheels_are_in_use() {
        let nccl = Version::of(&[2, 32, 3]);
        assert_eq!(nccl_abis(&nccl), Some(6..=12));
        assert!(knows_variables_of(&nccl));
        assert!(nccl_variables().contains("NCCL_IB_RAIL_POLICY"));
        assert!(
            nccl_variables()
                .iter()
                .all(|name| name.starts_with("NCCL_"))
        );
        assert_eq!(libtpu_pin("jax", "0.12.1").unwrap().pin, "0.0.53.*");
    }

    #[test]
    fn a_version_newer_than_a_table_is_not_covered() {
        assert_eq!(nccl_abis(&Version::of(&[2, 21, 5])), Some(5..=8));
        assert_eq!(nccl_abis(&Version::of(&[2, 99, 0])), None);
        assert!(!knows_variables_of(&Version::of(&[2, 99, 0])));
        assert_eq!(driver_cuda(&Version::of(&[570, 124, 6])), Some("12.8"));
        assert_eq!(driver_cuda(&Version::of(&[615, 1])), None);
        assert!(libtpu_pin("jax", "0.6.0.dev20250401").is_none());
    }
}
