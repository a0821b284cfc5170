//! Every topic of the probe. A topic called `NAME` is the shell function `read_NAME`, and its parser.

pub mod devices;
pub mod driver;
pub mod health;
mod installed;
mod links;
pub mod log;
pub mod named;
mod network;
pub mod os;
mod rdma;
mod storage;
pub mod workloads;

use super::gathered::Gathered;
use super::step::Step;
use crate::model::{Reading, Topic, Topics};

pub struct TopicRow {
    pub topic: Topic,
    /// The step whose process and deadline it shares.
    pub step: Step,
    /// Other topics whose sections its parser reads.
    pub needs: &'static [Topic],
    pub scripts: &'static [&'static str],
    pub parse: fn(&Gathered, &mut Reading),
}

pub const TABLE: &[TopicRow] = &[
    TopicRow {
        topic: Topic::Log,
        step: Step::Kernel,
        needs: &[],
        scripts: &[include_str!("log.sh")],
        parse: log::parse,
    },
    TopicRow {
        topic: Topic::Os,
        step: Step::Kernel,
        needs: &[],
        scripts: &[include_str!("os.sh")],
        parse: os::parse,
    },
    TopicRow {
        topic: Topic::Devices,
        step: Step::Kernel,
        needs: &[],
        scripts: &[include_str!("devices.sh")],
        parse: devices::parse,
    },
    TopicRow {
        topic: Topic::Rdma,
        step: Step::Kernel,
        needs: &[],
        scripts: &[include_str!("rdma.sh")],
        parse: rdma::parse,
    },
    TopicRow {
        topic: Topic::Installed,
        step: Step::Software,
        needs: &[Topic::Os],
        scripts: &[include_str!("installed.sh")],
        parse: installed::parse,
    },
    TopicRow {
        topic: Topic::Workloads,
        step: Step::Software,
        needs: &[Topic::Os],
        scripts: workloads::SCRIPTS,
        parse: workloads::parse,
    },
    // Its parser adds to the workloads, and `read_workloads` calls its part for each of them.
    TopicRow {
        topic: Topic::Network,
        step: Step::Kernel,
        needs: &[Topic::Devices, Topic::Rdma],
        scripts: network::SCRIPTS,
        parse: network::parse,
    },
    TopicRow {
        topic: Topic::Counters,
        step: Step::Kernel,
        needs: &[Topic::Log, Topic::Devices],
        scripts: &[include_str!("links.sh")],
        parse: links::parse,
    },
    TopicRow {
        topic: Topic::Storage,
        step: Step::Software,
        needs: &[],
        scripts: &[include_str!("storage.sh")],
        parse: storage::parse,
    },
    TopicRow {
        topic: Topic::Named,
        step: Step::Named,
        needs: &[],
        scripts: &[include_str!("named.sh")],
        parse: named::parse,
    },
    TopicRow {
        topic: Topic::Driver,
        step: Step::Driver,
        needs: &[Topic::Os, Topic::Devices],
        scripts: &[include_str!("driver/driver.sh")],
        parse: driver::parse,
    },
    TopicRow {
        topic: Topic::Health,
        step: Step::Driver,
        needs: &[Topic::Os, Topic::Devices, Topic::Driver],
        scripts: health::SCRIPTS,
        parse: health::parse,
    },
];

/// These topics, with those whose facts their parsers build on.
pub fn with_their_needs(asked: &Topics) -> Topics {
    let rows = TABLE.iter().filter(|row| asked.contains(row.topic));
    asked.clone().with(rows.flat_map(|row| row.needs).copied())
}

/// The steps that a request for these topics runs, each with the topics that it gathers.
pub fn by_step(asked: &Topics) -> impl Iterator<Item = (Step, Vec<Topic>)> {
    let is_needed = |topic: Topic| {
        TABLE
            .iter()
            .any(|row| asked.contains(row.topic) && row.needs.contains(&topic))
    };
    Step::ALL.into_iter().filter_map(move |step| {
        let in_step = TABLE
            .iter()
            .filter(|row| row.step == step)
            .map(|row| row.topic);
        let topics: Vec<Topic> = in_step
            .filter(|topic| asked.contains(*topic) || is_needed(*topic))
            .collect();
        (!topics.is_empty()).then_some((step, topics))
    })
}
