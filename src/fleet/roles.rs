//! Which processes are ranks, which only launch them, and which are a rank's loaders.

use crate::model::catalog::env;
use crate::model::{Family, Key, SeenProcess, Start, Usage};

/// Programs that use a GPU but are no workload. Names are cut to 15 bytes, as the kernel cuts them.
#[rustfmt::skip]
const DAEMONS: &[&str] = &[
    "nv-hostengine", "dcgm-exporter", "nvidia-persiste", "nv-fabricmanage", "nvidia-device-p",
    "nvidia-gpu-devi", "nvidia-cuda-mps", "nvidia-imex", "nvidia-smi", "gpu-feature-dis",
    "tcpgpudmarxd", "fastrak_gpumem_", "slurmd", "slurmstepd", "nvtop", "Xorg",
];

/// The name that PyTorch's `DataLoader` gives its processes.
pub const TORCH_LOADER: &str = "pt_data_worker";

pub struct Rank<'a> {
    pub process: &'a SeenProcess,
    /// The nearest process above it that was read. A rank that launched the others is its own.
    pub launcher: Option<&'a SeenProcess>,
    pub loaders: Vec<&'a SeenProcess>,
}

impl Rank<'_> {
    /// Or under another launcher whose options are known.
    pub fn is_under_torchrun(&self) -> bool {
        self.launcher
            .is_some_and(|launcher| launcher.launcher.is_some())
    }

    pub fn launched_its_siblings(&self) -> bool {
        self.launcher
            .is_some_and(|launcher| launcher.pid == self.process.pid)
    }
}

/// A process with no launcher or rank above it, and all that it has started.
pub struct Tree<'a> {
    pub top: &'a SeenProcess,
    pub ranks: Vec<Rank<'a>>,
    pub launchers: Vec<&'a SeenProcess>,
}

/// The trees of one group in which some process uses an accelerator.
pub fn trees(group: &[SeenProcess]) -> Vec<Tree<'_>> {
    let is_user = |process: &SeenProcess| {
        process.usage > Usage::None && !DAEMONS.contains(&process.name.as_str())
    };
    let members: Vec<&SeenProcess> = group
        .iter()
        .filter(|process| is_user(process) || process.launcher.is_some())
        .collect();
    let mut trees = Vec::new();
    for top in members
        .iter()
        .filter(|member| !members.iter().any(|other| member.is_below(other)))
        // A loader outlives a rank that was killed by some seconds, with all of its variables.
        .filter(|top| top.name != TORCH_LOADER)
    {
        let lineage: Vec<&SeenProcess> = members
            .iter()
            .copied()
            .filter(|member| member.pid == top.pid || member.is_below(top))
            .collect();
        if lineage.iter().any(|member| is_user(member)) {
            let mut tree = Tree {
                top,
                ranks: Vec::new(),
                launchers: Vec::new(),
            };
            let above = top
                .ancestors
                .iter()
                .find_map(|pid| group.iter().find(|other| other.pid == *pid));
            Lineage(&lineage).sort_out(top, above, &mut tree);
            trees.push(tree);
        }
    }
    trees
}

/// The members of one tree.
#[derive(Clone, Copy)]
struct Lineage<'l, 'a>(&'l [&'a SeenProcess]);

impl<'a> Lineage<'_, 'a> {
    fn below(self, upper: &SeenProcess) -> impl Iterator<Item = &'a SeenProcess> {
        self.0.iter().copied().filter(|lower| lower.is_below(upper))
    }

    /// Those below `upper` with no other member in between.
    fn children(self, upper: &SeenProcess) -> Vec<&'a SeenProcess> {
        let is_member = |pid: &&u32| self.0.iter().any(|member| member.pid == **pid);
        self.below(upper)
            .filter(|lower| lower.ancestors.iter().find(is_member) == Some(&upper.pid))
            .collect()
    }

    fn sort_out(
        self,
        process: &'a SeenProcess,
        launcher: Option<&'a SeenProcess>,
        tree: &mut Tree<'a>,
    ) {
        let children = self.children(process);
        let workers: Vec<&SeenProcess> = children
            .iter()
            .copied()
            .filter(|child| self.launches(process, child, &children))
            .collect();
        let was_launched = |lower: &SeenProcess| {
            workers
                .iter()
                .any(|child| lower.pid == child.pid || lower.is_below(child))
        };
        let loaders = self
            .below(process)
            .filter(|lower| !was_launched(lower))
            .collect();
        if process.launcher.is_none() && workers.is_empty() {
            tree.ranks.push(Rank {
                process,
                launcher,
                loaders,
            });
        } else if is_first_rank_too(process, &workers) {
            tree.ranks.push(Rank {
                process,
                launcher: Some(process),
                loaders,
            });
        } else {
            tree.launchers.push(process);
        }
        for child in workers {
            self.sort_out(child, Some(process), tree);
        }
    }

    /// Whether `lower` works in place of `upper`, rather than for it. The surest signs come first.
    fn launches(self, upper: &SeenProcess, lower: &SeenProcess, children: &[&SeenProcess]) -> bool {
        if lower.name == TORCH_LOADER || lower.start == Start::Compiler {
            return false;
        }
        if upper.launcher.is_some() || lower.launcher.is_some() {
            return true;
        }
        let with_descendants = || std::iter::once(lower).chain(self.below(lower));
        if with_descendants().all(|process| process.usage < upper.usage) {
            return false;
        }
        let holds_device = with_descendants().any(|process| process.holds_device);
        if lower.usage > upper.usage || holds_device != upper.holds_device {
            return holds_device || !upper.holds_device;
        }
        // A rank talks to other ranks, and its helpers only to it.
        let lower_talks = with_descendants().any(is_connected);
        let gives_a_rank =
            has_rank_variable(lower) && rank_variables(lower) != rank_variables(upper);
        // A launcher has already given such a process a place of its own.
        let is_placed = upper.facts.value(env::LOCAL_RANK).is_some();
        match lower.start {
            Start::Compiler => false,
            Start::Program if gives_a_rank => lower_talks || !is_connected(upper),
            Start::Fork => lower_talks && !is_connected(upper) && !upper.holds_device,
            _ if lower.is_retitled => !(is_placed && upper.holds_device),
            Start::Spawn if is_placed => false,
            Start::Spawn if is_connected(upper) => {
                lower_talks && children.iter().filter(|child| is_connected(child)).count() > 1
            }
            Start::Spawn => lower_talks || upper.start != Start::Spawn,
            // With nothing else to go by, the one that was set up last works.
            Start::Program => {
                !upper.holds_device
                    && !has_rank_variable(upper)
                    && has_other_variables(lower, upper)
            }
        }
    }
}

/// Lightning's first process is rank 0, and starts the node's other ranks itself.
fn is_first_rank_too(process: &SeenProcess, workers: &[&SeenProcess]) -> bool {
    let local_ranks = workers
        .iter()
        .filter_map(|child| child.facts.get(env::LOCAL_RANK).number());
    process.launcher.is_none()
        && local_ranks.min() == Some(1)
        && (process.holds_device || is_connected(process))
}

fn is_connected(process: &SeenProcess) -> bool {
    !process.connections.is_empty()
}

fn rank_variables(process: &SeenProcess) -> Vec<Option<&str>> {
    env::RANKS
        .iter()
        .chain([&env::LOCAL_RANK])
        .map(|key| process.facts.value(key))
        .collect()
}

pub fn has_rank_variable(process: &SeenProcess) -> bool {
    rank_variables(process).iter().any(Option::is_some)
}

fn has_other_variables(process: &SeenProcess, other: &SeenProcess) -> bool {
    let differs = |key: &Key| {
        key.name_in(Family::Variable).is_some()
            && process.facts.value(key) != other.facts.value(key)
    };
    process.facts.differing_keys(&other.facts).any(differs)
}
