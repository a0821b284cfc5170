//! The interfaces that goldiff works out, held against those that NVIDIA's own NCCL and a real
//! PyTorch job take.

use super::stage_on;
use crate::stage::{fault, on};
use crate::support::{audit, fact, list, wait_until};

const RELEASES: [&str; 3] = ["2.21.5", "2.26.2", "2.32.7"];

/// Each has the interfaces of a network namespace, in the order of their making, and its variables.
const CASES: &[(&str, &str)] = &[
    ("up docker0 172.17.0.1/16; up eth0 10.0.0.5/24", ""),
    ("up eth0 10.0.0.5/24; up ib0 10.1.0.5/24", ""),
    ("up eth0 10.0.0.5/24; up ib0", ""),
    ("up virbr0 192.168.122.1/24; up eth0 10.0.0.5/24", ""),
    (
        "up eth0 10.0.0.5/24; ip link set lo-eth0 down; up eth1 10.1.0.5/24",
        "",
    ),
    ("up docker0 172.17.0.1/16", "NCCL_SOCKET_FAMILY=AF_INET"),
    (
        "up eth0 10.0.0.5/32; ip route add default via 10.0.0.1 dev eth0 onlink",
        "",
    ),
    (
        "up eth10 10.0.0.5/24; up eth1 10.0.0.6/24",
        "NCCL_SOCKET_IFNAME=eth1",
    ),
    (
        "up eth10 10.0.0.5/24; up eth1 10.1.0.5/24",
        "NCCL_SOCKET_IFNAME==eth1",
    ),
    (
        "up eth0 10.0.0.5/24; up eth1 10.1.0.5/24",
        "NCCL_SOCKET_IFNAME=eth1,eth0",
    ),
    ("up eth0 10.0.0.5/24", "NCCL_SOCKET_IFNAME=^docker"),
    ("up eth0 10.0.0.5/24", "NCCL_SOCKET_IFNAME=bond0,"),
    ("up eth0; up eth1 10.1.0.5/24", "NCCL_SOCKET_IFNAME=eth"),
    (
        "up eth0; up eth1 10.1.0.5/24",
        "NCCL_SOCKET_FAMILY=AF_INET6",
    ),
    (
        "up eth0 10.0.0.5/24; up eth1 10.1.0.5/24",
        "NCCL_COMM_ID=10.1.0.1:9 NCCL_SOCKET_IFNAME=eth0",
    ),
];

/// `ncclGetUniqueId` chooses the interface, and needs no GPU.
const BOOTSTRAP: &str = r#"
echo '#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
  char id[128];
  ((int (*)(char *))dlsym(dlopen("libnccl.so.2", RTLD_NOW), "ncclGetUniqueId"))(id);
  printf("chosen by %d\n", getpid()), fflush(stdout), pause();
}' | gcc -xc - -o $state/bootstrap
up() {
  ip link add $1 type veth peer lo-$1
  ip link set lo-$1 addrgenmode none
  [ -z "${2-}" ] || ip addr add $2 dev $1
  ip link set lo-$1 up; ip link set $1 up
}
in_namespace() {
  spawn unshare -nm bash -ec "$(declare -f up); ip link set lo up; $2; mount -t sysfs sysfs /sys; sleep 1.5
    exec env LD_LIBRARY_PATH=/opt/software/nccl-$1/nvidia/nccl/lib NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=ALL $3 \
      setpriv --reuid $((++user)) $state/bootstrap"
}
user=5000
"#;

/// NCCL logs `NODE:PID:TID ... Bootstrap: Using eth0:10.0.0.5<0>`.
fn logged_interface<'a>(log: &'a str, pid: &str) -> &'a str {
    let mut own = log
        .lines()
        .filter(|line| line.contains(&format!("box-0:{pid}:")));
    let using = own.find_map(|line| {
        line.split_once("Bootstrap")?
            .1
            .split_once("Using ")?
            .1
            .split(':')
            .next()
    });
    using.unwrap_or("none")
}

in_lab! {
    fn the_bootstrap_interface_is_the_one_that_three_releases_of_nccl_take() {
        let starts = RELEASES.iter().flat_map(|release| {
            CASES.iter().map(move |(interfaces, variables)| format!("in_namespace {release} '{interfaces}' '{variables}'\n"))
        });
        let _staged = stage_on(&["box-0"], &(BOOTSTRAP.to_owned() + &starts.collect::<String>()));
        let count = RELEASES.len() * CASES.len();
        wait_until("NCCL to choose", || on("box-0", "cat /run/case/log").matches("chosen by").count() == count);

        let log = on("box-0", "cat /run/case/log");
        let report = audit("--orchestrator hosts -w box-0");
        let mut seen = std::collections::BTreeSet::new();
        assert_eq!(list(&report.node("box-0")["workloads"]).count(), count);
        for workload in list(&report.node("box-0")["workloads"]) {
            let chosen = logged_interface(&log, &workload["pid"].to_string());
            let case = ["nccl.version", "net.addresses", "env.NCCL_SOCKET_IFNAME"].map(|key| fact(workload, key));
            assert_eq!(fact(workload, "path.bootstrap"), chosen, "{case:?}");
            seen.insert(chosen);
        }
        assert_eq!(Vec::from_iter(seen), ["docker0", "eth0", "eth1", "eth10", "ib0", "lo", "none", "virbr0"]);
    }

    fn gloo_s_interface_is_the_one_that_a_real_pytorch_job_binds() {
        let program = "import os, time, ctypes, torch.distributed as dist
ctypes.CDLL('libnccl.so.2')
dist.init_process_group('gloo', store=dist.HashStore(), rank=0, world_size=1)
print('bound by', os.getpid(), flush=True); time.sleep(600)";
        let _program = fault("box-0", &format!("cat >/run/gloo.py <<'END'\n{program}\nEND"), "rm /run/gloo.py");
        let script = r#"interface eth2 10.9.0.1/24; user=5000
            run() {
              echo "$1 named" >$state/hosts$user
              echo named >$state/hostname
              spawn unshare -um sh -ec "hostname named; mount --bind $state/hosts$user /etc/hosts; touch /etc/hostname
                mount --bind $state/hostname /etc/hostname
                exec env $2 setpriv --reuid $((++user)) /opt/software/torch/bin/python /run/gloo.py"
            }
            keep /etc/hostname
            run 10.9.0.1; run 127.0.1.1; run 10.9.0.77; run 127.0.1.1 GLOO_SOCKET_IFNAME=eth0"#;
        let _staged = stage_on(&["box-0"], script);
        wait_until("Gloo to start", || on("box-0", "cat /run/case/log").matches("bound by").count() == 4);

        let report = audit("--orchestrator hosts -w box-0");
        let mut bound = Vec::new();
        for workload in list(&report.node("box-0")["workloads"]) {
            let address = on("box-0", &format!("ss -Hltnp | grep pid={}, | awk '{{ sub(/:[0-9]+$/, \"\", $4); print $4 }}'", workload["pid"]));
            let route = on("box-0", &format!("ip route show table local type local match {address} | awk '{{ print $4; exit }}'"));
            assert_eq!(fact(workload, "path.gloo"), route, "{address}");
            bound.push(format!("{route} {address}"));
        }
        bound.sort();
        assert_eq!(bound, ["eth0 10.77.0.20", "eth2 10.9.0.1", "lo 127.0.0.1", "lo 127.0.1.1"]);
    }
}
