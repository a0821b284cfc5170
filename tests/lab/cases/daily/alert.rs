use std::fmt::Write;
use std::fs;

use serde_json::Value;

use super::XID;
use crate::stage::{BOXES, afterwards, logged_on, sh};
use crate::support::{PROJECT, goldiff, wait_until};

/// Asks promtool which alerts the shipped rules fire after five minutes of these metrics.
fn assert_firing(metrics: &str, wanted: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut test = format!(
        "rule_files: [{PROJECT}/assets/alerts.yaml]\ntests:\n- interval: 1m\n  input_series:\n"
    );
    for (series, value) in metrics
        .lines()
        .filter(|it| !it.starts_with('#'))
        .filter_map(|it| it.rsplit_once(' '))
    {
        writeln!(test, "  - {{series: '{series}', values: {value}x5}}").unwrap();
    }
    writeln!(test, "  promql_expr_test:\n  - {{expr: 'count by (alertname, node, subject) (ALERTS{{alertstate=\"firing\"}})', eval_time: 5m, exp_samples: [{wanted}]}}").unwrap();
    fs::write(folder.path().join("test.yaml"), test).unwrap();
    fs::write(folder.path().join("metrics"), metrics).unwrap();
    sh(&format!(
        "cd {}; promtool check metrics <metrics; promtool test rules test.yaml",
        folder.path().display()
    ));
}

in_lab! {
    fn page_on_a_new_cause() {
        let folder = tempfile::tempdir().unwrap();
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
        let events = || -> Vec<Value> { read("events").lines().filter_map(|it| serde_json::from_str(it).ok()).collect() };
        let mut watch = goldiff(&format!("--watch -o events --out goldiff.prom --refresh 0.5 {BOXES}"))
            .current_dir(&folder)
            .stdout(fs::File::create(folder.path().join("events")).unwrap())
            .spawn()
            .unwrap();
        let stop = afterwards(&format!("kill {}", watch.id()));
        wait_until("the metrics", || !read("goldiff.prom").is_empty());
        let healthy = read("goldiff.prom");
        assert_firing(&healthy, "");
        wait_until("a newer time", || read("goldiff.prom") != healthy);
        assert_eq!(read("events"), "");

        let xid = logged_on("box-1", XID);
        wait_until("the cause to open", || !events().is_empty());
        assert_firing(&read("goldiff.prom"), r#"{labels: '{alertname="GoldiffCause", node="box-1", subject="gpu-xid"}', value: 1}"#);
        drop(xid);
        wait_until("the cause to close", || events().len() > 1);
        let told: Vec<String> = events().iter().map(|it| format!("{} {}", it["event"], it["cause"]["nodes"])).collect();
        assert_eq!(told, [r#""opened" ["box-1"]"#, r#""closed" ["box-1"]"#]);
        drop(stop);
        assert_eq!(watch.wait().unwrap().code(), Some(0));
    }

    fn promtool_accepts_a_faulty_fleet_s_metrics_and_the_rules_pass_their_tests() {
        let metrics = format!("{} --demo -o prometheus", crate::support::BINARY);
        assert_eq!(sh(&format!("{metrics} | promtool check metrics; {metrics} | grep -c '^goldiff_cause{{'")), "9");
        assert!(sh(&format!("promtool test rules {PROJECT}/tests/lab/cases/alerts.yaml")).contains("SUCCESS"));
    }
}
