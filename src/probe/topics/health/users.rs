//! The processes that hold a GPU or a TPU chip.

use std::collections::BTreeMap;

use super::gpus::bus_address;
use crate::model::{DeviceKind, DeviceUser, Reading};
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;
use crate::probe::topics::workloads::cgroup;
use crate::probe::topics::workloads::processes::split_line;

/// In `/proc/PID/stat`, counted from the state, which follows the name.
const START_TIME: usize = 19;

pub fn read(evidence: Evidence, reading: &mut Reading) {
    let uuids = of_each_gpu(evidence, "GPU UUID");
    reading.gpu_uuids = uuids
        .map(|(address, uuid)| (uuid.into(), address.into()))
        .collect();
    if !evidence.has(Part::UserNames) {
        return;
    }
    let mut users = if evidence.has(Part::ComputeApps) {
        by_nvidia_smi(evidence)
    } else {
        by_open_files(evidence, reading)
    };
    describe(evidence, &mut users);
    // A process without a name ended before it was looked at.
    reading.device_users = Some(
        users
            .into_values()
            .filter(|it| !it.name.is_empty())
            .collect(),
    );
}

/// Each GPU's address, with this field of its `information` file.
fn of_each_gpu<'a>(
    evidence: Evidence<'a>,
    field: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    evidence.lines(Part::Nvidia).iter().filter_map(move |line| {
        let (folder, rest) = line.split_once("/information:")?;
        let value = rest.strip_prefix(field)?.strip_prefix(':')?;
        Some((folder.rsplit('/').next()?, value.trim()))
    })
}

fn by_nvidia_smi(evidence: Evidence) -> BTreeMap<u32, DeviceUser> {
    let mut users: BTreeMap<u32, DeviceUser> = BTreeMap::new();
    for (pid, address) in evidence
        .lines(Part::ComputeApps)
        .iter()
        .filter_map(|it| it.split_once(','))
    {
        if let Ok(pid) = pid.parse() {
            users
                .entry(pid)
                .or_default()
                .devices
                .extend(bus_address(address));
        }
    }
    users
}

fn by_open_files(evidence: Evidence, reading: &Reading) -> BTreeMap<u32, DeviceUser> {
    let mut open: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    for (pid, file) in evidence
        .lines(Part::OpenDevices)
        .iter()
        .filter_map(|it| it.split_once(' '))
    {
        if let Ok(pid) = pid.parse() {
            open.entry(pid).or_default().push(file);
        }
    }
    let minors: BTreeMap<&str, &str> = of_each_gpu(evidence, "Device Minor")
        .map(|(address, minor)| (minor, address))
        .collect();
    let chips: Vec<&str> = reading
        .devices
        .iter()
        .filter(|it| it.kind == DeviceKind::Tpu)
        .map(|it| it.id.as_str())
        .collect();
    // Chips are numbered in the order of the bus. Where VFIO's groups go beyond them, the last stands in.
    let chip = |file: &str| {
        let number: usize = file
            .strip_prefix("accel")
            .or(file.strip_prefix("vfio/"))?
            .parse()
            .ok()?;
        chips.get(number).or(chips.last()).copied()
    };
    let user = |(pid, files): (u32, Vec<&str>)| {
        // Monitors open the GPUs too, but they do not load CUDA.
        let uses_cuda = files.contains(&"nvidia-uvm")
            || reading.groups.iter().flatten().any(|it| it.pid == pid);
        let gpu = |file: &str| {
            minors
                .get(file.strip_prefix("nvidia")?)
                .copied()
                .filter(|_| uses_cuda)
        };
        let mut devices: Vec<String> = files
            .iter()
            .filter_map(|it| chip(it).or(gpu(it)))
            .map(Into::into)
            .collect();
        devices.sort();
        devices.dedup();
        let may_hold_fewer = minors.len() > 1 && devices.len() == minors.len();
        let user = DeviceUser {
            devices,
            may_hold_fewer,
            ..DeviceUser::default()
        };
        (!user.devices.is_empty()).then_some((pid, user))
    };
    open.into_iter().filter_map(user).collect()
}

fn describe(evidence: Evidence, users: &mut BTreeMap<u32, DeviceUser>) {
    let names = evidence
        .lines(Part::UserNames)
        .iter()
        .filter_map(|it| it.split_once(' '));
    let names: BTreeMap<&str, &str> = names.collect();
    let mut cgroups: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    for (pid, file, line) in evidence
        .lines(Part::DeviceUsers)
        .iter()
        .filter_map(|it| split_line(it))
    {
        let Some(user) = users.get_mut(&pid) else {
            continue;
        };
        user.pid = pid;
        let (field, value) = line.split_once(":\t").unwrap_or_default();
        match (file, field) {
            ("cgroup", _) => cgroups.entry(pid).or_default().push(line),
            ("stat", _) => {
                let after_name = line.rsplit(") ").next().unwrap_or_default();
                let ticks = after_name.split(' ').nth(START_TIME);
                user.started = ticks.and_then(|it| it.parse().ok()).unwrap_or(0);
            }
            (_, "Name") => user.name = value.into(),
            (_, "PPid") => user.parent = value.parse().unwrap_or(0),
            (_, "Uid") => {
                let id = value.rsplit('\t').next().unwrap_or_default();
                user.user = names
                    .get(id)
                    .map_or_else(|| format!("uid {id}"), |name| (*name).into());
            }
            _ => {}
        }
    }
    for (pid, user) in users {
        let cgroups = cgroups.remove(pid).unwrap_or_default();
        user.container_id = cgroup::container_id(&cgroups).map(Into::into);
        user.slurm_job = cgroup::slurm_job(&cgroups).map(Into::into);
    }
}
