//! The keys that ask about one job: `w`, `t` and `L`.

use super::effect::Effect;
use super::place::About;
use super::state::State;
use crate::audit::Command;
use crate::audit::inquiry::Tail;
use crate::model::{JobId, nodeset};

/// The selected job, or that of the selected node, cause or finding.
fn selected_job(state: &mut State) -> Option<JobId> {
    let job = match state.about() {
        Some(About::Job(id) | About::Log(id, _)) => Some(id),
        Some(About::Cause(id)) if let Some([only]) = state.cause(&id).map(|it| &it.jobs[..]) => {
            Some(JobId::stored(only))
        }
        _ => state.workload().and_then(|it| it.job.clone()),
    };
    let job = job.filter(|id| state.job(id).is_some());
    if job.is_none() {
        state.say("select a job first");
    }
    job
}

fn nodes_of(state: &State, job: &JobId) -> Vec<String> {
    let members = state.job(job).into_iter().flat_map(|it| &it.members);
    let mut nodes: Vec<String> = members.filter_map(|it| it.node.clone()).collect();
    nodes.sort_by(|a, b| nodeset::natural_order(a, b));
    nodes.dedup();
    nodes
}

pub fn sample(state: &mut State, wants_stacks: bool) -> Option<Effect> {
    let job = selected_job(state)?;
    state.open(About::Job(job.clone()));
    if state.options.is_replay {
        state.say("this is a recording: it shows what was read then");
        return None;
    }
    if wants_stacks
        && state.options.has_py_spy
        && !std::mem::replace(&mut state.has_been_warned, true)
    {
        let nodes = nodeset::fold(nodes_of(state, &job));
        state.say(format!(
            "t again sends py-spy to those of {nodes} that have none"
        ));
        return None;
    }
    state.has_been_warned = false;
    Some(Effect::Audit(Command::Inquire { job, wants_stacks }))
}

pub fn open_log(state: &mut State) -> Option<Effect> {
    let job = selected_job(state)?;
    let node = state.node().map(|it| it.name.clone());
    let node = node.or_else(|| nodes_of(state, &job).into_iter().next());
    show_log(state, job, node.unwrap_or_default())
}

/// Turns to the log of the job's next or previous node.
pub fn next_log(state: &mut State, is_forward: bool) -> Option<Effect> {
    let About::Log(job, node) = state.about()? else {
        return None;
    };
    let nodes = nodes_of(state, &job);
    let step = if is_forward {
        1
    } else {
        nodes.len().checked_sub(1)?
    };
    let next = (nodeset::position(&nodes, &node)? + step) % nodes.len();
    show_log(state, job, nodes[next].clone())
}

fn show_log(state: &mut State, job: JobId, node: String) -> Option<Effect> {
    state
        .pages
        .pop_if(|page| matches!(page.about, About::Log(..)));
    state.open(About::Log(job.clone(), node.clone()));
    state.log = None;
    if !state.options.is_replay {
        return Some(Effect::ReadLog(job, node));
    }
    let inquiry = state.job(&job)?.inquiry.iter();
    let stored = inquiry.flat_map(|it| &it.logs);
    let own = stored.filter(|log| log.node.as_ref().is_none_or(|it| *it == node));
    state.log = Some(Tail {
        logs: own.cloned().collect(),
        omissions: vec!["a recording holds only the lines that goldiff knows".into()],
    });
    None
}
