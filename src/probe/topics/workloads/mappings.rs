//! The libraries and devices that one process maps.

use crate::model::Usage;

const COLLECTIVES: &[&str] = &["libnccl.so", "librccl.so", "libtpu.so", "libtorch_cuda.so"];
const RUNTIMES: &[&str] = &["libcuda", "libamdhip64"];

/// Those lines of its `maps` that `processes.sh` keeps.
#[derive(Clone, Copy)]
pub struct Mappings<'a>(pub &'a [&'a str]);

impl<'a> Mappings<'a> {
    pub fn paths(self) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter_map(|line| Some(&line[line.find('/')?..]))
    }

    /// The mapped files whose names start with `prefix`.
    pub fn libraries(self, prefix: &str) -> impl Iterator<Item = &'a str> {
        self.paths().filter(move |path| {
            path.rsplit('/')
                .next()
                .is_some_and(|name| name.starts_with(prefix))
        })
    }

    pub fn library(self, prefix: &str) -> Option<&'a str> {
        self.libraries(prefix).next()
    }

    pub fn holds_device(self) -> bool {
        self.paths().any(|path| path.starts_with("/dev/"))
    }

    pub fn usage(self) -> Usage {
        let has_any = |names: &[&str]| names.iter().any(|name| self.library(name).is_some());
        // VFIO also serves virtual machines and network stacks.
        let is_accelerator =
            |path: &str| path.starts_with("/dev/") && !path.starts_with("/dev/vfio");
        if has_any(COLLECTIVES) {
            Usage::Collectives
        } else if has_any(RUNTIMES) || self.paths().any(is_accelerator) {
            Usage::Accelerator
        } else {
            Usage::None
        }
    }

    /// JAX opens NCCL and cuDNN only when it first needs them, and torch when it is imported.
    pub fn loads_lazily(self) -> bool {
        let is_jax = |path: &str| {
            ["/jaxlib/", "jax_common", "xla_cuda_plugin"]
                .iter()
                .any(|part| path.contains(part))
        };
        self.paths().any(is_jax)
    }

    /// A program that starts anew gets its libraries at new addresses, and a fork keeps them.
    pub fn shares_addresses_with(self, parent: Self) -> bool {
        self.0
            .iter()
            .any(|line| !line.contains(" /dev/") && parent.0.contains(line))
    }
}
