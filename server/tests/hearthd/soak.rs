//! `kill -9` during puts, runs and closes, on default settings.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use hearth_client::planner::Collection;
use hearth_client::{Client, Error, Reason, SecretKey};
use hearth_proto::stored::{Record, unseal};

use crate::store::files_below;
use crate::{LOOPBACK, Running, answer, collect, contribute, eventually, hearthd};

/// A collection is checked and closed after this many kills.
const KILLS_IN_A_LIFE: u64 = 5;

/// What a collection's clients have been told.
#[derive(Default)]
struct Acknowledged {
    contributions: BTreeSet<String>,
    latest_run: Option<String>,
}

fn start(state: &Path) -> Running {
    Running::start(
        hearthd().args(LOOPBACK).env_remove("HEARTHD_STORE").env("XDG_STATE_HOME", state),
    )
}

/// Kills the server within `window` of the start of its work, at a time that `kill` scatters.
async fn kill_during(server: Running, kill: u64, window: Duration, work: impl Future) {
    let killing = async {
        tokio::time::sleep(window.mul_f64((kill as f64 * 0.618_034).fract())).await;
        drop(server);
    };
    tokio::join!(killing, work);
}

#[track_caller]
fn assert_cut_off(error: Error) {
    assert!(matches!(error, Error::Transport(_)), "{error:?}");
}

/// Puts and runs until the server dies. A contribution's name is its value.
async fn work(collection: &Collection, client: &Client, first: u64, told: &mut Acknowledged) {
    let can_run = !told.contributions.is_empty();
    let puts = async {
        for value in first..first + 20 {
            match contribute(collection, client, &value.to_string(), value.into()).await {
                Ok(()) => _ = told.contributions.insert(value.to_string()),
                Err(error) => return assert_cut_off(error),
            }
        }
    };
    let runs = async {
        for _ in 0..usize::from(can_run) * 20 {
            match collection.run(client, &["x"], &[]).await {
                Ok(report) => told.latest_run = Some(report.run),
                Err(error) => return assert_cut_off(error),
            }
        }
    };
    tokio::join!(puts, runs);
}

async fn check(collection: &Collection, client: &Client, key: &SecretKey, told: &Acknowledged) {
    if let Some(run) = &told.latest_run {
        collection.get(client, key, Some(run)).await.unwrap();
    }
    let report = collection.run(client, &["x"], &[]).await.unwrap();
    let names: BTreeSet<_> = report.contributions.into_iter().map(|(name, _)| name).collect();
    assert!(names.is_superset(&told.contributions));
    let total: f64 = names.iter().map(|name| name.parse::<f64>().unwrap()).sum();
    let mean: f64 = answer(collection, client, key).await.unwrap().parse().unwrap();
    assert!(
        (mean * names.len() as f64 - total).abs() < 1e-3,
        "{mean} is not the mean of {names:?}"
    );
}

/// Whether every file is whole, and is named by a record or marks a session's state.
fn is_tidy(store: &Path) -> bool {
    let files = files_below(store);
    let is_in = |path: &Path, part: &str| path.parent().unwrap().ends_with(part);
    let data_of = |path: &Path| {
        let record: Record = unseal(&std::fs::read(path).ok()?).ok()?;
        Some(path.parent()?.with_file_name("data").join(hex::encode(record.data?.name)))
    };
    let records = files.iter().filter(|path| is_in(path, "records"));
    let named: BTreeSet<_> = records.filter_map(|path| data_of(path)).collect();
    files.iter().all(|path| {
        !path.file_name().unwrap().to_str().unwrap().contains('#')
            && (!is_in(path, "data") || named.contains(path))
    })
}

async fn soak(kills: u64) {
    let state = tempfile::tempdir().unwrap();
    let store = state.path().join("hearth");
    let mut server = start(state.path());
    let mut acknowledged_puts = 0;
    let mut acknowledged_closes = 0;
    for first_kill in (0..kills).step_by(KILLS_IN_A_LIFE as usize) {
        let (collection, key) = collect(&server.client().await, &["x"]).await;
        let mut told = Acknowledged::default();
        for kill in 1..KILLS_IN_A_LIFE {
            let client = server.client().await;
            let busy = work(&collection, &client, 100 * kill, &mut told);
            kill_during(server, first_kill + kill, Duration::from_millis(250), busy).await;
            server = start(state.path());
        }
        eventually(async || is_tidy(&store)).await;
        let client = server.client().await;
        contribute(&collection, &client, "1", 1).await.unwrap();
        check(&collection, &client, &key, &told).await;
        acknowledged_puts += told.contributions.len();

        let id = collection.session_id();
        let session = client.join_session(id, Some(&key)).await.unwrap();
        let mut was_closed = false;
        let closing = async { was_closed = session.close().await.is_ok() };
        kill_during(server, first_kill, Duration::from_millis(20), closing).await;
        acknowledged_closes += usize::from(was_closed);
        server = start(state.path());
        let client = server.client().await;
        match client.join_session(id, Some(&key)).await {
            Err(error) => assert_eq!(error.reason(), Some(Reason::UnknownSession)),
            Ok(session) => {
                assert!(!was_closed);
                check(&collection, &client, &key, &told).await;
                session.close().await.unwrap();
            }
        }
    }
    let is_mark =
        |path: &Path| ["closed", "expiry", "hearth.lock"].iter().any(|name| path.ends_with(name));
    eventually(async || files_below(&store).iter().all(|path| is_mark(path))).await;
    println!(
        "{kills} kills, {acknowledged_puts} puts and {acknowledged_closes} closes acknowledged"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_five_kills_lose_nothing_and_leave_nothing() {
    soak(25).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it takes minutes"]
async fn a_thousand_kills_lose_nothing_and_leave_nothing() {
    soak(1000).await;
}
