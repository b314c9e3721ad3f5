//! The metrics that are read from the server's state when Prometheus asks.

use std::sync::atomic::Ordering::Relaxed;

use metrics::{counter, gauge};

use crate::state::State;

fn set(name: &'static str, help: &'static str, value: f64) {
    metrics::describe_gauge!(name, help);
    gauge!(name).set(value);
}

fn set_server_levels(state: &State) {
    let compute = &state.compute;
    set(
        "hearth_memory_used_bytes",
        "Device memory in objects, keys, tables and scratch.",
        compute.main.device.arena().used() as f64,
    );
    set(
        "hearth_host_memory_used_bytes",
        "Host memory in streamed matrices, and in spilled vectors and keys.",
        compute.host_memory.used() as f64,
    );
    set(
        "hearth_request_memory_used_bytes",
        "Host memory claimed by requests under way.",
        state.request_bytes.used() as f64,
    );
    set("hearth_sessions", "Open sessions.", state.registry.sessions.count() as f64);
    set(
        "hearth_queued_work_seconds",
        "Expected device time of the work that has been begun and not finished.",
        compute.main.scheduler.total_backlog().as_secs_f64(),
    );
}

fn set_faults(state: &State) {
    set(
        "hearth_tokens_file_faulty",
        "1 while the file of tokens is faulty or missing, so that nobody is admitted.",
        state.tenants.is_faulty().into(),
    );
    set(
        "hearth_store_failing",
        "1 while the store is read-only, has vanished or does not answer.",
        state.is_store_failing().into(),
    );
    let damage = "hearth_store_damage_total";
    metrics::describe_counter!(damage, "Reads that found a stored file missing or damaged.");
    counter!(damage).absolute(state.store.as_ref().map_or(0, |store| store.damage_found()));
}

/// Only the operator and its certificate authority name tenants, so their number is bounded.
fn set_tenant_levels(state: &State) {
    for account in state.tenants.accounts() {
        let set = |name: &'static str, help: &'static str, value: f64| {
            metrics::describe_gauge!(name, help);
            gauge!(name, "tenant" => account.name.clone()).set(value);
        };
        set("hearth_tenant_sessions", "A tenant's open sessions.", account.sessions.used() as f64);
        set("hearth_tenant_calls", "A tenant's open calls.", account.calls.used() as f64);
        set(
            "hearth_tenant_used_bytes",
            "A tenant's objects and keys, wherever they are.",
            account.bytes.used() as f64,
        );
        set(
            "hearth_tenant_quota_bytes",
            "What a tenant's objects and keys may take.",
            account.bytes.limit() as f64,
        );
        set(
            "hearth_tenant_queued_work_seconds",
            "Expected device time of a tenant's unfinished work, and its longest wait to begin.",
            state.backlog(&account).as_secs_f64(),
        );
        let planning = "hearth_tenant_planning_milliseconds_total";
        metrics::describe_counter!(planning, "Time spent planning a tenant's programs.");
        let milliseconds = account.planning_microseconds.load(Relaxed) / 1000;
        counter!(planning, "tenant" => account.name.clone()).absolute(milliseconds);
    }
}

/// All metrics, in the Prometheus text format.
pub(super) fn render(state: &State) -> String {
    let recorder = &state.compute.metrics.recorder;
    metrics::with_local_recorder(recorder, || {
        set_server_levels(state);
        set_faults(state);
        set_tenant_levels(state);
    });
    recorder.handle().render()
}
