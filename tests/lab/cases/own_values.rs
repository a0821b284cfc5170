//! Variables that rightly differ from node to node, read from real processes.

use crate::stage::{BOXES, fault, job};
use crate::support::audit;

in_lab! {
    fn an_interface_of_another_name_is_a_warning_only_while_its_node_lacks_it() {
        let usual = "NCCL_SOCKET_IFNAME=eth0";
        let _job = job("", [usual, usual, "NCCL_SOCKET_IFNAME=own0"]);
        assert_eq!(audit(BOXES).statuses(), "box-0:ok box-1:ok box-2:drift");

        let add = "ip link add own0 type bridge; ip addr add 10.77.0.122/24 dev own0 metric 500; ip link set own0 up";
        let _interface = fault("box-2", add, "ip link del own0");
        let report = audit(BOXES);
        assert_eq!(report.statuses(), "box-0:ok box-1:ok box-2:ok", "{:#}", report.0["causes"]);
        let finding = report.findings("env.NCCL_SOCKET_IFNAME").next().unwrap();
        assert_eq!(finding["severity"], "info");
    }
}
