//! Sessions: one key's parameters, evaluation keys, objects and credentials.

mod bundle;
mod closing;
mod collection;
mod contents;
mod credentials;
mod damage;
mod lifetime;
mod listing;
mod name;
mod overview;
mod owner;
mod refresh;
mod registry;
mod release;
mod scheme;
mod unloaded;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use foldhash::HashMap;
use hearth_proto::{Handle, v1};
use hearth_schemes::rlwe::KeyName;
use hearth_schemes::{Refusal, Result, ensure, refusal};
use parking_lot::Mutex;

pub(crate) use self::credentials::Grant;
pub(crate) use self::lifetime::{Lifetime, now};
use self::listing::Listing;
pub(crate) use self::name::Name;
pub(crate) use self::owner::{UNKNOWN_VISITOR, is_owner};
use self::refresh::Freshness;
pub(crate) use self::refresh::MAX_AGE;
pub(crate) use self::registry::{Registry, Sessions};
pub(crate) use self::scheme::{RingContext, SessionScheme};
use crate::engine::turns::Seat;
use crate::objects::StoredObject;
use crate::quota::Permit;
use crate::store::ScopedStore;
use crate::tenants::{Account, Allotment};

type StoredObjects = Mutex<HashMap<Name, Arc<StoredObject>>>;

/// With a store, this is one replica's cache of the session, and its volatile results.
pub(crate) struct Session {
    /// A client's choice, which means nothing to other tenants.
    pub id: u128,
    pub account: Arc<Account>,
    /// What its objects and keys count against: its tenant's quotas, or an outsider's part of those.
    pub allotment: Allotment,
    /// What creation fixed.
    pub session_config: v1::CreateSessionRequest,
    pub scheme: SessionScheme,
    pub scope: Option<ScopedStore>,
    /// Its turn on the device, while it bootstraps.
    pub seat: Seat,
    /// The digest of the session's secret, once it has one.
    owner: OnceLock<Bytes>,
    expires_at: AtomicU64,
    freshness: Freshness,
    listing: Mutex<Option<Listing>>,
    /// Held while a page is listed.
    listing_turn: tokio::sync::Mutex<()>,
    /// Held while a bundle is admitted and committed, or a contributor releases what one might name.
    collection_turn: tokio::sync::Mutex<()>,
    /// Is in the handle of every result that is made here.
    epoch: u32,
    /// Whether any result has outlived its time.
    has_lost_results: AtomicBool,
    /// Whether the session is known to have issued a credential, valid or not.
    has_issued: AtomicBool,
    /// The handles of the cached bundles, and of some that have left the cache.
    bundle_handles: Mutex<HashSet<Handle>>,
    /// The keys whose records were damaged when they were last read.
    damaged_keys: Mutex<HashSet<KeyName>>,
    objects: StoredObjects,
    keys_and_credentials: StoredObjects,
    _quotas: [Permit; 2],
}

impl Session {
    pub fn unknown(id: u128) -> Refusal {
        refusal!(
            UnknownSession,
            "there is no session {id:032x}; it was closed, has expired, was never created, or is \
             another tenant's"
        )
    }

    pub fn is_durable(&self) -> bool {
        self.scope.is_some()
    }

    /// Whether its key is joint, so that its owners are the parties to a study.
    fn is_study(&self) -> bool {
        self.session_config.parameters.as_ref().is_some_and(|parameters| parameters.parties > 1)
    }

    /// Whether it gathers contributions, under one owner's key or a joint one.
    fn is_collection(&self) -> bool {
        self.session_config.collection.is_some() || self.is_study()
    }

    pub fn warns(&self) -> bool {
        self.session_config.warn_instead_of_refusing
    }

    pub fn check_fingerprint(&self, bytes: &[u8]) -> Result<()> {
        let matches =
            hearth_proto::decode_fingerprint(bytes)? == self.session_config.key_fingerprint[..];
        ensure!(
            matches || matches!(self.scheme, SessionScheme::None),
            WrongKey,
            "this was made with another key than the session's; upload it to that key's session"
        );
        Ok(())
    }
}
