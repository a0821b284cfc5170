//! A running `sh -s`, wherever it is: sends it scripts, and collects what it prints.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::route::Route;
use super::script::{Script, THEN_EXIT, contains};
use super::tail::keep_tail;
use crate::model::text::last_line;
use crate::model::{Failure, FailureKind};

/// How long a shell that has ended may take to say why.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// A container runtime that cannot start the shell complains on stdout, in fewer bytes than this.
const LONGEST_COMPLAINT: usize = 1024;

/// Dropping it closes its stdin, and so ends it.
pub struct Shell {
    route: Route,
    stdin: Box<dyn AsyncWrite + Send + Unpin>,
    stdout: Box<dyn AsyncRead + Send + Unpin>,
    stderr: Box<dyn AsyncRead + Send + Unpin>,
    explanation: Option<Explanation>,
    has_functions: bool,
    _process: Box<dyn Send>,
}

/// A route's own way to tell why its shell ended. It is given everything that the shell said.
type Explanation = Box<dyn FnOnce(String) -> BoxFuture<'static, Option<Failure>> + Send>;

/// The words that start a shell. They mean the same to sh, tcsh and fish.
pub fn words(sudo: bool) -> &'static [&'static str] {
    if sudo {
        &["sudo", "-n", "sh", "-s"]
    } else {
        &["sh", "-s"]
    }
}

impl Shell {
    /// `process` is whatever must live for as long as the shell does.
    pub fn new(
        route: Route,
        stdin: Option<impl AsyncWrite + Send + Unpin + 'static>,
        stdout: Option<impl AsyncRead + Send + Unpin + 'static>,
        stderr: Option<impl AsyncRead + Send + Unpin + 'static>,
        process: impl Send + 'static,
    ) -> Result<Self, Failure> {
        let no_pipes = || route.failure(FailureKind::Other, "it has no pipes");
        Ok(Self {
            route,
            stdin: Box::new(stdin.ok_or_else(no_pipes)?),
            stdout: Box::new(stdout.ok_or_else(no_pipes)?),
            stderr: Box::new(stderr.ok_or_else(no_pipes)?),
            explanation: None,
            has_functions: false,
            _process: Box::new(process),
        })
    }

    pub fn explained_by(self, explanation: Explanation) -> Self {
        Self {
            explanation: Some(explanation),
            ..self
        }
    }

    /// With `stays`, the shell then waits for another script. `output` belongs to the caller, so
    /// that what has arrived outlives a deadline.
    pub async fn run(
        &mut self,
        script: &dyn Script,
        nonce: &str,
        stays: bool,
        output: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let mut text = String::new();
        if !self.has_functions {
            text.push_str(script.functions());
            self.has_functions = true;
        }
        text.push_str(&script.call(nonce));
        text.push_str(if stays { "\n" } else { THEN_EXIT });

        let mut complaints = Vec::new();
        let send = async {
            let _ = self.stdin.write_all(text.as_bytes()).await;
            let _ = self.stdin.flush().await;
        };
        // All three pipes are served at once, since one that is full stalls the others.
        let serve = async {
            tokio::join!(send, keep_tail(&mut self.stderr, &mut complaints));
            std::future::pending().await
        };
        let end_marker = script.end_marker(nonce);
        let receiving = receive(&mut self.stdout, &end_marker, script.max_bytes(), output);
        let received = tokio::select! {
            received = receiving => received,
            never = serve => never,
        };
        match received {
            Received::Whole => Ok(()),
            Received::TooMuch => Err(self
                .route
                .failure(FailureKind::Other, "the node printed more than a probe may")),
            Received::Part => Err(self.why_it_ended(complaints, output).await),
        }
    }

    async fn why_it_ended(&mut self, mut complaints: Vec<u8>, output: &[u8]) -> Failure {
        let _ = timeout(LAST_WORDS, keep_tail(&mut self.stderr, &mut complaints)).await;
        let stderr = String::from_utf8_lossy(&complaints);
        if let Some(explain) = self.explanation.take() {
            let stdout = if output.len() < LONGEST_COMPLAINT {
                String::from_utf8_lossy(output)
            } else {
                "".into()
            };
            let said = format!("{stdout}\n{stderr}");
            if let Ok(Some(failure)) = timeout(LAST_WORDS, explain(said)).await {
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
    end_marker: &str,
    max_bytes: usize,
    output: &mut Vec<u8>,
) -> Received {
    loop {
        // The marker may begin in the bytes of the previous read.
        let unsearched = output.len().saturating_sub(end_marker.len());
        output.reserve(16 << 10);
        if matches!(stdout.read_buf(output).await, Ok(0) | Err(_)) {
            return Received::Part;
        }
        if contains(&output[unsearched..], end_marker) {
            return Received::Whole;
        }
        if output.len() > max_bytes {
            return Received::TooMuch;
        }
    }
}

/// The failure of a shell that ended before its script did, with `stderr` as its last words.
pub fn cut_short(route: Route, stderr: &str) -> Failure {
    if stderr.contains("sudo") {
        let why = if stderr.contains("password") {
            "sudo wants a password"
        } else {
            "sudo is not available to this user"
        };
        return route
            .failure(FailureKind::Sudo, why)
            .remedy("allow `sudo -n sh`, or log in as root");
    }
    let said = last_line(stderr);
    let what = if said.is_empty() {
        "the output was cut short".into()
    } else {
        format!("the output was cut short: {said}")
    };
    route.failure(FailureKind::Lost, what)
}
