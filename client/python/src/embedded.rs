//! The server that runs in this process when there is no other.

use hearth_client::Result;
use hearth_schemes::refusal;
use hearth_server::{Config, Server};
use pyo3::prelude::*;
use tokio::sync::OnceCell;

use crate::runtime::wait;

/// One for secure parameters alone, and one for any. Each lasts as long as the process.
static SERVERS: [OnceCell<Server>; 2] = [const { OnceCell::const_new() }; 2];

async fn start(allow_insecure: bool) -> Result<Server> {
    let started = async {
        let mut config = Config::embedded(allow_insecure)?;
        config.use_default_store()?;
        Server::start(&config).await
    };
    Ok(started.await.map_err(|error| {
        refusal!(InvalidInput, "cannot start a server in this process: {error:#}")
    })?)
}

/// The address of this process's own server, which is started if need be.
#[pyfunction]
pub fn own_server(py: Python, allow_insecure: bool) -> PyResult<String> {
    let server = SERVERS[usize::from(allow_insecure)].get_or_try_init(|| start(allow_insecure));
    wait(py, server).map(|server| format!("http://{}", server.address()))
}
