//! Passes over a large operand, each of which takes along the requests that are waiting.

use std::sync::{Arc, Weak};

use hearth_schemes::Result;
use parking_lot::Mutex;
use tokio::sync::{MutexGuard, SetOnce};

struct Waiter<Request, Outcome> {
    request: Request,
    size: usize,
    /// Its pass's outcome, and the size of the requests that were before it there.
    outcome: SetOnce<(Outcome, usize)>,
}

/// One operand's passes, which run one at a time.
pub(crate) struct Passes<Request, Outcome> {
    /// The size that a pass's requests may have together.
    capacity: usize,
    waiters: Mutex<Vec<Weak<Waiter<Request, Outcome>>>>,
    turn: tokio::sync::Mutex<()>,
}

impl<Request: Clone, Outcome: Clone> Passes<Request, Outcome> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, waiters: Mutex::default(), turn: Default::default() }
    }

    /// The outcome of the pass that takes this `request`, and the size of those before it there. Whoever
    /// has the turn runs the `pass`. If it goes away, the others are still waiting, and the next takes over.
    pub async fn share<Pass: Future<Output = Result<Outcome>>>(
        &self,
        request: Request,
        size: usize,
        pass: impl Fn(Vec<Request>) -> Pass,
    ) -> Result<(Outcome, usize)> {
        let own = Arc::new(Waiter { request, size, outcome: SetOnce::new() });
        self.waiters.lock().push(Arc::downgrade(&own));
        let _turn = tokio::select! {
            biased;
            outcome = own.outcome.wait() => return Ok(outcome.clone()),
            turn = self.turn.lock() => turn,
        };
        loop {
            if let Some(outcome) = own.outcome.get() {
                return Ok(outcome.clone());
            }
            let waiters = self.next_pass();
            let outcome =
                pass(waiters.iter().map(|waiter| waiter.request.clone()).collect()).await?;
            let mut before = 0;
            for waiter in waiters {
                let _ = waiter.outcome.set((outcome.clone(), before));
                before += waiter.size;
            }
        }
    }

    /// Holds off the next pass.
    pub async fn pause(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().await
    }

    /// The waiters that fit, in order, and at least one.
    fn next_pass(&self) -> Vec<Arc<Waiter<Request, Outcome>>> {
        let mut waiters = self.waiters.lock();
        waiters.retain(|waiter| waiter.upgrade().is_some_and(|x| !x.outcome.initialized()));
        let mut total = 0;
        let fits = |waiter: &Arc<Waiter<_, _>>| {
            total += waiter.size;
            total == waiter.size || total <= self.capacity
        };
        waiters.iter().filter_map(Weak::upgrade).take_while(fits).collect()
    }
}

#[tokio::test]
async fn a_pass_takes_what_fits_and_outlives_its_first_caller() {
    use futures_util::FutureExt;

    let passes = Passes::new(5);
    let share = |size| passes.share(size, size, |sizes| async { Ok(sizes) }).boxed();
    let mut stuck = passes.share(1, 1, |_| std::future::pending()).boxed();
    assert!((&mut stuck).now_or_never().is_none());
    let mut others = futures_util::future::try_join_all([2, 3, 1, 9].map(share));
    assert!((&mut others).now_or_never().is_none());
    drop(stuck);
    assert_eq!(
        others.await.unwrap(),
        [(vec![2, 3], 0), (vec![2, 3], 2), (vec![1], 0), (vec![9], 0)]
    );
}
