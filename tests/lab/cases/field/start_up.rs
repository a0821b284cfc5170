//! Jobs that would not start, or fell back to sockets. Each test names the report that it rebuilds.

use super::{ALL, assert_blames, assert_silent, stage};
use crate::stage::BOXES;
use crate::support::{audit, fact};

const ETH2: &str = "interface eth2 10.9.0.1$node/24";

in_lab! {
    // NVIDIA/nccl#1634
    fn a_plugin_on_only_some_nodes_blames_the_node_without() {
        let job = "job LD_LIBRARY_PATH=$hpcx";
        assert_blames(&format!("[ $node = 2 ] || hpcx_plugin; {job}"), "box-2", "nccl.plugin_abi", "no plugin is loaded");
        assert_silent(&format!("hpcx_plugin; {job}"));
    }

    // pytorch/pytorch#15592
    fn a_host_name_that_is_loopback_is_a_fault_where_a_rank_listens_there() {
        let stock = "no_rdma; loopback_host_name";
        assert_blames(&format!("{stock}; job_with_gloo_s_listener"), ALL, "hostname-loopback", "127.0.1.1");
        assert_silent(&format!("{stock}; job_with_gloo_s_listener GLOO_SOCKET_IFNAME=eth0"));
        assert_silent(&format!("{stock}; job"));
    }

    // NVIDIA/nccl#1837, and #286 for an interface of each node's own
    fn an_interface_that_is_not_there_blames_the_nodes_that_lack_it() {
        assert_blames("job NCCL_SOCKET_IFNAME=eth2", ALL, "socket-interface", "matches no interface");
        assert_blames(&format!("[ $node = 2 ] || {ETH2}; job NCCL_SOCKET_IFNAME=eth2"), "box-2", "socket-interface", "eth2");
        assert_silent("job NCCL_SOCKET_IFNAME=eth0");
        assert_silent("job NCCL_SOCKET_IFNAME=en,eth,bond");
        assert_silent(&format!("name=eth0; [ $node != 2 ] || {{ {ETH2}; name=eth2; }}; job NCCL_SOCKET_IFNAME=$name"));
    }

    // awslabs/awsome-distributed-ai#203
    fn an_old_efa_installer_is_a_fault_under_a_new_nccl_unless_it_is_worked_around() {
        assert_blames("job_on_p5 1.28.0", ALL, "efa.version known-bad-release", "NCCL 2.19");
        assert_silent("job_on_p5 1.30.0");
        assert_silent("job_on_p5 1.28.0 FI_EFA_SET_CUDA_SYNC_MEMOPS=0");
    }

    // vllm-project/vllm#6610, and sgl-project/sglang#1427 for the library
    fn a_container_without_verbs_devices_or_their_library_is_named() {
        let host = "verbs_devices; verbs_library";
        let report = assert_blames(&format!("{host}; job_in_container nvidiactl"), ALL, "rdma-devices-missing", "verbs devices");
        assert_eq!(fact(report.workload("box-0"), "path.data"), "TCP on eth0");
        assert_blames("verbs_devices; job_in_container \"$verbs\"", ALL, "rdma-devices-missing", "no libibverbs");
        let report = assert_silent(&format!("{host}; job_in_container \"$verbs\""));
        assert_eq!(fact(report.workload("box-0"), "path.data"), "8 RDMA ports, GPUDirect");
    }

    // NVIDIA/nccl-tests#252
    fn acs_between_gpus_and_nics_is_a_fault_on_bare_metal() {
        assert_blames(r"bare_metal; pcie_switches '\035'; job", ALL, "pcie-acs", "16 PCIe switch ports");
        assert_silent(r"bare_metal; pcie_switches '\0'; job");
        assert_silent(r"virtual_machine; pcie_switches '\035'; job");
    }

    // MiaAI-Lab/GLM-5.3-Flash-EXL3-2x-DGX-Sparks#26
    fn one_gid_index_that_is_another_subnet_on_one_node_blames_that_node() {
        let ports = "if [ $node = 0 ]; then roce roce0 192.168.177.10/24 10.100.0.10/24; else roce roce0 10.100.0.1$node/24; fi";
        assert_blames(&format!("{ports}; job NCCL_IB_GID_INDEX=3"), "box-0", "rdma-gid-unroutable", "192.168.177.0/24");
        let report = assert_silent(&format!("{ports}; job NCCL_IB_GID_INDEX=$((node == 0 ? 5 : 3))"));
        assert_eq!(fact(report.workload("box-1"), "path.data"), "1 RoCE port, GID 3 (RoCE v2, IPv4), GPUDirect");
    }

    // getainode/ainode#89
    fn a_selected_port_that_leads_off_the_fabric_blames_its_node() {
        let ports = "roce roce0 10.100.0.1$node/24; roce roce1 10.$((node == 0 ? 7 : 101)).0.1$node/24";
        assert_blames(&format!("{ports}; job"), "box-0", "rdma-gid-unroutable", "roce1/1");
        assert_silent(&format!("{ports}; job NCCL_IB_HCA=roce0"));
    }

    fn a_gid_that_cannot_pass_a_router_is_a_fault_between_subnets() {
        let ports = "roce roce0 10.100.$node.5/24";
        assert_blames(&format!("{ports}; job NCCL_IB_GID_INDEX=2"), ALL, "rdma-gid-unroutable", "cannot pass a router");
        assert_silent(&format!("{ports}; job"));
    }

    // NVIDIA/nccl#676
    fn a_plugin_that_ignores_the_switch_puts_one_node_on_another_transport() {
        let blames = |settings: &str| {
            let _staged = stage(&format!("hpcx_plugin; [ $node = 2 ] || no_rdma; job LD_LIBRARY_PATH=$hpcx {settings}"));
            audit(BOXES).blames("box-2")
        };
        assert!(blames("NCCL_IB_DISABLE=1").contains("nccl-transport-mismatch"));
        assert!(!blames("NCCL_NET=Socket").contains("nccl-transport-mismatch"));
    }
}
