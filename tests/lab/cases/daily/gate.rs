use super::{XID, recipe};
use crate::stage::{GOLDEN, Mend, afterwards, edit, hold_mistral, logged_on, on, sh};
use crate::support::{BINARY, PROJECT, assert_has, audit, run, wait_until};

const RESUME: &str = "for node in $(sinfo -h -N -p train -t drain,drng -o %N); do scontrol update NodeName=$node State=RESUME; done";

fn reasons() -> String {
    sh("sinfo -h -N -p train -o '%N %E'")
}

/// Installs goldiff, the shipped script and a golden on each Slurm node, and gives Slurm these settings.
fn install(settings: &str) -> Vec<Mend> {
    let golden = run("golden capture hpc-0 --orchestrator slurm --scope host").stdout;
    let mut staged = Vec::new();
    for node in ["hpc-0", "hpc-1", "hpc-2"] {
        staged.extend([
            edit(
                node,
                "/usr/local/bin/goldiff",
                &format!("ln -s {BINARY} $f"),
            ),
            edit(
                node,
                "/usr/local/sbin/slurm-check.sh",
                &format!("cp {PROJECT}/assets/slurm-check.sh $f"),
            ),
            edit(
                node,
                "/etc/goldiff",
                &format!("mkdir $f; cat >$f/dgx.toml <<'END'\n{golden}END"),
            ),
        ]);
    }
    let nodes = "for node in hpc-0 hpc-1 hpc-2; do $LAB on $node sh -c 'cat >/etc/slurm/slurm.conf' <$SLURM_CONF; done; scontrol reconfigure";
    staged.insert(
        0,
        afterwards(&format!(
            "sed -i '/^Prolog=/d; /^HealthCheck/d' $SLURM_CONF; {nodes}; {RESUME}"
        )),
    );
    sh(&format!("printf '%s\\n' {settings} >>$SLURM_CONF; {nodes}"));
    staged
}

in_lab! {
    fn drain_those_with_this_finding() {
        let _mended = afterwards(&format!("{RESUME}; kubectl uncordon mega-1"));
        let _xids = ["hpc-0", "mega-1"].map(|node| logged_on(node, XID));
        let folder = tempfile::tempdir().unwrap();
        let done = recipe("Drain those with this finding", folder.path(), &[]);
        assert_has(&done.stderr, &["not all was read", "mega-4"]);
        assert_eq!(reasons(), "hpc-0 goldiff: gpu-xid\nhpc-1 none\nhpc-2 none");
        assert_eq!(sh("kubectl get nodes --field-selector spec.unschedulable=true -o name"), "node/mega-1");
    }

    fn gate_a_driver_roll_out_while_another_fault_is_open() {
        let folder = tempfile::tempdir().unwrap();
        let roll_out = |nodes: &[&str]| -> Vec<Mend> {
            let files = nodes.iter().flat_map(|node| [(node, "/sys/module/nvidia/version"), (node, "/proc/driver/nvidia/version")]);
            files.map(|(node, path)| edit(node, path, "sed -i s/570.124.06/580.65.06/ $f")).collect()
        };
        let gate = || recipe("Gate a driver roll-out while another fault is open", folder.path(), &[("goldiff ", "GOLDIFF_ORCHESTRATOR=slurm goldiff "), ("gpu-[0-1]", "hpc-[0-1]")]);
        let _first = roll_out(&["hpc-0"]);
        let behind = gate();
        assert_eq!(behind.code, 1, "{behind:?}");
        assert_has(&behind.stdout, &["1 of 3  580.65.06", "drift on hpc-1"]);
        let _second = roll_out(&["hpc-1"]);
        let done = gate();
        assert_eq!(done.code, 0, "{done:?}");
        assert_has(&done.stdout, &["2 of 3  580.65.06", "ok, judging only driver.version"]);
        assert_eq!(audit("--orchestrator slurm").0["exit_code"], 1);
    }

    fn a_scope_keeps_its_own_faults_and_a_drain_still_names_the_jobs() {
        let hosts = audit("--orchestrator slurm --scope host");
        assert_eq!(hosts.statuses(), "hpc-0:ok hpc-1:ok hpc-2:drift");
        assert_eq!((hosts.0["causes"][0]["jobs"].as_array().unwrap().len(), hosts.workload("hpc-0").is_null()), (1, true));
        assert_eq!(audit("--orchestrator slurm --scope workload").statuses(), "hpc-0:ok hpc-1:drift hpc-2:ok");
        assert_eq!(audit(&format!("-w mega-[0-2] --scope host {GOLDEN}")).statuses(), "mega-0:ok mega-1:ok mega-2:drift");
        assert_eq!(audit(&format!("-w mega-[0-2] --only driver.version --via exec {GOLDEN}")).statuses(), "mega-0:ok mega-1:ok mega-2:drift");
    }

    fn a_label_makes_a_canary() {
        let folder = tempfile::tempdir().unwrap();
        let golden = "machine_type = 'a3-megagpu-8g'\nhost.driver.version = '570.124.06'\n[[when]]\nif = { 'label.canary' = 'yes' }\nhost.driver.version = '550.90.07'";
        std::fs::write(folder.path().join("g.toml"), golden).unwrap();
        let gate = || {
            let done = run(&format!("-w mega-[0-2] --only driver.version -o nodes --golden {}", folder.path().display()));
            format!("{} {}", done.code, done.stdout)
        };
        assert_eq!(gate(), "1 mega-2\n");
        let _label = afterwards("kubectl label node mega-2 canary-");
        sh("kubectl label node mega-2 canary=yes");
        assert_eq!(gate(), "0 ");
    }

    fn a_node_checks_itself_with_no_ssh_no_tmp_and_no_home() {
        let bare = "for folder in /tmp /dev/shm /root; do mount -t tmpfs -o ro none $folder; done; mount --bind /dev/null /usr/bin/ssh; env -i /run/goldiff --orchestrator local --scope host -o line 2>&1 || echo exit $?";
        let check = |node| {
            let _binary = edit(node, "/run/goldiff", "touch $f");
            on(node, &format!("unshare -m sh -ec 'mount --bind {BINARY} /run/goldiff; {bare}'"))
        };
        assert_eq!(check("hpc-0"), "goldiff: ok, judging only hosts, not compared with peers");
        assert_has(&check("hpc-2"), &["fabric manager", "exit 1"]);
    }

    fn the_prolog_holds_back_a_bad_node_with_its_reason_and_no_other() {
        let _mistral = hold_mistral();
        let _installed = install("Prolog=/usr/local/sbin/slurm-check.sh");
        let _cancel = afterwards("scancel --name gated; while squeue -h --name gated | grep -q .; do sleep 0.2; done");
        for node in ["hpc-0", "hpc-1", "hpc-2"] {
            on(node, "rm -f /tmp/gated");
            sh(&format!("sbatch -J gated -w {node} -D /tmp -o /dev/null --wrap 'touch /tmp/gated'"));
        }
        let has_run = |node| on(node, "ls /tmp/gated 2>/dev/null || true") == "/tmp/gated";
        wait_until("the jobs to run or be held", || has_run("hpc-0") && has_run("hpc-1") && sh("squeue -h --name gated -o %T") == "PENDING" && reasons().contains("goldiff"));
        assert!(!has_run("hpc-2"));
        assert_has(&reasons(), &["hpc-0 none\nhpc-1 none\nhpc-2 goldiff: hpc-2", "fabric manager", "570.133.20"]);
    }

    fn the_health_check_drains_a_sick_node_and_a_broken_golden_drains_none() {
        let _xid = logged_on("hpc-1", XID);
        sh("scontrol update NodeName=hpc-2 State=DRAIN Reason=repairs");
        let _installed = install("HealthCheckProgram=/usr/local/sbin/slurm-check.sh HealthCheckInterval=2");
        wait_until("the drain", || reasons().contains("Xid 79"));
        assert_has(&reasons(), &["hpc-0 none\nhpc-1 goldiff: hpc-1 (sick)", "hpc-2 repairs"]);
        on("hpc-0", "echo nonsense >>/etc/goldiff/dgx.toml; SLURMD_NODENAME=hpc-0 /usr/local/sbin/slurm-check.sh");
        assert!(reasons().starts_with("hpc-0 none"));
    }
}
