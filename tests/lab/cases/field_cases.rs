//! Failures from public reports, staged on real processes. Each test first sees its healthy twin stay silent.

use serde_json::json;

use crate::stage::{
    BOXES, GKE, GOLDEN, Mend, TRIAL, edit, everywhere, fault, job, on, pod_spec, start_pod, train,
    trial_namespace,
};
use crate::support::{Report, assert_has, audit, fact, text};

const LIB: &str = "/usr/lib/x86_64-linux-gnu";
const VENV: &str = "LD_LIBRARY_PATH=/opt/venv/lib/python3.11/site-packages/nvidia/nccl/lib";

/// The blame of each plain host.
fn blames() -> [String; 3] {
    let report = audit(BOXES);
    assert!(
        !report.statuses().contains("unknown"),
        "{}",
        report.trouble("box-0")
    );
    ["box-0", "box-1", "box-2"].map(|name| report.blames(name))
}

fn stand_in(node: &str, path: &str, marks: &str) -> Mend {
    edit(
        node,
        path,
        &format!(
            "mkdir -p ${{f%/*}}; echo 'const char marks[] = \"{marks}\";' | gcc -xc - -shared -fPIC -o $f"
        ),
    )
}

fn trial() -> Report {
    audit(TRIAL)
}

in_lab! {
    fn a_launcher_s_ranks_are_one_workload_and_one_odd_rank_among_them_is_found() {
        let healthy = job("", [""; 3]);
        let report = audit(BOXES);
        assert_eq!(report.statuses(), "box-0:ok box-1:ok box-2:ok");
        let workload = report.workload("box-1");
        assert_eq!((&workload["rank"], fact(workload, "devices.held"), fact(workload, "env.NCCL_CROSS_NIC")), (&2.into(), "2".into(), "0".into()));
        assert!(report.node("box-1")["workloads"][1].is_null());
        drop(healthy);
        let _job = job("", ["", "TRAIN_ODD=NCCL_IB_DISABLE=1", ""]);
        assert_eq!(blames(), ["", "env.NCCL_IB_DISABLE nccl-slow-transport", ""]);
    }

    fn one_rank_in_a_virtualenv_loads_another_nccl() {
        let _job = job("", ["", "", &format!("{VENV} NCCL_VERSION=9.9.9")]);
        let report = audit(BOXES);
        let keys = ["nccl.version", "python.torch", "python.nvidia-nccl-cu12"];
        assert_eq!(keys.map(|key| fact(report.workload("box-2"), key)), ["2.21.5", "2.5.1+cu124", "2.21.5"]);
        assert_has(&report.blames("box-2"), &["nccl.version"]);
        assert_has(text(&report.findings("nccl-shadowed").next().unwrap()["message"]), &["/opt/venv", &format!("2.26.2 at {LIB}")]);
        assert_eq!(report.blames("box-0"), "");
    }

    fn the_plugin_abis_of_an_nccl_whose_strings_lie_past_3_mib_are_read() {
        let latest = "LD_LIBRARY_PATH=/opt/software/nccl-2.32.7/nvidia/nccl/lib";
        let _process = train("box-0", "", latest);
        let report = audit(BOXES);
        let workload = report.workload("box-0");
        assert_eq!(fact(workload, "nccl.version"), "2.32.7");
        assert_eq!(fact(workload, "nccl.accepted_abis"), "6,7,8,9,10,11,12");
    }

    fn an_old_nccl_with_peermem_and_without_dma_buf_is_a_warning_unless_nv_mem_is_there() {
        let _job = job("", [format!("{VENV} NCCL_DMABUF_ENABLE=0").as_str(); 3]);
        assert_eq!(blames(), ["nccl-peermem"; 3]);
        let _client = everywhere(|node| fault(node, "mount -t tmpfs tmpfs /sys/kernel/mm; mkdir -p /sys/kernel/mm/memory_peers/nv_mem; echo 1.0 >/sys/kernel/mm/memory_peers/nv_mem/version", "umount /sys/kernel/mm"));
        assert_eq!(blames(), [""; 3]);
    }

    fn a_fault_on_every_node_at_once_needs_a_rule_or_a_baseline() {
        assert_eq!(blames(), [""; 3]);
        let before = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        audit(&format!("{BOXES} --out {}", before.path().display()));
        let _upgraded = everywhere(|node| edit(node, "/etc/os-release", "sed -i s/22.04/24.04/ $f"));
        assert_eq!(blames(), [""; 3]);
        assert_eq!(audit(&format!("{BOXES} --baseline {}", before.path().display())).blames("box-2"), "os.version");
        let _unattended = everywhere(|node| fault(node, &format!("cd {LIB}; cp libnvidia-ml.so.570.124.06 libnvidia-ml.so.575.57.08; ln -sf libnvidia-ml.so.575.57.08 libnvidia-ml.so.1"), &format!("cd {LIB}; rm libnvidia-ml.so.575.57.08; ln -sf libnvidia-ml.so.570.124.06 libnvidia-ml.so.1")));
        assert_eq!(audit(BOXES).findings("driver-library-mismatch").map(|finding| &finding["nodes"]).collect::<Vec<_>>(), [&json!(["box-0", "box-1", "box-2"])]);
    }

    fn a_lost_driver_a_lost_gpu_and_a_dead_port_each_blame_their_own_node() {
        let _driver = (edit("box-0", "/sys/module/nvidia", "rm -r $f"), edit("box-0", "/proc/driver/nvidia", "rm -r $f"), edit("box-0", "/sys/module/nvidia_peermem", "rm -r $f"));
        let _gpu = edit("box-1", "/proc/driver/nvidia/gpus/0000:07:00.0", "rm -r $f");
        let _port = edit("box-2", "/sys/class/infiniband/mlx5_3/ports/1/state", "echo '2: INIT' >$f");
        assert_eq!(blames(), ["driver-missing", "gpu-count", "rdma-port-down"]);
    }

    fn a_node_without_an_accelerator_is_unknown() {
        let report = audit("--orchestrator hosts -w jump");
        assert_eq!((report.statuses().as_str(), &report.0["exit_code"]), ("jump:unknown", &3.into()));
    }

    fn an_efa_job_needs_a_plugin_that_its_nccl_accepts() {
        let _efa = everywhere(|node| edit(node, "/sys/bus/pci/devices/0000:20:00.0", "mkdir $f; echo 0x1d0f >$f/vendor; echo 0xefa1 >$f/device; echo 0x020000 >$f/class"));
        let with_plugin = |marks: &str| {
            let _plugin = everywhere(|node| stand_in(node, "/opt/amazon/ofi-nccl/lib/libnccl-net.so", marks));
            let _job = job("", ["LD_LIBRARY_PATH=/opt/amazon/ofi-nccl/lib"; 3]);
            blames()
        };
        assert_eq!(with_plugin("ncclNetPlugin_v4 ncclNetPlugin_v9"), [""; 3]);
        assert_eq!(with_plugin("ncclNetPlugin_v4"), ["nccl-plugin-abi"; 3]);
        let _job = job("", [""; 3]);
        assert_eq!(blames(), ["nccl-plugin-missing"; 3]);
    }

    fn an_efa_job_needs_aws_s_plugin_loaded_in_every_rank() {
        let _efa = everywhere(|node| edit(node, "/sys/bus/pci/devices/0000:20:00.0", "mkdir $f; echo 0x1d0f >$f/vendor; echo 0xefa1 >$f/device; echo 0x020000 >$f/class"));
        let path = "/opt/net/libnccl-net.so";
        let found = ["LD_LIBRARY_PATH=/opt/net"; 3];
        {
            let _plugin = everywhere(|node| stand_in(node, path, "ncclNetPlugin_v9 IBext_v9"));
            let _job = job("", found);
            assert_eq!(blames(), ["nccl-plugin-missing"; 3]);
        }
        // A build from git states no version.
        let marks = "ncclNetPlugin_v9 aws-ofi-nccl GitHub-dev";
        let _plugins = ["box-0", "box-1"].map(|node| stand_in(node, path, marks));
        let _unloadable = edit("box-2", path, &format!("mkdir -p ${{f%/*}}; echo '{marks}' >$f"));
        let _job = job("", found);
        assert_eq!(blames(), ["", "", "nccl-plugin-not-loaded"]);
    }

    fn cuda_that_is_too_new_fails_unless_a_compat_library_is_loaded_and_an_old_one_is_stale() {
        let _libraries = ["libcudart.so.13.0.48", "libcuda.so.580.65.06", "libcuda.so.550.54.15"].map(|name| stand_in("box-0", &format!("/opt/cuda/{name}"), ""));
        let with = |libraries: &str, libcuda: &str| {
            on("box-0", &format!("ln -sf {libcuda} /opt/cuda/libcuda.so.1"));
            let _process = train("box-0", "", &format!("LD_LIBRARY_PATH=/opt/cuda LD_PRELOAD={libraries}"));
            blames()[0].clone()
        };
        assert_eq!(with("libcudart.so.13.0.48", &format!("{LIB}/libcuda.so.1")), "cuda-too-new");
        assert_eq!(with("libcudart.so.13.0.48", "libcuda.so.580.65.06"), "");
        assert_eq!(with("", "libcuda.so.550.54.15"), "cuda-compat-stale");
    }

    fn the_job_s_own_memlock_limit_and_an_empty_gid_entry_are_found() {
        let _gids = everywhere(|node| edit(node, "/sys/class/infiniband/mlx5_0/ports/1/gids", "mkdir $f; echo fe80:0000:0000:0000:0000:0000:0000:0001 >$f/0; echo 0000:0000:0000:0000:0000:0000:0000:0000 >$f/3"));
        let healthy = job("", ["NCCL_IB_GID_INDEX=0"; 3]);
        assert_eq!(blames(), [""; 3]);
        drop(healthy);
        let _job = job("ulimit -l 64; setpriv --reuid guest", ["NCCL_IB_GID_INDEX=3"; 3]);
        assert_eq!(blames(), ["memlock-low rdma-gid-invalid"; 3]);
    }

    fn a_replaced_library_keeps_its_version_and_two_wheels_are_found() {
        let _old = edit("box-0", "/opt/old", "mkdir $f; echo 'const char marks[] = \"NCCL version 2.27.5\"; int ncclGetVersion() { return 0; }' | gcc -xc - -shared -fPIC -o $f/libnccl.so.2");
        let _processes = (train("box-0", "", "LD_LIBRARY_PATH=/opt/old"), train("box-1", "", &format!("{VENV} NCCL_IB_DISABLE=1")));
        assert_eq!(blames(), [""; 3]);
        on("box-0", "cd /opt/old; echo 'NCCL version 2.28.3' >new; mv new libnccl.so.2");
        let _wheel = edit("box-1", "/opt/venv/lib/python3.11/site-packages/nvidia_nccl_cu11-2.21.5.dist-info", "mkdir $f");
        assert_eq!(blames(), ["library-replaced", "nccl-duplicate-wheels", ""]);
        assert_eq!(fact(audit(BOXES).workload("box-0"), "nccl.version"), "2.27.5");
    }

    fn a_host_whose_profile_changed_under_its_job_is_found() {
        let _profile = edit("mega-1", &format!("{GKE}/lib64/nccl-env-profile.sh"), "printf 'profile() {\\n  export NCCL_PROTO=\"Simple\" # was LL128\\n  touch /tmp/ran\\n}\\nprofile\\n' >$f");
        assert_eq!(audit(&format!("-w mega-[0-1] {GOLDEN}")).blames("mega-1"), "nccl-profile-mismatch");
        on("mega-1", "[ ! -e /tmp/ran ]");
    }

    fn a_container_with_the_default_dev_shm_or_without_its_gpus_is_blamed_alone() {
        let _namespace = trial_namespace();
        let mut spec = pod_spec("exec train");
        start_pod("single", &spec);
        assert_eq!(trial().statuses(), "mega-1:ok");
        crate::stage::sh("kubectl patch node mega-1 --subresource status -p '{\"status\": {\"capacity\": {\"nvidia.com/gpu.shared\": \"2\"}, \"allocatable\": {\"nvidia.com/gpu.shared\": \"2\"}}}'");
        spec["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu.shared": "2"}});
        spec["volumes"].as_array_mut().unwrap().push(json!({"name": "empty", "emptyDir": {}}));
        spec["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "empty", "mountPath": "/usr/local/nvidia/bin"}));
        spec["containers"][0]["command"][2] = "printf '#!/bin/sh\\necho Failed to initialize NVML: Unknown Error; exit 255\\n' >/bin/nvidia-smi; chmod +x /bin/nvidia-smi; exec train".into();
        // The kubelet admits the pod only once it has re-read its own capacity.
        crate::support::wait_until("the pod to be admitted", || {
            crate::stage::sh("kubectl -n trial delete pod double --ignore-not-found");
            crate::stage::apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "double", "namespace": "trial"}, "spec": spec}).to_string());
            !crate::stage::sh("kubectl -n trial wait --for condition=Ready pod/double --timeout 4s || true").is_empty()
        });
        crate::support::wait_until("NCCL to be loaded", || crate::stage::sh("kubectl -n trial logs double").contains("ncclGetVersion=22602"));
        let report = trial();
        assert_eq!(report.blames("mega-1"), "nvidia-smi-failed shm-small");
        assert_eq!(report.findings("nvidia-smi-failed").next().unwrap()["groups"][0]["workloads"], json!(["trial/double/work"]));
    }

    fn a_container_whose_work_has_not_started_is_predicted_by_either_route() {
        let _namespace = trial_namespace();
        start_pod("idle", &pod_spec("sleep 1000"));
        for via in ["ssh", "exec"] {
            let nccl = audit(&format!("{TRIAL} --via {via}")).workload("mega-1")["facts"]["nccl.version"].clone();
            assert_eq!((&nccl["value"], &nccl["predicted"]), (&"2.26.2".into(), &true.into()), "{via}");
        }
    }

    fn torch_xla_with_another_libtpu_is_found() {
        let _xla = ["tpu-0", "tpu-1"].map(|node| edit(node, "/opt/venv/torch_xla-2.8.0.dist-info", "mkdir $f"));
        assert_has(text(&audit("-w tpu-0").findings("jax-libtpu-mismatch").next().unwrap()["message"]), &["torch-xla 2.8.0, which pins libtpu 0.0.17"]);
    }

    fn the_gpu_operator_s_and_bottlerocket_s_layouts_are_read_without_running_their_programs() {
        let _moved = edit("box-0", &format!("{LIB}/libnvidia-ml.so.1"), "rm $f");
        let _manager = edit("box-0", "/usr/bin/nv-fabricmanager", "rm $f");
        let _operator = edit("box-0", "/run/nvidia", "d=$f/driver; mkdir -p $d/usr/lib64 $d/usr/bin $d/var/lib/dpkg; touch $d/usr/lib64/libnvidia-ml.so.570.124.06; \
            ln -s libnvidia-ml.so.570.124.06 $d/usr/lib64/libnvidia-ml.so.1; printf '#!/bin/sh\\ntouch /tmp/ran\\n' >$d/usr/bin/nv-fabricmanager; chmod +x $d/usr/bin/*; \
            printf 'Package: nvidia-fabricmanager-570\\nVersion: 570.86.15-1\\n' >$d/var/lib/dpkg/status");
        let _bottlerocket = edit("box-1", "/.bottlerocket", "mkdir -p $f/rootfs/{etc,usr/lib}; printf 'ID=bottlerocket\\nVERSION_ID=1.47.0\\n' >$f/rootfs/usr/lib/os-release; ln -s /usr/lib/os-release $f/rootfs/etc/");
        let report = audit(BOXES);
        assert_eq!(["driver.library", "fabric_manager.version"].map(|key| fact(report.node("box-0"), key)), ["570.124.06", "570.86.15"]);
        assert_eq!(fact(report.node("box-1"), "os.id"), "bottlerocket");
        on("box-0", "[ ! -e /tmp/ran ]");
    }

    fn naming_a_module_a_sysctl_or_a_distribution_in_a_golden_has_it_read() {
        let golden = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
        std::fs::write(&golden, "machine_type = 'dgxh100'\nhost.sysctl.kernel.panic = 10\nhost.module.zfs.absent = true\nworkload.python.numpy = '2.1.0'\nenv.TEAM = 'a'").unwrap();
        let _process = train("box-0", "", &format!("{VENV} TEAM=b NCCL_IB_DISABLE=1"));
        assert_eq!(audit(&format!("{BOXES} --golden {}", golden.path().display())).blames("box-0"), "env.TEAM");
    }
}
