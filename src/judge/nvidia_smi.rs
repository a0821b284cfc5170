//! What the prose in `nvidia_smi.status` means.

use crate::model::Fact;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Smi<'a> {
    /// It was not run, or its result is not known.
    Silent,
    Works,
    /// With the rest of the status, such as `: no answer in 5 s`.
    Hangs(&'a str),
    /// With its exit code and its complaint.
    Fails(&'a str),
}

impl<'a> Smi<'a> {
    pub fn of(status: &'a Fact) -> Self {
        match status.value() {
            None => Self::Silent,
            Some("ok") => Self::Works,
            Some(how) => how
                .strip_prefix("hangs")
                .map_or(Self::Fails(how), Self::Hangs),
        }
    }

    pub fn is_sick(self) -> bool {
        matches!(self, Self::Hangs(_) | Self::Fails(_))
    }

    /// Whether it says that its library is not the loaded module's.
    pub fn blames_its_library(self) -> bool {
        matches!(self, Self::Fails(complaint) if complaint.contains("version mismatch"))
    }
}
