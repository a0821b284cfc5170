//! One sample of each rank and its loaders.

use std::collections::BTreeMap;
use std::time::Duration;

use super::errand::{Errand, Printed};
use crate::model::inquiry::{Glance, Thread};
use crate::model::secrets;
use crate::probe::part::Part;
use crate::probe::stat::Stat;
use crate::probe::topics::workloads::processes::split_line;
use crate::probe::topics::workloads::sockets;

pub(super) const SCRIPT: &str = include_str!("activity.sh");

/// `ports` are RDMA ports, as in `mlx5_0/1`, whose counters are known to be safe to read.
pub fn errand(pids: &[u32], ports: &[String]) -> Errand<'static> {
    let errand = Errand::default().reading("activity", SCRIPT);
    errand.list("pids", pids).list("ports", ports)
}

/// The sample of each process that still runs, by its pid. None if there is no sample.
pub fn parse(printed: &Printed) -> Option<BTreeMap<u32, Glance>> {
    printed.read(|evidence| {
        let lines = &evidence.first(Part::Activity)?.lines;
        let uptime = lines.iter().find_map(|it| it.strip_prefix("/proc/uptime:"));
        let at = Duration::try_from_secs_f64(uptime?.split(' ').next()?.parse().ok()?).ok()?;
        let rdma_bytes = total(lines.iter().filter_map(|line| sent_by_port(line)));

        let mut seen: BTreeMap<u32, Seen> = BTreeMap::new();
        let all = lines.iter().chain(evidence.lines(Part::WaitedFor));
        for (pid, file, content) in all.filter_map(|line| split_line(line)) {
            seen.entry(pid).or_default().take(pid, file, content);
        }
        seen.retain(|_, it| !matches!(it.glance.main.state, '\0' | 'Z' | 'X'));

        let glance = |(pid, process): (&u32, &Seen)| {
            let loaders = seen.values().filter(|it| it.parent == *pid && !it.is_rank);
            let with_loaders = loaders.clone().chain([process]);
            let glance = Glance {
                at,
                rdma_bytes,
                io_bytes: total(with_loaders.map(|it| it.glance.io_bytes)),
                loaders: loaders.map(|it| it.glance.main.clone()).collect(),
                ..process.glance.clone()
            };
            (*pid, glance)
        };
        Some(seen.iter().map(glance).collect())
    })
}

fn total(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

fn sent_by_port(line: &str) -> Option<u64> {
    let (path, count) = line.strip_prefix("/sys/")?.rsplit_once(':')?;
    // InfiniBand counts in words of four bytes.
    let unit = if path.ends_with("port_xmit_data") {
        4
    } else {
        1
    };
    count.parse::<u64>().ok()?.checked_mul(unit)
}

#[derive(Default)]
struct Seen {
    parent: u32,
    /// Only a rank's switches are read.
    is_rank: bool,
    glance: Glance,
}

impl Seen {
    fn take(&mut self, pid: u32, file: &str, content: &str) -> Option<()> {
        let glance = &mut self.glance;
        let field = content.split_once(':').map(|(name, it)| (name.trim(), it));
        let add = |sum: &mut u64, count: &str| {
            *sum = sum.saturating_add(count.trim().parse().ok()?);
            Some(())
        };
        match (file.rsplit('/').next()?, field) {
            ("stat", _) => {
                let stat = Stat::parse(content)?;
                let thread = Thread {
                    pid: file.split('/').nth(1)?.parse().ok()?,
                    state: stat.state,
                    cpu_time: stat.cpu_time,
                    ..Thread::default()
                };
                self.parent = stat.parent;
                if thread.pid == pid {
                    glance.main = thread;
                } else {
                    glance.autograd.push(thread);
                }
            }
            ("wchan", _) if content != "0" => {
                let id: u32 = file.split('/').nth(1)?.parse().ok()?;
                let mut threads = glance.autograd.iter_mut().chain([&mut glance.main]);
                threads.find(|it| it.pid == id)?.wait_point = Some(content.into());
            }
            ("fd", _) => glance.main.descriptor = Some(secrets::masked(content)),
            ("tcp" | "tcp6", _) => {
                let peer = sockets::address(content.split_whitespace().nth(2)?)?;
                glance.main.descriptor = Some(format!("socket to {peer}"));
            }
            // Only the main thread's writes count, since rank 0's store answers peers in a hang too.
            ("io", Some(("wchar", count))) if file.starts_with("task/") => {
                add(&mut glance.written_bytes, count)?;
            }
            ("io", Some(("rchar" | "wchar", count))) if file == "io" => {
                add(&mut glance.io_bytes, count)?;
            }
            ("status", Some(("voluntary_ctxt_switches", count))) => {
                self.is_rank = true;
                add(&mut glance.wakes, count)?;
            }
            ("1" | "2", Some(("pos", count))) => add(&mut glance.log_bytes, count)?,
            ("dev", Some((interface, counts))) if interface != "lo" => {
                let mut counts = counts.split_whitespace();
                add(&mut glance.network_bytes, counts.next()?)?;
                add(&mut glance.network_bytes, counts.nth(7)?)?;
            }
            _ => {}
        }
        Some(())
    }
}
