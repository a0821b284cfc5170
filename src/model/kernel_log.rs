//! What a line of the kernel's log means, from `data/kernel-lines.tsv` and `data/xids.tsv`. The
//! probe asks which lines are events, and the judge how grave each is.

use std::sync::LazyLock;

use regex::Regex;

use super::{Severity, table};

const LINES: &str = include_str!("data/kernel-lines.tsv");
const XIDS: &str = include_str!("data/xids.tsv");
/// Xid lines leave out the function.
const BUS: &str = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?";
/// The two other forms of a lost GPU count as this Xid.
const OFF_THE_BUS: u32 = 79;
const RECOVERY_ACTION: u32 = 154;

/// What the vendor says to do, the mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Remedy {
    None,
    RestartJob,
    ResetGpu,
    Reboot,
    Drain,
}

impl Remedy {
    fn named(name: &str) -> Self {
        match name {
            "restart" => Self::RestartJob,
            "reset" => Self::ResetGpu,
            "reboot" => Self::Reboot,
            "drain" => Self::Drain,
            _ => Self::None,
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::None => "Nothing, unless it repeats.",
            Self::RestartJob => {
                "Restart the job. If it returns on the same device, drain the node."
            }
            Self::ResetGpu => {
                "Drain the node, and reset the GPU or reboot. If it returns, have the GPU checked."
            }
            Self::Reboot => {
                "Drain the node and reboot it. If it returns, have the hardware checked."
            }
            Self::Drain => "Drain the node, and have the hardware checked.",
        }
    }

    /// By the driver's words in Xid 154 and in `nvidia-smi`. None where it asks for nothing.
    pub fn of_recovery_action(action: &str) -> Option<Self> {
        match action {
            "None" => None,
            _ if action.contains("Reboot") => Some(Self::Reboot),
            _ if action.to_lowercase().contains("reset") => Some(Self::ResetGpu),
            // These end once the job's traffic has stopped.
            _ if action.contains("P2P") || action.contains("IMEX") => Some(Self::RestartJob),
            _ => Some(Self::Drain),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meaning<'a> {
    pub kind: &'static str,
    pub rule: &'static str,
    pub device: Option<String>,
    /// Of an Xid or an SXid.
    pub number: Option<u32>,
    /// Of the process that was killed.
    pub cgroup: Option<&'a str>,
    pub words: &'static str,
    /// An extended regular expression that finds such lines.
    pub fragment: &'static str,
    /// None for a line that says that the trouble is over.
    pub severity: Option<Severity>,
    pub remedy: Remedy,
    pub is_the_program_s: bool,
    pub is_of_gpu_memory: bool,
}

impl Meaning<'_> {
    /// `Xid 79`, or else its kind.
    pub fn name(&self) -> String {
        match (self.kind, self.number) {
            ("xid", Some(number)) => format!("Xid {number}"),
            ("sxid", Some(number)) => format!("SXid {number}"),
            (kind, _) => kind.into(),
        }
    }

    /// Such a line only repeats what another has said.
    pub fn is_a_recovery_action(&self) -> bool {
        self.kind == "xid" && self.number == Some(RECOVERY_ACTION)
    }
}

/// Whether this rule judges any event of this kind. It saves the patterns' work.
pub fn may_concern(rule: &str, kind: &str) -> bool {
    static ROWS: LazyLock<Vec<Vec<&str>>> = LazyLock::new(|| table::rows(LINES).collect());
    ROWS.iter().any(|row| row[..2] == [kind, rule])
}

/// An extended regular expression for every line that may be an event.
pub fn fragments() -> String {
    let mut fragments: Vec<&str> = table::rows(LINES).map(|row| row[4]).collect();
    fragments.dedup();
    fragments.join("|")
}

/// `text` is the message alone, without its priority and its time.
pub fn meaning(text: &str) -> Option<Meaning<'_>> {
    static ROWS: LazyLock<Vec<(Regex, Vec<&str>)>> = LazyLock::new(|| {
        let compiled = |row: Vec<&'static str>| {
            let pattern = format!("^(?:{})", row[5].replace(">BUS)", &format!(">{BUS})")));
            Some((Regex::new(&pattern).ok()?, row))
        };
        table::rows(LINES).filter_map(compiled).collect()
    });
    let (found, row) = ROWS
        .iter()
        .find_map(|(pattern, row)| Some((pattern.captures(text)?, row)))?;
    let part = |name| found.name(name).map(|it| it.as_str());
    let mut meaning = Meaning {
        kind: row[0],
        rule: row[1],
        device: part("device").map(device_id),
        number: part("number").and_then(|it| it.parse().ok()),
        cgroup: part("cgroup"),
        words: row[6],
        fragment: row[4],
        severity: Severity::named(row[2]),
        remedy: Remedy::named(row[3]),
        is_the_program_s: false,
        is_of_gpu_memory: row[1] == "gpu-memory",
    };
    if row[2] == "by-number" {
        grade_xid(&mut meaning, text[found.get(0)?.end()..].trim());
    } else if meaning.kind == "xid" {
        meaning.number = Some(OFF_THE_BUS);
    }
    Some(meaning)
}

/// A bus address as sysfs writes it. Any other name stays as it is.
fn device_id(written: &str) -> String {
    let parts: Vec<&str> = written.split(':').collect();
    match (&parts[..], u32::from_str_radix(parts[0], 16)) {
        ([_, bus, slot], Ok(domain)) if bus.len() == 2 => {
            let function = if slot.contains('.') { "" } else { ".0" };
            format!("{domain:04x}:{bus}:{slot}{function}").to_lowercase()
        }
        _ => written.into(),
    }
}

fn grade_xid(meaning: &mut Meaning, rest: &str) {
    let holds = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        (first.parse().ok()..=last.parse().ok()).contains(&meaning.number)
    };
    let Some(row) = table::rows(XIDS).find(|row| row[0].split(',').any(holds)) else {
        (meaning.severity, meaning.words) = (Some(Severity::Info), "NVIDIA gives no action for it");
        return;
    };
    meaning.is_the_program_s = row[1] == "program";
    meaning.is_of_gpu_memory = row[1] == "memory";
    meaning.severity = Severity::named(row[2]);
    meaning.remedy = Remedy::named(row[3]);
    meaning.words = row[4];

    // A process's name comes first and is the tenant's, so only what follows it is looked at.
    let is_fatal = rest.rfind(" Fatal ") > rest.rfind(" Nonfatal ");
    if row[0] == "144-150" && !is_fatal {
        (meaning.severity, meaning.remedy) = (Some(Severity::Info), Remedy::None);
        meaning.words = "an NVLink error that was not fatal";
    } else if meaning.number == Some(RECOVERY_ACTION) {
        let action = rest
            .rsplit('(')
            .next()
            .unwrap_or_default()
            .trim_end_matches(')');
        match Remedy::of_recovery_action(action) {
            Some(remedy) => meaning.remedy = remedy,
            None => {
                (meaning.severity, meaning.words) =
                    (None, "the driver asks for no recovery any more");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Severity::{Error, Info, Warning};

    #[test]
    #[rustfmt::skip]
    fn every_form_of_a_line_gives_its_device_number_and_weight() {
        const GPU: Option<&str> = Some("0000:9b:00.0");
        for (text, device, number, severity) in [
            ("NVRM: Xid (0000:9b:00): 14, Channel 00000001", GPU, Some(14), Some(Info)),
            ("NVRM: Xid (PCI:0000:9B:00): 63, pid=1896, Row Remapper", GPU, Some(63), Some(Info)),
            ("NVRM: Xid (PCI:0000:9b:00 GPU-I:01 GPU-CI:00): 94, pid='<unknown>', name=<unknown>, Contained", GPU, Some(94), Some(Warning)),
            ("NVRM: Xid (PCI:0000:9b:00): 13, pid=7, name=): 79, x, Graphics Exception", GPU, Some(13), Some(Info)),
            ("NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus.", GPU, Some(79), Some(Error)),
            ("NVRM: Xid (PCI:0000:9b:00): 149, pid=7, name= Fatal , NETIR  Nonfatal  XC0", GPU, Some(149), Some(Info)),
            ("NVRM: Xid (PCI:0000:9b:00): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)", GPU, Some(154), Some(Error)),
            ("NVRM: Xid (PCI:0000:9b:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", GPU, Some(154), None),
            ("pcieport 0000:9b:00.0: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Transaction Layer", GPU, None, Some(Warning)),
            ("mlx5_core 0000:9b:00.0: poll_health:819:(pid 0): device's health compromised - reached miss count", GPU, None, Some(Error)),
            ("amdgpu 0000:9b:00.0: amdgpu: 2 uncorrectable hardware errors detected in umc block", GPU, None, Some(Error)),
            ("amdgpu 0000:9b:00.0: amdgpu: {3} socket: 0, die: 0, 1 new uncorrectable hardware errors detected", GPU, None, Some(Error)),
            ("XFS (sd): [7]: segfault at 0 ip 1 sp 2 error 4 in libnccl.so Shutting down filesystem", None, None, Some(Info)),
            ("Memory failure: 0x1f2: Sending SIGBUS to python:77 due to hardware memory corruption", None, None, Some(Error)),
            ("EDAC MC1: 1 UE memory read error on DIMM_A1", None, None, Some(Error)),
            ("nfs: server 10.0.0.9 not responding, still trying", Some("10.0.0.9"), None, Some(Warning)),
            ("Lustre: fs-OST0003-osc-ffff88: Connection restored to 10.0.0.9@tcp (at 10.0.0.9@tcp)", Some("fs-OST0003-osc-ffff88"), None, None),
        ] {
            let found = meaning(text).unwrap();
            assert_eq!(
                (found.device.as_deref(), found.number, found.severity),
                (device, number, severity),
                "{text}"
            );
            assert!(Regex::new(&format!("^({})", fragments())).unwrap().is_match(text), "{text}");
        }
    }

    #[test]
    fn what_healthy_machines_log_and_what_a_tenant_names_is_no_event() {
        for text in [
            "pcieport 0000:00:01.0: PCIe Bus Error: severity=Corrected, type=Physical Layer",
            "EDAC MC0: 1 CE memory read error",
            "mlx5_core 0000:9b:00.0: mlx5_pcie_event:301:(pid 9): Detected insufficient power on the PCIe slot (27W).",
            "amdgpu 0000:9b:00.0: amdgpu: 2 correctable hardware errors detected in umc block",
            "amdgpu 0000:9b:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block",
            "Buffer I/O error on dev sr0, logical block 0",
            "nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): 20034, Data {0x50610002}",
            "EXT4-fs (loop3): Remounting filesystem read-only",
            "EDAC MC0: 1 UE invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0",
            "NEURON_HW_ERR= invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0",
            "audit: comm=\"NVRM: Xid (PCI:0000:9b:00): 79, x\"",
        ] {
            assert_eq!(meaning(text), None, "{text}");
        }
    }

    #[test]
    fn every_pattern_compiles_and_no_fragment_can_leave_its_quotes() {
        for row in table::rows(LINES) {
            assert!(Regex::new(row[5]).is_ok() && row.len() == 7, "{row:?}");
            let is_graded = Severity::named(row[2]).is_some();
            assert!(
                is_graded || ["clears", "by-number"].contains(&row[2]),
                "{row:?}"
            );
        }
        for row in table::rows(XIDS) {
            assert!(Severity::named(row[2]).is_some(), "{row:?}");
        }
        assert!(!fragments().contains('\''));
    }
}
