//! The server that commands talk to: the one named, or one in this process.

use std::path::PathBuf;

use hearth_client::{Client, ClientBuilder, KeyParameters, SecretKey};
use hearth_server::{Config, Server};

use crate::input::read;

#[derive(clap::Args)]
#[group(id = "target")]
pub struct Options {
    /// The server, such as http://127.0.0.1:50051
    #[arg(long, global = true, env = "HEARTH_SERVER", value_name = "URL")]
    server: Option<String>,
    /// A bearer token to send with every call
    #[arg(long, global = true, env = "HEARTH_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A PEM certificate to trust for an https server, in place of the system's
    #[arg(long, global = true, env = "HEARTH_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// A PEM certificate to present, for mutual TLS
    #[arg(long, global = true, env = "HEARTH_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's PEM key
    #[arg(long, global = true, env = "HEARTH_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow YASHE, and hashes and keys under 2048 bits
    #[arg(long, global = true)]
    allow_insecure: bool,
    /// Let tokens travel beyond loopback without TLS
    #[arg(long, global = true)]
    allow_plaintext: bool,
}

impl Options {
    /// With none, the command starts a server of its own.
    pub fn named_server(&self) -> Option<&str> {
        self.server.as_deref().filter(|url| !url.is_empty())
    }
}

pub struct Target {
    builder: ClientBuilder,
    pub allow_insecure: bool,
    /// Whether what is uploaded outlives this process.
    lasts: bool,
    /// The server and the token, which together decide what the caller can see.
    pub account: String,
    _own_server: Option<Server>,
}

impl Target {
    /// A server of the command's own has the default store if it `needs_store` and none is set.
    pub async fn open(options: Options, needs_store: bool) -> anyhow::Result<Self> {
        let server = options.named_server().map(str::to_owned);
        let Options { token, ca_cert, tls_cert, tls_key, allow_insecure, allow_plaintext, .. } =
            options;
        let account = format!("{server:?} {token:?}");
        let mut lasts = true;
        let (url, own_server) = match server {
            Some(url) => (url, None),
            None => {
                let mut config = Config::embedded(allow_insecure)?;
                if needs_store {
                    config.use_default_store()?;
                }
                lasts = config.store_location().is_some();
                let server = Server::start(&config).await?;
                (server.address().to_string(), Some(server))
            }
        };
        let builder =
            Client::builder(&url).allow_insecure(allow_insecure).allow_plaintext(allow_plaintext);
        let mut builder =
            token.into_iter().filter(|token| !token.is_empty()).fold(builder, ClientBuilder::token);
        if let Some(path) = ca_cert.filter(|_| own_server.is_none()) {
            builder = builder.ca_certificate(read(&path).await?);
        }
        if let Some((certificate, key)) = tls_cert.zip(tls_key).filter(|_| own_server.is_none()) {
            builder = builder.identity(read(&certificate).await?, read(&key).await?);
        }
        Ok(Self { builder, allow_insecure, lasts, account, _own_server: own_server })
    }

    pub fn check_lasts(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.lasts,
            "this command needs a store, or a server that outlives it; name one with --server, or \
             set HEARTHD_STORE to a folder in place of `memory`"
        );
        Ok(())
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
