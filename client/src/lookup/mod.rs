//! Private lookup by key, and similarity search. The server learns when they are made, and how many, but not
//! what they ask for.
//!
//! ```
//! use hearth_client::Client;
//! use hearth_client::lookup::{TableOptions, TextRecords};
//!
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! # use hearth_server::{Config, MetricsAddress, Server};
//! # let listen = "127.0.0.1:0".parse()?;
//! # let metrics_listen = MetricsAddress(None);
//! # let server = Server::start(&Config { listen, metrics_listen, ..Config::default() }).await?;
//! # let url = format!("http://{}", server.address());
//! let client = Client::connect(&url).await?;
//! let callers = TextRecords::new(["phone", "name"], [["555-0100", "Bakery"], ["555-0199", "Spam"]])?;
//! client.publish_lookup("callers", callers, "phone", TableOptions::default()).await?;
//!
//! let found = client.open_lookup("callers").await?.get(&["555-0199", "555-0000"]).await?;
//! assert_eq!(found[0][0].get("name"), Some("Spam"));
//! assert!(found[1].is_empty());
//! # Ok::<_, Box<dyn std::error::Error>>(()) })?;
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

mod exchange;
#[cfg(feature = "test-hooks")]
mod hooks;
mod index;
mod naming;
mod placement;
mod publish;
mod records;
mod search;
mod table;

use std::sync::Arc;

use bytes::Bytes;
use hearth_proto::{MAX_MESSAGE_BYTES, v1};
use hearth_schemes::ensure;
pub use hearth_schemes::lookup::Records;
pub use hearth_schemes::lookup::vectors::Vectors;
use hearth_schemes::units::size;
use parking_lot::Mutex;
use prost::Message;

use self::exchange::Queries;
#[cfg(feature = "test-hooks")]
pub use self::hooks::look_up_in;
pub use self::index::{IndexOptions, SearchIndex};
pub use self::publish::TableOptions;
pub use self::records::{Record, TextRecords};
pub use self::search::Hit;
pub use self::table::{LookupTable, Updated};
use crate::error::blocking;
use crate::retry::{call, idempotency_key};
use crate::{Client, Reason, Result};

/// A call starts over so many times, if its item keeps being published again.
const MAX_REOPENINGS: usize = 3;

/// What is worked out from a publication's description.
trait Publication: Sized + Send + Sync + 'static {
    fn decode(item: &v1::Item) -> Result<Self>;
}

/// One publication of a table or an index, as this client knows it.
struct Opened<T> {
    client: Client,
    description: v1::Item,
    /// The latest version that this client has opened or made.
    version: Mutex<u64>,
    contents: T,
}

/// The publication that a name has now.
struct Current<T>(Mutex<Arc<Opened<T>>>);

impl<T: Publication> Opened<T> {
    async fn new(client: &Client, description: v1::Item) -> Result<Arc<Self>> {
        let client = client.for_item(&description.name)?;
        let opened = blocking(move || {
            let contents = T::decode(&description)?;
            Ok(Self { client, version: description.version.into(), description, contents }.into())
        });
        opened.await
    }

    fn reference(&self) -> Option<v1::ItemReference> {
        Some(v1::ItemReference { version: *self.version.lock(), ..self.description.reference() })
    }

    /// The request that puts these `queries` to the publication.
    fn scan_request(&self, queries: &Queries) -> v1::ScanRequest {
        v1::ScanRequest { item: self.reference(), queries: queries.bytes.clone() }
    }

    /// Puts these `queries` to its keyed table, which for an index has the payloads.
    async fn look_up(&self, queries: &Queries) -> Result<v1::ScanResponse> {
        call!(self.client, lookup, self.scan_request(queries))
    }

    fn note_version(&self, version: u64) {
        let mut known = self.version.lock();
        *known = version.max(*known);
    }

    /// Makes an `update`, after which this client's calls see it.
    async fn update(&self, update: v1::UpdateRequest) -> Result<v1::UpdateResponse> {
        let request = v1::UpdateRequest {
            item: self.reference(),
            idempotency_key: idempotency_key(),
            ..update
        };
        check_update_size(request.encoded_len())?;
        let response = call!(self.client, update, request)?;
        self.note_version(response.version);
        Ok(response)
    }
}

impl<T: Publication> Current<T> {
    async fn new(client: &Client, description: v1::Item) -> Result<Arc<Self>> {
        Ok(Self(Opened::new(client, description).await?.into()).into())
    }

    fn get(&self) -> Arc<Opened<T>> {
        self.0.lock().clone()
    }

    /// Opens the name's publication anew, if the server has another.
    async fn refresh(&self) -> Result<()> {
        let opened = self.get();
        let description = opened.client.describe_item(&opened.description.name).await?;
        if description.stamp != opened.description.stamp {
            let reopened = Opened::new(&opened.client, description).await?;
            *self.0.lock() = reopened;
        }
        Ok(())
    }

    /// Runs a `task`, and again with the new publication if the server says that there is one.
    async fn with<Output, Task: Future<Output = Result<Output>>>(
        &self,
        task: impl Fn(Arc<Opened<T>>) -> Task,
    ) -> Result<Output> {
        for _ in 0..MAX_REOPENINGS {
            match task(self.get()).await {
                Err(error) if error.reason() == Some(Reason::Superseded) => self.refresh().await?,
                outcome => return outcome,
            }
        }
        task(self.get()).await
    }
}

/// Refuses an update that takes at least these `bytes`, if no call could carry it.
fn check_update_size(bytes: usize) -> Result<()> {
    ensure!(
        bytes <= MAX_MESSAGE_BYTES,
        LimitExceeded,
        "the update takes more than {}; split it, or publish the whole again",
        size(MAX_MESSAGE_BYTES)
    );
    Ok(())
}

fn random_seed() -> Bytes {
    rand::random::<[u8; 32]>().to_vec().into()
}
