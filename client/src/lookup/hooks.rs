//! What Hearth's own tests need of a lookup, and nobody else may use.

use hearth_kernels::scan::Geometry;
use hearth_kernels::secrecy::classify;
use hearth_proto::lookup::checksum;
use hearth_proto::v1;

use super::exchange::Queries;
use super::search::Searches;
use super::table::Lookups;
use crate::Result;
use crate::secret::row::{bytes, find, select};
use crate::secret::scan::{Encryptor, Masks};

impl Queries {
    fn vouch_for(&self, response: &mut v1::ScanResponse) {
        response.checksum = checksum(&[&self.bytes, &response.masks, &response.bodies]);
    }
}

impl Searches {
    /// Gives a `response` that a test has changed the checksum that a faulty server would.
    pub fn vouch_for(&self, response: &mut v1::ScanResponse) {
        self.queries.vouch_for(response);
    }
}

impl Lookups {
    /// Every byte of the rows that the `response` has.
    pub fn reveal_rows(&self, response: &v1::ScanResponse) -> Result<Vec<Vec<u8>>> {
        self.queries.decrypt(response, |_, phases| Ok(bytes(&phases).collect()))
    }

    /// Gives a `response` that a test has changed the checksum that a faulty server would.
    pub fn vouch_for(&self, response: &mut v1::ScanResponse) {
        self.queries.vouch_for(response);
    }

    /// Whether any of the keys that were asked for opens a `sealed` value.
    pub fn can_open(&self, sealed: &[u8]) -> bool {
        self.locators.iter().any(|locator| locator.open(sealed.into()).is_some())
    }
}

/// Encrypts a query for a secret `row`, and finds a secret `name` in an answer with this `body`, which has no
/// mask.
#[doc(hidden)]
pub fn look_up_in(body: &[u8], row: usize, name: &[u8]) -> Result<Vec<u8>> {
    let mut row = [row];
    let mut name = name.to_vec();
    classify(&mut row);
    classify(&mut name);
    let geometry = Geometry { groups: 1, height: 2048, body_bits: 8 };
    let (_, secret) = select(&Encryptor::new(&[0; 32], geometry), row[0])?;
    let mut phases = secret.decrypt(&Masks::new(&[0; Masks::BLOCK_BYTES]), body, 8);
    classify(&mut phases);
    Ok(find(&phases, row[0], &name)?)
}
