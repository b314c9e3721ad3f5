//! The server that commands talk to: the one named, or one in this process.

use hearth_client::{Client, ClientBuilder, KeyParameters, SecretKey};
use hearth_server::{Config, MetricsAddress, Server};

#[derive(clap::Args)]
#[group(id = "target")]
pub struct Options {
    /// The server, such as http://127.0.0.1:50051
    #[arg(long, global = true, env = "HEARTH_SERVER", value_name = "URL")]
    server: Option<String>,
    /// A bearer token to send with every call
    #[arg(long, global = true, env = "HEARTH_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Allow YASHE, and hashes and keys under 2048 bits
    #[arg(long, global = true)]
    allow_insecure: bool,
}

pub struct Target {
    builder: ClientBuilder,
    pub allow_insecure: bool,
    _own_server: Option<Server>,
}

impl Target {
    pub async fn open(options: Options) -> anyhow::Result<Self> {
        let Options { server, token, allow_insecure } = options;
        let (url, own_server) = match server.filter(|url| !url.is_empty()) {
            Some(url) => (url, None),
            None => {
                let (listen, metrics_listen) = (([127, 0, 0, 1], 0).into(), MetricsAddress(None));
                let server = Server::start(&Config {
                    listen,
                    metrics_listen,
                    allow_insecure,
                    ..Config::load(None)?
                })
                .await?;
                (server.address().to_string(), Some(server))
            }
        };
        let builder = token
            .into_iter()
            .fold(Client::builder(&url).allow_insecure(allow_insecure), ClientBuilder::token);
        Ok(Self { builder, allow_insecure, _own_server: own_server })
    }

    /// Makes a key off the async threads. It may be weak only with the opt-in.
    pub async fn generate_key(
        &self,
        parameters: impl Into<KeyParameters>,
    ) -> anyhow::Result<SecretKey> {
        let generate =
            if self.allow_insecure { SecretKey::generate_insecure } else { SecretKey::generate };
        let parameters: KeyParameters = parameters.into();
        Ok(tokio::task::spawn_blocking(move || generate(parameters)).await??)
    }

    /// A connection of its own.
    pub async fn connect(&self) -> hearth_client::Result<Client> {
        self.builder.clone().connect().await
    }
}
