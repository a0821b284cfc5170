//! The lab as it starts. These need only the lab's base fleet.

use crate::stage::{GOLDEN, kubeconfig, llama_on, logins, sh, state_file};
use crate::support::{assert_has, audit, fact, list, run, text};

const MEGA: &str = "mega-0:ok mega-1:ok mega-2:drift mega-3:drift mega-4:unknown";
const MEGA_3: &str = "env.NCCL_PROTO nccl-plugin-abi nccl.plugin_abi nccl.version";

in_lab! {
    fn the_golden_blames_mega_2_and_mega_3_and_markdown_agrees() {
        let report = audit(&format!("a3-megagpu-8g {GOLDEN}"));
        assert_eq!((report.statuses().as_str(), &report.0["exit_code"]), (MEGA, &1.into()));
        assert_eq!([report.blames("mega-2"), report.blames("mega-3")], ["driver.version os.build", MEGA_3]);
        assert_has(&report.trouble("mega-4"), &["no route to host", "NotReady"]);
        assert_eq!(fact(report.workload("mega-3"), "nccl.version"), "2.21.5");
        assert_eq!(sh(&format!("kubectl -n research logs {} -c trainer", llama_on("mega-3"))), "ncclGetVersion=22105");

        let markdown = run(&format!("a3-megagpu-8g --once {GOLDEN}")).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_has(&markdown, &["| mega-[0-1] | ok |", "| mega-2 | drift |", "| mega-3 | drift |", "| mega-4 | unknown |"]);
        assert!(list(&report.0["findings"]).filter(|finding| finding["severity"] == "error").all(|finding| markdown.contains(text(&finding["message"]))));
    }

    fn with_no_type_and_an_empty_golden_the_rules_find_each_fault_and_nothing_else() {
        let report = audit("--golden tests/lab/cases/empty.toml");
        assert_eq!(report.statuses(), format!("{MEGA} tpu-0:drift tpu-1:drift ultra-0:drift"));
        assert_eq!(report.blames("ultra-0"), "driver-library-mismatch memlock-low nccl-env-typo rdma-port-down");
        assert_eq!([report.blames("mega-3"), report.blames("tpu-0"), report.blames("tpu-1")], [MEGA_3, "python.libtpu", "jax-libtpu-mismatch python.libtpu"]);
        let on_ultra: Vec<_> = list(&report.node("ultra-0")["workloads"]).map(|workload| (text(&workload["name"]), fact(workload, "nccl.version"))).collect();
        assert_eq!(on_ultra, [("embedder", "2.26.2".into()), ("notebook", "2.26.2".into())]);
        let hosts = audit("--orchestrator hosts -w hpc-0,hpc-2");
        assert_eq!((hosts.statuses().as_str(), hosts.blames("hpc-2").as_str()), ("hpc-0:ok hpc-2:drift", "fabric-manager-mismatch"));
    }

    fn every_command_that_a_finding_offers_shows_what_was_found() {
        let report = audit(&format!("-w mega-[0-3],ultra-0,tpu-1 {GOLDEN}"));
        for finding in list(&report.0["findings"]).filter(|finding| finding["severity"] != "info" && finding["groups"][0]["value"].is_string()) {
            let found = text(&finding["groups"][0]["value"]).split([',', '/']).next().unwrap();
            assert_has(&sh(text(&finding["verify"])), &[found]);
        }
    }

    fn a_tenant_by_exec_and_a_viewer_by_ssh_each_find_mega_3() {
        let tenant = audit(&format!("a3-megagpu-8g {GOLDEN} --kubeconfig {}.tenant -n research --via exec", kubeconfig()));
        assert_eq!((tenant.blames("mega-3").as_str(), tenant.blames("mega-2").as_str()), (MEGA_3, "driver.version"));
        assert_has(&tenant.trouble("mega-0"), &["os.build: it cannot be seen from inside a container"]);
        let viewer = audit(&format!("a3-megagpu-8g {GOLDEN} --kubeconfig {}.viewer", kubeconfig()));
        assert_eq!((viewer.statuses().as_str(), viewer.blames("mega-3").as_str()), (MEGA, MEGA_3));
        assert_eq!(list(&viewer.0["degraded"]).filter(|note| text(note).contains("pods/exec") && text(note).contains("reference rbac-exec")).count(), 1);
        run(&format!("--kubeconfig {}.tenant", kubeconfig())).assert_refused(&["user \"tenant\" lacks \"list nodes\"", "--namespace", "reference rbac-reader"]);
    }

    fn with_neither_route_nothing_is_green() {
        let report = audit(&format!("{GOLDEN} --kubeconfig {}.viewer --ssh-user nobody-here", kubeconfig()));
        assert!(list(&report.0["nodes"]).all(|node| node["status"] == "unknown"));
        assert_eq!((&report.0["exit_code"], list(&report.0["degraded"]).count()), (&3.into(), 2));
    }

    fn both_routes_and_both_of_their_shells_give_the_same_facts() {
        let (by_ssh, by_exec) = (audit("-w mega-[0-3],tpu-0 --via ssh --skip-diff"), audit("-w mega-[0-3],tpu-0 --via exec --skip-diff"));
        for name in ["mega-0", "mega-3", "tpu-0"] {
            for (outside, inside) in [(by_ssh.node(name), by_exec.node(name)), (by_ssh.workload(name), by_exec.workload(name))] {
                let known = inside["facts"].as_object().unwrap().iter().filter(|(key, fact)| fact["state"] != "unknown" && !outside["facts"][key].is_null());
                assert!(known.clone().count() > 20);
                known.for_each(|(key, _)| assert_eq!(fact(outside, key), fact(inside, key), "{name} {key}"));
            }
        }
    }

    fn each_exit_code_and_a_wrong_type() {
        let code = |arguments: &str| run(&format!("{GOLDEN} {arguments}")).code;
        assert_eq!([code("-w mega-[0-1]"), code("-w mega-2"), code("-w mega-4"), code("--job queued")], [0, 1, 3, 1]);
        run("a3-giga").assert_refused(&["a3-megagpu-8g (5 nodes), a3-ultragpu-8g (1 node), ct5p-hightpu-4t (2 nodes)"]);
        assert_eq!(audit("-l topology.kubernetes.io/zone=us-central1-b --skip-diff").statuses(), "mega-1:unjudged");
    }

    fn it_leaks_no_secret_writes_nothing_and_logs_in_once() {
        let nodes = ["mega-0", "mega-3", "ultra-0", "tpu-0"];
        let (logins_before, audited) = (nodes.map(logins), state_file("audit.log").len());
        let run = run(&format!("--json -vv {GOLDEN}"));
        assert_eq!(nodes.map(logins), logins_before.map(|count| count + 1));
        assert!(!run.stdout.contains("hf_labSecret") && !run.stderr.contains("hf_labSecret") && run.stderr.contains("mega-3"));
        let requests: Vec<serde_json::Value> = state_file("audit.log")[audited..].lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let ours: Vec<_> = requests.iter().filter(|request| !text(&request["userAgent"]).starts_with("kube") || text(&request["userAgent"]).starts_with("kube-rs")).collect();
        assert!(ours.iter().any(|request| request["objectRef"]["subresource"] == "exec"));
        for request in ours {
            let (verb, resource) = (text(&request["verb"]), text(&request["objectRef"]["resource"]));
            assert!(matches!(verb, "get" | "list" | "watch") || resource.ends_with("accessreviews"), "{request}");
            assert!(resource != "nodes" || verb == "list", "{request}");
        }
    }

    fn on_a_plain_host_a_captured_golden_is_no_pass_until_the_host_is_given_its_type() {
        let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
        std::fs::write(&file, "machine_type = 'a3-megagpu-8g'\nhost.driver.version = '570.124.06'").unwrap();
        let gate = |flags: &str| run(&format!("--once --orchestrator hosts --golden {} {flags}", file.path().display()));
        let unfit = gate("-w mega-2");
        assert_eq!(unfit.code, 3);
        assert_has(&unfit.stdout, &["fits any node", "--machine-type"]);
        assert_eq!(gate("-w mega-2 --machine-type a3-megagpu-8g").code, 1);
        assert_eq!(gate("-w mega-0 --machine-type a3-megagpu-8g").code, 0);
    }

    fn a_captured_golden_spares_the_twin_and_blames_the_others() {
        let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
        std::fs::write(&file, run("golden capture mega-0").stdout).unwrap();
        let report = audit(&format!("a3-megagpu-8g --golden {}", file.path().display()));
        // The lab's job lacks Google's profile on every node, which the shipped golden under this one still asks for.
        let own = list(&report.0["causes"]).filter(|cause| cause["kind"] != "shared");
        let blamed: std::collections::BTreeSet<&str> = own.flat_map(|cause| list(&cause["nodes"])).map(text).collect();
        assert_eq!(Vec::from_iter(blamed), ["mega-2", "mega-3"]);
    }

    fn configcheck_prints_the_original_s_table_and_exits_0_on_drift() {
        let check = |arguments: &str| run(&format!("-o gke configcheck A3-MEGAGPU-8G -n mega-[0-3] --async --golden tests/lab/qualified_versions.json {arguments}"));
        let table = check("");
        assert_eq!((table.code, check("--fail-on error").code), (0, 1));
        assert_has(&table.stdout, &["|   | Node Name | Workload Container | cosVersion", "12.8 (No Diff!)", "(Current) 12.4 -> (Golden) 12.8", "Error Fetching Dependency", "NCCL_PROTO: Simple -> Simple,LL128"]);
        let bare: serde_json::Value = serde_json::from_str(&check("--nodiff --output_format json").stdout).unwrap();
        assert_eq!([&bare["Node Name"]["0"], &bare["ncclPluginVersion"]["3"], &bare["Workload Container"]["2"]], ["mega-0", "ncclNetPlugin_v10", "trainer"]);
        assert_has(text(&bare["ncclConfigs"]["1"]), &["NCCL_SOCKET_IFNAME==eth0"]);
    }
}
