//! Cloud TPU's workers and IAP over real SSH. The API and gcloud are stand-ins.

use serde_json::json;

use crate::reaching::{count_ok, wide_nodes};
use crate::stage::{GOLDEN, afterwards, sh, state_file};
use crate::support::http::{Server, guest_attributes, tpu, tpu_page};
use crate::support::{Finish, Report, assert_has, fact, goldiff, write_program};

/// Checks its arguments, and relays a tunnel to the node's real sshd.
const GCLOUD: &str = r#"#!/bin/bash
echo "$*" >>"$HOME/calls"
case "$*" in
  'compute start-iap-tunnel '*' 22 --listen-on-stdin --project=p --zone=z-a --verbosity=warning')
    [ -z "$SILENT" ] || exec sleep 985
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

/// A slice of one worker, which can be reached only at its external address.
fn slice_with_external_address() -> Server {
    let hosts = state_file("hosts");
    let external = hosts.lines().find_map(|line| line.strip_suffix(" tpu-0"));
    let mut slice = tpu("slice", "READY", "HEALTHY", &["127.0.0.1"]);
    slice["networkEndpoints"][0]["accessConfig"] = json!({"externalIp": external.unwrap()});
    Server::start("127.0.0.1:0", move |request, _| {
        if request.contains(":getGuestAttributes") {
            (200, guest_attributes(&["tpu-0"]))
        } else {
            (200, tpu_page(std::slice::from_ref(&slice), "", &[]))
        }
    })
}

/// Refuses what OpenSSH before 7.6 does not know.
const OLD_SSH: &str =
    "#!/bin/sh\ncase $* in *accept-new*) exit 255 ;; esac\nexec /usr/bin/ssh \"$@\"\n";

in_lab! {
    fn a_tpu_without_iap_is_reached_as_gcloud_reaches_it_even_by_an_old_ssh() {
        let api = slice_with_external_address();
        let url = api.url();
        let variables = [("CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU", url.as_str()), ("CLOUDSDK_AUTH_ACCESS_TOKEN", "t"), ("CLOSE", "4033")];
        for (via, is_old) in [("auto", false), ("ssh", false), ("auto", true)] {
            let home = Home::new();
            if is_old {
                write_program(&home.0.path().join("ssh"), OLD_SSH);
            }
            let report = home.audit(&format!("--orchestrator tpu --project p --via {via}"), &variables);
            assert_eq!((report.statuses().as_str(), &report.0["degraded"]), ("slice-0:ok", &json!([])));
            assert_has(&home.read(".ssh/google_compute_known_hosts"), &["tpu.77-0-ab+d/f "]);
            assert!(!home.read("calls").contains("start-iap-tunnel"));
        }
        let home = Home::new();
        let refused = home.audit("--orchestrator tpu --project p --ssh-user nobody-here", &variables);
        assert_has(&refused.trouble("slice-0"), &["key refused", "gcloud compute tpus tpu-vm ssh slice --project=p --zone=z-a"]);
        assert!(!home.0.path().join("calls").exists(), "the refused key was offered through a tunnel too");
    }

    fn a_silent_iap_is_dropped_after_one_round_of_tunnels_and_plain_ssh_reads_every_node() {
        let (_nodes, home) = (wide_nodes(24, true), Home::new());
        let path = format!("{}:{}", home.0.path().display(), std::env::var("PATH").unwrap());
        let mut command = goldiff("--json -w wide-[0-23] --ssh-user root");
        let report = command.env("HOME", home.0.path()).env("PATH", path).env("SILENT", "yes").finish().report();
        assert_eq!(count_ok(&report), 24);
        assert_has(&report.0["degraded"].to_string(), &["iap: no answer in 15 s"]);
        assert_eq!(home.read("calls").matches("start-iap-tunnel").count(), 16);
    }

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
