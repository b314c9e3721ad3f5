//! Encrypted vectors that are in this process.

use std::fmt;
use std::marker::PhantomData;

use bytes::Bytes;
use hearth_proto::{Fingerprint, v1};
use hearth_schemes::rlwe::Encryption;

use crate::Description;
use crate::ledger::OwnEntry;

/// An encrypted vector of `T`, in this process.
#[derive(Clone)]
pub struct Ciphertext<T> {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) packed: Packed,
    /// What this client knows of it, if that is more than its ledger says.
    pub(crate) own: Option<OwnEntry>,
    element: PhantomData<T>,
}

#[derive(Clone)]
pub(crate) struct Packed {
    pub ledger: v1::Ledger,
    pub encryption: Encryption,
    pub seeded: bool,
    /// Each ciphertext in its wire form.
    pub pieces: Vec<Bytes>,
}

impl<T> Ciphertext<T> {
    pub(crate) fn new(fingerprint: Fingerprint, packed: Packed) -> Self {
        Self { fingerprint, packed, own: None, element: PhantomData }
    }

    pub(crate) fn with_own_entry(self, own: Option<OwnEntry>) -> Self {
        Self { own, ..self }
    }

    /// Its length, level, noise, range and error bound.
    pub fn description(&self) -> Description {
        let public = &self.packed.ledger;
        match &self.own {
            Some(own) => own.describe(public),
            None => Description::new(public),
        }
    }

    /// The bytes that it takes on the wire.
    pub fn byte_count(&self) -> usize {
        self.packed.pieces.iter().map(Bytes::len).sum()
    }
}

impl<T> fmt::Debug for Ciphertext<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Ciphertext({:?})", self.description())
    }
}
