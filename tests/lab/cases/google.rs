//! Cloud TPU's workers and IAP over real SSH. The API and gcloud are stand-ins.

use serde_json::json;

use crate::stage::{GOLDEN, afterwards, sh, state_file};
use crate::support::http::{Server, guest_attributes, tpu, tpu_page};
use crate::support::{Finish, Report, assert_has, fact, goldiff, write_program};

/// Checks its arguments, and relays a tunnel to the node's real sshd.
const GCLOUD: &str = r#"#!/bin/bash
echo "$*" >>"$HOME/calls"
case "$*" in
  'compute start-iap-tunnel '*' 22 --listen-on-stdin --project=p --zone=z-a --verbosity=warning')
    [ -z "$CLOSE" ] || { echo "ERROR: (gcloud.compute.start-iap-tunnel) Error while connecting [$CLOSE: 'closed']." >&2; exit 1; }
    exec busybox nc "$3" 22 ;;
  'compute project-info describe --project=p '*) echo '{"commonInstanceMetadata": {"items": [{"key": "enable-oslogin", "value": "TRUE"}]}}' ;;
  'compute os-login describe-profile --project=p '*) echo '{"posixAccounts": [{"username": "guest"}, {"primary": true, "username": "ops"}]}' ;;
  *) exit 2 ;;
esac
"#;

struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        write_program(&home.path().join("gcloud"), GCLOUD);
        sh(&format!(
            "mkdir {0}/.ssh; install -m 600 $(dirname $KUBECONFIG)/id {0}/.ssh/google_compute_engine",
            home.path().display()
        ));
        Self(home)
    }

    fn audit(&self, arguments: &str, variables: &[(&str, &str)]) -> Report {
        let path = format!(
            "{}:{}",
            self.0.path().display(),
            std::env::var("PATH").unwrap()
        );
        goldiff(&format!("--json --sudo --ssh-config /dev/null {arguments}"))
            .env("HOME", self.0.path())
            .env("PATH", path)
            .envs(variables.iter().copied())
            .finish()
            .report()
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

fn slice(has_guest_attributes: bool) -> Server {
    let hosts = state_file("hosts");
    let address = |name: &str| {
        hosts
            .lines()
            .find_map(|line| line.strip_suffix(name))
            .unwrap()
            .to_owned()
    };
    let (first, second) = (address(" tpu-0"), address(" tpu-1"));
    Server::start("127.0.0.1:0", move |request, _| {
        match request.contains(":getGuestAttributes") {
            true if has_guest_attributes => (200, guest_attributes(&["tpu-0", "tpu-1"])),
            true => (403, json!({})),
            false => (
                200,
                tpu_page(
                    &[tpu("slice", "READY", "HEALTHY", &[&first, &second])],
                    "",
                    &[],
                ),
            ),
        }
    })
}

in_lab! {
    fn a_slice_s_workers_are_read_over_ssh_and_are_peers() {
        let (api, _other) = (slice(false), crate::stage::edit("tpu-1", "/etc/os-release", "sed -i s/164.38/1.1/ $f"));
        let mut command = goldiff("--json --project p");
        let report = command.env_remove("KUBECONFIG").env_remove("SLURM_CONF").env("TPU_NAME", "slice").env("CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU", api.url()).env("CLOUDSDK_AUTH_ACCESS_TOKEN", "t").finish().report();
        assert_eq!(["tpu.chips", "tpu.state", "tpu.runtime"].map(|key| fact(report.node("slice-0"), key)), ["4", "READY", "v2-alpha-tpuv5"]);
        assert_eq!([report.blames("slice-0"), report.blames("slice-1")], ["os.build", "jax-libtpu-mismatch os.build"]);
    }

    fn a_tpu_s_workers_are_reached_through_iap_under_their_guest_attributes() {
        let (api, home) = (slice(true), Home::new());
        let report = home.audit("--orchestrator tpu --project p", &[("CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU", &api.url()), ("CLOUDSDK_AUTH_ACCESS_TOKEN", "t")]);
        assert_eq!(report.statuses(), "slice-0:ok slice-1:drift");
        assert_has(&home.read(".ssh/google_compute_known_hosts"), &["tpu.77-1-ab+d/f "]);
    }

    fn a_gce_node_is_reached_through_iap_as_its_os_login_user() {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "gce-0", "annotations": {"container.googleapis.com/instance_id": "123"}},
            "spec": {"providerID": "gce://p/z-a/box-0"}, "status": {"capacity": {"nvidia.com/gpu": "8"}}});
        crate::stage::apply(&node.to_string());
        let (_node, home) = (afterwards("kubectl delete node gce-0"), Home::new());
        assert_eq!(home.audit("-w gce-0", &[]).statuses(), "gce-0:ok");
        assert_has(state_file("nodes/box-0/sshd.log").lines().rfind(|line| line.contains("Accepted publickey")).unwrap(), &["for ops "]);
        assert_has(&home.read(".ssh/google_compute_known_hosts"), &["compute.123 "]);
        assert!(!home.read("calls").contains("compute ssh"));
        assert_has(&home.audit("-w gce-0 --via iap", &[("CLOSE", "4033")]).trouble("gce-0"), &["4033", "roles/iap.tunnelResourceAccessor"]);
        assert_eq!(home.audit(&format!("-w mega-0 --via iap --project p --zone z-a {GOLDEN}"), &[]).statuses(), "mega-0:ok");
    }
}
