//! From the lines of the kernel's log to events.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::Event;
use crate::probe::script;
use crate::probe::topics::log;

const XID: &str = "NVRM: Xid (PCI:0000:07:00): 79, GPU has fallen off the bus.";

/// The lines that the probe sends of this log.
pub fn sent(log: &str) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    writeln!(file, "{log}").unwrap();
    let mut script = tempfile::NamedTempFile::new().unwrap();
    let (functions, path) = (&*script::FUNCTIONS, file.path().display());
    writeln!(
        script,
        "{functions}\nnonce=N; print_log() {{ cat {path}; }}; read_log"
    )
    .unwrap();
    let output = Command::new("sh").arg(script.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let printed = String::from_utf8(output.stdout).unwrap();
    printed.lines().skip(2).collect::<Vec<_>>().join("\n")
}

fn events(log: &str) -> Vec<Event> {
    let now = Timestamp::from_second(10_000).unwrap();
    log::events(
        &sent(log).lines().collect::<Vec<_>>(),
        Duration::from_secs(1000),
        now,
    )
}

#[test]
fn both_raw_forms_give_the_time_and_a_burst_is_one_event() {
    let found = events(&format!(
        "<4>[  100.2] {XID}\n4,7,130000000,-;{XID}\n<4>[  900.0][ T12] {XID}"
    ));
    let found: Vec<_> = found
        .iter()
        .map(|it| (it.at.as_second(), it.lines))
        .collect();
    assert_eq!(found, [(9130, 2), (9900, 1)]);
}

#[test]
fn a_lost_gpu_s_three_lines_are_one_event() {
    let first = "NVRM: The NVIDIA GPU 0000:18:00.0";
    let last = "NVRM: fallen off the bus and is not responding to commands.";
    for log in [
        format!("<4>[5.0] {first}\n<4>[5.0] {last}"),
        format!("<4>[5.0] {first}\n      {last}"),
        format!("4,1,5000000,-;{first}\\x0aNVRM: (PCI ID: 10de:2901)\\x0a{last}"),
    ] {
        let devices: Vec<_> = events(&log).into_iter().map(|it| it.device).collect();
        assert_eq!(devices, [Some("0000:18:00.0".into())], "{log}");
    }
}

#[test]
fn neither_a_program_nor_a_name_that_a_tenant_chose_makes_an_event() {
    for log in [
        format!("<12>[5.0] {XID}"),
        format!("12,1,5000000,-;{XID}"),
        format!("<6>[5.0] audit: comm={XID}"),
        format!("<6>[5.0] a[7]: segfault at 0 ip 1 sp 2 error 4 in \n<6>[5.0] {XID}"),
        format!("<6>[5.0] traps: a[7] trap int3 ip:1 sp:2 error:0 in \n<6>[5.0] {XID}"),
        format!("<6>[5.0] a file named\n          <4>[6.0] {XID}"),
    ] {
        assert_eq!(events(&log), [], "{log}");
    }
}

#[test]
fn a_name_that_a_tenant_chose_hides_no_xid() {
    for name in ["a traps: b", "]: segfault at ", "ACCESS_REG"] {
        let log =
            format!("<4>[5.0] NVRM: Xid (PCI:0000:07:00): 48, pid=7, name={name}, a read failed");
        assert_eq!(events(&log).len(), 1, "{name}");
    }
}

#[test]
fn other_lines_stay_on_the_node() {
    for line in [
        "<14>[5.0] Lustre: Connection to db://u:hunter2@10.0.0.1 was lost",
        "<6>[5.0] app: Connection to db://u:hunter2@10.0.0.1 was lost",
        "<5>[5.0] audit: name=/home/ana/Cable error.txt",
        "<3>[5.0] Out of memory: Killed process 7 (secret) total-vm:1kB",
    ] {
        assert_eq!(sent(line), "");
    }
}

#[test]
fn a_flood_of_lesser_lines_leaves_the_grave_one() {
    for (line, count) in [
        (
            "oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/job_NUMBER,task=a",
            900,
        ),
        (
            "Lustre: fs-OSTNUMBER-osc: Connection restored to 10.0.0.9@tcp",
            900,
        ),
        (
            "NVRM: Xid (PCI:0000:07:00): 13, pid=NUMBER, name=a, Graphics SM Warp Exception",
            30_000,
        ),
    ] {
        let lesser =
            |number: u32| format!("\n<4>[2.0] {}", line.replace("NUMBER", &number.to_string()));
        let flood: String = (0..count).map(lesser).collect();
        let found = events(&format!("<4>[1.0] {XID}{flood}"));
        assert_eq!(found[0].text, XID);
        assert!((2..=256).contains(&found.len()), "{line}");
    }
}
