//! A gate never passes on a golden that checked nothing.

use crate::judge::Criteria;
use crate::model::{Report, Snapshot, Status};
use crate::testing::{criteria, fleet, load};

const FOR_DGX: &str = "machine_type = 'dgx-h100'\nhost.os.id = { present = true }";
const WAIVERS: &str = "machine_type = '*'\n[[ignore]]\ncheck = 'memlock-low'\nreason = 'notebooks'";

fn gate(snapshot: Snapshot, golden: &str, change: impl Fn(&mut Criteria)) -> Report {
    let mut criteria = criteria(load(&[("g.toml", golden)]).unwrap());
    criteria.goldens_must_fit = true;
    change(&mut criteria);
    snapshot.judged_by(&criteria)
}

#[test]
fn a_named_golden_that_fits_no_node_leaves_the_run_incomplete() {
    let unfit = gate(fleet(2).of_type("DGXH100"), FOR_DGX, |_| {});
    assert_eq!((unfit.status, unfit.exit_code), (Status::Unknown, 3));
    assert!(unfit.gaps[0].contains("for dgx-h100, and the nodes are DGXH100"));
    assert_eq!(
        gate(fleet(2).of_type("DGX-H100"), FOR_DGX, |_| {}).exit_code,
        0
    );
}

#[test]
fn a_team_s_default_goldens_and_a_golden_for_every_type_need_not_fit() {
    let other = || fleet(2).of_type("DGXH100");
    let by_default = gate(other(), FOR_DGX, |criteria| {
        criteria.goldens_must_fit = false;
    });
    assert_eq!(by_default.exit_code, 0);
    assert_eq!(gate(other(), WAIVERS, |_| {}).exit_code, 0);
}

#[test]
fn the_gap_of_a_saved_report_goes_once_a_golden_fits() {
    let mut saved = fleet(2).of_type("dgx-h100");
    saved.gaps = gate(fleet(2).of_type("DGXH100"), FOR_DGX, |_| {}).gaps;
    assert_eq!(gate(saved, FOR_DGX, |_| {}).exit_code, 0);
}

#[test]
fn waivers_for_the_nodes_type_do_not_make_another_type_s_golden_fit() {
    let waivers = WAIVERS.replace('*', "DGXH100");
    let mut criteria = criteria(load(&[("g.toml", FOR_DGX), ("w.toml", &waivers)]).unwrap());
    criteria.goldens_must_fit = true;
    let report = fleet(2).of_type("DGXH100").judged_by(&criteria);
    assert_eq!(report.exit_code, 3);
}

#[test]
fn a_waivers_file_is_no_golden() {
    let required = |golden| {
        gate(fleet(2).of_type("dgx-h100"), golden, |criteria| {
            criteria.require_golden = true;
        })
    };
    let waived = required(WAIVERS);
    assert_eq!((waived.exit_code, waived.goldens.len()), (3, 0));
    assert_eq!(
        waived.not_checked_by("golden"),
        ["there is no golden for dgx-h100; peers and rules still judge it"]
    );
    assert_eq!(required(FOR_DGX).exit_code, 0);
}
