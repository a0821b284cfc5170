//! What a route's program complains of.

pub use crate::model::{Failure, FailureKind};

use tokio::io::{AsyncRead, AsyncReadExt};

const KEPT_COMPLAINTS: usize = 16 << 10;

/// Reads to the end, and keeps only the last of it.
pub async fn keep_tail(mut source: impl AsyncRead + Unpin, tail: &mut Vec<u8>) {
    let mut chunk = vec![0; 2048];
    while let Ok(length @ 1..) = source.read(&mut chunk).await {
        tail.extend_from_slice(&chunk[..length]);
        tail.drain(..tail.len().saturating_sub(KEPT_COMPLAINTS));
    }
}
