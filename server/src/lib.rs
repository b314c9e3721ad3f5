//! The Hearth server. A request goes `api` → `jobs` → `objects` → `engine`.
//!
//! `hearthd`'s flags and settings are the public interface. This library is internal: it lets the
//! command line and the tests run the same server in their own process.

#![forbid(unsafe_code)]

mod api;
mod background;
mod catalog;
mod config;
mod engine;
mod jobs;
mod objects;
mod quota;
mod server;
mod session;
mod state;
mod store;
mod tasks;
mod telemetry;
mod tenants;

pub use config::{Config, DeviceChoice, MetricsAddress, user_folder};
pub use engine::scheduler::policy;
pub use server::Server;
pub use store::StoreCommand;
pub use tenants::{TenantsFile, new_token};
