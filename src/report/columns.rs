//! Which facts become the columns of a machine type's table, and what each cell says.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::catalog::{self, Compare};
use crate::model::{Expected, Fact, Facts, JudgedNode, JudgedWorkload, Scope, Verdict, text};

/// Stands for every `env.` fact at once.
pub const SETTINGS: &str = "env";

/// Scope, key and header, in the order that columns stand in.
#[rustfmt::skip]
const HEADERS: &[(Scope, &str, &str)] = &[
    (Scope::Host, "os.build", "OS"), (Scope::Host, "os.version", "RELEASE"), (Scope::Host, "driver.version", "DRIVER"),
    (Scope::Host, "driver.library", "NVML"), (Scope::Host, "driver.cuda", "CUDA"), (Scope::Host, "gpu.count", "GPUS"),
    (Scope::Host, "tpu.chips", "CHIPS"), (Scope::Host, "tpu.health", "HEALTH"), (Scope::Host, "tpu.runtime", "RUNTIME"),
    (Scope::Workload, "nccl.version", "NCCL"), (Scope::Workload, "rccl.version", "RCCL"), (Scope::Workload, "nccl.plugin_abi", "PLUGIN"),
    (Scope::Workload, "python.jax", "JAX"), (Scope::Workload, "python.libtpu", "LIBTPU"), (Scope::Workload, SETTINGS, "ENV"),
    (Scope::Host, "nccl.version", "H.NCCL"), (Scope::Host, "nccl.plugin_abi", "H.PLUGIN"), (Scope::Workload, "python.torch", "TORCH"),
    (Scope::Host, "fabric_manager.version", "FABRIC"), (Scope::Host, "rdma.ports_active", "RDMA"), (Scope::Workload, "limit.memlock", "MEMLOCK"),
    (Scope::Workload, "shm.size", "SHM"), (Scope::Workload, "cuda.runtime", "CUDART"), (Scope::Host, "nvidia_smi.status", "SMI"),
    (Scope::Host, "gpu.model", "GPU"), (Scope::Host, "kernel.release", "KERNEL"), (Scope::Workload, "image", "IMAGE"),
];

/// Where there is room for only some that agree, these come first.
const FAVOURITES: &[&str] = &[
    "DRIVER", "CHIPS", "NCCL", "LIBTPU", "JAX", "OS", "PLUGIN", "ENV", "GPUS", "CUDA", "RDMA",
    "TORCH",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub scope: Scope,
    pub key: String,
    pub header: String,
    /// The worst verdict in it. Such a column is never hidden while one without is shown.
    pub worst: Option<Verdict>,
}

/// The state of one cell, worst last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mark {
    #[default]
    NotApplicable,
    Absent,
    Fine,
    Info,
    Reading,
    /// Unknown, and shown with the value that it had before.
    Stale,
    Unknown,
    Warning,
    Error,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Entry {
    pub text: String,
    pub mark: Mark,
}

/// A host's or a workload's facts, with what the judge made of them.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub facts: &'a Facts,
    pub verdicts: &'a crate::model::Verdicts,
    pub expected: &'a Expected,
}

pub fn sides(node: &JudgedNode, scope: Scope) -> impl Iterator<Item = Side<'_>> {
    let workloads = node
        .workloads
        .iter()
        .filter(move |_| scope == Scope::Workload)
        .map(Side::of_workload);
    (scope == Scope::Host)
        .then(|| Side::of_host(node))
        .into_iter()
        .chain(workloads)
}

/// The column that shows a fact.
pub fn column_key(key: &str) -> &str {
    match key {
        "nccl.plugin_abis" => "nccl.plugin_abi",
        _ if key.starts_with("env.") => SETTINGS,
        _ => key,
    }
}

/// In the order that they stand in.
pub fn choose(nodes: &[&JudgedNode]) -> Vec<Column> {
    let mut worst: BTreeMap<(Scope, &str), Verdict> = BTreeMap::new();
    for scope in [Scope::Host, Scope::Workload] {
        for (key, cell) in nodes
            .iter()
            .flat_map(|node| sides(node, scope))
            .flat_map(|side| side.verdicts)
        {
            if *cell >= Verdict::Warning
                || (*cell == Verdict::Info && catalog::compare(scope, key) != Compare::Never)
            {
                worst
                    .entry((scope, column_key(key)))
                    .and_modify(|worst| *worst = (*cell).max(*worst))
                    .or_insert(*cell);
            }
        }
    }
    let has_value = |scope, key: &str| {
        let key = if key == SETTINGS {
            "collected.env"
        } else {
            key
        };
        nodes
            .iter()
            .flat_map(|node| sides(node, scope))
            .any(|side| {
                matches!(
                    side.facts.get(key),
                    Fact::Present { .. } | Fact::Unknown { last: Some(_), .. }
                )
            })
    };
    let is_unread = nodes.iter().all(|node| node.read_at.is_none())
        && !has_value(Scope::Host, "driver.version");
    let is_worth_showing = |scope, key: &str, header: &str| match header {
        _ if is_unread => {
            matches!(header, "OS" | "DRIVER" | "NCCL")
                || key.starts_with("tpu.") && has_value(scope, key)
        }
        // They only repeat a neighbour, unless they differ.
        "NVML" | "SMI" | "MEMLOCK" | "SHM" => false,
        "RELEASE" => !has_value(scope, "os.build") && has_value(scope, key),
        "H.NCCL" | "H.PLUGIN" => !has_value(Scope::Workload, key) && has_value(scope, key),
        _ => has_value(scope, key),
    };
    let usual = HEADERS.iter().filter(|(scope, key, header)| {
        worst.contains_key(&(*scope, *key)) || is_worth_showing(*scope, key, header)
    });
    let mut columns: Vec<Column> = usual
        .map(|(scope, key, header)| Column {
            scope: *scope,
            key: (*key).into(),
            header: (*header).into(),
            worst: worst.get(&(*scope, *key)).copied(),
        })
        .collect();
    for ((scope, key), cell) in worst.into_iter().filter(|((scope, key), _)| {
        !HEADERS
            .iter()
            .any(|(own, own_key, _)| (own, own_key) == (scope, key))
    }) {
        columns.push(Column {
            scope,
            key: key.into(),
            header: key
                .trim_start_matches("python.")
                .trim_end_matches(".version")
                .to_uppercase(),
            worst: Some(cell),
        });
    }
    columns
}

/// The indexes of the columns, the most telling first.
pub fn by_priority(columns: &[Column]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..columns.len()).collect();
    let favourite = |column: &Column| {
        FAVOURITES
            .iter()
            .position(|header| *header == column.header)
            .unwrap_or(FAVOURITES.len())
    };
    order.sort_by_key(|index| {
        (
            std::cmp::Reverse(columns[*index].worst),
            favourite(&columns[*index]),
        )
    });
    order
}

/// A value as a person would write it.
pub fn display(key: &str, value: &str) -> String {
    match (key, value.parse::<u64>()) {
        ("nccl.plugin_abi", Ok(_)) => format!("v{value}"),
        ("limit.memlock" | "shm.size", Ok(size)) => text::bytes(size),
        _ if value.is_empty() => "\"\"".into(),
        _ => text::printable(value).into_owned(),
    }
}

impl<'a> Side<'a> {
    pub fn of_host(node: &'a JudgedNode) -> Self {
        Self {
            facts: &node.facts,
            verdicts: &node.verdicts,
            expected: &node.expected,
        }
    }

    pub fn of_workload(workload: &'a JudgedWorkload) -> Self {
        Self {
            facts: &workload.facts,
            verdicts: &workload.verdicts,
            expected: &workload.expected,
        }
    }

    pub fn entry(&self, key: &str, is_reading: bool) -> Entry {
        let fact = self.facts.get(key);
        let (text, mark) = match fact {
            Fact::Present {
                value, predicted, ..
            } => (
                format!(
                    "{}{}",
                    if *predicted { "~" } else { "" },
                    display(key, value)
                ),
                Mark::Fine,
            ),
            Fact::Absent { .. } => ("none".into(), Mark::Absent),
            Fact::Unknown {
                last: Some(last), ..
            } => (display(key, &last.value), Mark::Stale),
            Fact::Unknown { .. } if is_reading => (String::new(), Mark::Reading),
            Fact::Unknown { .. } => ("unknown".into(), Mark::Unknown),
        };
        let also = (key == "nccl.plugin_abi")
            .then(|| self.verdicts.get("nccl.plugin_abis"))
            .flatten();
        Entry {
            text,
            mark: self
                .verdicts
                .get(key)
                .max(also)
                .map_or(mark, |cell| mark_of(*cell).unwrap_or(mark)),
        }
    }

    fn settings(&self, is_reading: bool) -> Entry {
        let judged = self
            .verdicts
            .iter()
            .filter_map(|(key, cell)| Some((key.strip_prefix("env.")?, *cell)));
        let (missing, differing): (Vec<_>, Vec<_>) =
            judged.partition(|(_, cell)| *cell == Verdict::Missing);
        let mark = differing
            .iter()
            .filter_map(|(_, cell)| mark_of(*cell))
            .max();
        match (&differing[..], mark) {
            ([(name, _)], Some(mark)) => Entry {
                text: text::printable(name.trim_start_matches("NCCL_")).into_owned(),
                mark,
            },
            (_, Some(mark)) => Entry {
                text: format!("{} differ", differing.len()),
                mark,
            },
            _ if missing.is_empty() && self.facts.get("collected.env").is_known() => Entry {
                text: "ok".into(),
                mark: Mark::Fine,
            },
            _ if is_reading => Entry {
                text: String::new(),
                mark: Mark::Reading,
            },
            _ => Entry {
                text: "unknown".into(),
                mark: Mark::Unknown,
            },
        }
    }
}

fn mark_of(cell: Verdict) -> Option<Mark> {
    match cell {
        Verdict::Info => Some(Mark::Info),
        Verdict::Missing => None,
        Verdict::Warning => Some(Mark::Warning),
        Verdict::Error => Some(Mark::Error),
    }
}

impl Column {
    /// With several workloads, the cell shows those that are worst off.
    pub fn entry(&self, node: &JudgedNode) -> Entry {
        let entry = |side: Side| {
            if self.key == SETTINGS {
                side.settings(node.reading)
            } else {
                side.entry(&self.key, node.reading)
            }
        };
        let mut entries: Vec<Entry> = sides(node, self.scope).map(entry).collect();
        if entries.len() < 2 {
            return entries.pop().unwrap_or_else(|| Entry {
                text: "-".into(),
                mark: Mark::NotApplicable,
            });
        }
        let mark = entries
            .iter()
            .map(|entry| entry.mark)
            .max()
            .unwrap_or_default();
        let texts: BTreeSet<&str> = entries
            .iter()
            .filter(|entry| entry.mark == mark)
            .map(|entry| entry.text.as_str())
            .collect();
        Entry {
            text: Vec::from_iter(texts).join(","),
            mark,
        }
    }

    /// What the golden asks of the first node that it asks anything of.
    pub fn expected(&self, nodes: &[&JudgedNode]) -> String {
        let mut all = nodes
            .iter()
            .flat_map(|node| sides(node, self.scope))
            .map(|side| side.expected);
        if self.key == SETTINGS {
            let count = all
                .map(|expected| {
                    expected
                        .keys()
                        .filter(|key| key.starts_with("env."))
                        .count()
                })
                .find(|count| *count > 0);
            return count
                .map(|count| format!("{count} set"))
                .unwrap_or_default();
        }
        all.find_map(|expected| expected.get(self.key.as_str()))
            .map(|text| display(&self.key, text))
            .unwrap_or_default()
    }
}
