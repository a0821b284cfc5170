//! The net plugins of NCCL that goldiff can tell apart. All of them export the same symbols.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plugin {
    /// aws-ofi-nccl, the only one that drives EFA.
    Ofi,
    Tcpx,
    Tcpxo,
    Gib,
    /// NVIDIA's plugin for InfiniBand, which comes with HPC-X and so with NGC's images.
    HpcX,
    /// Neither its bytes nor its path name it.
    Other,
}

/// Each plugin with the text that names it in its own bytes, and the words that do so in its path.
/// `probe/libraries.sh` searches for the same texts.
const SIGNS: &[(Plugin, &str, &[&str])] = &[
    (Plugin::Ofi, "aws-ofi-nccl", &["ofi"]),
    (Plugin::Tcpx, "GPUDirectTCPX", &["tcpx"]),
    (Plugin::Tcpxo, "FasTrak", &["tcpxo"]),
    (Plugin::Gib, "gIB v", &["gib"]),
    (Plugin::HpcX, "IBext", &["hpcx", "sharp"]),
];

impl Plugin {
    /// Its name in the fact `nccl.plugin`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ofi => "aws-ofi-nccl",
            Self::Tcpx => "tcpx",
            Self::Tcpxo => "tcpxo",
            Self::Gib => "gib",
            Self::HpcX => "hpcx",
            Self::Other => "other",
        }
    }

    pub fn named(name: &str) -> Self {
        let mut plugins = SIGNS.iter().map(|(plugin, ..)| *plugin);
        plugins
            .find(|plugin| plugin.name() == name)
            .unwrap_or(Self::Other)
    }

    /// By the texts that were found in its file.
    pub fn by_marks(marks: &[&str]) -> Option<Self> {
        let has = |text: &str| marks.iter().any(|mark| mark.starts_with(text));
        let signs = SIGNS.iter().find(|(_, text, _)| has(text))?;
        Some(signs.0)
    }

    /// The file's own name counts first, and then each folder above it.
    pub fn by_path(path: &str) -> Option<Self> {
        path.rsplit(|c: char| !c.is_ascii_alphanumeric())
            .find_map(|word| SIGNS.iter().find(|(.., words)| words.contains(&word)))
            .map(|(plugin, ..)| *plugin)
    }
}
