//! Listing a session's objects, a page at a time.
//!
//! The handles are sorted once for the first page and kept for the next, so a listing is linear.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use hearth_proto::Handle;
use hearth_schemes::{Reason, Result};
use prost::Message;

use super::refresh::{MAX_AGE, READS_AT_ONCE};
use super::{Name, Session};
use crate::objects::StoredObject;

const PAGE_OBJECTS: usize = 1000;

/// Stock gRPC clients take messages of up to 4 MiB.
const PAGE_BYTES: usize = 3 << 20;

/// The handles that the latest listing found, in order.
#[derive(Default)]
pub(super) struct Listing {
    handles: Arc<[Handle]>,
    /// The last handle of each recent page, with when it was served. Only these can be continued.
    page_ends: HashMap<Handle, Instant>,
}

impl Session {
    /// The handles in the store and in memory, in order.
    async fn sorted_handles(&self) -> Result<Arc<[Handle]>> {
        let names_in_store = self.forget_removed().await?;
        let mut handles: Vec<_> =
            self.list(None, usize::MAX).into_iter().map(|(handle, _)| handle).collect();
        for name in names_in_store {
            if let Name::Object(handle) = name {
                handles.push(handle);
            }
        }
        handles.sort_unstable();
        handles.dedup();
        Ok(handles.into())
    }

    async fn handles_for_page(&self, after: Option<Handle>) -> Result<Arc<[Handle]>> {
        if let Some((listing, after)) = self.listing.lock().as_mut().zip(after) {
            listing.page_ends.retain(|_, served_at| served_at.elapsed() < MAX_AGE);
            if listing.page_ends.contains_key(&after) {
                return Ok(listing.handles.clone());
            }
        }
        self.sorted_handles().await
    }

    /// The next objects after `after`. A listing shows whatever was acknowledged before it began,
    /// on any replica, so a record that cannot be read fails it.
    pub async fn page(&self, after: Option<Handle>) -> Result<Vec<(Handle, Arc<StoredObject>)>> {
        // One at a time, so that an older set of handles never replaces a newer one.
        let _turn = self.listing_turn.lock().await;
        self.read_store(Duration::ZERO).await?;
        let handles = self.handles_for_page(after).await?;
        let later = &handles[handles.partition_point(|&handle| Some(handle) <= after)..];
        let lookups = stream::iter(later.iter().copied())
            .map(|handle| async move { (handle, self.lookup(Name::Object(handle)).await) });
        let mut lookups = lookups.buffered(READS_AT_ONCE).boxed();
        let mut page = Vec::new();
        let mut bytes = 0;
        while page.len() < PAGE_OBJECTS && bytes < PAGE_BYTES {
            match lookups.next().await {
                Some((handle, Ok(Some(stored)))) => {
                    bytes += stored.record.encoded_len();
                    page.push((handle, stored));
                }
                Some((_, Ok(None))) => {}
                Some((handle, Err(refusal))) if refusal.reason == Reason::DataLoss => {
                    // The message names the object's bundle, which may not have been read yet.
                    self.load_all().await?;
                    return Err(self.name_damage(Name::Object(handle), refusal).await);
                }
                Some((_, Err(refusal))) => return Err(refusal),
                None => break,
            }
        }
        drop(lookups);
        let mut listing = self.listing.lock();
        let listing = listing.get_or_insert_default();
        listing.handles = handles;
        listing.page_ends.extend(page.last().map(|&(end, _)| (end, Instant::now())));
        Ok(page)
    }
}
