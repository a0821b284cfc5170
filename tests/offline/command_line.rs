use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::http::Server;
use crate::support::{BINARY, Finish, assert_has, audit, environment, goldiff, run, write_program};

#[test]
fn the_demo_needs_nothing_and_says_that_it_is_a_demo() {
    let demo = run("--demo");
    assert_eq!((demo.code, demo.stderr.as_str()), (1, ""));
    assert_has(&demo.stdout, &["This is a demo", "mega-3", "2.21.5"]);
    assert_eq!(audit("--demo").0["cluster"]["demo"], true);
}

#[test]
fn each_exit_code_has_its_case() {
    for (arguments, code) in [
        ("-w mega-[0-1]", 0),
        ("-w mega-3", 1),
        ("--golden nowhere.toml", 2),
        ("-w mega-0,mega-4", 3),
        ("-w mega-0,mega-4 --max-unknown 1", 0),
        ("--fail-on never", 0),
        ("--job queued", 1),
    ] {
        assert_eq!(
            run(&format!("--demo {arguments}")).code,
            code,
            "{arguments}"
        );
    }
}

#[test]
fn no_cluster_at_all_gives_one_message_with_the_ways_forward() {
    goldiff("--once")
        .env("PATH", "/nowhere")
        .finish()
        .assert_refused(&["no cluster was found", "--kubeconfig", "--nodes", "--demo"]);
}

#[test]
fn a_selection_that_matches_nothing_says_what_there_is() {
    run("--demo a3-mega").assert_refused(&["a3-megagpu-8g (5 nodes)", "ct5p-hightpu-4t (2 nodes)"]);
    run("--demo --job lama").assert_refused(&["research/llama"]);
    run("--demo -w nobody").assert_refused(&["mega-[0-4]"]);
    assert_eq!(
        audit("--demo A3-MEGAGPU-8G -w mega-0").statuses(),
        "mega-0:ok"
    );
    assert_eq!(audit("--demo -w mega-0,typo-1").0["exit_code"], 3);
}

#[test]
fn flags_that_cannot_work_are_refused_before_anything_is_read() {
    run("--watch").assert_refused(&["add --json"]);
    run("--orchestrator hosts").assert_refused(&["--nodes"]);
    run("--orchestrator hosts -w a --via exec").assert_refused(&["--via belongs to kubernetes"]);
    run("--orchestrator hosts --nodes=-oProxyCommand=x").assert_refused(&["is not a host name"]);
    run("--kubeconfig nowhere").assert_refused(&["cannot read the kubeconfig nowhere"]);
    assert_has(&run("--demo --out report.txt").stderr, &["end it in .md"]);
}

#[test]
fn a_host_file_reads_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("hosts");
    let wide: Vec<u8> = "\u{feff}# rack 7\r\n\"mega-0\"\r\n\r\nmega-[1-1] slots=8\r\nmega-0"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    fs::write(&file, wide).unwrap();
    assert_eq!(
        audit(&format!("--demo -w @{}", file.display())).statuses(),
        "mega-0:ok mega-1:ok"
    );
}

#[test]
fn out_writes_each_format_and_from_replays_the_same_findings() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name).display().to_string();
    let first = audit(&format!(
        "--demo --out {} --out {} --out {} --out {}",
        at("r.json"),
        at("r.md"),
        at("r.csv"),
        at("r.XML")
    ));
    for (name, start) in [
        ("r.md", "# goldiff: drift"),
        ("r.csv", "node,machine_type"),
        ("r.XML", "<?xml"),
    ] {
        assert!(
            fs::read_to_string(at(name)).unwrap().starts_with(start),
            "{name}"
        );
    }
    assert_eq!(
        audit(&format!(
            "--from {} --golden assets/demo/golden.toml",
            at("r.json")
        ))
        .0["findings"],
        first.0["findings"]
    );
    assert_has(
        &run(&format!("--from {}", at("r.json"))).stdout,
        &["pass --golden to use that again"],
    );
}

#[test]
fn a_gzip_file_that_was_appended_to_is_read_to_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r.json.gz");
    let replay = |members: &[&str]| {
        let mut file = fs::File::create(&path).unwrap();
        for member in members {
            let mut packed = GzEncoder::new(&mut file, Compression::fast());
            packed.write_all(member.as_bytes()).unwrap();
        }
        run(&format!("--from {} -o line", path.display()))
    };
    let report = run("--demo --json").stdout;
    let (start, rest) = report.split_once("\"nodes\"").unwrap();
    let whole = replay(&[&report]);
    assert_eq!(whole.code, 1);
    assert_eq!(
        replay(&["\u{feff}", start, "\"nodes\"", rest]).stdout,
        whole.stdout
    );
    replay(&[&report, &report]).assert_refused(&["several reports"]);
}

#[test]
fn a_saved_report_without_nodes_is_refused_by_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("filtered.json");
    let mut report = run("--demo --json").report().0;
    report["nodes"] = serde_json::json!([]);
    fs::write(&path, report.to_string()).unwrap();
    let from = format!("--from {} -o line", path.display());
    run(&from).assert_refused(&["filtered.json lists no node", "--json"]);
    assert_eq!(run(&format!("{from} --job research/llama")).code, 3);
}

#[test]
fn a_running_job_of_which_no_node_is_selected_is_unknown_and_one_that_waits_is_judged() {
    let gap = "this run has no node of research/llama, which is on mega-[0-3]";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r.json");
    for (arguments, code_of_replay) in [
        ("--job research/llama -w tpu-0", 3),
        ("--job research/llama ct5lp-hightpu-4t", 3),
        ("--job research/llama -w tpu-0 --scope host", 2),
        ("why research/llama -w tpu-0", 3),
    ] {
        let answer = run(&format!("{arguments} --demo --json"));
        let gaps = answer.report().0["gaps"].clone();
        assert_eq!(answer.code, 3, "{arguments}");
        assert_has(&gaps[0].to_string(), &[gap]);
        fs::write(&path, answer.stdout).unwrap();
        let replay = run(&format!("--from {} -o brief", path.display()));
        assert_eq!(replay.code, code_of_replay, "{arguments}");
        assert_has(&(replay.stdout + &replay.stderr), &[gap]);
    }
    let get = run("get nccl.version --demo --job research/llama -w tpu-0");
    assert_eq!(get.code, 3);
    assert_has(&get.stderr, &[gap]);

    let waiting = run("--demo --json --job research/queued").report().0;
    assert_eq!(waiting["gaps"], serde_json::json!([]));
    let of_hosts = run("--demo -o brief --job research/queued --scope host");
    assert_eq!(of_hosts.code, 3);
    assert_has(&of_hosts.stdout, &["no node of research/queued is known"]);
}

#[test]
fn a_job_whose_nodes_are_not_listed_is_unknown_while_any_of_its_pods_is_on_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r.json");
    let mut report = run("--demo --json --job research/llama").report().0;
    report["nodes"] = serde_json::json!([]);
    for (of_job, of_pods, code) in [
        ("starting", "running", 3),
        ("stopping", "stopping", 3),
        ("suspended", "running", 3),
        ("finished", "finished", 0),
    ] {
        report["jobs"][0]["state"] = of_job.into();
        for member in report["jobs"][0]["members"].as_array_mut().unwrap() {
            member["state"] = of_pods.into();
        }
        fs::write(&path, report.to_string()).unwrap();
        let answer = run(&format!("--from {} -o line", path.display()));
        assert_eq!(answer.code, code, "{of_job}: {}", answer.stdout);
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let mut child = goldiff("--demo --json")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(1), 0));
}

#[test]
fn a_flag_wins_over_a_variable_and_that_over_the_config_file() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config.toml");
    fs::write(
        folder.path().join("team.toml"),
        "machine_type = 'a3-megagpu-8g'\nhost.gpu.vbios = { equals = '1', severity = 'warning' }",
    )
    .unwrap();
    fs::write(
        &config,
        "golden = ['team.toml']\nfail-on = 'never'\nsudo = true\ntimeout = 5",
    )
    .unwrap();
    let code = |flag: &str, variables: &[(&str, &str)]| {
        goldiff(&format!("--demo -w mega-0 {flag}"))
            .env("GOLDIFF_CONFIG", &config)
            .envs(variables.iter().copied())
            .finish()
            .code
    };
    let warning = [("GOLDIFF_FAIL_ON", "warning")];
    assert_eq!(
        [
            code("", &[]),
            code("", &warning),
            code("--fail-on error", &warning)
        ],
        [0, 1, 0]
    );
    for (text, message) in [
        (
            "\nssh_usr = 'me'",
            "config.toml:2: \"ssh_usr\" is no setting; did you mean \"ssh_user\"?",
        ),
        ("via = 'pigeon'", "config.toml:1: that is no value for via"),
    ] {
        fs::write(&config, text).unwrap();
        goldiff("--demo")
            .env("GOLDIFF_CONFIG", &config)
            .finish()
            .assert_refused(&[message]);
    }
}

#[test]
fn goldens_are_listed_shown_checked_and_captured() {
    assert_has(
        &run("golden list").stdout,
        &[
            "a3-megagpu-8g",
            "p5.48xlarge",
            "Standard_ND96isr_H100_v5",
            "tpu7x-standard-4t",
        ],
    );
    assert_has(
        &run("golden show A4X-highgpu-4g-nolssd").stdout,
        &["GB200", "source = "],
    );
    run("golden show a3-megagpu").assert_refused(&["did you mean \"a3-megagpu-8g\"?"]);
    assert_eq!(
        run("golden check golden_configs tests/lab/qualified_versions.json").code,
        0
    );
    run("golden check Cargo.toml").assert_refused(&["Cargo.toml:"]);
    assert_has(
        &run("golden capture mega-0 --demo").stdout,
        &[
            "\"driver.version\" = \"570.124.06\"",
            "NCCL_SOCKET_IFNAME = \"=eth0\"",
        ],
    );
    run("golden capture mega-4 --demo").assert_refused(&["no route to host"]);
}

#[test]
fn a_capture_builds_on_the_shipped_golden_and_leaves_out_what_is_at_fault() {
    let faulty = run("golden capture mega-3 --demo");
    assert_has(&faulty.stderr, &["warning: mega-3 has", "left out"]);
    assert_has(&faulty.stdout, &["extends = \"builtin\""]);
    assert!(!faulty.stdout.contains("2.21.5"), "{}", faulty.stdout);
    let sound = run("golden capture mega-0 --demo").stdout;
    assert_has(&sound, &["\"driver.version\"", "2.26.2"]);
    assert!(!sound.contains("\"driver.library\" = \""), "{sound}");
}

#[test]
fn a_misspelt_job_gets_a_suggestion() {
    run("--demo --job lama").assert_refused(&["did you mean \"llama\" (research/llama)?"]);
}

#[test]
fn a_golden_s_check_names_the_waivers_that_have_expired() {
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    let waiver = |until| format!("[[ignore]]\nfact = 'os.*'\nreason = 'r'\nuntil = '{until}'\n");
    let waivers = [waiver("2020-01-31"), waiver("2999-01-01")].concat();
    fs::write(&file, format!("machine_type = '*'\n{waivers}")).unwrap();
    let checked = run(&format!("golden check {}", file.path().display()));
    assert_eq!(checked.code, 0);
    assert_has(
        &checked.stdout,
        &["2 waivers", ":2: this waiver expired on 2020-01-31"],
    );
    assert!(!checked.stdout.contains("2999"));
}

#[test]
fn the_binary_alone_prints_each_role_that_a_message_names() {
    for role in ["reader", "exec", "namespace", "debug-pod"] {
        let manifest = run(&format!("reference rbac-{role}")).stdout;
        assert_has(&manifest, &["rbac.authorization.k8s.io/v1", "verbs:"]);
    }
}

#[test]
fn it_has_completions_and_a_man_page_and_works_as_a_kubectl_plugin() {
    assert!(["bash", "zsh", "fish"].iter().all(|shell| {
        run(&format!("completions {shell}"))
            .stdout
            .contains("workload-container")
    }));
    assert_has(&run("man").stdout, &[".TH goldiff 1", "Exit codes"]);
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(BINARY, folder.path().join("kubectl-goldiff")).unwrap();
    assert_has(
        &Command::new(folder.path().join("kubectl-goldiff"))
            .arg("--help")
            .finish()
            .stdout,
        &["Usage: kubectl goldiff"],
    );
}

#[test]
fn input_past_the_limits_is_refused_within_a_cap_on_memory() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name).display().to_string();
    fs::File::create(at("huge.json"))
        .unwrap()
        .set_len(2 << 30)
        .unwrap();
    fs::write(at("deep.toml"), format!("a = {}", "[".repeat(200_000))).unwrap();
    fs::write(
        at("dotted.toml"),
        format!("host{} = 1", ".a".repeat(200_000)),
    )
    .unwrap();
    fs::write(
        at("deep.json"),
        format!(
            "{{\"schema\": 1, \"nodes\": [], \"x\": {}",
            "[".repeat(1_000_000)
        ),
    )
    .unwrap();
    for arguments in [
        format!("--from {}", at("huge.json")),
        format!("--from {}", at("deep.json")),
        format!("--demo --golden {}", at("deep.toml")),
        format!("--demo --golden {}", at("dotted.toml")),
        "--demo --golden /dev/zero".into(),
        "--demo -w @/dev/zero".into(),
        "--demo -w 'a[1-60000]b[1-60000]'".into(),
    ] {
        let capped = Command::new("sh")
            .args([
                "-c",
                &format!("ulimit -d 262144; exec {BINARY} {arguments}"),
            ])
            .env_clear()
            .envs(environment())
            .finish();
        capped.assert_refused(&[]);
    }
}

#[test]
fn twice_verbose_explains_a_read() {
    let log = run("--orchestrator local --json -vv").stderr;
    assert_has(
        &log,
        &[
            "a sweep starts",
            "running the script route=local sudo=false shell=\"new\" deadline_in=",
            " bytes=",
            "judged nodes=1",
        ],
    );
}

#[test]
fn twice_verbose_explains_a_failed_login_and_once_gives_only_the_result() {
    let folder = tempfile::tempdir().unwrap();
    let busy_ssh = "#!/bin/sh\necho 'kex_exchange_identification: closed' >&2\nexit 255\n";
    write_program(&folder.path().join("ssh"), busy_ssh);
    let log = |flag: &str| {
        goldiff(&format!("--json --orchestrator hosts -w gpu-0 {flag}"))
            .env("PATH", folder.path())
            .finish()
            .stderr
    };
    assert_has(
        &log("-vv"),
        &[
            "read{node=\"gpu-0\"}: chose a route to the host route=ssh because=",
            "trying again pause=",
            "cannot log in took=",
            "the host was not read kind=Busy",
        ],
    );
    let brief = log("-v");
    assert!(!brief.contains("trying again"), "{brief}");
    assert_has(&brief, &["gpu-0", "the server closed the connection"]);
}

fn against(server: &str, arguments: &str) -> crate::support::Run {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": server}}]});
    fs::write(folder.path().join("config"), config.to_string()).unwrap();
    run(&format!(
        "--json --via exec --kubeconfig {}/config {arguments}",
        folder.path().display()
    ))
}

/// A stand-in, since a real API server cannot be told when to shed load.
#[test]
fn an_api_server_that_answers_429_is_asked_again_page_by_page() {
    let node = |name: &str| json!({"metadata": {"name": name}, "status": {"capacity": {"nvidia.com/gpu": "8"}}});
    let server = Server::start("127.0.0.1:0", move |request, before| match request {
        _ if before < 5 => (429, "Too many requests, please try again later.".into()),
        _ if request.starts_with("GET /apis ") => (200, json!({"groups": []})),
        _ if request.contains("/nodes?") && request.contains("continue=next") => {
            (200, json!({"metadata": {}, "items": [node("b")]}))
        }
        _ if request.contains("/nodes?") => (
            200,
            json!({"metadata": {"continue": "next"}, "items": [node("a")]}),
        ),
        _ => (200, json!({"metadata": {}, "items": []})),
    });
    assert_eq!(
        against(&server.url(), "").report().statuses(),
        "a:unknown b:unknown"
    );
}

#[test]
fn an_api_server_that_is_gone_silent_or_shedding_load_gives_one_message() {
    against("http://127.0.0.1:1", "").assert_refused(&["cannot reach the API server", "--demo"]);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    against(
        &format!("http://{}", silent.local_addr().unwrap()),
        "--timeout 1",
    )
    .assert_refused(&["did not answer in 1 s"]);
    against(
        &Server::start("127.0.0.1:0", |_, _| (429, "busy".into())).url(),
        "--timeout 1",
    )
    .assert_refused(&["429"]);
}

#[test]
fn help_fits_one_screen_with_examples_and_names_every_flag_that_the_long_one_explains() {
    for command in ["", "why", "get"] {
        let short = run(&format!("{command} --help")).stdout;
        assert!(short.lines().count() <= 30, "{short}");
        assert_has(&short, &["Examples:", "goldiff help"]);
        let long = run(&format!("help {command}")).stdout;
        assert_has(&long, &["Nodes at once", "GOLDIFF_CONCURRENCY"]);
        let flags = long.split([' ', '\n']).filter(|it| it.starts_with("--"));
        for flag in flags.filter(|it| it.ends_with(char::is_alphabetic)) {
            assert!(
                short.contains(flag) || ["--help", "--version", "--since"].contains(&flag),
                "{flag}"
            );
        }
    }
}
