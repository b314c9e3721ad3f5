//! Ending a call at its deadline. tonic has a timer of its own, but that answers `CANCELLED`.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either};
use hearth_schemes::refusal;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tower::Service;

use crate::state::State;

/// Timers count milliseconds, so this is enough for ours to fire before tonic's.
const LEAD: Duration = Duration::from_millis(2);

/// When a call's client stops waiting. It is attached to each call that has a timeout.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(pub Instant);

/// Reads a `grpc-timeout` header: up to eight digits, and a unit.
fn parse_timeout(text: &str) -> Option<Duration> {
    let (digits, unit) =
        text.split_at_checked(text.len().checked_sub(1)?).filter(|_| text.len() <= 9)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

fn deadline_of(request: &Request<Body>) -> Option<Instant> {
    let timeout = parse_timeout(request.headers().get("grpc-timeout")?.to_str().ok()?)?;
    Instant::now().checked_add(timeout.saturating_sub(LEAD))
}

/// A service whose calls are refused if they have not begun to answer by their deadline.
#[derive(Clone)]
pub(crate) struct Timed<S> {
    pub state: Arc<State>,
    pub inner: S,
}

impl<S> Service<Request<Body>> for Timed<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<Response<Body>, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let Some(deadline) = deadline_of(&request) else {
            return Either::Left(self.inner.call(request));
        };
        request.extensions_mut().insert(Deadline(deadline));
        let state = self.state.clone();
        let too_late = move |_| {
            Ok(state
                .status(refusal!(DeadlineExceeded, "the call's deadline has passed"))
                .into_http())
        };
        let timed = tokio::time::timeout_at(deadline.into(), self.inner.call(request));
        Either::Right(timed.map(|outcome| outcome.unwrap_or_else(too_late)).boxed())
    }
}

#[test]
fn timeouts_follow_the_grpc_specification() {
    assert_eq!(parse_timeout("250m"), Some(Duration::from_millis(250)));
    assert_eq!(parse_timeout("99999999H"), Some(Duration::from_secs(99_999_999 * 3600)));
    for bad in ["", "S", "5", "5s", "-5S", "123456789S", "5µ"] {
        assert_eq!(parse_timeout(bad), None, "{bad}");
    }
}
