//! The way to other nodes that a rank's libraries would choose, worked out from its facts.
//!
//! NCCL's side follows github.com/NVIDIA/nccl from 2.10 to 2.30, and Gloo's github.com/pytorch/gloo.

pub mod data;
pub mod gids;
pub mod gloo;
pub mod gpudirect;
pub mod interfaces;
pub mod path;
pub mod sockets;
#[cfg(test)]
mod tests;

use super::catalog::workload::NCCL_VERSION;
use super::spelling::nccl_number;
use super::{Fact, Facts, Key, Version};

/// The facts of one rank. The judge has its own, which notes what was consulted.
pub trait Rank<'a>: Copy {
    fn fact(self, key: &Key) -> &'a Fact;

    /// NCCL takes an empty variable for one that is not set.
    fn setting(self, key: &Key) -> Option<&'a str> {
        self.fact(key).value().filter(|value| !value.is_empty())
    }

    fn number(self, key: &Key) -> Option<i64> {
        nccl_number(self.setting(key)?)
    }

    /// A switch such as `NCCL_IB_DISABLE` is on for any number but zero.
    fn is_on(self, switch: &Key) -> bool {
        self.number(switch).is_some_and(|number| number != 0)
    }

    fn is_set_to(self, key: &Key, wanted: &str) -> bool {
        let value = self.setting(key);
        value.is_some_and(|value| value.eq_ignore_ascii_case(wanted))
    }

    /// RCCL, and an NCCL that states no version, are taken to choose as the newest NCCL does.
    fn has_nccl_from(self, minor: u64) -> bool {
        let version = self.fact(NCCL_VERSION).version();
        version.is_none_or(|version| version >= Version::of(&[2, minor]))
    }
}

impl<'a> Rank<'a> for &'a Facts {
    fn fact(self, key: &Key) -> &'a Fact {
        self.get(key)
    }
}
