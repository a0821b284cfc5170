//! Sends a script to a shell, and collects what it prints.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::failure::last_line;
use super::{Cause, Failure};

const KEPT_COMPLAINTS: usize = 16 << 10;

pub struct Script {
    pub text: String,
    /// Only this shows that the output is whole: a lost kubelet still reports success.
    pub end_marker: String,
    pub max_bytes: usize,
}

pub enum Ending {
    Whole,
    /// With what the far side wrote to stderr.
    CutShort(String),
    TooLarge,
}

impl Ending {
    pub fn into_result(self, route: &str) -> Result<(), Failure> {
        match self {
            Self::Whole => Ok(()),
            Self::TooLarge => {
                Err(Failure::new(Cause::Other, format!("{route}: the node printed more than a probe may")))
            }
            Self::CutShort(stderr) => Err(match last_line(&stderr) {
                _ if stderr.contains("sudo") || stderr.contains("sudoers") => {
                    let why = if stderr.contains("password") {
                        "sudo wants a password"
                    } else {
                        "sudo is not available to this user"
                    };
                    Failure::new(Cause::Sudo, format!("{route}: {why}")).remedy("allow `sudo -n sh`, or log in as root")
                }
                line if line.is_empty() => Failure::new(Cause::Lost, format!("{route}: the output was cut short")),
                line => Failure::new(Cause::Lost, format!("{route}: the output was cut short: {line}")),
            }),
        }
    }
}

/// `output` belongs to the caller, so what arrived is kept when a deadline drops this future.
pub async fn exchange(
    script: &Script,
    mut stdin: impl AsyncWrite + Unpin,
    mut stdout: impl AsyncRead + Unpin,
    stderr: impl AsyncRead + Unpin,
    output: &mut Vec<u8>,
) -> Ending {
    let mut complaints = Vec::new();
    let ending = {
        // All three at once: one pipe that nobody serves stalls the others. Stdin stays open, as pod exec needs.
        let send = async {
            let _ = stdin.write_all(script.text.as_bytes()).await;
            let _ = stdin.flush().await;
            std::future::pending::<()>().await;
        };
        let mut drain = std::pin::pin!(futures::future::maybe_done(keep_tail(stderr, &mut complaints)));
        let receive = async {
            loop {
                let searched = output.len().saturating_sub(script.end_marker.len());
                output.reserve(16 << 10);
                if matches!(stdout.read_buf(output).await, Ok(0) | Err(_)) {
                    return None;
                } else if output[searched..]
                    .windows(script.end_marker.len())
                    .any(|window| window == script.end_marker.as_bytes())
                {
                    return Some(Ending::Whole);
                } else if output.len() > script.max_bytes {
                    return Some(Ending::TooLarge);
                }
            }
        };
        let ending = tokio::select! {
            ending = receive => ending,
            _ = async { tokio::join!(send, drain.as_mut()) } => None,
        };
        if ending.is_none() {
            let _ = tokio::time::timeout(std::time::Duration::from_millis(200), drain).await;
        }
        ending
    };
    ending.unwrap_or_else(|| Ending::CutShort(String::from_utf8_lossy(&complaints).into_owned()))
}

/// Reads to the end, and keeps only the last of it.
pub async fn keep_tail(mut source: impl AsyncRead + Unpin, tail: &mut Vec<u8>) {
    let mut chunk = vec![0; 2048];
    while let Ok(length @ 1..) = source.read(&mut chunk).await {
        tail.extend_from_slice(&chunk[..length]);
        tail.drain(..tail.len().saturating_sub(KEPT_COMPLAINTS));
    }
}
