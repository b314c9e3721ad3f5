//! The Hearth server. A request goes `gate` → `grpc` → `session` → `scheduler` → `worker`.
//!
//! `hearthd`'s flags and settings are the public interface. This library is internal: it lets the
//! command line and the tests run the same server in their own process.

#![forbid(unsafe_code)]

mod compute;
mod config;
mod connections;
mod engine;
mod fair_queue;
mod gate;
mod grpc;
mod hashers;
mod matrices;
mod meter;
mod planning;
mod scheduler;
mod server;
mod session;
mod state;
mod store;
mod tasks;
mod telemetry;
mod tenants;
mod upkeep;
mod worker;

pub use config::{Config, DeviceChoice, MetricsAddress};
pub use hearth_kernels::Allocator;
pub use scheduler::policy;
pub use server::Server;
pub use store::StoreCommand;
pub use tenants::{TenantsFile, new_token};
