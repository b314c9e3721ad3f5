//! The Hearth server. A request goes `grpc` → `session` → `scheduler` → `worker`.
//!
//! `hearthd`'s flags and settings are the public interface. This library is internal: it lets the
//! command line and the tests run the same server in their own process.

#![forbid(unsafe_code)]

mod compute;
mod config;
mod engine;
mod grpc;
mod hashers;
mod matrices;
mod scheduler;
mod server;
mod session;
mod tasks;
mod telemetry;
mod worker;

pub use config::{Config, DeviceChoice, MetricsAddress};
pub use scheduler::policy;
pub use server::Server;
