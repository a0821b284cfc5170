//! Some of a host's GPUs, as a rule picks and names them.

use super::exam::Exam;
use crate::model::{Device, DeviceKind, Key, nodeset};

/// At least one, each with its place among the host's devices.
pub struct Gpus<'e> {
    picked: Vec<(usize, &'e Device)>,
    are_all: bool,
}

/// Those whose fact has such a value.
pub fn gpus_with<'e>(host: &Exam<'e>, key: &Key, is_so: impl Fn(&str) -> bool) -> Option<Gpus<'e>> {
    gpus_where(host, |gpu| gpu.facts.value(key).is_some_and(&is_so))
}

pub fn gpus_where<'e>(host: &Exam<'e>, is_so: impl Fn(&Device) -> bool) -> Option<Gpus<'e>> {
    let node = host.node();
    let has_it = |(_, it): &(usize, &Device)| it.kind == DeviceKind::Gpu && is_so(it);
    let picked: Vec<_> = node.devices.iter().enumerate().filter(has_it).collect();
    let are_all = picked.len() == node.devices_of(DeviceKind::Gpu).count();
    (!picked.is_empty()).then_some(Gpus { picked, are_all })
}

impl<'e> Gpus<'e> {
    pub fn indexes(&self) -> impl Iterator<Item = usize> {
        self.picked.iter().map(|(index, _)| *index)
    }

    pub fn first(&self) -> &'e Device {
        self.picked[0].1
    }

    /// `GPU 3 (0000:07:00.0) has`, `GPUs 0-2 have` or `all 8 GPUs have`.
    pub fn have(&self) -> String {
        let numbers: Option<Vec<u32>> = self.picked.iter().map(|(_, it)| it.index).collect();
        let addresses: Vec<&str> = self.picked.iter().map(|(_, it)| it.id.as_str()).collect();
        match (numbers, &addresses[..]) {
            (Some(numbers), [only]) => format!("GPU {} ({only}) has", numbers[0]),
            (None, [only]) => format!("GPU {only} has"),
            (Some(numbers), _) if self.are_all => format!("all {} GPUs have", numbers.len()),
            (Some(numbers), _) => format!("GPUs {} have", nodeset::ranges(numbers)),
            (None, _) => format!("GPUs {} have", addresses.join(", ")),
        }
    }
}
