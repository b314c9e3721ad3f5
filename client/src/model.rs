//! Models in the catalog: publishing one from its ONNX file, and private predictions.
//!
//! ```no_run
//! # async fn example(client: hearth_client::Client, x: hearth_client::model::Examples) -> hearth_client::Result<()> {
//! use hearth_client::model::Network;
//!
//! let compiled = Network::read("risk.onnx".as_ref())?.compile(&x)?;
//! client.publish_model("risk", &compiled).await?;
//! let prediction = client.open_model("risk").await?.predict(&x).await?;
//! # Ok(()) }
//! ```

use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
pub use hearth_model::{
    Agreement, Compiled, Examples, Interface, Network, Output, Prediction, Values, find_features,
};
use hearth_proto::catalog::not_a;
use hearth_proto::v1::{self, publish_request::Header};
use parking_lot::Mutex;

use crate::catalog::whole;
use crate::error::blocking;
use crate::progress::Display;
use crate::{
    Ciphertext, Client, Error, Reason, Result, SecretKey, Session, SessionOptions, Tolerance,
};

/// The batches that are under way at once, so that one is encrypted while another runs.
const BATCHES_AT_ONCE: usize = 2;

/// A prediction starts again this often, if its model is replaced or its session ends.
const MAX_RESTARTS: usize = 3;

/// A client's sessions for predictions, with one for each set of parameters.
pub(crate) type ModelSessions = Arc<tokio::sync::Mutex<Vec<Session>>>;

/// A model in the catalog. A prediction uses whichever version is current, and that one throughout.
///
/// Its first prediction makes a key, and uploads the evaluation keys to a temporary session. Later ones on
/// the same [`Client`] reuse them, as do other models with the same parameters.
pub struct Model {
    client: Client,
    version: Mutex<Arc<Version>>,
}

/// One version of a model.
struct Version {
    /// The step that runs it, with no operand.
    step: v1::step::Model,
    interface: Interface,
}

impl Version {
    fn decode(item: v1::Item) -> Result<Arc<Self>> {
        let message = item.model.ok_or_else(|| not_a("model", &item.name))?;
        let step = v1::step::Model {
            operand: None,
            published: item.name,
            version: item.version,
            stamp: item.stamp,
        };
        Ok(Arc::new(Self { step, interface: Interface::new(message).map_err(Error::protocol)? }))
    }

    /// The scores of a batch of this many `examples`, or none for each if it fails its checks.
    fn decrypt(
        &self,
        key: &SecretKey,
        result: &Ciphertext<f64>,
        examples: usize,
    ) -> Result<Vec<Option<Vec<f64>>>> {
        match key.decrypt_within(result, Tolerance::ANY) {
            Ok(slots) => {
                Ok(self.interface.decode(&slots, examples)?.into_iter().map(Some).collect())
            }
            // A value that is far out of range overflows, which looks like damage.
            Err(error)
                if matches!(error.reason(), Some(Reason::RangeExceeded | Reason::DataLoss)) =>
            {
                Ok(vec![None; examples])
            }
            Err(error) => Err(error),
        }
    }
}

impl Client {
    /// Puts a model in the tenant's catalog, as a new version if the name is taken. The server sees it.
    pub async fn publish_model(&self, name: &str, compiled: &Compiled) -> Result<Model> {
        let header = Header {
            name: name.into(),
            interface: Some(compiled.interface.message().clone()),
            circuit: Some((&compiled.circuit).into()),
            ..Header::default()
        };
        let data: Vec<_> =
            compiled.weights.iter().flat_map(|weight| weight.to_le_bytes()).collect();
        let version = Version::decode(self.publish(header, whole(data)).await?)?;
        Ok(Model { client: self.clone(), version: version.into() })
    }

    /// The published model of this name.
    pub async fn open_model(&self, name: &str) -> Result<Model> {
        let version = Version::decode(self.describe_item(name).await?)?;
        Ok(Model { client: self.clone(), version: version.into() })
    }

    /// Has this client's predictions use a `session` of the caller's, for models with its parameters. With
    /// its secret key saved, the evaluation keys outlast the program.
    pub async fn predict_in(&self, session: Session) {
        let mut sessions = self.model_sessions.lock().await;
        sessions.retain(|other| other.parameters() != session.parameters());
        sessions.push(session);
    }

    async fn model_session(&self, interface: &Interface) -> Result<Session> {
        let parameters = interface.parameters().clone();
        let mut sessions = self.model_sessions.lock().await;
        let suits = |session: &&Session| session.parameters() == Some(parameters.clone().into());
        if let Some(session) = sessions.iter().find(suits) {
            return Ok(session.clone());
        }
        let generate =
            if self.allow_insecure { SecretKey::generate_insecure } else { SecretKey::generate };
        let key = blocking(move || generate(parameters)).await?;
        let session = self.create_session_with(&key, SessionOptions::default().temporary()).await?;
        sessions.push(session.clone());
        Ok(session)
    }
}

impl Model {
    fn current(&self) -> Arc<Version> {
        self.version.lock().clone()
    }

    /// Its name in the catalog.
    pub fn name(&self) -> String {
        self.current().step.published.clone()
    }

    /// The latest version that it has seen.
    pub fn version(&self) -> u64 {
        self.current().step.version
    }

    /// What is public of that version. It prints as an explanation.
    pub fn interface(&self) -> Interface {
        self.current().interface.clone()
    }

    /// Asks the server which version is current.
    pub async fn refresh(&self) -> Result<()> {
        let latest = self.client.describe_item(&self.name()).await?;
        *self.version.lock() = Version::decode(latest)?;
        Ok(())
    }

    /// The model's outputs for these `examples`, which the server does not see. If any is outside the
    /// range that the model was calibrated for, all are refused with [`Reason::RangeExceeded`]. The server
    /// cannot tell, and must not be told.
    pub async fn predict(&self, examples: &Examples) -> Result<Prediction> {
        // Examples that do not suit this version may be meant for a later one. The server sees the refresh,
        // so no value may decide it.
        if self.current().interface.conform(examples).is_err() {
            self.refresh().await?;
        }
        let mut restarts = 0..MAX_RESTARTS;
        loop {
            let version = self.current();
            let ordered = version.interface.conform(examples)?;
            let rows = version.interface.rows(&ordered)?;
            let session = self.client.model_session(&version.interface).await?;
            let error = match self.run(&version, &session, &rows).await {
                Err(error) if restarts.next().is_some() => error,
                outcome => return outcome,
            };
            match error.reason() {
                Some(Reason::Superseded) => self.refresh().await?,
                Some(Reason::UnknownSession) => {
                    self.client
                        .model_sessions
                        .lock()
                        .await
                        .retain(|other| other.id() != session.id());
                }
                Some(Reason::ResultLost) => {}
                _ => return Err(error),
            }
        }
    }

    /// No call to the server waits for a decryption, so none shows whether that failed.
    async fn run(
        &self,
        version: &Arc<Version>,
        session: &Session,
        rows: &[&[f64]],
    ) -> Result<Prediction> {
        let Version { step, interface } = &**version;
        let key = &session.secret_key()?;
        let display =
            if rows.len() > interface.batch() { &self.client.display } else { &Display::Nowhere };
        let meter = &display.start("predicting", rows.len());
        let run = |rows: &[&[f64]]| {
            let slots = interface.encode(rows);
            let count = rows.len();
            async move {
                let result = session.run_model(step, &slots).await?;
                meter.advance(count);
                let version = version.clone();
                let key = key.clone();
                Ok::<_, Error>(tokio::spawn(blocking(move || {
                    version.decrypt(&key, &result, count)
                })))
            }
        };
        let starts = (0..rows.len()).step_by(interface.batch());
        let batches = stream::iter(starts)
            .map(|start| run(&rows[start..rows.len().min(start + interface.batch())]));
        let decryptions: Vec<_> = batches.buffered(BATCHES_AT_ONCE).try_collect().await?;
        session.release(&[]).await?;
        let scores = try_join_all(decryptions).await.map_err(Error::protocol)?;
        let scores = scores.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(interface.predict(rows, scores.concat())?)
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Model({:?}, version {})", self.name(), self.version())
    }
}
