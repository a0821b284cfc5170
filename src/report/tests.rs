use super::fixtures::{job_on, node_with, port, rank};
use super::{Format, configcheck, json};
use crate::model::{Report, text};
use crate::testing::{fleet, recording};

const HOSTILE: &str = "=1+1|\x1b[2J\n<script>\u{9b}]]>\u{202e}";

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
fn markdown_has_the_verdict_then_findings_then_folded_tables_then_what_was_not_checked() {
    let text = Format::Markdown.render(&lab());
    let parts = [
        "# goldiff: drift",
        "7 of 8 nodes read",
        "## Findings",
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
fn hostile_text_stays_text_in_every_format() {
    let mut fleet = fleet(3)
        .rank(0, &[("env.NCCL_PROTO", HOSTILE), ("nccl.version", HOSTILE)])
        .host(0, &[("os.build", HOSTILE)]);
    fleet.nodes[0].name = HOSTILE.into();
    let report = fleet.judged();
    let formats = [Format::Markdown, Format::Json, Format::Csv, Format::Junit];
    for text in formats
        .map(|format| format.render(&report))
        .into_iter()
        .chain(formats.map(|format| configcheck::render(&report, format, true)))
    {
        assert!(
            !text.contains(|c| c != '\n' && text::is_unprintable(c)) && !text.contains("\n<script"),
            "{text}"
        );
    }
    let outside_code: String = Format::Markdown
        .render(&report)
        .split('`')
        .step_by(2)
        .collect();
    assert!(
        !outside_code.contains("<script") && !Format::Junit.render(&report).contains("<script")
    );
    let csv = Format::Csv.render(&report);
    assert!(
        ::csv::Reader::from_reader(csv.as_bytes())
            .into_records()
            .all(|row| row.unwrap().iter().all(|cell| !cell.starts_with('=')))
    );
    assert_eq!(
        json::read("", &Format::Json.render(&report)).unwrap().nodes[0].name,
        HOSTILE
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
        .find(|line| line.starts_with("| slurm:7"))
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
    let golden = crate::golden::capture::capture(&again.nodes[0], again.taken_at);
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
