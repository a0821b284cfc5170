use std::collections::BTreeSet;

use serde_json::Value;

use super::recipe;
use crate::hung_mounts::hung_mount;
use crate::stage::{BOXES, Mend, afterwards, edit, everywhere, fault, logins, on, sh};
use crate::support::{assert_has, audit, fact, list, run, text};

fn get(arguments: &str) -> Value {
    serde_json::from_str(&run(&format!("get --json {arguments}")).stdout).unwrap()
}

/// `nodes=value` for each row.
fn folded(key: &str, flags: &str) -> String {
    let row = |answer: &Value| {
        let fact = &answer["facts"][key];
        format!(
            "{}={}",
            text(&answer["node_set"]),
            fact["value"].as_str().unwrap_or(text(&fact["state"]))
        )
    };
    list(&get(&format!("{key} {flags}"))["answers"])
        .map(row)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Shows a node another text in a file of the kernel's, which all nodes share.
fn cover(node: &str, path: &str, content: &str) -> Mend {
    fault(
        node,
        &format!("echo '{content}' >/run/cover; mount --bind /run/cover {path}"),
        &format!("umount {path}; rm /run/cover"),
    )
}

in_lab! {
    fn which_nodes_have_this_kernel() {
        let _kernel = cover("hpc-1", "/proc/sys/kernel/osrelease", "5.15.0-1055-nvidia");
        let folder = tempfile::tempdir().unwrap();
        let done = recipe("Which nodes have this kernel?", folder.path(), &[("goldiff ", "GOLDIFF_ORCHESTRATOR=slurm goldiff "), ("clush -b -w", "echo chosen")]);
        assert_eq!((done.code, &*done.stderr), (0, ""));
        assert_has(&done.stdout, &["2 of 3", "hpc-[0,2]", "1 of 3  5.15.0-1055-nvidia", "chosen hpc-1 uptime"]);
    }

    fn a_question_reads_only_its_topics_and_one_for_the_scheduler_needs_no_login() {
        let _spy = edit("mega-0", "/home/kubernetes/bin/nvidia/bin/nvidia-smi", "printf '#!/bin/sh\\ntouch /run/smi-ran\\n' >$f");
        assert_eq!(folded("os.build", "-w mega-[0-2]"), "mega-[0-1]=18613.164.38 mega-2=18613.75.102");
        assert_eq!(on("mega-0", "rm /run/smi-ran 2>/dev/null || echo never"), "never");
        folded("gpu.ecc_errors", "-w mega-0");
        on("mega-0", "rm /run/smi-ran");

        let (before, _label) = (logins("mega-1"), afterwards("kubectl label node mega-1 example.com/canary-"));
        sh("kubectl label node mega-1 example.com/canary=yes");
        assert_eq!(folded("label.example.com/canary", "-w mega-[0-4]"), "mega-[0,2-4]=absent mega-1=yes");
        assert_eq!(logins("mega-1"), before);
        assert_eq!(folded("label.dgx-h100", "--orchestrator slurm"), "hpc-[0-2]=true");
    }

    fn each_fact_asked_by_itself_is_what_a_whole_audit_reads() {
        let whole = audit("-w mega-0 --skip-diff");
        let mut asked = BTreeSet::new();
        for (scope, holder) in [("host", whole.node("mega-0")), ("workload", whole.workload("mega-0"))] {
            let present = holder["facts"].as_object().unwrap().iter().filter(|(_, fact)| fact["state"] == "present");
            // One fact of each prefix reaches every topic.
            for (key, _) in present.filter(|(key, _)| asked.insert((scope, key.split('.').next().unwrap().to_owned()))) {
                assert_eq!(folded(key, &format!("-w mega-0 --scope {scope}")), format!("mega-0={}", fact(holder, key)), "{scope} {key}");
            }
        }
        assert!(asked.len() > 20, "{asked:?}");
        assert_eq!(folded("driver.version", "-w mega-[1-2] --via exec"), "mega-2=550.90.07 mega-1=570.124.06");
    }

    fn a_team_s_own_facts_are_read_and_compared() {
        let _conf = everywhere(|node| edit(node, "/etc/site.conf", "printf abc >$f; chmod 600 $f"));
        on("box-2", "echo >>/etc/site.conf");
        let _package = edit("box-1", "/var/lib/dpkg/status", "sed -i '/^Package: jq$/,/^$/s/^Version: .*/Version: 1:0.9-1/' $f");
        let _mount = fault("box-0", "mkdir -p '/mnt/my data'; mount -t tmpfs none '/mnt/my data'", "umount '/mnt/my data'; rmdir '/mnt/my data'");
        let _boot = cover("box-0", "/proc/cmdline", "iommu=pt nvidia-drm.modeset=1 quiet url=\"https://me:hunter22@h/a b\" -- single");
        let _sysfs = edit("box-0", "/sys/class/way-out", "ln -s /etc/shadow $f");

        assert_has(&folded("package.jq", BOXES), &["box-[0,2]=1.", "box-1=1:0.9-1"]);
        assert_eq!(run(&format!("{BOXES} --where 'package.jq<1.0' -o nodes")).stdout, "box-1\n");
        assert_eq!(folded("package.no-such-package", BOXES), "box-[0-2]=absent");
        assert_eq!(get(&format!("'mount./mnt/my data' {BOXES}"))["answers"][1]["facts"]["mount./mnt/my data"]["value"], "tmpfs");
        let on_box_0 = |key| folded(key, "--orchestrator hosts -w box-0").replace("box-0=", "");
        let boot = ["cmdline.iommu", "cmdline.nvidia_drm.modeset", "cmdline.quiet", "cmdline.url", "cmdline.single"];
        assert_eq!(boot.map(on_box_0), ["pt", "1", "true", "https://***@h/a b", "absent"]);
        assert_eq!(["sysfs.module/nvidia/version", "sysfs.class/way-out"].map(on_box_0), ["570.124.06", "unknown"]);
        assert_has(&run(&format!("get file./etc/site.conf {BOXES} --ssh-user guest")).stderr, &["box-[0-2]", "--sudo"]);

        let folder = tempfile::tempdir().unwrap();
        let golden = folder.path().join("site.toml");
        std::fs::write(&golden, "machine_type = '*'\n[host]\n'package.jq' = { min = '1.0' }\n'file./etc/site.conf' = { present = true }").unwrap();
        let report = audit(&format!("{BOXES} --golden {}", golden.display()));
        assert_eq!(["box-0", "box-1", "box-2"].map(|node| report.blames(node)), ["", "package.jq", "file./etc/site.conf"]);
    }

    fn services_and_rpm_are_asked_through_stand_ins() {
        let program = |path, script: &str| edit("box-0", path, &format!("cat >$f <<'END'\n#!/bin/sh\n{script}\nEND\nchmod +x $f"));
        let _systemd = program("/usr/local/sbin/systemctl", "case $* in 'is-active up') echo active ;; is-active*) echo inactive; exit 3 ;; *off) echo LoadState=loaded ;; *) echo LoadState=not-found ;; esac");
        let _rpm = program("/usr/local/sbin/rpm", "case $4 in kernel) printf '=6.1-2\\n=6.1-10\\n' ;; locked) echo 'error: cannot open Packages database' >&2; echo package locked is not installed; exit 1 ;; *) echo package $4 is not installed; exit 1 ;; esac");
        let _no_dpkg = edit("box-0", "/var/lib/dpkg/status", ": >$f");
        let keys = ["service.up", "service.off", "service.typo", "package.kernel", "package.typo", "package.locked"];
        let values = keys.map(|key| folded(key, "--orchestrator hosts -w box-0").replace("box-0=", ""));
        assert_eq!(values, ["active", "inactive", "absent", "6.1-2,6.1-10", "absent", "unknown"]);
        assert_eq!(folded("service.up", "--orchestrator hosts -w box-1"), "box-1=unknown");
    }

    fn a_dead_mount_costs_only_the_file_that_lies_on_it() {
        let _mount = hung_mount("box-1", "/mnt/dead", "killable");
        let _link = edit("box-1", "/etc/through", "ln -s /mnt/dead/conf $f");
        let answer = get("file./mnt/dead/conf file./etc/through file./usr/bin/env mount./mnt/dead --orchestrator hosts -w box-1");
        let facts = &answer["answers"][0]["facts"];
        assert_eq!((&facts["mount./mnt/dead"]["state"], &facts["file./usr/bin/env"]["state"]), (&"present".into(), &"present".into()));
        assert_eq!(answer["unknown"][0]["reason"], "the mount /mnt/dead does not answer");
        assert_eq!(answer["unknown"][0]["facts"].as_array().unwrap().len(), 2);
    }
}
