//! The driver's daemons, and the layouts in which a driver is installed.

use crate::stage::{BOXES, Mend, edit, everywhere, fault, on};
use crate::support::{assert_has, audit, fact, wait_until};

const NVML: &str = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1";

/// A process with this name, and any flag that follows the name.
fn daemon(node: &str, command: &str) -> Mend {
    let name = command.split(' ').next().unwrap();
    let start = format!(
        "cp /bin/sleep /run/{name}; setsid bash -c \"exec -a '{command}' /run/{name} 600\" >/dev/null 2>&1 </dev/null & echo $!"
    );
    let pid = on(node, &start);
    wait_until("the daemon to start", || {
        on(node, &format!("cat /proc/{pid}/comm")).starts_with("nv")
    });
    fault(node, ":", &format!("kill -KILL {pid}; rm /run/{name}"))
}

fn nvswitch(node: &str) -> Mend {
    let files = "mkdir $f; echo 0x10de >$f/vendor; echo 0x22a3 >$f/device; echo 0x068000 >$f/class";
    edit(node, "/sys/bus/pci/devices/0000:80:00.0", files)
}

in_lab! {
    fn a_node_with_nvswitches_and_no_fabric_manager_is_named() {
        let _switches = everywhere(nvswitch);
        let _managers = ["box-0", "box-1"].map(|node| daemon(node, "nv-fabricmanager"));
        let report = audit(BOXES);
        assert_eq!((report.statuses().as_str(), report.blames("box-2").as_str()), ("box-0:ok box-1:ok box-2:drift", "fabric-manager-down"));
    }

    fn hgx_b200_is_known_to_need_a_fabric_manager_by_its_bridges() {
        let _model = edit("box-0", "/proc/driver/nvidia/gpus", "sed -i 's/H100 80GB HBM3/B200/' $f/*/information");
        let _nic = edit("box-0", "/sys/class/infiniband/mlx5_0/device", "mkdir $f; echo ConnectX-7 >$f/vpd");
        let alone = "--orchestrator hosts -w box-0";
        assert_eq!(audit(alone).statuses(), "box-0:ok");
        on("box-0", "echo SMDL=SW_MNG >>/sys/class/infiniband/mlx5_0/device/vpd");
        assert_eq!(audit(alone).blames("box-0"), "fabric-manager-down");
    }

    fn nvidia_smi_without_an_answer_is_a_hang_only_under_the_persistence_daemon() {
        let _slow = ["box-1", "box-2"].map(|node| edit(node, "/run/nvidia-smi-hangs", "touch $f"));
        let _idle = daemon("box-1", "nvidia-persistenced --no-persistence-mode");
        let _daemon = daemon("box-2", "nvidia-persistenced");
        let report = audit(BOXES);
        assert_eq!((report.statuses().as_str(), report.blames("box-2").as_str()), ("box-0:ok box-1:unknown box-2:drift", "nvidia-smi-failed"));
        assert_has(&report.trouble("box-1"), &["persistence mode"]);
    }

    fn someone_else_s_stuck_grep_is_no_hung_driver() {
        let freezer = "/sys/fs/cgroup/freezer/theirs";
        let freeze = format!("mkdir {freezer}; grep -c no-such-text /dev/urandom >/dev/null 2>&1 </dev/null & \
            until grep -qx grep /proc/$!/comm; do sleep 0.05; done; echo $! >{freezer}/tasks; echo FROZEN >{freezer}/freezer.state; \
            until grep -qx FROZEN {freezer}/freezer.state; do sleep 0.05; done; kill -KILL $!");
        let _grep = fault("box-1", &freeze, &format!("echo THAWED >{freezer}/freezer.state; until rmdir {freezer}; do sleep 0.1; done"));
        assert_eq!(audit(BOXES).statuses(), "box-0:ok box-1:ok box-2:ok");
    }

    fn debian_s_alternatives_and_a_driver_container_without_dpkg_are_ok() {
        let _debian = edit("box-0", "/usr/lib/x86_64-linux-gnu/nvidia", "mkdir -p $f/current; touch $f/current/libnvidia-ml.so.570.124.06; \
            ln -s $f/current/libnvidia-ml.so.570.124.06 $f/alternative");
        let _link = edit("box-0", NVML, "ln -sf nvidia/alternative $f");
        let _operator = edit("box-1", "/run/nvidia", "d=$f/driver/usr; mkdir -p $d/bin $d/lib64; cp /usr/bin/nvidia-smi /usr/bin/nv-fabricmanager $d/bin; \
            cp -a /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.* $d/lib64");
        let _moved = [NVML, "/usr/bin/nvidia-smi", "/usr/bin/nv-fabricmanager"].map(|path| edit("box-1", path, "rm $f"));
        let _fabric = (nvswitch("box-1"), daemon("box-1", "nv-fabricmanager"));
        for node in ["box-0", "box-1"] {
            let report = audit(&format!("--orchestrator hosts -w {node}"));
            assert_eq!(report.statuses(), format!("{node}:ok"));
            assert_eq!(["driver.library", "nvidia_smi.status"].map(|key| fact(report.node(node), key)), ["570.124.06", "ok"]);
        }
    }
}
