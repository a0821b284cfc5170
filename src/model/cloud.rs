//! What renting a node from a cloud means for its facts.

use super::catalog::host::{EFA_DEVICES, MACHINE_MODEL};
use super::catalog::{InCloud, Row};
use super::{Node, machine_type};

impl Node {
    /// Whether only the cloud that rents this node out can change the fact.
    pub fn leaves_to_its_cloud(&self, row: &Row) -> bool {
        row.in_cloud == InCloud::SetByProvider && (self.is_on_aws() || self.is_in_another_cloud())
    }

    /// Whether the fact changes on this node as pods come and go.
    pub fn varies_with_its_pods(&self, row: &Row) -> bool {
        row.in_cloud == InCloud::FollowsPodsOnAws && self.is_on_aws()
    }

    fn is_on_aws(&self) -> bool {
        // A cluster may name the type in its own way, while DMI has the instance type.
        let names = [
            self.machine_type.as_deref(),
            self.facts.value(MACHINE_MODEL),
        ];
        self.facts.value(EFA_DEVICES).is_some() || names.into_iter().flatten().any(is_ec2_type)
    }

    fn is_in_another_cloud(&self) -> bool {
        let machine_type = self.machine_type.as_deref();
        machine_type.is_some_and(machine_type::has_accelerators)
            || self.facts.value(MACHINE_MODEL) == Some("Google Compute Engine")
    }
}

/// EC2 writes a family, a dot and a size, as in `p5.48xlarge` and `g4dn.metal`.
fn is_ec2_type(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, size)| size.ends_with("large") || size.starts_with("metal"))
}
