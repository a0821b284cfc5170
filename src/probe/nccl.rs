//! What the bytes of NCCL and its net plugin say of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::evidence::Section;
use super::{distinct, first_version};
use crate::model::{Fact, compatibility};

const NAMES_A_LIBRARY: &[&str] = &["host-nccl", "host-plugin", "mapped", "copy"];

/// The strings that were found in each scanned file.
pub struct Marks<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Marks<'a> {
    /// A scan counts only for the files that its own workload queued: a library can imitate the line that names a file.
    pub fn collect(sections: &[Section<'a>]) -> Self {
        let mut by_file: HashMap<&str, Vec<&str>> = HashMap::new();
        let mut queued: HashSet<&str> = HashSet::new();
        for section in sections {
            if section.name == "workload" {
                queued.clear();
            } else if NAMES_A_LIBRARY.contains(&section.name) {
                queued.extend(
                    section
                        .lines
                        .first()
                        .filter(|file| !by_file.contains_key(**file)),
                );
            } else if section.name == "marks" {
                let mut file = None;
                for line in &section.lines {
                    let line = line
                        .trim_start_matches(|c: char| c.is_ascii_digit())
                        .trim_start_matches(':');
                    if let Some(named) = line
                        .strip_prefix("==> ")
                        .and_then(|rest| rest.strip_suffix(" <=="))
                    {
                        file = queued.get(named).copied();
                    }
                    if let Some(file) = file {
                        by_file.entry(file).or_default().push(line);
                    }
                }
            }
        }
        Self(by_file)
    }

    pub fn library<'b>(&'b self, section: &Section<'b>) -> Library<'b> {
        let marks = section.lines.first().and_then(|file| self.0.get(file));
        Library {
            path: section.argument,
            marks: marks.map(Vec::as_slice),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Library<'a> {
    pub path: &'a str,
    /// None where the file could not be read.
    marks: Option<&'a [&'a str]>,
}

impl<'a> Library<'a> {
    pub fn unreadable(path: &'a str) -> Self {
        Self { path, marks: None }
    }

    /// NCCL's or RCCL's own version.
    pub fn version(&self) -> Fact {
        match self.banners().find_map(first_version) {
            Some(version) => Fact::present(version, self.path),
            None if self.marks.is_some() => {
                Fact::unknown(format!("{} holds no version string", self.path))
            }
            None => self.unknown(),
        }
    }

    pub fn built_for_cuda(&self) -> Fact {
        self.fact(
            self.banners()
                .find_map(|banner| first_version(banner.split_once("+cuda")?.1)),
        )
    }

    /// The table completes the file's own names, which newer releases build at run time.
    pub fn accepted_abis(&self) -> Fact {
        let mut abis = self.abi_numbers();
        abis.extend(
            self.version()
                .version()
                .as_ref()
                .and_then(compatibility::nccl_abis)
                .into_iter()
                .flatten(),
        );
        self.fact(distinct(abis.iter().map(u32::to_string)))
    }

    pub fn abis(&self) -> Fact {
        self.fact(distinct(self.abi_numbers().iter().map(u32::to_string)))
    }

    pub fn highest_abi(&self) -> Fact {
        self.fact(self.abi_numbers().last().map(u32::to_string))
    }

    pub fn plugin_version(&self) -> Fact {
        let names = ["aws-ofi-nccl ", "GPUDirectTCPX ver. ", "gIB v"];
        self.fact(
            names
                .iter()
                .flat_map(|name| self.after(name))
                .find_map(first_version),
        )
    }

    pub fn abi_numbers(&self) -> BTreeSet<u32> {
        self.after("ncclNetPlugin_v")
            .filter_map(|number| number.parse().ok())
            .collect()
    }

    fn banners(&self) -> impl Iterator<Item = &'a str> {
        self.after("NCCL version ")
            .chain(self.after("RCCL version "))
    }

    fn after(&self, prefix: &'static str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.marks
            .unwrap_or_default()
            .iter()
            .filter_map(move |mark| mark.strip_prefix(prefix))
    }

    fn fact(&self, value: Option<impl Into<String>>) -> Fact {
        if self.marks.is_some() {
            Fact::found(value, self.path)
        } else {
            self.unknown()
        }
    }

    fn unknown(&self) -> Fact {
        Fact::unknown(format!(
            "{} could not be read; SSH with --sudo reads even a deleted library",
            self.path
        ))
    }
}
