//! Stalled jobs, by their samples and stacks. Each case has a twin in which nobody is to blame.

use std::sync::Arc;
use std::time::Duration;

use crate::model::inquiry::{Frame, Glance, Thread, Watched};
use crate::model::vitals::POWER;
use crate::model::{CauseKind, DeviceKind, Inquiry, Progress, Report, Snapshot};
use crate::testing::job;

const LOCK: &str = "__futex_wait";
const TIMER: &str = "hrtimer_nanosleep";

fn thread(state: char, wait_point: &str) -> Thread {
    Thread {
        state,
        wait_point: (!wait_point.is_empty()).then(|| wait_point.into()),
        ..Thread::default()
    }
}

/// Four nodes with two ranks each, which all wait on a lock for two seconds.
pub fn watched(change: impl Fn(u32, &mut Watched)) -> Snapshot {
    let mut fleet = job(4, 2);
    let mut ranks = Vec::new();
    for node in &fleet.nodes {
        for process in node.workloads[0].workers() {
            let glance = |second| Glance {
                at: Duration::from_secs(second),
                main: thread('S', LOCK),
                ..Glance::default()
            };
            let mut rank = Watched {
                node: node.name.clone(),
                pid: process.pid,
                workload: node.workloads[0].id(),
                rank: process.rank,
                earlier: Some(glance(100)),
                latest: Some(glance(102)),
                ..Watched::default()
            };
            change(process.rank.unwrap(), &mut rank);
            ranks.push(rank);
        }
    }
    fleet.focus = Some(fleet.jobs[0].id.clone());
    fleet.jobs[0].inquiry = Some(Arc::new(Inquiry {
        ranks,
        ..Inquiry::default()
    }));
    fleet
}

impl Watched {
    fn both(&mut self, change: impl Fn(&mut Glance)) {
        self.earlier
            .iter_mut()
            .chain(&mut self.latest)
            .for_each(change);
    }

    fn waits(&mut self, state: char, wait_point: &str) {
        self.both(|it| it.main = thread(state, wait_point));
    }

    fn then(&mut self) -> &mut Glance {
        self.latest.as_mut().unwrap()
    }

    fn is_in(&mut self, frames: &[(&str, u32)]) {
        let frame = |(function, line): &(&str, u32)| Frame {
            function: (*function).into(),
            file: "train.py".into(),
            line: *line,
        };
        self.stacks.push(frames.iter().map(frame).collect());
    }
}

/// The rule that leads the one cause, and whom that blames. A saved report must say the same.
#[track_caller]
pub fn verdict(fleet: Snapshot) -> String {
    let words = |report: &Report| match &report.causes[..] {
        [] => format!("exit {}", report.exit_code),
        [cause] => {
            let rule = report.findings[cause.findings[0]].subject();
            format!("{rule} {:?} {}", cause.ranks, cause.nodes.join(","))
                .trim()
                .into()
        }
        causes => panic!("{causes:#?}"),
    };
    let live = words(&fleet.clone().judged());
    assert_eq!(words(&fleet.saved().judged()), live);
    live
}

const NOBODY: &str = "job-stalled []";

#[test]
fn a_rank_that_was_stopped_during_the_look_is_no_pass_unless_a_tracer_held_it_for_a_moment() {
    let with_last_state = |state| {
        watched(|number, rank| {
            (rank.then().wakes, rank.then().io_bytes) = (30, 4000);
            if number == 3 {
                rank.then().main.state = state;
            }
        })
    };
    assert_eq!(verdict(with_last_state('T')), "exit 3");
    assert!(with_last_state('T').judged().gaps[0].contains("a signal stopped rank 3"));
    assert_eq!(verdict(with_last_state('t')), "exit 0");
}

#[test]
fn a_job_that_restarted_during_the_look_is_told_from_one_that_ended() {
    let gap = |pids_apart| {
        let ended = watched(|_, rank| {
            (rank.latest, rank.has_ended) = (None, true);
            rank.pid += pids_apart;
        });
        ended.judged().gaps.concat()
    };
    assert!(gap(1000).contains("restarted during the look"));
    assert!(gap(0).contains("no rank runs"));
}

#[test]
fn a_job_whose_ranks_step_is_moving() {
    let stepping = watched(|_, rank| (rank.then().wakes, rank.then().io_bytes) = (30, 4000));
    assert_eq!(
        stepping.clone().judged().jobs[0].progress(),
        Progress::Moving
    );
    assert_eq!(verdict(stepping), "exit 0");
}

#[test]
fn where_all_wait_alike_nobody_is_blamed_and_the_message_says_how_long_it_looked() {
    let report = watched(|_, _| ()).judged();
    let finding = report.about("job-stalled");
    assert!(
        finding
            .message
            .starts_with("nothing moved in 2 s, though a checkpoint or a compilation")
    );
    assert!(finding.fix.contains("--stacks"));
    assert_eq!(verdict(watched(|_, rank| rank.waits('R', ""))), NOBODY);
}

#[test]
fn the_minority_is_blamed_whichever_way_each_side_waits() {
    let ways = [
        ('S', LOCK),
        ('R', ""),
        ('S', TIMER),
        ('S', "pipe_read"),
        ('S', "some_new_wait"),
    ];
    for usual in ways.into_iter().filter(|it| it.1 != TIMER) {
        for odd in ways.into_iter().filter(|it| *it != usual) {
            let fleet = watched(|number, rank| {
                let (state, wait_point) = if number == 5 { odd } else { usual };
                rank.waits(state, wait_point);
            });
            assert_eq!(
                verdict(fleet),
                "rank-stalled [5] n2",
                "{odd:?} among {usual:?}"
            );
        }
    }
}

#[test]
fn another_kernel_s_name_for_a_wait_or_a_hidden_one_is_no_difference() {
    for name in ["futex_wait_queue_me", ""] {
        let fleet = watched(|number, rank| rank.waits('S', if number < 2 { name } else { LOCK }));
        assert_eq!(verdict(fleet), NOBODY);
    }
}

#[test]
fn a_pipeline_s_stage_is_not_blamed() {
    for stage in [0..4, 1..4] {
        let fleet = watched(|number, rank| {
            rank.waits(if stage.contains(&number) { 'R' } else { 'S' }, LOCK);
        });
        assert_eq!(verdict(fleet), NOBODY);
    }
}

#[test]
fn ranks_are_compared_only_within_their_role() {
    let fleet = watched(|number, rank| {
        if number == 0 {
            rank.role = Some("server".into());
            rank.waits('S', "ep_poll");
        }
    });
    assert_eq!(verdict(fleet), NOBODY);
}

#[test]
fn a_culprit_that_wakes_in_a_loop_of_its_own_is_no_progress() {
    let fleet = watched(|number, rank| {
        if number == 3 {
            rank.waits('S', TIMER);
            (rank.then().wakes, rank.then().io_bytes) = (4, 900);
        }
    });
    assert_eq!(verdict(fleet), "rank-stalled [3] n1");
}

#[test]
fn victims_that_poll_are_no_progress_and_all_look_alike() {
    let fleet = watched(|number, rank| {
        rank.waits(if number == 1 { 'R' } else { 'S' }, TIMER);
        rank.then().wakes = if number == 6 { 2 } else { 190 };
    });
    assert_eq!(verdict(fleet), "rank-stalled [6] n3");
}

#[test]
fn a_rank_that_writes_a_checkpoint_is_progress() {
    let fleet = watched(|number, rank| {
        if number == 0 {
            rank.waits('D', "balance_dirty_pages");
            rank.then().io_bytes = 300 << 20;
        }
    });
    let summary = fleet.clone().judged().jobs[0].look.clone().unwrap().summary;
    assert_eq!(
        summary,
        "moving: rank 0 read or wrote 300 MiB in 2 s, as for a checkpoint"
    );
    assert_eq!(verdict(fleet), "exit 0");
}

#[test]
fn ranks_that_spin_are_moving_while_rdma_flows_or_their_gpus_power_changes() {
    let sending = |bytes| watched(move |_, rank| rank.then().rdma_bytes = bytes);
    assert_eq!(verdict(sending(1 << 30)), "exit 0");
    assert_eq!(verdict(sending(20_000)), NOBODY);

    let drawing = |watts| {
        let mut fleet = watched(|_, rank| rank.devices = vec!["gpu".into()]);
        for node in &mut fleet.nodes {
            let vitals = Arc::make_mut(&mut node.vitals);
            vitals.set("gpu", POWER, 130);
            vitals.earlier = Some((vitals.latest.clone(), Duration::from_secs(2)));
            vitals.set("gpu", POWER, watts);
        }
        fleet.judged().jobs[0].progress()
    };
    assert_eq!(
        [drawing(540), drawing(133)],
        [Progress::Moving, Progress::Stalled]
    );
}

#[test]
fn a_stopped_rank_is_named_and_a_suspended_job_blames_nobody() {
    let stopped = |wanted: fn(u32) -> bool| {
        watched(|number, rank| rank.waits(if wanted(number) { 'T' } else { 'S' }, LOCK))
    };
    assert_eq!(
        verdict(stopped(|number| number == 4)),
        "rank-stopped [4] n2"
    );
    assert_eq!(verdict(stopped(|_| true)), NOBODY);
}

#[test]
fn a_stuck_loader_is_named_with_its_file_and_its_mount() {
    let fleet = watched(|number, rank| {
        if number == 2 {
            let stuck = Thread {
                pid: 88,
                descriptor: Some("/data/7.tar".into()),
                ..thread('D', "rpc_wait_bit_killable")
            };
            rank.both(|it| it.loaders = vec![stuck.clone()]);
        }
    });
    assert_eq!(verdict(fleet.clone()), "rank-stalled [2] n1");
    let report = fleet.host(1, &[("mounts.silent", "/data")]).judged();
    let message = &report.about("rank-stalled").message;
    assert!(
        message.starts_with("rank 2 is waiting for a data loader (pid 88), which is stuck on /data/7.tar (/data does not answer)"),
        "{message}"
    );
    assert_eq!(
        (report.causes.len(), report.causes[0].kind),
        (1, CauseKind::Sick)
    );
}

#[test]
fn where_storage_holds_up_most_ranks_the_rest_are_not_blamed() {
    let fleet = watched(|number, rank| {
        rank.waits(
            'D',
            if number == 7 {
                LOCK
            } else {
                "nfs_wait_on_request"
            },
        );
    });
    assert_eq!(
        verdict(fleet),
        "rank-stalled [0, 1, 2, 3, 4, 5, 6] n0,n1,n2,n3"
    );
}

#[test]
fn a_rank_in_another_collective_is_named_by_its_stack() {
    let fleet = watched(|number, rank| match number {
        6 => rank.is_in(&[("main", 9), ("step", 30), ("barrier", 5)]),
        _ => rank.is_in(&[("main", 9), ("step", 32), ("all_reduce", 7)]),
    });
    assert_eq!(
        fleet.clone().judged().causes[0].summary,
        "rank 6 is in barrier (train.py:5), from step (train.py:30), \
         while the other 7 are in all_reduce (train.py:7), from step (train.py:32)"
    );
    assert_eq!(verdict(fleet), "rank-diverged [6] n3");
}

#[test]
fn rank_0_s_own_way_to_the_same_collective_and_a_loop_s_lines_are_no_divergence() {
    let own_way = watched(|number, rank| {
        rank.is_in(&[("main", if number == 0 { 7 } else { 9 }), ("all_reduce", 7)]);
    });
    assert_eq!(verdict(own_way), NOBODY);
    let looping = watched(|number, rank| {
        rank.waits('R', "");
        rank.is_in(&[("main", 9), ("wait", if number == 3 { 21 } else { 20 })]);
    });
    assert_eq!(verdict(looping), NOBODY);
}

fn with_a_sick_gpu(fleet: Snapshot, holder: u32) -> Snapshot {
    let gpus = [("0000:07:00.0", "H100"), ("0000:08:00.0", "H100")];
    let fleet = (0..4).fold(fleet, |it, node| {
        it.devices(node, DeviceKind::Gpu, "gpu.model", &gpus)
    });
    let xid = "NVRM: Xid (PCI:0000:07:00): 48, pid=1, An uncorrectable double bit error";
    fleet
        .worker(holder, &[("devices.used", "0000:07:00.0")])
        .logged(1, 0, xid)
}

#[test]
fn a_stuck_rank_on_a_sick_gpu_is_one_cause_that_the_gpu_leads() {
    let stalled = watched(|number, rank| rank.waits('S', if number == 2 { TIMER } else { LOCK }));
    let report = with_a_sick_gpu(stalled.clone(), 2).judged();
    assert!(
        report.causes[0]
            .summary
            .contains("; so rank 2 is asleep on a timer")
    );
    assert_eq!(
        verdict(with_a_sick_gpu(stalled.clone(), 2)),
        "gpu-xid [2] n1"
    );
    assert_eq!(
        verdict(with_a_sick_gpu(watched(|_, _| ()), 2)),
        "gpu-xid [2] n1"
    );
    let on_another_gpu =
        with_a_sick_gpu(stalled.clone(), 2).worker(2, &[("devices.used", "0000:08:00.0")]);
    assert_eq!(on_another_gpu.judged().causes.len(), 2);
    assert_eq!(with_a_sick_gpu(stalled, 3).judged().causes.len(), 2);
}

#[test]
fn a_job_that_could_not_be_sampled_is_unknown() {
    assert_eq!(verdict(watched(|_, rank| rank.latest = None)), "exit 3");
    let in_part = watched(|number, rank| match number {
        0 => rank.latest = None,
        _ => rank.then().wakes = 9,
    });
    assert_eq!(verdict(in_part), "exit 3");
}

#[test]
fn ranks_that_all_wait_for_their_loaders_wake_and_do_not_move() {
    let starving = |is_starved: fn(u32) -> bool, loader: &'static str| {
        watched(move |number, rank| {
            if is_starved(number) {
                rank.waits('S', "do_sys_poll");
                rank.both(|it| it.loaders = vec![thread('S', loader)]);
                rank.then().wakes = 3;
            }
        })
    };
    assert_eq!(verdict(starving(|_| true, "do_sys_poll")), NOBODY);
    let most = starving(|number| number > 2, "sk_wait_data");
    assert_eq!(verdict(most), "rank-stalled [3, 4, 5, 6, 7] n1,n2,n3");
}

#[test]
fn the_one_rank_that_is_awake_among_sleepers_is_not_blamed() {
    let fleet = watched(|number, rank| rank.waits('S', if number == 0 { LOCK } else { TIMER }));
    assert_eq!(verdict(fleet), NOBODY);
}

#[test]
fn a_rank_0_that_prints_alone_is_neither_blamed_nor_passed() {
    let printing = |printer: u32| {
        watched(move |number, rank| {
            if number == printer {
                rank.waits('R', "");
                (rank.then().wakes, rank.then().written_bytes) = (500, 5000);
            }
        })
    };
    assert_eq!(verdict(printing(0)), "exit 3");
    assert_eq!(verdict(printing(4)), "rank-stalled [4] n2");
}

#[test]
fn victims_that_spin_and_wake_are_no_progress_beside_a_sleeper() {
    let spinning_but = |sleeper: u32| {
        watched(move |number, rank| {
            rank.waits(if number == sleeper { 'S' } else { 'R' }, TIMER);
            rank.then().wakes = 4;
        })
    };
    assert_eq!(verdict(spinning_but(1)), "rank-stalled [1] n0");
    assert_eq!(verdict(spinning_but(99)), "exit 0");
}

#[test]
fn a_moving_job_s_unread_node_is_not_blamed_for_its_ranks() {
    let mut fleet = watched(|_, rank| rank.then().wakes = 9);
    fleet.jobs[0].members = vec![crate::model::Member {
        node: fleet.nodes.pop().map(|it| it.name),
        ..crate::model::Member::default()
    }];
    Arc::make_mut(fleet.jobs[0].inquiry.as_mut().unwrap())
        .ranks
        .truncate(6);
    assert_eq!(fleet.judged().alarms(), Vec::<String>::new());
}

#[test]
fn a_rank_that_spins_in_its_backward_pass_waits_like_the_rest() {
    let in_backward = |autograd: char| {
        watched(move |number, rank| match number {
            3 => rank.both(|it| it.autograd = vec![thread(autograd, LOCK)]),
            _ => rank.waits('R', ""),
        })
    };
    assert_eq!(verdict(in_backward('R')), NOBODY);
    assert_eq!(verdict(in_backward('S')), "rank-stalled [3] n1");
}
