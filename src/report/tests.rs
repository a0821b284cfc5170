use super::fixtures::{job_on, node_with, port, rank};
use super::{Format, configcheck, json};
use crate::model::{Fact, Job, JobId, Report, Unchecked};
use crate::testing::{fleet, recording};

fn lab() -> Report {
    let mut report = recording().judged_with(
        include_str!("../../assets/demo/golden.toml")
            .split_once("8g\"\n")
            .unwrap()
            .1,
    );
    report.goldens[0].source = "golden.toml".into();
    report
}

#[test]
fn markdown_has_the_verdict_then_causes_then_folded_tables_then_what_was_not_checked() {
    let text = Format::Markdown.render(&lab());
    let parts = [
        "# goldiff: drift on ultra-0 (8 causes; 1 node incomplete)",
        "1. **ultra-0** (sick, error)",
        "7 of 8 nodes read",
        "## Info",
        "## a3-megagpu-8g",
        "| mega-[0-1] ",
        "## Not checked",
        "facts on mega-4: ssh",
    ];
    let places = parts.map(|part| {
        text.find(part)
            .unwrap_or_else(|| panic!("no {part} in {text}"))
    });
    assert!(places.is_sorted());
    assert!(
        text.lines()
            .filter(|line| line.starts_with('|'))
            .all(|row| row.matches('|').count() <= 9)
    );
}

#[test]
fn a_ticket_s_first_ten_lines_say_what_to_drain_and_whom_that_hits_and_no_line_says_a_headline_again()
 {
    let mut report = lab();
    for job in &mut report.jobs {
        job.read.user = Some(format!("@{}", job.name));
    }
    let text = Format::Markdown.render(&report);
    let start = text.lines().take(10).collect::<Vec<_>>().join("\n");
    for part in [
        "mlx5_5/1 is down",
        "`kubectl cordon ultra-0`",
        "serving/notebook of `@notebook`",
    ] {
        assert!(start.contains(part), "{start}");
    }
    assert_eq!(text.matches("mlx5_5/1 is down").count(), 1);
    for finding in &report.findings {
        assert!(text.contains(&finding.id), "{}", finding.id);
    }
}

#[test]
fn the_title_does_not_call_a_run_that_passes_drift() {
    let mut report = lab();
    report.exit_code = 0;
    assert!(
        Format::Markdown
            .render(&report)
            .starts_with("# goldiff: passes --fail-on, despite")
    );
}

/// Each node has a type, a job and long values of its own.
fn sprawling(size: u32) -> Report {
    let long = "&a <b ".repeat(400);
    let mut fleet = fleet(size);
    let template = fleet.jobs.remove(0);
    for (index, node) in fleet.nodes.iter_mut().enumerate() {
        let id = JobId::stored(format!("ns/job-{index}"));
        node.machine_type = Some(format!("type-{}", index / 3));
        node.workloads[0].job = Some(id.clone());
        crate::testing::set(&mut node.facts, &[("os.build", &format!("{index}{long}"))]);
        crate::testing::set(
            &mut node.workloads[0].facts,
            &[("env.NCCL_IB_TIMEOUTT", "1")],
        );
        fleet.jobs.push(Job {
            id,
            ..template.clone()
        });
        fleet.gaps.push(format!("{index}{long}"));
    }
    fleet.judged()
}

#[test]
fn a_ticket_has_a_bound_and_says_what_it_left_out_and_all_has_the_rest() {
    let report = sprawling(300);
    let ticket = Format::Markdown.render(&report);
    assert!(
        (45_000..=60_000).contains(&ticket.len()),
        "{}",
        ticket.len()
    );
    for noun in ["causes", "machine types", "jobs", "lines"] {
        assert!(
            ticket.contains(&format!(" {noun}. `--all` has everything.")),
            "{noun}"
        );
    }
    assert!(ticket.contains("- Coverage: 300 of 300") && ticket.contains("## Not checked"));

    let whole = Format::WholeMarkdown.render(&report);
    assert!(!whole.contains("Left out") && whole.contains("ns/job-299/nccl-env-typo"));
    assert!(!Format::Markdown.render(&lab()).contains("Left out"));
}

#[test]
fn the_brief_and_the_line_stay_short_and_lead_with_the_first_cause() {
    for report in [lab(), sprawling(60), fleet(2).judged()] {
        let brief = Format::Brief.render(&report);
        let line = Format::Line.render(&report);
        assert!(brief.lines().count() <= 25 && line.lines().count() == 1 && line.len() <= 201);
    }
    assert!(Format::Brief.render(&sprawling(60)).contains("Left out: "));
    assert_eq!(
        Format::Line.render(&lab()),
        "goldiff: ultra-0 (sick): RDMA port mlx5_5/1 is down (and 7 more causes); not all was read\n"
    );
    assert_eq!(Format::Line.render(&fleet(2).judged()), "goldiff: ok\n");
    let hostile = fleet(3).host(0, &[("os.build", "\"$(x)`y` @all")]).judged();
    assert!(!Format::Line.render(&hostile).contains(['"', '$', '`']));
    assert!(Format::Brief.render(&hostile).contains("`@all`"));
}

#[test]
fn junit_gives_a_node_s_most_urgent_cause_as_its_message() {
    let text = Format::Junit.render(&lab());
    assert!(
        text.contains(r#"<failure message="mega-3 (broken): the host has no NCCL"#),
        "{text}"
    );
}

#[test]
fn junit_fails_nodes_that_drift_and_errs_on_those_that_are_unknown() {
    let text = Format::Junit.render(&lab());
    assert!(
        text.contains(r#"tests="8""#)
            && text.contains(r#"failures="5""#)
            && text.contains(r#"errors="1""#),
        "{text}"
    );
}

#[test]
fn csv_has_a_row_for_each_fact_with_its_verdict() {
    let text = Format::Csv.render(&lab());
    let rows: Vec<::csv::StringRecord> = ::csv::Reader::from_reader(text.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    let row = rows
        .iter()
        .find(|row| &row[0] == "mega-3" && !row[3].is_empty() && &row[6] == "nccl.version")
        .unwrap();
    assert_eq!(
        [&row[8], &row[9], &row[10], &row[11]],
        ["2.21.5", "2.26.2", "error", "golden peers"]
    );
}

#[test]
fn a_bad_report_is_refused_with_its_line_cause_and_remedy() {
    for (text, message) in [
        (
            "{\n\"schema\": 2, \"nodes\": {}}",
            "r.json:2: schema 2 is newer",
        ),
        ("{\"nodes\": []}", "no goldiff report"),
        (
            "{\"schema\": 1,\n\"nodes\": [",
            "r.json:2: EOF while parsing a list; it was cut short",
        ),
        ("{\"schema\": 1, \"nodes\": []}\n{}", "tail -n 1"),
        (
            r#"{"schema": 1, "nodes": [{"name": "a"}, {"name": "a"}]}"#,
            "twice",
        ),
        (
            r#"{"schema": 1, "nodes": [{"name": "a", "facts": {"os.id": {"state": "presnt"}}}]}"#,
            "expected one of `present`",
        ),
        (
            &format!("{{\"schema\": {}", "[".repeat(100_000)),
            "recursion limit",
        ),
    ] {
        let error = json::read("r.json", text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(json::read("r.json", "{\"schema\": \"1\", \"nodes\": []}").is_ok());
}

#[test]
fn configcheck_prints_the_original_s_cells() {
    let goldens = crate::testing::load(&[(
        "q.json",
        include_str!("../../tests/lab/qualified_versions.json"),
    )])
    .unwrap();
    let mut snapshot = recording().of_type("test-8g");
    snapshot.nodes.truncate(4);
    let report = snapshot.judged_by(&crate::testing::criteria(goldens));
    let table: serde_json::Value =
        serde_json::from_str(&configcheck::render(&report, Format::Json, true)).unwrap();
    assert_eq!(table["cudaVersion"]["0"], "12.8 (No Diff!)");
    assert_eq!(table["cudaVersion"]["2"], "(Current) 12.4 -> (Golden) 12.8");
    assert_eq!(
        table["ncclPluginVersion"]["3"],
        "(Current) ncclNetPlugin_v10 -> (Golden) ncclNetPlugin_v8"
    );
    assert_eq!(table["ncclVersion"]["3"], "Error Fetching Dependency");
    assert_eq!(
        table["ncclConfigs"]["3"],
        "NCCL_PROTO: Simple -> Simple,LL128"
    );
}

fn job_with_an_odd_rank_and_a_slow_port() -> Report {
    let ports = |last| {
        vec![
            port(0, Some("400")),
            port(1, Some("400")),
            port(2, Some(last)),
        ]
    };
    let odd = rank(3, &[("nccl.version", "2.21.5")]);
    job_on(vec![
        node_with(0, vec![rank(0, &[]), rank(1, &[])], ports("400")),
        node_with(1, vec![rank(2, &[]), odd], ports("100")),
        node_with(2, vec![rank(4, &[]), rank(5, &[])], ports("400")),
    ])
    .judged()
}

#[test]
fn csv_adds_a_row_only_for_a_rank_or_a_device_with_a_verdict_of_its_own() {
    let text = Format::Csv.render(&job_with_an_odd_rank_and_a_slow_port());
    let rows_about = |part: &str| -> Vec<String> {
        let rows = ::csv::Reader::from_reader(text.as_bytes())
            .into_records()
            .map(Result::unwrap);
        rows.filter(|row| &row[0] == "n1" && row[6].contains(part))
            .map(|row| [&row[5], &row[6], &row[8], &row[10]].join(";"))
            .collect()
    };
    assert_eq!(
        rows_about("nccl.version"),
        [
            ";nccl.version;2.26.2;",
            "2;nccl.version;2.21.5 | 2.26.2;error",
            "3;nccl.version;2.21.5;error"
        ]
    );
    assert_eq!(rows_about("["), [";rdma.rate[mlx5_2/1];100;warning"]);
}

#[test]
fn markdown_says_how_many_of_a_job_s_ranks_were_seen_and_how_the_job_stands() {
    let text = Format::Markdown.render(&job_with_an_odd_rank_and_a_slow_port());
    let row = text
        .lines()
        .find(|line| line.starts_with('|') && line.contains("(slurm:7)"))
        .unwrap();
    let cells: Vec<&str> = row.split('|').map(str::trim).collect();
    assert_eq!(cells[6..8], ["6", "drift"]);
}

#[test]
fn the_title_says_when_no_node_was_compared_with_another() {
    let title = |report: &Report| {
        Format::Markdown
            .render(report)
            .lines()
            .next()
            .unwrap()
            .to_owned()
    };
    let alone = crate::testing::job(1, 8).judged();
    assert_eq!(title(&alone), "# goldiff: ok, not compared with peers");
    assert!(
        Format::Json
            .render(&alone)
            .contains("\n  \"status\": \"ok\"")
    );
    assert_eq!(title(&fleet(2).judged()), "# goldiff: ok");
}

#[test]
fn an_invisible_tag_character_is_escaped_in_every_format_and_survives_json() {
    let hidden = "1\u{e0041}";
    let report = fleet(3).host(0, &[("os.build", hidden)]).judged();
    for format in [Format::Markdown, Format::Json, Format::Csv, Format::Junit] {
        assert!(!format.render(&report).contains('\u{e0041}'), "{format:?}");
    }
    let again = json::read("", &Format::Json.render(&report)).unwrap();
    assert_eq!(again.nodes[0].facts.value("os.build"), Some(hidden));
    let golden = crate::golden::capture::capture(
        &again.nodes[0],
        &std::collections::BTreeSet::new(),
        again.taken_at,
    );
    assert!(golden.contains("1\\U000E0041"));
}

#[test]
fn one_huge_value_does_not_swell_the_markdown_and_stays_whole_in_json() {
    let size = |value: &str| {
        let changes = ["env.FI_NOTE", "env.NCCL_IB_TIMEOUTT", "image"].map(|key| (key, value));
        let report = fleet(3).rank(0, &changes).judged();
        assert_eq!(
            report.about("env.FI_NOTE").groups[0].value.as_deref(),
            Some(value)
        );
        Format::Markdown.render(&report).len()
    };
    assert!(size(&"a b ".repeat(25_000)) < size("a") + 12_000);
}

#[test]
fn csv_is_made_one_node_at_a_time() {
    let report = fleet(20).judged();
    let whole = Format::Csv.render(&report).len();
    assert!(
        Format::Csv
            .parts(&report)
            .all(|part| part.len() < whole / 10)
    );
}

#[test]
fn a_node_that_was_not_read_comes_with_its_own_remedy_for_each_route() {
    let reason = "ssh: key refused; exec: forbidden; it is NotReady";
    let mut snapshot = fleet(3);
    for node in &mut snapshot.nodes[1..] {
        node.facts = [("driver.version", Fact::unknown(reason))]
            .into_iter()
            .collect();
        node.read_at = None;
        node.errors = vec![
            format!("ssh: key refused; it is NotReady; log in to {}", node.name),
            "team/pod: exec: forbidden; apply the role".into(),
        ];
    }
    let report = snapshot.judged();
    let in_full = |node| {
        format!(
            "ssh: key refused; it is NotReady; log in to {node}; exec: forbidden; apply the role\n"
        )
    };
    for (format, said) in [
        (Format::Markdown, format!("n1: {}", in_full("n1"))),
        (Format::Markdown, format!("n2: {}", in_full("n2"))),
        (Format::Brief, format!("n[1-2]: {}", in_full("n1"))),
        (Format::Line, format!("n[1-2]: {reason}\n")),
    ] {
        let text = format.render(&report);
        assert!(text.contains(&said), "{text}");
    }
}

#[test]
fn a_brief_gives_the_reason_that_most_unread_nodes_share_and_keeps_the_start_of_a_long_one() {
    let long = format!("ssh: key refused; {}", "and more ".repeat(50));
    let mut snapshot = fleet(5);
    for (node, reason) in
        snapshot.nodes[1..]
            .iter_mut()
            .zip(["ssh: dead", &long, &long, "ssh: odd"])
    {
        node.facts = [("driver.version", Fact::unknown(reason))]
            .into_iter()
            .collect();
    }
    let brief = Format::Brief.render(&snapshot.judged());
    assert!(
        brief.contains(&format!("; n[2-3] (1 of 3 reasons): {}", &long[..200])),
        "{brief}"
    );
    assert!(brief.ends_with("…\n"), "{brief}");
}

#[test]
fn a_ticket_keeps_a_note_on_facts_that_names_no_node() {
    let mut report = fleet(2).judged();
    report.unchecked.push(Unchecked {
        check: "facts".into(),
        reason: "this run judges only hosts".into(),
        nodes: Vec::new(),
    });
    let text = Format::Markdown.render(&report);
    assert!(
        text.contains("- facts: this run judges only hosts"),
        "{text}"
    );
}
