//! The logs and dumps that were gathered, and how they enter an inquiry.

use std::collections::BTreeSet;

use super::question::InquirySettings;
use super::sites::Omissions;
use crate::model::Inquiry;
use crate::model::dumps::Dumps;
use crate::model::job_log::JobLog;

#[derive(Default)]
pub struct Aftermath {
    pub logs: Vec<JobLog>,
    pub dumps: Dumps,
    /// The nodes of which no log was read.
    pub without_log: BTreeSet<String>,
    pub omissions: Omissions,
    /// The uid of a log that one of the job's processes prints to.
    pub owner: Option<u32>,
}

/// The ends of some logs, for the screen.
#[derive(Debug, Default)]
pub struct Tail {
    pub logs: Vec<JobLog>,
    pub omissions: Vec<String>,
}

impl Aftermath {
    /// Files that the user has saved take the place of what the nodes have.
    pub fn add_to(mut self, inquiry: &mut Inquiry, settings: &InquirySettings) {
        inquiry.lacks_logs = !self.without_log.is_empty() && settings.logs.is_empty();
        if inquiry.lacks_logs {
            for node in &self.without_log {
                let reason = "none was found; --log FILE takes a saved one";
                self.omissions.note("logs", node, &reason);
            }
        }
        // One file on a shared mount comes from every node, and is that of none.
        self.logs
            .sort_by(|a, b| (&a.name, &a.node).cmp(&(&b.name, &b.node)));
        self.logs.dedup_by(|later, first| {
            let is_same = later.name == first.name
                && later.node != first.node
                && later.lines == first.lines
                && !first.lines.is_empty();
            if is_same {
                (first.node, first.rank) = (None, None);
            }
            is_same
        });
        inquiry.logs = [self.logs, settings.logs.clone()].concat();
        inquiry.dumps = if settings.dumps.by_rank.is_empty() {
            self.dumps
        } else {
            settings.dumps.clone()
        };
        inquiry
            .omissions
            .extend(self.omissions.lines().chain(settings.omissions.clone()));
    }

    pub fn into_tail(self) -> Tail {
        Tail {
            logs: self.logs,
            omissions: self.omissions.lines().collect(),
        }
    }
}
