//! Where the screen looks, and what `:` takes to move it.

/// As the flags of the same names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Viewpoint {
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// As `--orchestrator` takes them. None leaves the choice to goldiff.
    pub sources: Option<String>,
}

pub const USAGE: &str = "ctx NAME, ns NAME, ns all, or a source such as slurm or k8s,slurm";

impl Viewpoint {
    /// Where a typed line leads from here. None if it is no such line.
    pub fn after(&self, line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let mut next = self.clone();
        match words[..] {
            // A namespace belongs to its cluster.
            ["ctx" | "context", name] => {
                next.context = Some(name.into());
                next.namespace = None;
            }
            ["ns" | "namespace", name] => next.namespace = (name != "all").then(|| name.into()),
            ["ctx" | "context" | "ns" | "namespace" | "source"] => return None,
            ["source", sources] | [sources] => {
                next.sources = Some(sources.into());
                return Some(next);
            }
            _ => return None,
        }
        next.sources = Some("kubernetes".into());
        Some(next)
    }
}
