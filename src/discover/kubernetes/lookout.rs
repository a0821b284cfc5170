//! The system containers from which an idle node's accelerators can be seen.

use k8s_openapi::api::core::v1 as core;

/// The likeliest to have the probe's tools comes first: the driver's image is a whole system, the
/// device plugin's has busybox, and DCGM's exporter is often distroless.
const KINDS: &[&str] = &["nvidia-driver", "device-plugin", "dcgm"];
const ACCELERATOR_WORDS: &[&str] = &["nvidia", "gpu", "tpu", "dcgm"];

/// The better of two lookouts sorts first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lookout {
    /// Its place in [`KINDS`].
    kind: usize,
    pub container: String,
}

impl Lookout {
    /// None if neither the container, nor its image, nor its pod is named like a lookout.
    pub fn of(container: &core::Container, pod_name: Option<&str>) -> Option<Self> {
        let names = [Some(&*container.name), container.image.as_deref(), pod_name];
        Some(Self {
            kind: names.into_iter().flatten().find_map(kind_named_by)?,
            container: container.name.clone(),
        })
    }
}

fn kind_named_by(name: &str) -> Option<usize> {
    if !ACCELERATOR_WORDS.iter().any(|word| name.contains(word)) {
        return None;
    }
    KINDS.iter().position(|kind| name.contains(kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_driver_comes_before_the_device_plugin_and_dcgm_and_no_other_pod_is_a_lookout() {
        let pods = [
            ("exporter", "nvidia-dcgm-exporter-x"),
            ("rdma", "rdma-device-plugin-x"),
            ("plugin", "nvidia-device-plugin-daemonset-x"),
            ("nvidia-driver-ctr", "x"),
        ];
        let lookouts = pods.into_iter().filter_map(|(name, pod)| {
            let container = core::Container {
                name: name.into(),
                ..core::Container::default()
            };
            Lookout::of(&container, Some(pod))
        });
        let mut lookouts: Vec<Lookout> = lookouts.collect();
        lookouts.sort();
        let names: Vec<&str> = lookouts.iter().map(|best| &*best.container).collect();
        assert_eq!(names, ["nvidia-driver-ctr", "plugin", "exporter"]);
    }
}
