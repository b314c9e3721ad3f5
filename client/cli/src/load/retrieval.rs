//! Load from private retrieval. All clients query one table, each under its own key.

use std::sync::Arc;

use futures_util::FutureExt;
use hearth_client::{Client, HandleId, PaillierParameters, SessionId};
use tokio::task::spawn_blocking;

use super::{Done, Plan, Sender};
use crate::plain;

const RECORD_BYTES: usize = 250;
const ARITY: usize = 16;

pub(super) struct Records {
    records: Vec<Vec<u8>>,
    session: SessionId,
    table: HandleId,
}

impl Records {
    pub async fn register(plan: &Plan<'_>, client: &Client) -> anyhow::Result<Self> {
        let count = plan.or_default(plan.options.size, 65_536, 64);
        let records: Vec<_> = (0..count).map(|_| plain::random_bytes(RECORD_BYTES)).collect();
        let session = plan.open_session(client, None).await?;
        Ok(Self {
            table: session.register_table(&records).await?.keep(),
            session: session.id(),
            records,
        })
    }

    /// A client encrypts one query and sends it again and again. The server answers each afresh.
    pub async fn sender(&self, plan: &Plan<'_>, client: &Client) -> anyhow::Result<Sender> {
        let key = plan
            .target
            .generate_key(PaillierParameters::new(plan.options.bits.unwrap_or(2048)))
            .await?;
        let session = client.join_session(self.session, None).await?;
        let table = session.open_registered(self.table).await?;
        let index = rand::random_range(0..self.records.len());
        let asker = key.clone();
        let record = self.records[index].clone();
        let query = spawn_blocking(move || asker.query(&table, index, ARITY)).await??;
        Ok(Arc::new(move |_| {
            let session = session.clone();
            let query = query.clone();
            let key = key.clone();
            let record = record.clone();
            let request = async move {
                let answer = session.retrieve(&query).await?;
                let is_right = move || key.read_answer(&answer).is_ok_and(|found| found == record);
                Ok(Done {
                    operations: 1,
                    check: async { Ok(spawn_blocking(is_right).await.unwrap_or(false)) }.boxed(),
                })
            };
            request.boxed()
        }))
    }
}
