//! Splits the probe's output into sections. Only a line that starts with the nonce can open one.

use std::collections::BTreeMap;

use super::part::Part;
use super::step::Step;

/// The most output that is taken from one probe. A busy eight-GPU node prints about 100 kB.
pub const MAX_BYTES: usize = 8 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Section<'a> {
    pub part: Part,
    pub argument: &'a str,
    pub lines: Vec<&'a str>,
}

/// The bytes that close a whole output.
pub fn end_marker(nonce: &str) -> String {
    format!("\n{nonce} end \n")
}

/// Whether the script got as far as its first line.
pub fn has_started(nonce: &str, output: &[u8]) -> bool {
    let marker = format!("{nonce} start");
    output
        .windows(marker.len())
        .any(|window| window == marker.as_bytes())
}

/// The sections that arrived whole.
pub fn parse<'a>(text: &'a str, nonce: &str) -> Vec<Section<'a>> {
    let mut sections: Vec<Section> = Vec::new();
    // `lines()` will not do: a carriage return is part of a value, and a last line without its
    // newline was cut short.
    for line in text
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
    {
        let Some(header) = line
            .strip_prefix(nonce)
            .and_then(|rest| rest.strip_prefix(' '))
        else {
            if let Some(section) = sections.last_mut()
                && !line.is_empty()
            {
                section.lines.push(line);
            }
            continue;
        };
        let (name, argument) = header.split_once(' ').unwrap_or((header, ""));
        let Some(part) = Part::named(name) else {
            continue;
        };
        if part == Part::Late {
            drop_unfinished(&mut sections);
        }
        sections.push(Section {
            part,
            argument,
            lines: Vec::new(),
        });
    }
    drop_unfinished(&mut sections);
    sections
}

/// A section is whole only once the next begins.
fn drop_unfinished(sections: &mut Vec<Section>) {
    sections.pop_if(|last| !last.part.is_only_a_marker());
}

/// The whole output, or the part of it that is about one group of processes.
#[derive(Clone, Copy)]
pub struct Evidence<'a>(pub &'a [Section<'a>]);

impl<'a> Evidence<'a> {
    pub fn all(self, part: Part) -> impl Iterator<Item = &'a Section<'a>> + Clone {
        self.0.iter().filter(move |section| section.part == part)
    }

    pub fn first(self, part: Part) -> Option<&'a Section<'a>> {
        self.all(part).next()
    }

    pub fn has(self, part: Part) -> bool {
        self.first(part).is_some()
    }

    /// The section of this part that is about one path, process or step.
    pub fn about(self, part: Part, argument: &str) -> Option<&'a Section<'a>> {
        self.all(part).find(|section| section.argument == argument)
    }

    /// The lines of the first such section, or none.
    pub fn lines(self, part: Part) -> &'a [&'a str] {
        self.first(part).map_or(&[], |section| &section.lines)
    }

    /// Whether the step was killed at its own deadline.
    pub fn was_late(self, step: Step) -> bool {
        self.about(Part::Late, step.name()).is_some()
    }

    pub fn has_finished(self, step: Step) -> bool {
        self.about(Part::Finished, step.name()).is_some()
    }
}

/// The first line of each small kernel file that exists.
pub struct Files<'a> {
    pub were_read: bool,
    lines: BTreeMap<&'a str, &'a str>,
}

impl<'a> Files<'a> {
    pub fn of(evidence: Evidence<'a>) -> Self {
        let mut lines = BTreeMap::new();
        for line in evidence.lines(Part::Files) {
            // A PCI address has colons of its own.
            let of_device = line
                .strip_prefix("/sys/bus/pci/devices/")
                .and_then(|rest| rest.split_once('/'));
            let name = of_device.map_or(*line, |(_, name)| name);
            if let Some(colon) = name.find(':') {
                let (path, content) = line.split_at(line.len() - name.len() + colon);
                lines.entry(path).or_insert(content[1..].trim());
            }
        }
        Self {
            were_read: evidence.has(Part::Files),
            lines,
        }
    }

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
