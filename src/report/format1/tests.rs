use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::model::{Fact, JudgedNode, Node, Report};
use crate::report::fixtures::{node_with, port, rank};
use crate::report::json;
use crate::testing::seeded;

fn written(node: Node) -> String {
    json::line(&Report {
        nodes: vec![JudgedNode::new(node)],
        ..Report::default()
    })
}

fn read(json: &str) -> Node {
    json::read("saved", json).unwrap().nodes.remove(0)
}

/// A device takes the source of a fact from its host, so only values are compared.
fn values_of_devices(node: &Node) -> Vec<(&str, &str, bool, Option<&str>)> {
    let mut values = Vec::new();
    for device in node.devices.iter() {
        for (key, fact) in device.facts.iter() {
            values.push((
                device.id.as_str(),
                key.as_str(),
                fact.is_known(),
                fact.value(),
            ));
        }
    }
    values
}

#[derive(Clone, Copy, Debug)]
enum RankOddity {
    None,
    OtherNccl,
    UnknownEnvironment,
    AbsentVariable,
    ExtraVariable,
    UnknownLimit,
}

fn odd_rank(number: u32, oddity: RankOddity) -> crate::model::Process {
    let mut process = rank(number, &[]);
    let facts = &mut process.facts;
    match oddity {
        RankOddity::None => {}
        RankOddity::OtherNccl => facts.set("nccl.version", Fact::present("2.21.5", "/other")),
        RankOddity::UnknownEnvironment => {
            facts.retain(|key, _| !key.starts_with("env."));
            facts.set("collected.env", Fact::unknown("a title has overwritten it"));
        }
        RankOddity::AbsentVariable => facts.retain(|key, _| key.as_str() != "env.NCCL_PROTO"),
        RankOddity::ExtraVariable => facts.set("env.NCCL_ALGO", Fact::present("Tree", "environ")),
        RankOddity::UnknownLimit => facts.set("limit.memlock", Fact::unknown("denied")),
    }
    process
}

fn any_node() -> impl Strategy<Value = Node> {
    let oddity = prop::sample::select(vec![
        RankOddity::None,
        RankOddity::OtherNccl,
        RankOddity::UnknownEnvironment,
        RankOddity::AbsentVariable,
        RankOddity::ExtraVariable,
        RankOddity::UnknownLimit,
    ]);
    let link = prop::sample::select(vec![Some("400"), Some("100"), None]);
    let oddities = prop::collection::vec(oddity, 1..5);
    (oddities, prop::collection::vec(link, 0..4)).prop_map(|(oddities, links)| {
        let ranks = (0..)
            .zip(oddities)
            .map(|(number, oddity)| odd_rank(number, oddity));
        let ports = (0..).zip(links).map(|(number, rate)| port(number, rate));
        node_with(0, ranks.collect(), ports.collect())
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn ranks_and_devices_are_read_back_as_they_were_written(node in any_node()) {
        let first = written(node.clone());
        let again = read(&first);
        prop_assert_eq!(&again.facts, &node.facts);
        prop_assert_eq!(&again.workloads, &node.workloads);
        prop_assert_eq!(values_of_devices(&again), values_of_devices(&node));
        prop_assert_eq!(written(again), first);
    }

    #[test]
    fn a_node_is_read_the_same_whichever_nodes_come_before_it(
        kinds in prop::collection::vec(any_node(), 3),
        order in prop::collection::vec((0..3_usize, "57[05]"), 8),
    ) {
        let named = |(place, (kind, driver)): (usize, &(usize, String))| {
            let mut node = kinds[*kind].clone();
            node.name = format!("n{place}");
            node.facts.set("driver.version", Fact::present(driver, ""));
            node
        };
        let nodes: Vec<Node> = order.iter().enumerate().map(named).collect();
        let together = json::line(&Report {
            nodes: nodes.iter().cloned().map(JudgedNode::new).collect(),
            ..Report::default()
        });
        let each_alone: Vec<Node> = nodes.into_iter().map(|it| read(&written(it))).collect();
        prop_assert_eq!(json::read("saved", &together).unwrap().nodes, each_alone);
    }
}

#[test]
fn equal_hosts_and_ranks_are_held_once_although_another_stands_between_them() {
    let node = |(number, rate)| {
        let ranks = vec![rank(0, &[]), rank(1, &[])];
        JudgedNode::new(node_with(number, ranks, vec![port(0, Some(rate))]))
    };
    let report = json::line(&Report {
        nodes: (0..).zip(["400", "100", "400"]).map(node).collect(),
        ..Report::default()
    });
    let read = json::read("saved", &report).unwrap().nodes;
    let places = |node: &Node| {
        let second_rank = &node.workloads[0].processes[1];
        (
            node.facts.identity(),
            node.devices.as_ptr(),
            second_rank.facts.identity(),
        )
    };
    assert_eq!(places(&read[0]), places(&read[2]));
    assert_ne!(places(&read[0]), places(&read[1]));
}

fn listed_keys(holder: &Value) -> Vec<&str> {
    let facts = holder["facts"].as_object().unwrap();
    facts.keys().map(String::as_str).collect()
}

#[test]
fn a_process_lists_only_what_its_workload_does_not_state() {
    let ranks = vec![rank(0, &[]), rank(1, &[])];
    let report: Value = serde_json::from_str(&written(node_with(0, ranks, vec![]))).unwrap();
    let processes = &report["nodes"][0]["workloads"][0]["processes"];
    assert_eq!(processes[0]["facts"], json!({}));
    assert_eq!(listed_keys(&processes[1]), ["env.RANK"]);
}

#[test]
fn a_port_lists_its_rate_only_where_its_host_states_several() {
    let lists_rate = |rates: [&str; 2]| {
        let ports = vec![port(0, Some(rates[0])), port(1, Some(rates[1]))];
        let report: Value = serde_json::from_str(&written(node_with(0, vec![], ports))).unwrap();
        listed_keys(&report["nodes"][0]["devices"][1]).contains(&"rdma.rate")
    };
    assert!(!lists_rate(["400", "400"]));
    assert!(lists_rate(["400", "100"]));
}

fn published_schema() -> Value {
    serde_json::from_str(include_str!("../../../assets/report.schema.json")).unwrap()
}

#[test]
fn reports_of_the_first_release_fit_the_published_schema() {
    let validator = jsonschema::validator_for(&published_schema()).unwrap();
    for report in [
        include_str!("../../../tests/format-1/report.json"),
        include_str!("../../../tests/format-1/demo.json"),
    ] {
        validator
            .validate(&serde_json::from_str(report).unwrap())
            .unwrap();
    }
}

/// Code that is generated from the schema takes its types' names from these.
#[test]
fn the_schema_keeps_the_definitions_and_required_fields_of_the_first_release() {
    let released = include_str!("../../../tests/fixtures/released-required-fields.json");
    let released: Value = serde_json::from_str(released).unwrap();
    let schema = published_schema();
    let names = |list: &Value| -> BTreeSet<String> {
        serde_json::from_value(list.clone()).unwrap_or_default()
    };
    assert_eq!(names(&schema["required"]), names(&released["required"]));
    for (name, required) in released["$defs"].as_object().unwrap() {
        let definition = &schema["$defs"][name];
        assert!(definition.is_object(), "{name} is gone");
        assert_eq!(names(&definition["required"]), names(required), "{name}");
    }
}

#[test]
fn many_nodes_are_read_in_their_order_and_a_malformed_one_among_them_is_refused_by_its_line() {
    let names: Vec<String> = (0..100).rev().map(|it| format!("gpu-{it}")).collect();
    let nodes: Vec<Value> = names.iter().map(|it| json!({"name": it})).collect();
    let report = json::pretty(&json!({"schema": 1, "nodes": nodes}));
    let read = json::read("saved", &report).unwrap().nodes;
    assert!(read.iter().map(|node| &node.name).eq(&names));

    let line = report.lines().position(|it| it.contains("gpu-30")).unwrap() + 1;
    let error = json::read("saved", &report.replace("\"gpu-30\"", "30")).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with(&format!("saved:{line}: invalid type")),
        "{error}"
    );
}
