//! What a route carries.

pub struct Script {
    /// Sent once to each shell.
    pub functions: &'static str,
    /// Sent for each run, without the end of its last line.
    pub call: String,
    /// Only this shows that the output is whole: a lost kubelet still reports success.
    pub end_marker: String,
    pub max_bytes: usize,
}

impl Script {
    /// For a new shell that runs it once.
    pub fn whole(&self) -> String {
        self.text(true, false)
    }

    /// A shell that is not to stay exits by itself, and so does not depend on being told that its input has ended.
    pub(super) fn text(&self, is_first: bool, stays: bool) -> String {
        format!(
            "{}{}{}\n",
            if is_first { self.functions } else { "" },
            self.call,
            if stays { "" } else { "; exit 0" }
        )
    }
}
