//! A request's body that is sent from the caller's own memory.

use std::convert::Infallible;
use std::future::ready;

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use tonic::body::Body;

/// A shorter piece costs less to copy than to send in a frame of its own.
const SHORT_BYTES: usize = 32 << 10;

pub(crate) fn from_pieces(pieces: impl Stream<Item = Bytes> + Send + 'static) -> Body {
    Body::new(StreamBody::new(frames(pieces).map(|data| Ok::<_, Infallible>(Frame::data(data)))))
}

/// Joins short pieces that are ready together. A server hangs up on many tiny or empty frames.
fn frames(pieces: impl Stream<Item = Bytes>) -> impl Stream<Item = Bytes> {
    let is_short = |piece: &Bytes| piece.len() < SHORT_BYTES;
    let pieces = Box::pin(pieces.filter(|piece| ready(!piece.is_empty())).peekable());
    stream::unfold(pieces, move |mut pieces| async move {
        let first = pieces.next().await?;
        if !is_short(&first) {
            return Some((first, pieces));
        }
        let mut joined = Vec::from(first);
        while joined.len() < SHORT_BYTES
            && let Some(Some(next)) = pieces.as_mut().next_if(is_short).now_or_never()
        {
            joined.extend_from_slice(&next);
        }
        Some((joined.into(), pieces))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn short_pieces_are_joined_and_long_ones_are_not_copied() {
        let long = Bytes::from(vec![7; SHORT_BYTES]);
        let bytes = (0..SHORT_BYTES + 5).map(|index| Bytes::from(vec![index as u8]));
        let pieces: Vec<_> = bytes.chain([long.clone(), Bytes::new(), long.clone()]).collect();
        let sent: Vec<_> = frames(stream::iter(pieces.clone())).collect().await;
        let lengths: Vec<_> = sent.iter().map(Bytes::len).collect();
        assert_eq!(lengths, [SHORT_BYTES, 5, SHORT_BYTES, SHORT_BYTES]);
        assert!(sent.concat() == pieces.concat());
        assert_eq!(sent[2].as_ptr(), long.as_ptr());
    }

    #[test]
    fn a_short_piece_does_not_wait_for_the_next() {
        let pieces = stream::iter([Bytes::from("ab")]).chain(stream::pending());
        assert_eq!(Box::pin(frames(pieces)).next().now_or_never(), Some(Some("ab".into())));
    }
}
