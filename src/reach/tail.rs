//! Keeps the end of what a program writes to stderr, which is where it says why it failed.

use tokio::io::{AsyncRead, AsyncReadExt};

const KEPT_BYTES: usize = 16 << 10;

/// Reads `source` to its end, and leaves the last of it in `tail`.
pub async fn keep_tail(mut source: impl AsyncRead + Unpin, tail: &mut Vec<u8>) {
    let mut chunk = vec![0; 2048];
    while let Ok(length @ 1..) = source.read(&mut chunk).await {
        tail.extend_from_slice(&chunk[..length]);
        tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
    }
}
