//! Sending queries to a byte table, and decrypting its answers. Lookups, searches and payloads share this.

use bytes::Bytes;
use hearth_kernels::scan::{Geometry, MAX_QUERIES};
use hearth_proto::lookup::checksum;
use hearth_proto::v1;
use hearth_schemes::ensure;
use hearth_schemes::lookup::keyed::{KeyedShape, row_of};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::naming::Locator;
use crate::Result;
use crate::secret::row::{find, select};
use crate::secret::scan::{Encryptor, Masks, OneTimeSecret};

/// Queries go in requests of about this size, and so many of those at once.
const REQUEST_BYTES: usize = 4 << 20;
pub(super) const REQUESTS_AT_ONCE: usize = 4;

/// The queries of one request, and their secrets.
pub(super) struct Queries {
    pub bytes: Bytes,
    secrets: Vec<OneTimeSecret>,
    geometry: Geometry,
}

/// How many queries to put in one request, if each answer has this many `blocks`.
pub(super) fn batch_size(geometry: Geometry, blocks: usize) -> usize {
    (REQUEST_BYTES / geometry.query_bytes().max(blocks * geometry.body_bytes()))
        .clamp(1, MAX_QUERIES)
}

/// The bytes of a lone query, and of its answer if that has this many `blocks`.
pub(super) fn traffic(geometry: Geometry, blocks: usize) -> [usize; 2] {
    [geometry.query_bytes(), blocks * (Masks::BLOCK_BYTES + geometry.body_bytes())]
}

/// Refuses an answer unless it `is_intact`.
pub(super) fn check_arrival(is_intact: bool) -> Result<()> {
    ensure!(is_intact, DataLoss, "the request or its answer was damaged on its way");
    Ok(())
}

impl Queries {
    /// A query for each of the `subjects`, from `encrypt`.
    pub fn new<T: Sync>(
        encryptor: &Encryptor,
        subjects: &[T],
        encrypt: impl Fn(&T) -> hearth_schemes::Result<(Vec<u8>, OneTimeSecret)> + Sync,
    ) -> Result<Self> {
        let queries =
            subjects.par_iter().map(&encrypt).collect::<hearth_schemes::Result<Vec<_>>>()?;
        let (bytes, secrets): (Vec<_>, _) = queries.into_iter().unzip();
        Ok(Self { bytes: bytes.concat().into(), secrets, geometry: encryptor.geometry() })
    }

    /// What `read` makes of each query's index and phases. Every one is read, even if another has failed.
    pub fn decrypt<T: Send>(
        &self,
        response: &v1::ScanResponse,
        read: impl Fn(usize, Zeroizing<Vec<u32>>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let blocks = response.masks.len() / Masks::BLOCK_BYTES;
        let body_bytes = blocks * self.geometry.body_bytes();
        let is_whole = blocks > 0
            && response.masks.len() == blocks * Masks::BLOCK_BYTES
            && response.bodies.len() == self.secrets.len() * body_bytes;
        check_arrival(
            is_whole
                && response.checksum == checksum(&[&self.bytes, &response.masks, &response.bodies]),
        )?;
        let masks = Masks::new(&response.masks);
        let answers =
            self.secrets.par_iter().zip(response.bodies.par_chunks(body_bytes)).enumerate();
        let outcomes: Vec<_> = answers
            .map(|(index, (secret, body))| {
                read(index, secret.decrypt(&masks, body, self.geometry.body_bits))
            })
            .collect();
        outcomes.into_iter().collect()
    }
}

/// What it takes to ask a keyed table for entries.
pub(super) struct KeyedTable {
    pub shape: KeyedShape,
    encryptor: Encryptor,
}

impl KeyedTable {
    pub fn new(manifest: &v1::TableManifest) -> Result<Self> {
        let shape = KeyedShape::try_from(manifest).map_err(crate::Error::protocol)?;
        Ok(Self { shape, encryptor: Encryptor::new(&shape.seed, shape.geometry()) })
    }

    pub fn batch_size(&self) -> usize {
        batch_size(self.shape.geometry(), self.shape.blocks())
    }

    pub fn row(&self, locator: &Locator) -> usize {
        row_of(locator.position, self.shape.height)
    }

    /// A query for the row of each of the `locators`.
    pub fn queries(&self, locators: &[Locator]) -> Result<Queries> {
        Queries::new(&self.encryptor, locators, |locator| {
            select(&self.encryptor, self.row(locator))
        })
    }

    /// The value of each of the `locators`' entries, which is empty if there is none.
    pub fn values(
        &self,
        locators: &[Locator],
        queries: &Queries,
        response: &v1::ScanResponse,
    ) -> Result<Vec<Vec<u8>>> {
        queries.decrypt(response, |index, phases| {
            let locator = &locators[index];
            Ok(find(&phases, self.row(locator), locator.name())?)
        })
    }
}
