use proptest::prelude::*;

use super::*;
use crate::model::text::is_unprintable;
use crate::model::{Fact, Family};
use crate::testing::{load, seeded};

const HEAD: &str = "machine_type = 'test-8g'\n";

fn in_words(body: &str) -> Vec<String> {
    let goldens = load(&[("g.toml", &format!("{HEAD}{body}"))]).unwrap();
    let golden = goldens.for_type(Some("test-8g")).unwrap();
    let mut words: Vec<String> = golden
        .blocks()
        .flat_map(|block| &block.expectations)
        .map(|expectation| format!("{} {}", expectation.key, expectation.test))
        .collect();
    words.sort();
    words
}

#[test]
fn keys_and_numbers_read_the_same_with_or_without_quotes() {
    let quoted = "schema = '1'\n[host]\n'gpu.count' = '8'\n'driver.version' = { min = '570' }\n'sysctl.net.core.optmem_max' = '1'\n[workload]\n'image.digest' = 'x'\n'python.Torch_XLA' = '2'";
    let bare = "schema = 1\n[host]\ngpu.count = 8\ndriver.version.min = 570\nsysctl.net.core.optmem_max = 1\n[workload]\nimage.digest = 'x'\npython.torch-xla = 2";
    assert_eq!(
        in_words(quoted),
        [
            "driver.version >=570",
            "gpu.count 8",
            "image.digest x",
            "python.torch-xla 2",
            "sysctl.net.core.optmem_max 1"
        ]
    );
    assert_eq!(in_words(quoted), in_words(bare));
}

#[test]
fn what_is_wrong_is_refused_with_its_line_and_the_nearest_valid_form() {
    for (body, message) in [
        (
            "[host]\n'driver.verison' = '1'",
            "g.toml:3: \"driver.verison\" is no known fact; did you mean \"driver.version\"?",
        ),
        (
            "[host]\ndriver.version = { minimum = '1' }",
            "g.toml:3: \"minimum\" is no test",
        ),
        (
            "[host]\n'sysctl.a.b' = { mn = 1 }",
            "g.toml:3: \"mn\" is no test; did you mean \"min\"?",
        ),
        (
            "[workload]\nnccl.version = 2.20",
            "g.toml:3: 2.20 is a float, and 2.20 would be read as 2.2; quote it: \"2.20\"",
        ),
        ("[workload]\nnccl.version = 2.20.1", "g.toml:3: "),
        ("[workload]\ndriver.version = '1'", "move it under [host]"),
        (
            "[workload]\n'pyton.torch' = '1'",
            "did you mean \"python.torch\"?",
        ),
        (
            "[hosts]\nx = 1",
            "g.toml:2: \"hosts\" is no key; did you mean \"host\"?",
        ),
        ("schema = 2\nfuture = 1", "g.toml:2: schema 2 is newer"),
        ("extends = 'g.toml'", "g.toml:2: extends makes a loop"),
        ("extends = 'builtin'", "no golden is shipped for test-8g"),
        ("env.A = ['1', '2']", "one_of"),
        ("env.A =\u{a0}'1'", "no-break space"),
        ("env.A = { why = 'x' }", "tests nothing"),
        (
            "env.A = { absent = true, equals = '1' }",
            "exclude each other",
        ),
        ("env.A = { matches = '(' }", "not a regular expression"),
        ("env.A = { matches = 'a)|(b' }", "not a regular expression"),
        (
            "env.A = { equals = 1, severity = 'warn' }",
            "did you mean \"warning\"?",
        ),
        ("workload.shm.size = { min = '1GiB' }", "not a plain number"),
        ("host.gpu.count = { min = 8, below = 8 }", "raise below"),
        ("env.A = 1\nworkload.'env.A' = 2", "named twice"),
        ("env.'A;reboot' = 1", "not a well-formed name"),
        ("host.'sysctl...etc.shadow' = 1", "not a well-formed name"),
        ("[[when]]\nenv.A = 1", "no condition"),
        ("[ignore]\ncheck = 'x'", "double brackets"),
        (
            "[[ignore]]\ncheck = 'memlock_low'\nreason = 'x'",
            "g.toml:3: \"memlock_low\" is no check; did you mean \"memlock-low\"?",
        ),
        ("[[ignore]]\ncheck = 'memlock-low'", "no reason"),
        (
            "[[ignore]]\nfact = 'os.id'\nreason = 'x'\nuntil = '01/02/2027'",
            "no date",
        ),
    ] {
        let error = load(&[("g.toml", &format!("{HEAD}{body}"))]).unwrap_err();
        assert!(error.contains(message), "{body}: {error}");
    }
    assert!(
        load(&[
            ("a.toml", "machine_type = 'test-8g'\nenv.A = 1"),
            ("b.toml", "machine_type = 'TEST-8G'\nenv.B = 1")
        ])
        .unwrap_err()
        .contains("are both for test-8g")
    );
}

#[test]
fn each_test_passes_what_it_says_and_an_absent_fact_fails_unless_allowed() {
    for (test, passing, failing, passes_absent) in [
        ("'=eth0'", "=eth0", "eth0", false),
        ("{ one_of = [1, 'b'] }", "1", "c", false),
        (
            "{ min = '570.86.15', below = 571 }",
            "570.124.06",
            "571.0",
            false,
        ),
        ("{ min = 1024 }", "unlimited", "many", false),
        ("{ min = 200 }", "200,400", "100,400", false),
        ("{ matches = 'a|b' }", "a", "ab", false),
        ("{ equals = 52, if_present = true }", "52", "0", true),
    ] {
        let goldens = load(&[("g.toml", &format!("{HEAD}env.A = {test}"))]).unwrap();
        let test = &goldens.own[0].layers[0].blocks[0].expectations[0].test;
        let verdicts = [
            Fact::present(passing, ""),
            Fact::present(failing, ""),
            Fact::absent(""),
            Fact::unknown(""),
        ]
        .map(|fact| test.passes(&fact));
        assert_eq!(
            verdicts,
            [Some(true), Some(false), Some(passes_absent), None],
            "{test}"
        );
    }
}

#[test]
fn a_golden_replaces_the_shipped_one_unless_it_extends_it() {
    let layers = |head: &str| {
        load(&[("g.toml", head)])
            .unwrap()
            .for_type(Some("a3-megagpu-8g-x"))
            .unwrap()
            .layers
            .len()
    };
    assert_eq!(layers("machine_type = 'A3-MEGAGPU-8G'"), 1);
    assert_eq!(
        layers("machine_type = ['a3-megagpu-8g']\nextends = 'builtin'"),
        2
    );
}

#[test]
fn naming_a_member_of_an_open_family_has_it_read() {
    let plan = load(&[(
        "g.toml",
        &format!(
            "{HEAD}env.MY_FLAG = 1\nhost.module.nf-nat.present = true\n[[when]]\nif.'python.numpy' = '2'\nenv.B = 1"
        ),
    )])
    .unwrap()
    .plan();
    assert!(plan.names(Family::Variable).any(|name| name == "MY_FLAG"));
    assert_eq!(
        (
            plan.names(Family::Module).collect::<Vec<_>>(),
            plan.names(Family::Distribution).collect::<Vec<_>>()
        ),
        (vec!["nf_nat"], vec!["numpy"])
    );
}

#[test]
fn qualified_versions_gives_its_first_active_entry_with_whole_values() {
    let goldens = load(&[(
        "q.json",
        include_str!("../../tests/lab/qualified_versions.json"),
    )])
    .unwrap();
    let words: Vec<String> = goldens.own[0].layers[0].blocks[0]
        .expectations
        .iter()
        .map(|expectation| format!("{} {}", expectation.key, expectation.test))
        .collect();
    for expected in [
        "os.build 18613.164.38",
        "driver.cuda 12.8",
        "nccl.plugin_abi 8",
        "env.NCCL_SOCKET_IFNAME =eth0",
    ] {
        assert!(words.contains(&expected.into()), "{words:?}");
    }
    assert!(
        load(&[(
            "q.json",
            r#"{"version": [{"status": "ACTIVE", "cudaVersion": 12.8}]}"#
        )])
        .unwrap_err()
        .contains("quotes")
    );
    assert!(
        load(&[(
            "q.json",
            r#"{"version": [{"status": "ACTIVE", "cosVerison": "1"}]}"#
        )])
        .unwrap_err()
        .contains("cosVersion")
    );
}

#[test]
fn every_shipped_file_parses_fits_the_schema_and_gives_each_value_a_source() {
    let schema = jsonschema::validator_for(&schema::schema(&crate::judge::check_ids())).unwrap();
    let fits = |text: &str| schema.is_valid(&toml::from_str(text).unwrap());
    assert_eq!(shipped::all().len(), shipped::FILES.files().count());
    for golden in shipped::all() {
        assert!(fits(&golden.layers[0].text), "{}", golden.machine_type);
        assert!(
            golden
                .blocks()
                .flat_map(|block| &block.expectations)
                .all(|expectation| expectation
                    .source
                    .as_ref()
                    .is_some_and(|url| url.starts_with("https://")))
        );
    }
    assert!(fits(&capture::capture(
        &crate::testing::fleet(1).nodes[0],
        &std::collections::BTreeSet::new(),
        jiff::Timestamp::UNIX_EPOCH
    )));
    assert!(!fits("[host]\n'driver.verison' = '1'") && !fits("[workload]\n'nccl.version' = 2.2"));
}

#[test]
fn a_capture_leaves_out_masked_values_and_those_that_change_from_job_to_job() {
    let mut node = crate::testing::fleet(1)
        .hosts(&[("nic.mtu", "8244")])
        .nodes
        .remove(0);
    for (key, value) in [
        ("env.NCCL_ALGO", "Ring"),
        ("env.NCCL_TOPO_FILE", "https://***@host/topology.xml"),
        ("env.NCCL_COMM_ID", "10.0.0.1:1234"),
        ("env.NCCL_PROTO", "LL | Simple"),
        ("image", "trainer:7"),
    ] {
        node.workloads[0]
            .facts
            .set(key, Fact::present(value, "a test"));
    }
    let golden = capture::capture(
        &node,
        &std::collections::BTreeSet::new(),
        jiff::Timestamp::UNIX_EPOCH,
    );
    assert!(golden.contains("NCCL_ALGO = \"Ring\""), "{golden}");
    for left_out in [
        "NCCL_TOPO_FILE",
        "NCCL_COMM_ID",
        "NCCL_PROTO",
        "trainer:7",
        "nic.mtu",
    ] {
        assert!(!golden.contains(left_out), "{left_out}: {golden}");
    }
}

#[test]
fn a_capture_escapes_what_a_terminal_would_obey() {
    let node = crate::testing::fleet(1)
        .hosts(&[("os.build", "a\x1b\u{9b}\u{202e}\nb")])
        .nodes
        .remove(0);
    let golden = capture::capture(
        &node,
        &std::collections::BTreeSet::new(),
        jiff::Timestamp::UNIX_EPOCH,
    );
    assert!(
        golden.contains(r#""a\u001B\u009B\u202E\u000Ab""#),
        "{golden}"
    );
    assert!(!golden.lines().any(|line| line.contains(is_unprintable)));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_survives_capture_and_loading(value in "(?s)(.|[\"\\\\\n'#]){0,12}") {
        let node = crate::testing::fleet(1).hosts(&[("os.build", &format!("x{value}"))]).nodes.remove(0);
        let goldens = load(&[("g.toml", &capture::capture(&node, &std::collections::BTreeSet::new(), jiff::Timestamp::UNIX_EPOCH))]).unwrap();
        let golden = goldens.for_type(Some("test-8g")).unwrap();
        let build = golden.blocks().flat_map(|block| &block.expectations).find(|expectation| expectation.key.as_str() == "os.build");
        prop_assert_eq!(build.and_then(|build| build.test.only_value()), node.facts.value("os.build"));
    }

    #[test]
    fn a_damaged_golden_loads_or_names_its_line(at in 0..400usize, cut in 0..6usize, junk in "[\\[\\]{}=.,\"'a0\n é]{0,3}") {
        let mut text = include_str!("../../tests/lab/golden/a3-megagpu-8g.toml").to_owned();
        text.replace_range(at..at + cut, &junk);
        if let Err(error) = load(&[("g.toml", &text)]) {
            prop_assert!(error.strip_prefix("g.toml:").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())), "{}", error);
        }
    }
}

#[test]
fn a_json_file_that_does_not_parse_is_refused_as_json_and_toml_under_that_name_loads() {
    for text in ["", "```json\n{}\n```", "// qualified in May\n{}"] {
        let error = load(&[("q.json", text)]).unwrap_err();
        assert!(
            error.starts_with("q.json:1: it is not valid JSON"),
            "{error}"
        );
    }
    assert!(load(&[("q.json", HEAD)]).unwrap().names_type("test-8g"));
}

#[test]
fn a_fact_that_is_like_no_known_one_gets_no_suggestion() {
    for fact in ["disk./data", "pkg.openssh-server", "gpu.xid"] {
        let ignored = format!("[[ignore]]\nfact = '{fact}'\nreason = 'r'");
        for body in [format!("host.'{fact}' = '1'"), ignored] {
            let error = load(&[("g.toml", &format!("machine_type = 't'\n{body}"))]).unwrap_err();
            assert!(!error.contains("did you mean"), "{error}");
        }
    }
}

#[test]
fn ignores_that_name_millions_of_nodes_are_refused_with_their_line() {
    let entry = "[[ignore]]\nfact = 'os.id'\nreason = 'r'\nnodes = 'n[1-400]x[1-499]'\n";
    let text = format!("machine_type = 't'\n{}", entry.repeat(2000));
    let error = load(&[("g.toml", &text)]).unwrap_err();
    assert!(
        error.starts_with("g.toml:42: the [[ignore]] entries name over"),
        "{error}"
    );
}
