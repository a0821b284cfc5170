//! Reads Python stacks: by a py-spy that is there already, or else by one that is sent for the call.

use std::collections::HashSet;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::StreamExt;

use super::Notify;
use super::question::Question;
use super::sites::{Courier, Omissions, Site};
use crate::input;
use crate::judge::progress;
use crate::model::{Inquiry, nodeset, text};
use crate::probe::inquiry::Printed;
use crate::probe::inquiry::stacks::{self, NoStack};

const SENDS_AT_ONCE: usize = 4;
/// Of one inquiry. It is enough for some twenty nodes.
const MOST_BYTES_SENT: usize = 256 << 20;
const LARGEST_PY_SPY: u64 = 64 << 20;
const READS_OF_A_RESTLESS_RANK: usize = 3;

fn sending_notice(py_spy: &Path, places: &str) -> String {
    let size = text::bytes(py_spy.metadata().map_or(0, |it| it.len()));
    format!(
        "sending {} ({size}) to {places}, for this call alone: it has no name on disk there",
        py_spy.display()
    )
}

struct Reader<'a> {
    courier: Courier<'a>,
    inquiry: &'a mut Inquiry,
    /// Each site's last reason for a rank without a stack.
    failures: Vec<(&'a Site, String)>,
}

pub async fn read(
    courier: Courier<'_>,
    question: &Question,
    sites: &[Site],
    inquiry: &mut Inquiry,
    notify: Notify<'_>,
) {
    // The suspects come first, since not every node may get its turn.
    let company = progress::company(inquiry);
    let mut sites: Vec<&Site> = sites.iter().collect();
    sites.sort_by_key(|site| site.ranks.iter().map(|it| company[it.index]).min());
    let mut reader = Reader {
        courier,
        inquiry,
        failures: Vec::new(),
    };
    let mut without_py_spy = Vec::new();
    for is_spare in [false, true] {
        let wanted = reader.still_wanted(&sites, is_spare);
        without_py_spy.extend(reader.ask(&wanted, None).await);
    }
    sites.retain(|site| without_py_spy.iter().any(|it| std::ptr::eq(*it, *site)));
    if let Some(path) = &question.settings.py_spy
        && sites.iter().any(|it| reader.lacks_a_stack(it))
    {
        match input::read_bytes(path, LARGEST_PY_SPY) {
            Ok(program) => {
                reader
                    .send(&sites, path, &STANDARD.encode(program), notify)
                    .await;
            }
            Err(error) => reader.inquiry.omissions.push(error.to_string()),
        }
    }
    reader.note_failures();
}

impl<'a> Reader<'a> {
    fn lacks_a_stack(&self, site: &Site) -> bool {
        let mut ranks = site.ranks.iter().map(|it| &self.inquiry.ranks[it.index]);
        ranks.any(|it| it.stacks.is_empty() && !it.has_ended)
    }

    fn still_wanted(&self, sites: &[&'a Site], is_spare: bool) -> Vec<&'a Site> {
        let sites = sites.iter().copied();
        sites
            .filter(|it| it.is_spare == is_spare && self.lacks_a_stack(it))
            .collect()
    }

    async fn send(&mut self, sites: &[&'a Site], path: &Path, program: &str, notify: Notify<'_>) {
        let mut sends_left = MOST_BYTES_SENT / program.len().max(1);
        for is_spare in [false, true] {
            let mut wanted = self.still_wanted(sites, is_spare);
            for site in wanted.split_off(sends_left.min(wanted.len())) {
                let most = text::bytes(MOST_BYTES_SENT as u64);
                let reason = format!("py-spy is sent only up to {most} in all; install it there");
                self.failures.push((site, reason));
            }
            sends_left -= wanted.len();
            if !wanted.is_empty() {
                let nodes: HashSet<&str> = wanted.iter().map(|it| it.node()).collect();
                notify(sending_notice(path, &nodeset::fold(nodes)));
                self.ask(&wanted, Some(program)).await;
            }
        }
    }

    /// Returns the sites that have no py-spy.
    async fn ask(&mut self, sites: &[&'a Site], program: Option<&str>) -> Vec<&'a Site> {
        let mut errands = Vec::new();
        for site in sites {
            let mut pids = Vec::new();
            for rank in &site.ranks {
                let watched = &self.inquiry.ranks[rank.index];
                let reads = if progress::is_restless(watched) {
                    READS_OF_A_RESTLESS_RANK
                } else {
                    1
                };
                if watched.stacks.is_empty() {
                    pids.extend(std::iter::repeat_n(rank.pid, reads));
                }
            }
            errands.push((
                *site,
                stacks::errand(&pids, site.container.is_some(), program),
            ));
        }
        let mut without_py_spy = Vec::new();
        let mut answers = self
            .courier
            .run_all(errands, program.map(|_| SENDS_AT_ONCE));
        while let Some((answered, outcome)) = answers.next().await {
            let Some(site) = sites.iter().copied().find(|it| std::ptr::eq(*it, answered)) else {
                continue;
            };
            let problem = outcome
                .as_ref()
                .map_or_else(|it| Some(it.clone()), Printed::problem);
            self.failures.extend(problem.map(|it| (site, it)));
            match outcome.map(|printed| stacks::parse(&printed)) {
                Ok(Ok(reads)) => self.take(site, reads),
                Ok(Err(reason)) => {
                    without_py_spy.extend((reason == NoStack::NoPySpy).then_some(site));
                    self.failures.push((site, reason.to_string()));
                }
                Err(_) => {}
            }
        }
        without_py_spy
    }

    fn take(&mut self, site: &'a Site, reads: stacks::Stacks) {
        for (pid, read) in reads {
            let Some(rank) = site.ranks.iter().find(|it| it.pid == pid) else {
                continue;
            };
            let known = &mut self.inquiry.ranks[rank.index].stacks;
            match read {
                Ok(stack) if !known.contains(&stack) => known.push(stack),
                Ok(_) => {}
                Err(reason) => self.failures.push((site, reason.to_string())),
            }
        }
    }

    /// A node's last failure tells most, since each try goes further than the one before.
    fn note_failures(self) {
        let mut omissions = Omissions::default();
        let mut told = HashSet::new();
        let no_py_spy = NoStack::NoPySpy.to_string();
        let mut failures: Vec<_> = self.failures.iter().rev().collect();
        failures.sort_by_key(|(_, reason)| *reason == no_py_spy);
        for (site, reason) in failures {
            if self.lacks_a_stack(site) && told.insert(site.node()) {
                omissions.note("stacks", site.node(), reason);
            }
        }
        self.inquiry.omissions.extend(omissions.lines());
    }
}
