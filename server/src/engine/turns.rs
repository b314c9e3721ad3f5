//! Turns on the device for sessions whose keys take gigabytes.
//!
//! If more of them are busy than fit, each request would evict another's keys and reload its own. So a
//! session keeps its place for a while, and all of its requests in that time share it.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::fair_queue::{FairQueue, QueuePermit};
use super::scheduler::policy::Tenant;

/// A turn takes in new requests for this long, which is several times what reloading keys takes.
const LENGTH: Duration = Duration::from_secs(2);

/// An idle turn waits this long for its client's next request.
const GRACE: Duration = Duration::from_millis(25);

/// The memory that turns share.
pub(crate) struct Turns {
    queue: FairQueue,
    capacity: usize,
}

struct Turn {
    started: Instant,
    _permit: QueuePermit,
}

/// One session's latest turn.
#[derive(Default)]
pub(crate) struct Seat(tokio::sync::Mutex<Weak<Turn>>);

/// One request's part in a turn.
pub(crate) struct Share(Arc<Turn>);

impl Turn {
    fn is_open(&self) -> bool {
        self.started.elapsed() < LENGTH
    }
}

impl Turns {
    pub fn new(capacity: usize) -> Self {
        Self { queue: FairQueue::new(capacity, 0), capacity }
    }

    /// Joins the turn of a session whose keys take `bytes`, or waits for its next.
    pub async fn join(&self, seat: &Seat, tenant: Tenant, bytes: usize) -> Share {
        let mut latest = seat.0.lock().await;
        if let Some(turn) = latest.upgrade().filter(|turn| turn.is_open()) {
            return Share(turn);
        }
        let _permit = self.queue.acquire(tenant, bytes.min(self.capacity)).await;
        let turn = Arc::new(Turn { started: Instant::now(), _permit });
        *latest = Arc::downgrade(&turn);
        Share(turn)
    }
}

impl Share {
    /// Ends a request that has been answered. Dropping one ends it with no grace.
    pub fn finish(self) {
        if self.0.is_open() {
            tokio::spawn(async move {
                tokio::time::sleep(GRACE).await;
                drop(self);
            });
        }
    }
}

#[tokio::test]
async fn requests_share_their_sessions_turn_until_it_is_old() {
    use futures_util::FutureExt;

    let turns = Turns::new(10);
    let [busy, other] = [(); 2].map(|()| Seat::default());
    let join = |seat| turns.join(seat, Tenant(1), 6).boxed();
    let first = join(&busy).await;
    let mut waiting = join(&other);
    assert!((&mut waiting).now_or_never().is_none());
    drop(join(&busy).now_or_never().unwrap());

    let aged = Turn { started: Instant::now() - LENGTH, ..Arc::into_inner(first.0).unwrap() };
    let aged = Share(aged.into());
    *busy.0.lock().await = Arc::downgrade(&aged.0);
    let mut late = join(&busy);
    assert!((&mut late).now_or_never().is_none());
    aged.finish();
    let served = waiting.now_or_never().unwrap();
    assert!((&mut late).now_or_never().is_none());
    served.finish();
    late.await;
}
