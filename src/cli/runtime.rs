//! The threads that a command runs on.

use std::time::Duration;

use rustix::process::{getpriority_process, setpriority_process};

/// An auth plugin that hangs must not keep goldiff from exiting for longer than this.
const TIME_TO_SHUT_DOWN: Duration = Duration::from_millis(100);
/// The niceness of every thread but the screen's.
const NICENESS: i32 = 10;

#[derive(Debug, thiserror::Error)]
#[error("cannot start: {0}; check the limits on threads and open files")]
pub struct RuntimeError(#[from] std::io::Error);

/// Runs `command` on this thread, and the tasks that it spawns on others.
pub fn block_on<T>(command: impl Future<Output = T>, has_screen: bool) -> Result<T, RuntimeError> {
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(workers).enable_all();
    if has_screen {
        builder.on_thread_start(yield_to_the_screen);
    }
    let runtime = builder.build()?;
    let output = runtime.block_on(command);
    runtime.shutdown_timeout(TIME_TO_SHUT_DOWN);
    Ok(output)
}

/// Keys are answered on the main thread. On Linux this lowers the priority of only the thread that
/// calls it, and of each ssh that the thread starts. Elsewhere it would lower the screen's too.
fn yield_to_the_screen() {
    let is_above = getpriority_process(None).is_ok_and(|niceness| niceness < NICENESS);
    if cfg!(target_os = "linux") && is_above {
        let _ = setpriority_process(None, NICENESS);
    }
}
