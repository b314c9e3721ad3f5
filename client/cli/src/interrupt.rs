//! Ctrl-C and SIGTERM. A command that is interrupted leaves no temporary session and no partial file.
//!
//! A task of its own waits for the signal, since a command may be deep in arithmetic when it comes.

use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::low_level::emulate_default_handler;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::timeout;

/// How long the end of the process waits for a step that must finish, and then for the server.
const PATIENCE: Duration = Duration::from_secs(5);

/// Whoever holds this lock postpones an interruption.
static UNINTERRUPTED: Mutex<()> = Mutex::const_new(());

/// While it is held, an interruption waits.
pub struct Postponement {
    _guard: MutexGuard<'static, ()>,
}

/// Lets a short step finish before any interruption. After one has begun, this never returns.
pub async fn postpone() -> Postponement {
    Postponement { _guard: UNINTERRUPTED.lock().await }
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    async fn next(&mut self) -> i32 {
        tokio::select! {
            _ = self.interrupt.recv() => SIGINT,
            _ = self.terminate.recv() => SIGTERM,
        }
    }
}

/// From now on, a signal cleans up and then ends the process. A second one ends it at once.
pub fn watch() -> std::io::Result<()> {
    let mut signals = Signals {
        interrupt: signal(SignalKind::interrupt())?,
        terminate: signal(SignalKind::terminate())?,
    };
    tokio::spawn(async move {
        let number = signals.next().await;
        let _held_to_the_end = tokio::select! {
            postponement = clean_up() => postponement,
            _ = signals.next() => None,
        };
        // A shell stops its script only if the command died of the signal.
        let _ = emulate_default_handler(number);
    });
    Ok(())
}

async fn clean_up() -> Option<Postponement> {
    let postponement = timeout(PATIENCE, postpone()).await.ok();
    close_sessions().await;
    postponement
}

async fn close_sessions() {
    // Those that stay open expire within minutes.
    let _ = timeout(PATIENCE, hearth_client::close_temporary_sessions()).await;
}

/// Closes what a command that failed has left open. It does not return to one that was interrupted,
/// whose failure needs no message.
pub async fn finish() {
    close_sessions().await;
    postpone().await;
}
