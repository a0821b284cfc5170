//! The real binary against the lab's real clusters. `tests/lab/e2e` starts the lab and runs these, one at a time.
#![expect(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a test's helpers fail by panicking too"
)]

/// A test that shows as ignored unless it is asked for, and fails if it is asked for without the lab.
macro_rules! in_lab {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        #[ignore = "needs the lab"]
        fn $name() {
            crate::stage::lab();
            $body
        }
    )*};
}

mod audit;
mod causes;
mod daily;
mod faults;
mod field;
mod field_cases;
mod google;
mod hung_mounts;
mod jobs;
mod logins;
mod one_among_many;
mod own_values;
mod pod_peers;
mod reaching;
mod readiness;
mod real_jobs;
mod routes;
mod screen;
mod second_read;
mod shared_masters;
mod slurm;
mod slurm_sites;
mod stage;
#[path = "../../support/mod.rs"]
mod support;
mod with_packages;
