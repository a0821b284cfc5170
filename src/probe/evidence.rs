//! Splits the probe's output into sections. Only a line that starts with the nonce can open one.

use std::collections::BTreeMap;

/// The most output that is taken from one probe. A busy eight-GPU node prints about 100 kB.
pub const MAX_BYTES: usize = 8 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Section<'a> {
    pub name: &'a str,
    pub argument: &'a str,
    pub lines: Vec<&'a str>,
}

/// The sections that arrived whole.
#[derive(Debug)]
pub struct Evidence<'a> {
    pub sections: Vec<Section<'a>>,
}

impl<'a> Evidence<'a> {
    pub fn parse(text: &'a str, nonce: &str) -> Self {
        let mut sections: Vec<Section> = Vec::new();
        // Not `lines()`: a carriage return is part of a value, and a last line without its newline is cut short.
        for line in text
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
        {
            if let Some(header) = line
                .strip_prefix(nonce)
                .and_then(|rest| rest.strip_prefix(' '))
            {
                let (name, argument) = header.split_once(' ').unwrap_or((header, ""));
                if name == "late" {
                    drop_unfinished(&mut sections);
                }
                sections.push(Section {
                    name,
                    argument,
                    lines: Vec::new(),
                });
            } else if let Some(section) = sections.last_mut().filter(|_| !line.is_empty()) {
                section.lines.push(line);
            }
        }
        drop_unfinished(&mut sections);
        Self { sections }
    }

    pub fn first(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    pub fn all(&self, name: &'a str) -> impl Iterator<Item = &Section<'a>> {
        self.sections
            .iter()
            .filter(move |section| section.name == name)
    }

    /// Whether a step of the probe was killed at its own deadline.
    pub fn was_late(&self, step: &str) -> bool {
        self.all("late").any(|section| section.argument == step)
    }

    /// Why some facts were not read. A late driver is no such reason: it is a finding.
    pub fn problem(&self, failure: Option<&str>) -> Option<String> {
        if let Some(missing) = self.first("missing") {
            return Some(format!(
                "the probe needs the program {}, which is not installed there",
                missing.argument
            ));
        }
        if self.first("end").is_none() {
            return Some(failure.unwrap_or("the probe's output was cut short").into());
        }
        [
            ("read_kernel", "kernel files"),
            ("read_software", "libraries and processes"),
        ]
        .iter()
        .find_map(|(step, what)| {
            let finished = self
                .all("finished")
                .any(|section| section.argument == *step);
            let how = if self.was_late(step) {
                "hung"
            } else {
                "was killed"
            };
            (!finished).then(|| format!("reading {what} {how} on the node"))
        })
    }

    pub fn files(&self) -> Files<'a> {
        let section = self.first("files");
        let mut lines: BTreeMap<&str, &str> = BTreeMap::new();
        for line in section.iter().flat_map(|section| &section.lines) {
            // A PCI address has colons of its own.
            let name = line
                .strip_prefix("/sys/bus/pci/devices/")
                .and_then(|rest| rest.split_once('/'))
                .map_or(*line, |(_, name)| name);
            if let Some(colon) = name.find(':') {
                let (path, content) = line.split_at(line.len() - name.len() + colon);
                lines.entry(path).or_insert(content[1..].trim());
            }
        }
        Files {
            was_read: section.is_some(),
            lines,
        }
    }
}

/// A section is whole only once the next begins. A mere marker has nothing to lose.
fn drop_unfinished(sections: &mut Vec<Section>) {
    const MARKERS: &[&str] = &[
        "end",
        "late",
        "finished",
        "installed",
        "workloads",
        "workload-end",
        "asking-driver",
        "asking-smi",
        "stuck",
    ];
    sections.pop_if(|last| !MARKERS.contains(&last.name));
}

/// The first line of each small kernel file that exists.
pub struct Files<'a> {
    pub was_read: bool,
    lines: BTreeMap<&'a str, &'a str>,
}

impl<'a> Files<'a> {
    pub fn get(&self, path: &str) -> Option<&'a str> {
        self.lines.get(path).copied()
    }

    /// The files named `PREFIX*SUFFIX`, by the part between.
    pub fn matching(&self, prefix: &str, suffix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.lines.iter().filter_map(move |(path, line)| {
            Some((path.strip_prefix(prefix)?.strip_suffix(suffix)?, *line))
        })
    }
}
