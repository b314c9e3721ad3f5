//! Showing how far long work has got: as a bar on a terminal, or to a caller's own display.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How far some long work has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What the work is, such as "making and uploading keys".
    pub work: &'static str,
    /// The part that is done.
    pub done: u64,
    /// The whole.
    pub total: u64,
}

/// Where a client shows its progress.
#[derive(Clone)]
pub(crate) enum Display {
    Nowhere,
    /// On standard error, if that is a terminal.
    Terminal,
    Caller(Arc<dyn Fn(Progress) + Send + Sync>),
}

/// One piece of long work. Its bar is cleared when it is dropped.
pub(crate) struct Meter {
    display: Display,
    bar: ProgressBar,
    start: Progress,
    done: AtomicU64,
}

impl Display {
    /// Starts to show some `work`, which has this `total`.
    pub fn start(&self, work: &'static str, total: usize) -> Meter {
        let total = total as u64;
        let bar =
            match (self, ProgressStyle::with_template("{msg} {bar:24} {percent}%, {eta} left")) {
                (Self::Terminal, Ok(style)) => ProgressBar::new(total)
                    .with_style(style)
                    .with_message(work)
                    .with_finish(ProgressFinish::AndClear),
                _ => ProgressBar::hidden(),
            };
        let start = Progress { work, done: 0, total };
        let meter = Meter { display: self.clone(), bar, start, done: 0.into() };
        meter.advance(0);
        meter
    }
}

impl Meter {
    pub fn advance(&self, amount: usize) {
        let amount = amount as u64;
        let done = self.done.fetch_add(amount, Relaxed) + amount;
        self.bar.inc(amount);
        if let Display::Caller(show) = &self.display {
            show(Progress { done, ..self.start });
        }
    }
}
