//! One run of some of the inquiry's scripts: what is sent, and the sections that come back.

use std::time::Duration;

use crate::probe::evidence::{self, Evidence};
use crate::probe::part::Part;
use crate::probe::script::{bare_code, inside_quotes, lines};
use crate::probe::step::Step;

pub(super) const SCRIPT: &str = include_str!("errand.sh");

#[derive(Clone, Default)]
pub struct Errand<'a> {
    /// Each is the shell function `read_NAME`, with the file that has it.
    topics: Vec<(&'static str, &'static str)>,
    settings: Vec<String>,
    /// Text in base64, which the script reads from descriptor 6.
    attachment: Option<&'a str>,
}

/// What an errand printed, whole or in part.
pub struct Printed {
    text: String,
    nonce: String,
}

impl<'a> Errand<'a> {
    pub(super) fn reading(mut self, topic: &'static str, script: &'static str) -> Self {
        self.topics.push((topic, script));
        self
    }

    pub(super) fn set(mut self, name: &str, value: &impl ToString) -> Self {
        let quoted = inside_quotes(&value.to_string());
        self.settings.push(format!("{name}='{quoted}'"));
        self
    }

    pub(super) fn list(self, name: &str, items: impl IntoIterator<Item = impl ToString>) -> Self {
        self.set(name, &lines(items.into_iter().map(|it| it.to_string())))
    }

    pub(super) fn attach(self, attachment: Option<&'a str>) -> Self {
        Self { attachment, ..self }
    }

    /// What follows the probe's functions on the stdin of `sh -s`, up to the end of its line. It runs
    /// in a subshell, so that a shell which stays open for the next sweep keeps nothing of it.
    pub fn call(&self, nonce: &str, deadline: Duration) -> String {
        let (topics, scripts): (Vec<&str>, Vec<&str>) = self.topics.iter().copied().unzip();
        // The rest of the deadline is for the login.
        let seconds = (deadline.as_secs() / 2).max(1);
        let attachment = self.attachment.map(|text| format!(" 6<<'-'\n{text}\n-"));
        format!(
            "(\n{}\nnonce={nonce} mount_seconds={} {}\n\
             run_errand '{seconds} errand {}' </dev/null 2>/dev/null{}\n)",
            bare_code([SCRIPT].into_iter().chain(scripts)),
            Step::seconds_for_a_mount(deadline),
            self.settings.join(" "),
            topics.join(" "),
            attachment.unwrap_or_default(),
        )
    }
}

impl Printed {
    pub fn new(bytes: &[u8], nonce: String) -> Self {
        let text = String::from_utf8_lossy(bytes).into_owned();
        Self { text, nonce }
    }

    pub(super) fn read<T>(&self, parse: impl FnOnce(Evidence) -> T) -> T {
        parse(Evidence(&evidence::parse(&self.text, &self.nonce)))
    }

    /// Why the errand did not run to its end.
    pub fn problem(&self) -> Option<String> {
        self.read(|evidence| {
            if let Some(missing) = evidence.first(Part::Missing) {
                return Some(format!("{} is not installed there", missing.argument));
            }
            if let Some(silence) = evidence.lines(Part::SilentMounts).first() {
                let (_, mount) = silence.split_once(' ').unwrap_or_default();
                return Some(format!("the mount at {mount} does not answer"));
            }
            let problem = if evidence.has(Part::Late) {
                "it hung on the node"
            } else {
                "the output was cut short"
            };
            (!evidence.has(Part::Finished)).then(|| problem.into())
        })
    }
}
