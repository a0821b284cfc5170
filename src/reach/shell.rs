//! A running `sh -s`, wherever it is: sends it scripts, and collects what it prints.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::failure::keep_tail;
use super::{Failure, FailureKind, Script};
use crate::model::text::last_line;

/// How long a shell that has ended may take to say why.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Dropping it closes its stdin, and so ends it.
pub struct Shell {
    route: &'static str,
    stdin: Box<dyn AsyncWrite + Send + Unpin>,
    stdout: Box<dyn AsyncRead + Send + Unpin>,
    stderr: Box<dyn AsyncRead + Send + Unpin>,
    verdict: Option<Verdict>,
    has_functions: bool,
    _process: Box<dyn Send>,
}

/// For a route that tells by a way of its own why the shell ended. It is given everything that the shell said.
type Verdict = Box<dyn FnOnce(String) -> BoxFuture<'static, Option<Failure>> + Send>;

/// The words that start it. They mean the same to sh, tcsh and fish.
pub fn words(sudo: bool) -> &'static [&'static str] {
    if sudo {
        &["sudo", "-n", "sh", "-s"]
    } else {
        &["sh", "-s"]
    }
}

impl Shell {
    /// `process` is whatever must live for as long as the shell does.
    pub(super) fn new(
        route: &'static str,
        stdin: Option<impl AsyncWrite + Send + Unpin + 'static>,
        stdout: Option<impl AsyncRead + Send + Unpin + 'static>,
        stderr: Option<impl AsyncRead + Send + Unpin + 'static>,
        process: impl Send + 'static,
    ) -> Result<Self, Failure> {
        let no_pipes = || Failure::new(FailureKind::Other, format!("{route}: it has no pipes"));
        Ok(Self {
            route,
            stdin: Box::new(stdin.ok_or_else(no_pipes)?),
            stdout: Box::new(stdout.ok_or_else(no_pipes)?),
            stderr: Box::new(stderr.ok_or_else(no_pipes)?),
            verdict: None,
            has_functions: false,
            _process: Box::new(process),
        })
    }

    pub(super) fn explained_by(self, verdict: Verdict) -> Self {
        Self {
            verdict: Some(verdict),
            ..self
        }
    }

    /// With `stays`, the shell waits for another script. `output` is the caller's, so it outlives a deadline.
    pub async fn run(
        &mut self,
        script: &Script,
        stays: bool,
        output: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let text = script.text(!std::mem::replace(&mut self.has_functions, true), stays);
        let mut complaints = Vec::new();
        let send = async {
            let _ = self.stdin.write_all(text.as_bytes()).await;
            let _ = self.stdin.flush().await;
        };
        // All three at once: one pipe that nobody serves stalls the others.
        let serve = async {
            tokio::join!(send, keep_tail(&mut self.stderr, &mut complaints));
            std::future::pending().await
        };
        let received = tokio::select! {
            received = receive(&mut self.stdout, script, output) => received,
            never = serve => never,
        };
        match received {
            Received::Whole => Ok(()),
            Received::TooMuch => Err(Failure::new(
                FailureKind::Other,
                format!("{}: the node printed more than a probe may", self.route),
            )),
            Received::Part => Err(self.why_it_ended(complaints, output).await),
        }
    }

    async fn why_it_ended(&mut self, mut complaints: Vec<u8>, output: &[u8]) -> Failure {
        let _ = timeout(LAST_WORDS, keep_tail(&mut self.stderr, &mut complaints)).await;
        let stderr = String::from_utf8_lossy(&complaints);
        if let Some(verdict) = self.verdict.take() {
            // A shell that never started has its runtime's complaint on stdout.
            let stdout = if output.len() < 1024 {
                String::from_utf8_lossy(output)
            } else {
                "".into()
            };
            if let Ok(Some(failure)) =
                timeout(LAST_WORDS, verdict(format!("{stdout}\n{stderr}"))).await
            {
                return failure;
            }
        }
        cut_short(self.route, &stderr)
    }
}

enum Received {
    Whole,
    Part,
    TooMuch,
}

async fn receive(
    mut stdout: impl AsyncRead + Unpin,
    script: &Script,
    output: &mut Vec<u8>,
) -> Received {
    let marker = script.end_marker.as_bytes();
    loop {
        let searched = output.len().saturating_sub(marker.len());
        output.reserve(16 << 10);
        if matches!(stdout.read_buf(output).await, Ok(0) | Err(_)) {
            return Received::Part;
        } else if output[searched..]
            .windows(marker.len())
            .any(|window| window == marker)
        {
            return Received::Whole;
        } else if output.len() > script.max_bytes {
            return Received::TooMuch;
        }
    }
}

pub(super) fn cut_short(route: &str, stderr: &str) -> Failure {
    if stderr.contains("sudo") {
        let why = if stderr.contains("password") {
            "sudo wants a password"
        } else {
            "sudo is not available to this user"
        };
        return Failure::new(FailureKind::Sudo, format!("{route}: {why}"))
            .remedy("allow `sudo -n sh`, or log in as root");
    }
    let said = Some(last_line(stderr))
        .filter(|line| !line.is_empty())
        .map(|line| format!(": {line}"));
    Failure::new(
        FailureKind::Lost,
        format!(
            "{route}: the output was cut short{}",
            said.unwrap_or_default()
        ),
    )
}
