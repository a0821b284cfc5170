//! What the bytes of NCCL and its net plugin say of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::evidence::{Evidence, Section};
use super::part::Part;
use super::values::first_version;
use crate::model::roll_up::distinct;
use crate::model::{Fact, Plugin, compatibility};

/// What was found in each scanned file.
pub struct Scans<'a>(HashMap<&'a str, Scan<'a>>);

#[derive(Default)]
struct Scan<'a> {
    marks: Vec<&'a str>,
    /// The search went on until the library's strings had ended.
    is_whole: bool,
}

impl<'a> Scans<'a> {
    /// A scan counts only for the files that its own workload queued, since a library can imitate
    /// the line that names a file.
    pub fn of(evidence: Evidence<'a>) -> Self {
        let mut by_file: HashMap<&str, Scan> = HashMap::new();
        let mut queued: HashSet<&str> = HashSet::new();
        for section in evidence.0 {
            match section.part {
                Part::Workload => queued.clear(),
                Part::HostNccl | Part::HostPlugin | Part::Mapped | Part::Copy => {
                    queued.extend(
                        section
                            .lines
                            .first()
                            .filter(|file| !by_file.contains_key(**file)),
                    );
                }
                Part::Marks => {
                    for (file, mark) in marks_by_file(section, &queued) {
                        by_file.entry(file).or_default().marks.push(mark);
                    }
                }
                Part::Searched => {
                    if let Some(scan) = by_file.get_mut(section.argument) {
                        scan.is_whole = true;
                    }
                }
                _ => {}
            }
        }
        Self(by_file)
    }

    /// The library that a section names.
    pub fn library(&'a self, section: &Section<'a>) -> Library<'a> {
        let file = section.lines.first().copied();
        Library {
            path: section.argument,
            file,
            scan: file.and_then(|file| self.0.get(file)),
        }
    }
}

fn marks_by_file<'a>(section: &Section<'a>, queued: &HashSet<&'a str>) -> Vec<(&'a str, &'a str)> {
    let mut marks = Vec::new();
    let mut file = None;
    for line in &section.lines {
        let mark = line
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .trim_start_matches(':');
        if let Some(named) = mark
            .strip_prefix("==> ")
            .and_then(|rest| rest.strip_suffix(" <=="))
        {
            file = queued.get(named).copied();
        }
        marks.extend(file.map(|file| (file, mark)));
    }
    marks
}

#[derive(Clone, Copy)]
pub struct Library<'a> {
    /// As the process sees it.
    pub path: &'a str,
    /// As the probe opened it.
    pub file: Option<&'a str>,
    /// None where the file could not be read.
    scan: Option<&'a Scan<'a>>,
}

impl<'a> Library<'a> {
    pub fn unreadable(path: &'a str) -> Self {
        Self {
            path,
            file: None,
            scan: None,
        }
    }

    /// NCCL's or RCCL's own version.
    pub fn version(&self) -> Fact {
        match self.banners().find_map(first_version) {
            Some(version) => Fact::present(version, self.path),
            None if self.was_searched_whole() => {
                Fact::unknown(format!("{} holds no version string", self.path))
            }
            None => self.unknown(),
        }
    }

    pub fn built_for_cuda(&self) -> Fact {
        let cuda = self
            .banners()
            .find_map(|banner| first_version(banner.split_once("+cuda")?.1));
        if cuda.is_some() || self.was_searched_whole() {
            Fact::found(cuda, self.path)
        } else {
            self.unknown()
        }
    }

    /// The table completes the file's own names, and stands in for those that a search did not reach.
    pub fn accepted_abis(&self) -> Fact {
        let in_table = self
            .version()
            .version()
            .as_ref()
            .and_then(compatibility::nccl_abis);
        if in_table.is_none() && !self.was_searched_whole() {
            return self.unknown();
        }
        let mut abis = self.abi_numbers();
        abis.extend(in_table.into_iter().flatten());
        self.found(distinct(abis.iter().map(u32::to_string)))
    }

    /// A plugin's ABIs are the names of its symbols, which come before its code.
    pub fn abis(&self) -> Fact {
        self.found(distinct(self.abi_numbers().iter().map(u32::to_string)))
    }

    pub fn highest_abi(&self) -> Fact {
        self.found(self.abi_numbers().last().map(u32::to_string))
    }

    /// Its bytes decide which plugin it is, and failing that its path. None where it could not be read.
    pub fn plugin(&self) -> Option<Plugin> {
        let named = Plugin::by_marks(&self.scan?.marks).or_else(|| Plugin::by_path(self.path));
        Some(named.unwrap_or(Plugin::Other))
    }

    pub fn plugin_version(&self) -> Fact {
        let names = ["aws-ofi-nccl ", "GPUDirectTCPX ver. ", "gIB v"];
        self.found(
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

    pub fn was_searched_whole(&self) -> bool {
        self.scan.is_some_and(|scan| scan.is_whole)
    }

    fn banners(&self) -> impl Iterator<Item = &'a str> {
        self.after("NCCL version ")
            .chain(self.after("RCCL version "))
    }

    fn after(&self, prefix: &'static str) -> impl Iterator<Item = &'a str> + use<'a> {
        let marks = self.scan.into_iter().flat_map(|scan| &scan.marks);
        marks.filter_map(move |mark| mark.strip_prefix(prefix))
    }

    fn found(&self, value: Option<impl Into<String>>) -> Fact {
        if self.scan.is_some() {
            Fact::found(value, self.path)
        } else {
            self.unknown()
        }
    }

    fn unknown(&self) -> Fact {
        Fact::unknown(match self.scan {
            Some(_) => format!(
                "the search of {} was cut short before its strings ended",
                self.path
            ),
            None => format!(
                "{} could not be read; SSH with --sudo reads even a deleted library",
                self.path
            ),
        })
    }
}
