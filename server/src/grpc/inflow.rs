//! The data of a streamed upload, however its messages cut it.

use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;
use hearth_schemes::{ensure, refusal};
use tonic::Streaming;

use super::Handled;

/// An upload holds its memory while it waits, so it may not wait for ever.
const STALL_LIMIT: Duration = Duration::from_secs(60);

/// Small items are taken from the stream in runs of about this size.
const RUN_BYTES: usize = 1 << 20;

pub(super) struct Inflow<Message> {
    messages: Streaming<Message>,
    data: fn(Message) -> Bytes,
    pending: Bytes,
    received: usize,
    expected: usize,
}

impl<Message> Inflow<Message> {
    /// `first` is the data that came with the header.
    pub fn new(first: Bytes, messages: Streaming<Message>, data: fn(Message) -> Bytes) -> Self {
        Self { messages, data, pending: first, received: 0, expected: 0 }
    }

    /// Reads `count` items of `size` bytes, and refuses any other amount. `store` is given each run
    /// of whole items, with the number of its first.
    pub async fn receive<Storing: Future<Output = hearth_schemes::Result<()>>>(
        mut self,
        (count, size): (usize, usize),
        store: impl Fn(usize, Vec<u8>) -> Storing,
    ) -> Handled<()> {
        self.expected = count * size;
        let run = (RUN_BYTES / size).max(1);
        for first in (0..count).step_by(run) {
            let bytes = self.take(run.min(count - first) * size).await?;
            store(first, bytes).await?;
        }
        let expected = self.expected;
        ensure!(
            !self.has_more().await?,
            InvalidInput,
            "the upload goes on past its {expected} bytes"
        );
        Ok(())
    }

    async fn take(&mut self, size: usize) -> Handled<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < size {
            let (received, expected) = (self.received, self.expected);
            ensure!(
                self.has_more().await?,
                InvalidInput,
                "the upload ended after {received} of its {expected} bytes"
            );
            let wanted = self.pending.len().min(size - bytes.len());
            bytes.extend_from_slice(&self.pending[..wanted]);
            self.pending.advance(wanted);
            self.received += wanted;
        }
        Ok(bytes)
    }

    /// Empty messages do not count as progress.
    async fn has_more(&mut self) -> Handled<bool> {
        let refill = async {
            while self.pending.is_empty() {
                let Some(message) = self.messages.try_next().await? else { return Ok(false) };
                self.pending = (self.data)(message);
            }
            Ok(true)
        };
        let stalled = |_| {
            refusal!(
                DeadlineExceeded,
                "the upload sent nothing for {} seconds",
                STALL_LIMIT.as_secs()
            )
        };
        tokio::time::timeout(STALL_LIMIT, refill).await.map_err(stalled)?
    }
}
