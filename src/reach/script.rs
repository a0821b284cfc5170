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
    /// For a shell that runs it once. The exit does not wait for the end of the input, which pod exec may not pass on.
    pub fn whole(&self) -> String {
        format!("{}{}; exit 0\n", self.functions, self.call)
    }
}
