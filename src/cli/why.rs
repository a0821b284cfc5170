//! `goldiff why JOB`: the job's audit, and an inquiry into its ranks.

use std::path::{Path, PathBuf};

use clap::Args;

use super::audit;
use super::exit::CommandResult;
use super::flags::AuditFlags;
use crate::audit::inquiry::InquirySettings;
use crate::input;
use crate::model::job_log::{self, Extent, JobLog};
use crate::model::text;
use crate::probe::inquiry::dumps;

const LARGEST_DUMP: u64 = 64 << 20;
const MOST_DUMPS: usize = 200_000;
const LARGEST_LOG: u64 = 1 << 30;

#[derive(Debug, Args)]
pub struct WhyFlags {
    /// The job's id, or its name where that is unique
    #[arg(value_name = "JOB", required_unless_present_any = ["job", "dumps", "log"], conflicts_with = "job")]
    name: Option<String>,
    /// Also compare Python stacks, through py-spy, which is sent to nodes that have none
    #[arg(long)]
    stacks: bool,
    /// The py-spy to send [default: the one on your PATH]
    #[arg(long, value_name = "FILE")]
    py_spy: Option<PathBuf>,
    /// Saved dumps of the Flight Recorder, whose names end in their ranks; needs no job
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["from", "demo"])]
    dumps: Option<PathBuf>,
    /// A saved log of the job, or its .gz; needs no job; may repeat
    #[arg(long, value_name = "FILE", conflicts_with_all = ["from", "demo"])]
    log: Vec<PathBuf>,
    #[command(flatten)]
    pub audit: AuditFlags,
}

#[derive(Debug, thiserror::Error)]
enum WhyError {
    #[error("cannot list {}: {cause}; pass the folder that holds the dumps", folder.display())]
    NoFolder {
        folder: PathBuf,
        cause: std::io::Error,
    },
    #[error("{} has no file whose name ends in a rank, as comm_lib_trace_rank_3 does; check --dumps", .0.display())]
    NoDumps(PathBuf),
    #[error("{} has more than {MOST_DUMPS} dumps; keep one run's in the folder", .0.display())]
    TooManyDumps(PathBuf),
    #[error("no dump could be read; {0}")]
    NoneReadable(String),
    #[error(
        "{first} and {second} are both dumps of rank {rank}; keep one run's dumps in the folder"
    )]
    TwoOfOneRank {
        rank: u32,
        first: String,
        second: String,
    },
    #[error("{} is no file; check --py-spy, or get one with `pip install py-spy`", .0.display())]
    NoPySpy(PathBuf),
}

pub async fn run(mut flags: WhyFlags) -> CommandResult {
    if let Some(path) = flags.py_spy.as_ref().filter(|it| !it.is_file()) {
        return Err(Box::new(WhyError::NoPySpy(path.clone())));
    }
    let mut settings = InquirySettings {
        is_wanted: true,
        wants_stacks: flags.stacks,
        py_spy: flags.py_spy,
        logs: flags
            .log
            .iter()
            .map(|it| read_log(it))
            .collect::<Result<_, _>>()?,
        ..InquirySettings::default()
    };
    if let Some(folder) = &flags.dumps {
        read_dumps(folder, &mut settings)?;
    }
    flags.audit.fleet.job = flags.name.or(flags.audit.fleet.job);
    audit::run(None, flags.audit, settings).await
}

fn read_log(path: &Path) -> Result<JobLog, input::Error> {
    let text = input::read_unpacked_text(path, LARGEST_LOG)?;
    Ok(JobLog {
        name: path.display().to_string(),
        lines: job_log::excerpt(text.lines().map(job_log::dated), Extent::Known),
        ..JobLog::default()
    })
}

/// A dump that cannot be read costs only its rank.
fn read_dumps(folder: &Path, settings: &mut InquirySettings) -> Result<(), WhyError> {
    let entries = folder.read_dir().map_err(|cause| WhyError::NoFolder {
        folder: folder.into(),
        cause,
    })?;
    let mut files: Vec<(u32, String, PathBuf)> = Vec::new();
    for entry in entries.flatten().filter(|it| it.path().is_file()) {
        let name = entry.file_name().to_string_lossy().into_owned();
        files.extend(dumps::rank_in(&name).map(|rank| (rank, name, entry.path())));
    }
    if files.len() > MOST_DUMPS {
        return Err(WhyError::TooManyDumps(folder.into()));
    }
    files.sort();
    if files.is_empty() {
        return Err(WhyError::NoDumps(folder.into()));
    }
    let mut last_read: Option<(u32, String)> = None;
    let mut unread = Vec::new();
    for (rank, name, path) in files {
        let bytes = input::read_bytes(&path, LARGEST_DUMP).map_err(|it| it.to_string());
        let mut add = |bytes: Vec<u8>| dumps::add(&mut settings.dumps, &name, &bytes, None);
        if let Err(reason) = bytes.and_then(|bytes| add(bytes).map_err(|it| it.to_string())) {
            settings
                .omissions
                .push(text::printable(&format!("{name} was not read: {reason}")).into());
            unread.push(rank);
        } else if let Some((_, first)) = last_read
            .replace((rank, name.clone()))
            .filter(|it| it.0 == rank)
        {
            return Err(WhyError::TwoOfOneRank {
                rank,
                first,
                second: name,
            });
        }
    }
    if settings.dumps.by_rank.is_empty() {
        return Err(WhyError::NoneReadable(settings.omissions.swap_remove(0)));
    }
    settings.dumps.are_all = unread
        .iter()
        .all(|it| settings.dumps.by_rank.contains_key(it));
    Ok(())
}
