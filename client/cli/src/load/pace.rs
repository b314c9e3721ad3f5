//! When each request is sent, and so from when its latency counts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

/// A run at a fixed rate may go on for its length again, and at least this, to send what is overdue.
const LEAST_OVERTIME: Duration = Duration::from_secs(1);

pub(super) enum Pace {
    /// Each chain sends as soon as it is answered.
    Eager { end: Instant },
    /// Requests fall due evenly, whatever the server does. One that finds no chain free waits, and
    /// that counts as latency; otherwise a stall would hide all the requests that it held back.
    Fixed(Arc<Timetable>),
}

pub(super) struct Timetable {
    start: Instant,
    per_second: f64,
    requests: u64,
    cut_off: Instant,
    /// A permit for each request that is due. Chains get them in turn.
    due: Semaphore,
    sent: AtomicU64,
}

impl Timetable {
    fn time_of(&self, request: u64) -> Instant {
        self.start + Duration::from_secs_f64(request as f64 / self.per_second)
    }

    /// It has a thread, since the runtime's timers would add up to a millisecond to each latency.
    fn keep_time(&self) {
        let mut released = 0;
        while released < self.requests && !self.due.is_closed() {
            std::thread::sleep(self.time_of(released).saturating_duration_since(Instant::now()));
            let passed = (self.start.elapsed().as_secs_f64() * self.per_second) as u64;
            let due = (passed + 1).clamp(released + 1, self.requests);
            self.due.add_permits((due - released) as usize);
            released = due;
        }
    }

    async fn next(&self) -> Option<Instant> {
        self.due.acquire().await.ok()?.forget();
        let request = (Instant::now() < self.cut_off).then(|| self.sent.fetch_add(1, Relaxed));
        if request.is_none_or(|request| request + 1 == self.requests) {
            self.due.close();
        }
        request.map(|request| self.time_of(request))
    }
}

impl Pace {
    pub fn new(start: Instant, duration: Duration, requests_per_second: Option<f64>) -> Self {
        let end = start + duration;
        let Some(per_second) = requests_per_second else { return Self::Eager { end } };
        let timetable = Arc::new(Timetable {
            start,
            per_second,
            requests: (duration.as_secs_f64() * per_second).ceil() as u64,
            cut_off: end + duration.max(LEAST_OVERTIME),
            due: Semaphore::new(0),
            sent: 0.into(),
        });
        let clock = timetable.clone();
        tokio::task::spawn_blocking(move || clock.keep_time());
        Self::Fixed(timetable)
    }

    /// Waits for a chain's next turn, and says when that request was meant to be sent.
    pub async fn next(&self, is_first: bool) -> Option<Instant> {
        match self {
            Self::Eager { end } => Some(Instant::now()).filter(|now| is_first || now < end),
            Self::Fixed(timetable) => timetable.next().await,
        }
    }

    /// At a fixed rate: the requests that were never sent, because the server fell too far behind.
    pub fn unsent(&self) -> Option<u64> {
        let Self::Fixed(timetable) = self else { return None };
        Some(timetable.requests - timetable.sent.load(Relaxed))
    }
}
