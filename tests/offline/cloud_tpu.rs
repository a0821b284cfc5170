//! Cloud TPU against a loopback server. None of this has met Google's real API.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::http::{Server, guest_attributes, tpu, tpu_page};
use crate::support::terminal::Terminal;
use crate::support::{Finish, Run, assert_has, goldiff, list, text, write_program};

fn at(api: &Server, arguments: &str) -> Command {
    let mut command = goldiff(arguments);
    command
        .env("CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU", api.url())
        .env("CLOUDSDK_AUTH_ACCESS_TOKEN", "token")
        .env("CLOUDSDK_CORE_PROJECT", "p");
    command
}

fn serving(answer: impl Fn(&str, usize) -> (u16, Value) + Send + 'static) -> Server {
    Server::start("127.0.0.1:0", answer)
}

fn healthy() -> Value {
    tpu("a", "READY", "HEALTHY", &["127.0.0.2", "127.0.0.3"])
}

fn assert_fits(schemas: &Value, schema: &Value, value: &Value) {
    if let Some(name) = schema["$ref"].as_str() {
        return assert_fits(schemas, &schemas[name], value);
    }
    match (text(&schema["type"]), value) {
        ("object", Value::Object(fields)) => fields.iter().for_each(|(key, field)| {
            assert_fits(
                schemas,
                schema["properties"]
                    .get(key)
                    .unwrap_or(&schema["additionalProperties"]),
                field,
            );
        }),
        ("array", Value::Array(items)) => items
            .iter()
            .for_each(|item| assert_fits(schemas, &schema["items"], item)),
        ("string", Value::String(_)) => {
            assert!(
                schema["enum"].is_null() || list(&schema["enum"]).any(|known| known == value),
                "{value}"
            );
        }
        ("integer", Value::Number(_)) => {}
        _ => panic!("{value} does not fit {schema}"),
    }
}

#[test]
#[ignore = "needs Google's discovery document, which GOLDIFF_TPU_SCHEMA names"]
fn the_server_s_replies_fit_the_api_s_own_schema() {
    let document: Value = serde_json::from_str(
        &std::fs::read_to_string(std::env::var("GOLDIFF_TPU_SCHEMA").unwrap()).unwrap(),
    )
    .unwrap();
    let page = tpu_page(
        &[
            healthy(),
            tpu("b", "PREEMPTED", "UNHEALTHY_MAINTENANCE", &[]),
            tpu("c", "CREATING", "HEALTH_UNSPECIFIED", &[]),
        ],
        "next",
        &["z-b"],
    );
    assert_fits(
        &document["schemas"],
        &json!({"$ref": "ListNodesResponse"}),
        &page,
    );
    assert_fits(
        &document["schemas"],
        &json!({"$ref": "GetGuestAttributesResponse"}),
        &guest_attributes(&["vm"]),
    );
}

#[test]
fn status_follows_empty_pages_retries_and_shows_unreachable_zones_and_new_values() {
    let api = serving(|request, before| match before {
        0 => (429, json!({})),
        1 => (503, json!({})),
        _ if request.contains("pageToken=two") => (200, tpu_page(&[], "three", &["z-b"])),
        _ if request.contains("pageToken=three") => (
            200,
            tpu_page(&[tpu("b", "PREEMPTED", "A_NEW_HEALTH", &[])], "", &[]),
        ),
        _ => (200, tpu_page(&[healthy()], "two", &[])),
    });
    let status = at(&api, "tpu status --json").finish();
    let found: Value = serde_json::from_str(&status.stdout).unwrap();
    assert_eq!(
        (&found["tpus"][0]["endpoints"], &found["unreachable"]),
        (
            &json!(["127.0.0.2:8470", "127.0.0.3:8470"]),
            &json!(["z-b"])
        )
    );
    assert_eq!(
        (
            &found["tpus"][0]["recoverable"],
            &found["tpus"][1]["recoverable"]
        ),
        (&json!(true), &json!(false))
    );
    assert_has(
        &api.requests()[0],
        &["GET /v2/projects/p/locations/-/nodes ", "Bearer token"],
    );
    assert_has(
        &at(&api, "tpu status").finish().stdout,
        &[
            "A_NEW_HEALTH",
            "HBM_OUT_OF_MEMORY",
            "unreachable, so not listed: z-b",
        ],
    );
    assert!(!status.stdout.contains("never-shown"));
}

#[test]
fn the_log_shows_each_try_of_a_listing_and_no_token() {
    let api = serving(|_, before| match before {
        0 => (503, json!({})),
        _ => (
            200,
            tpu_page(
                &[tpu("new", "CREATING", "HEALTH_UNSPECIFIED", &[])],
                "",
                &[],
            ),
        ),
    });
    let audit = at(&api, "--orchestrator tpu --json -vv")
        .env("CLOUDSDK_AUTH_ACCESS_TOKEN", "never-logged")
        .finish();
    assert_has(
        &audit.stderr,
        &[
            "asked the Cloud TPU API",
            "status=503",
            "status=200",
            "listed nodes=1",
        ],
    );
    assert!(!audit.stderr.contains("never-logged") && !audit.stderr.contains("never-shown"));
}

#[test]
fn a_disabled_api_is_told_from_a_missing_permission() {
    let refusing = |reason: &'static str| {
        serving(move |_, _| {
            (
                403,
                json!({"error": {"message": "no", "details": [{"@type": "Help"}, {"reason": reason}]}}),
            )
        })
    };
    at(&refusing("SERVICE_DISABLED"), "tpu status")
        .finish()
        .assert_refused(&["gcloud services enable"]);
    at(&refusing("IAM_PERMISSION_DENIED"), "tpu status")
        .finish()
        .assert_refused(&["roles/tpu.viewer"]);
}

#[test]
fn the_name_project_and_zone_come_from_each_place_in_order() {
    let api = serving(|_, _| (200, healthy()));
    let gcloud = tempfile::tempdir().unwrap();
    std::fs::create_dir(gcloud.path().join("configurations")).unwrap();
    std::fs::write(gcloud.path().join("active_config"), "work\n").unwrap();
    std::fs::write(
        gcloud.path().join("configurations/config_work"),
        "[core]\nproject = file-p\n[compute]\nzone = file-z\n",
    )
    .unwrap();
    let metadata = serving(|request, _| {
        (
            200,
            if request.contains("project-id") {
                "meta-p"
            } else {
                "projects/1/zones/meta-z"
            }
            .into(),
        )
    });
    let mut variables = vec![
        ("KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS", "gke"),
        ("TPU_NAME", "named"),
        (
            "TPU_CONFIG",
            r#"{"tpu_node_name": "configured", "project": "config-p", "zone": "config-z"}"#,
        ),
        ("CLOUDSDK_CONFIG", gcloud.path().to_str().unwrap()),
        ("GCE_METADATA_HOST", &metadata.address),
    ];
    for (flags, path) in [
        ("", "config-p/locations/config-z/nodes/gke"),
        (
            "--project flag-p --zone flag-z",
            "flag-p/locations/flag-z/nodes/named",
        ),
        ("", "config-p/locations/config-z/nodes/configured"),
        ("--tpu flag", "file-p/locations/file-z/nodes/flag"),
        ("--tpu flag", "meta-p/locations/meta-z/nodes/flag"),
    ] {
        assert_eq!(
            at(&api, &format!("tpu status {flags}"))
                .env_remove("CLOUDSDK_CORE_PROJECT")
                .envs(variables.clone())
                .finish()
                .code,
            0
        );
        assert_has(
            api.requests().last().unwrap(),
            &[&format!("GET /v2/projects/{path} ")],
        );
        variables.remove(0);
    }
}

#[test]
fn credentials_come_from_google_s_defaults_and_then_from_gcloud_and_the_root_from_a_document() {
    let api = serving(|_, _| (200, tpu_page(&[healthy()], "", &[])));
    let root = api.url();
    let google = serving(move |request, _| {
        (
            200,
            if request.contains("/tpu/v2") {
                json!({"rootUrl": root})
            } else {
                json!({"access_token": "default", "token_type": "Bearer", "expires_in": 3600})
            },
        )
    });
    let folder = tempfile::tempdir().unwrap();
    let user = json!({"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c", "token_uri": google.url()});
    std::fs::write(folder.path().join("user.json"), user.to_string()).unwrap();
    write_program(
        &folder.path().join("gcloud"),
        "#!/bin/sh\n[ \"$*\" = 'auth print-access-token' ] && echo from-gcloud\n",
    );
    for (name, value, token) in [
        (
            "GOOGLE_APPLICATION_CREDENTIALS",
            folder.path().join("user.json").to_str().unwrap(),
            "Bearer default",
        ),
        ("GCE_METADATA_HOST", &google.address, "Bearer default"),
        (
            "GOOGLE_APPLICATION_CREDENTIALS",
            "/nowhere",
            "Bearer from-gcloud",
        ),
    ] {
        let mut status = goldiff("tpu status --project p");
        status
            .env(
                "TPU_API_DISCOVERY_URL",
                format!("{}{{api}}/{{apiVersion}}", google.url()),
            )
            .env("PATH", folder.path())
            .env(name, value);
        assert_eq!(status.finish().stderr, "");
        assert_has(api.requests().last().unwrap(), &[token]);
    }
}

#[test]
fn wait_ends_when_healthy_on_time_out_and_at_once_in_a_final_state() {
    let wait = |api: &Server, seconds| {
        at(
            api,
            &format!("tpu wait --tpu a --zone z --interval 0.05 --timeout {seconds}"),
        )
        .finish()
    };
    assert_eq!(
        wait(
            &serving(|_, before| (
                200,
                if before < 2 {
                    tpu("a", "CREATING", "HEALTH_UNSPECIFIED", &[])
                } else {
                    healthy()
                }
            )),
            60
        )
        .code,
        0
    );
    let late = wait(&serving(|_, _| (200, tpu("a", "READY", "TIMEOUT", &[]))), 1);
    assert!(late.code == 1 && late.stderr.contains("timed out"));
    let lost = serving(|_, _| (200, tpu("a", "TERMINATED", "HEALTHY", &[])));
    assert_eq!((wait(&lost, 60).code, lost.requests().len()), (1, 1));
}

#[test]
fn an_audit_flags_a_preempted_tpu_and_skips_one_that_is_being_created() {
    let api = serving(|_, _| {
        (
            200,
            tpu_page(
                &[
                    tpu("lost", "PREEMPTED", "HEALTHY", &["127.0.0.2"]),
                    tpu("new", "CREATING", "HEALTH_UNSPECIFIED", &[]),
                ],
                "",
                &[],
            ),
        )
    });
    let report = at(&api, "--orchestrator tpu --json").finish().report();
    assert_eq!(
        (report.statuses().as_str(), report.blames("lost-0").as_str()),
        ("lost-0:drift new-0:skipped", "tpu-unhealthy")
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the whole loopback range")]
fn set_runtime_asks_first_and_reports_each_worker() {
    let api = serving(|_, _| (200, healthy()));
    let workers = [("127.0.0.2:8475", 200), ("127.0.0.3:8475", 404)].map(|(address, status)| {
        Server::start(address, move |_, _| {
            (status, json!({"currentVersion": "2.11.0"}))
        })
    });
    at(&api, "tpu set-runtime 2.12.0 --tpu a --zone z")
        .finish()
        .assert_refused(&["--yes"]);
    at(&api, "tpu set-runtime 2.12.0 --yes")
        .finish()
        .assert_refused(&["--tpu"]);
    let mut asking = Terminal::open("tpu set-runtime 2.12.0 --tpu grpc://127.0.0.2", &[]);
    assert_eq!(asking.wait_for("[y/N]").press("\n").restored(), 2);
    assert!(workers[0].requests().is_empty());

    let done = at(
        &api,
        "tpu set-runtime 2.12.0 --tpu a --zone z --restart if-needed --yes",
    )
    .finish();
    assert_eq!(done.code, 1);
    assert_has(
        &done.stdout,
        &[
            "127.0.0.2  set to 2.12.0",
            "127.0.0.3  failed: version 2.12.0 is not available",
        ],
    );
    assert_has(
        &workers[0].requests()[0],
        &["POST /requestversion/2.12.0?restartType=ifNeeded "],
    );
    assert_has(
        &goldiff("tpu status --tpu grpc://127.0.0.2,grpc://127.0.0.3:9")
            .finish()
            .stdout,
        &["2.11.0", "127.0.0.2:8470", "127.0.0.3:9"],
    );
}

fn wait_for(api: &Server, name: &str, seconds: u32) -> Run {
    let arguments = format!("tpu wait --tpu {name} --zone z --interval 0.05 --timeout {seconds}");
    at(api, &arguments).finish()
}

#[test]
fn wait_takes_a_ready_tpu_without_health_and_says_what_it_does_not_know() {
    for health in ["", "HEALTH_UNSPECIFIED"] {
        let api = serving(move |_, _| (200, tpu("a", "READY", health, &[])));
        let ready = wait_for(&api, "a", 30);
        assert_eq!(ready.code, 0);
        assert_has(
            &ready.stdout,
            &["1 TPU ready", "does not state the health of a"],
        );
    }
    let api = serving(|_, _| (200, healthy()));
    assert_eq!(wait_for(&api, "a", 30).stdout, "1 TPU healthy\n");
}

/// A queue with the resource `order`, which asks for the TPU `a`, and `pair`, which asks for two.
fn queue(state: &str) -> Value {
    let resource = |name: &str, spec: Value| {
        json!({
            "name": format!("projects/p/locations/z/queuedResources/{name}"),
            "state": {"state": state},
            "tpu": {"nodeSpec": [spec]},
        })
    };
    json!({"queuedResources": [
        resource("order", json!({"nodeId": "a"})),
        resource("pair", json!({"multisliceParams": {"nodeCount": 2}})),
    ]})
}

#[test]
fn wait_waits_for_a_queued_resource_but_not_for_a_failed_one_or_a_misspelt_name() {
    let with_queue = |state: &'static str| {
        serving(move |request, before| {
            if request.contains("/queuedResources") {
                (200, queue(state))
            } else if before >= 4 {
                (200, healthy())
            } else {
                (404, json!({}))
            }
        })
    };
    assert_eq!(
        wait_for(&with_queue("WAITING_FOR_RESOURCES"), "a", 60).code,
        0
    );
    let failed = wait_for(&with_queue("FAILED"), "a", 60);
    assert_eq!(failed.code, 1);
    assert_has(&failed.stderr, &["the queued resource order is FAILED"]);
    wait_for(&with_queue("WAITING_FOR_RESOURCES"), "b", 60).assert_refused(&["was not found"]);

    let unknown = wait_for(&serving(|_, _| (404, json!({}))), "a", 1);
    assert_eq!(unknown.code, 1);
    assert_has(&unknown.stderr, &["timed out", "a does not exist yet"]);
}

#[test]
fn wait_on_the_name_of_a_queued_resource_waits_for_each_of_its_slices() {
    let with_slices = |names: &'static [&'static str]| {
        serving(move |request, _| {
            if request.contains("/queuedResources") {
                (200, queue("ACTIVE"))
            } else if request.contains("/nodes/") {
                (404, json!({}))
            } else {
                let tpus = names.iter().map(|name| tpu(name, "READY", "HEALTHY", &[]));
                (200, tpu_page(&tpus.collect::<Vec<_>>(), "", &[]))
            }
        })
    };
    let whole = wait_for(&with_slices(&["a", "pair-0", "pair-1"]), "pair", 60);
    assert_eq!(whole.stdout, "2 TPUs healthy\n");
    let half = wait_for(&with_slices(&["a", "pair-0"]), "pair", 1);
    assert_has(&half.stderr, &["timed out", "pair-1 does not exist yet"]);
}

#[test]
fn tpu_name_local_means_the_tpu_that_this_machine_belongs_to() {
    let api = serving(|request, _| {
        if request.contains("/nodes/") {
            (200, healthy())
        } else {
            (200, tpu_page(&[healthy()], "", &[]))
        }
    });
    let metadata = serving(|request, _| {
        let value = if request.contains("attributes/instance-id") {
            "a"
        } else if request.contains("project-id") {
            "own-p"
        } else {
            "projects/1/zones/own-z"
        };
        (200, value.into())
    });
    let mut status = at(&api, "tpu status");
    status.env("TPU_NAME", "local");
    assert_eq!(status.finish().code, 0);
    assert_has(
        &api.requests()[0],
        &["GET /v2/projects/p/locations/-/nodes "],
    );
    status.env("GCE_METADATA_HOST", &metadata.address);
    assert_eq!(status.finish().code, 0);
    assert_has(
        &api.requests()[1],
        &["GET /v2/projects/own-p/locations/own-z/nodes/a "],
    );

    let audit = at(&api, "--json").env("TPU_NAME", "local").finish();
    audit.assert_refused(&["TPU_NAME=local", "--orchestrator local"]);
}

#[test]
fn a_disabled_api_is_blamed_on_the_project_that_google_names() {
    let api = serving(|_, _| {
        let detail =
            json!({"reason": "SERVICE_DISABLED", "metadata": {"consumer": "projects/quota"}});
        (
            403,
            json!({"error": {"message": "Google's own words", "details": [detail]}}),
        )
    });
    at(&api, "tpu status")
        .finish()
        .assert_refused(&["Google's own words", "--project=quota`"]);
}
