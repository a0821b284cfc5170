//! The driver's daemons, and each way in which `nvidia-smi` can give no answer.

use std::time::Duration;

use super::{host, read};
use crate::model::Fact;
use crate::probe::View;
use crate::probe::step::Step;

fn status_after_deadline(files: &str, daemons: &str) -> Fact {
    let evidence = format!(
        "@ files \n{files}\n@ finished kernel\n@ daemons all\n{daemons}\n@ asking-driver 35\n@ nvidia \n\
         @ driver-answered \n@ asking-smi /bin/nvidia-smi\n@ late driver\n@ end \n"
    );
    let reading = read(View::Host, &evidence);
    reading.host.get("nvidia_smi.status").clone()
}

#[test]
fn a_slow_nvidia_smi_is_a_hang_only_where_something_keeps_the_gpus_awake() {
    let idle = status_after_deadline("/sys/module/nvidia_uvm/refcnt:0", "");
    assert!(!idle.is_known() && idle.origin().contains("persistence mode"));
    for awake in [
        status_after_deadline("", "nvidia-persiste"),
        status_after_deadline("/sys/module/nvidia_uvm/refcnt:16", ""),
    ] {
        assert_eq!(awake.value(), Some("hangs: no answer in 35 s"));
    }
}

#[test]
fn a_hang_outside_the_driver_s_files_is_no_hung_driver() {
    let status = |before: &str| {
        let reading = read(View::Host, &format!("{before}@ late driver\n@ end \n"));
        reading.host.value("nvidia_smi.status").map(String::from)
    };
    assert!(status("@ asking-driver 5\n").unwrap().starts_with("hangs"));
    assert_eq!(
        status("@ asking-driver 5\n@ nvidia \n@ driver-answered \n"),
        None
    );
    assert_eq!(status(""), None);
}

#[test]
fn a_longer_timeout_gives_the_driver_longer() {
    let seconds = [2, 30, 60, 600].map(|it| Step::Driver.seconds(Duration::from_secs(it)));
    assert_eq!(seconds, [5, 5, 35, 60]);
}

#[test]
fn a_fabric_manager_is_stopped_only_where_every_process_was_seen() {
    let running = |daemons: &str| {
        let facts = host("", "", "", daemons);
        facts.value("fabric_manager.running").map(String::from)
    };
    assert_eq!(
        running("@ daemons some\nnv-fabricmanage\n").unwrap(),
        "true"
    );
    assert_eq!(
        running("@ daemons all\nnvidia-persiste\n").unwrap(),
        "false"
    );
    assert_eq!(running("@ daemons some\n"), None);
}

#[test]
fn only_the_host_s_own_driver_library_is_an_observation() {
    let is_predicted = |view| {
        let evidence = "@ nvml \n/usr/lib64/libnvidia-ml.so.570.124.06\n@ end \n";
        read(view, evidence)
            .host
            .get("driver.library")
            .is_predicted()
    };
    assert!(is_predicted(View::Container { devices: 8 }));
    assert!(!is_predicted(View::Host));
}
