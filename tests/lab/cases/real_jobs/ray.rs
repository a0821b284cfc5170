//! Ray is large and slow to start, so `e2e` installs it and runs this only with `LAB_RAY=1`.

use super::compare::RankSource;
use super::hosts::check_on_hosts;
use crate::stage::on;

in_lab! {
    fn ray_actors_that_set_their_rendezvous_in_code_are_one_job() {
        on("box-0", "[ -e /opt/software/ray/lab-receipt ] || { echo 'no Ray: set LAB_RAY=1'; false; }");
        check_on_hosts("ray", 1, RankSource::Code);
    }
}
