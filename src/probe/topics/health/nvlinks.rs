//! What `nvidia-smi nvlink -s` prints: a line for each GPU, and under it one for each of its links.

use crate::model::catalog::device::GPU_NVLINKS;
use crate::model::{DeviceKind, Fact, Reading};
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;
use crate::probe::topics::driver::smi::PROGRAM;

pub fn read(evidence: Evidence, reading: &mut Reading) {
    let lines = evidence.lines(Part::Nvlinks);
    for of_one in lines.chunk_by(|_, next| !next.starts_with("GPU ")) {
        let Some((number, rest)) = of_one[0]
            .strip_prefix("GPU ")
            .and_then(|it| it.split_once(':'))
        else {
            continue;
        };
        let listed = of_one
            .iter()
            .filter(|line| line.trim_start().starts_with("Link "));
        let is_inactive = |line: &&str| line.to_lowercase().contains("inactive");
        let active = listed.clone().filter(|line| !is_inactive(line)).count();
        // Where all are inactive, it says only that.
        let all = listed.count();
        if all == 0 && !of_one.iter().any(is_inactive) {
            continue;
        }
        let by_uuid = reading
            .gpu_uuids
            .iter()
            .find(|(uuid, _)| rest.contains(uuid.as_str()));
        let mut gpus = reading
            .devices
            .iter_mut()
            .filter(|it| it.kind == DeviceKind::Gpu);
        let gpu = match by_uuid {
            Some((_, address)) => gpus.find(|it| it.id == *address),
            None => gpus.find(|it| it.index.is_some() && it.index == number.parse().ok()),
        };
        if let Some(gpu) = gpu {
            gpu.facts.set(
                GPU_NVLINKS,
                Fact::present(format!("{active}/{all}"), PROGRAM),
            );
        }
    }
}
