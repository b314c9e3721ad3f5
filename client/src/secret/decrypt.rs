//! Decryption, under any scheme: checked, blurred where it would give the key away, and within a
//! tolerance.

use hearth_proto::{Ledgered, v1};
use hearth_schemes::rlwe::Scheme;
use hearth_schemes::{Reason, ensure};

use super::check::{all, damaged, reveal};
use super::{Numbers, Refusable, Secret, SecretKey, ring};
use crate::element::{check_type, largest_magnitude};
use crate::ledger::OwnEntry;
use crate::{Ciphertext, Element, Refusal, Result, Tolerance};

impl SecretKey {
    /// Decrypts, within the default [`Tolerance`]. A damaged ciphertext is refused with
    /// [`Reason::DataLoss`]. Never tell the server whether that happened: it can reveal the key.
    pub fn decrypt<T: Element>(&self, ciphertext: &Ciphertext<T>) -> Result<Vec<T>> {
        self.decrypt_within(ciphertext, Tolerance::default())
    }

    /// Decrypts, or refuses with [`Reason::Imprecise`] if the values may be further from the true ones
    /// than `tolerance` allows. CKKS values get noise that hides the key, the same on every repeat.
    pub fn decrypt_within<T: Element>(
        &self,
        ciphertext: &Ciphertext<T>,
        tolerance: Tolerance,
    ) -> Result<Vec<T>> {
        let ledger = self.own_ledger(ciphertext)?;
        let mut numbers = self.checked_values(ciphertext, &ledger)?;
        let mut error = ledger.error_estimate;
        if let Secret::Ring(key) = &self.secret
            && key.context.scheme() == Scheme::Ckks
        {
            // With no range, nothing is known of the error.
            error.get_or_insert(f64::INFINITY);
            let entry = key.context.decode_ledger(&ledger)?;
            ring::blur(&key.context, &self.prf, &ciphertext.packed, &entry, &mut numbers)?;
        }
        if let Some(error) = error {
            tolerance.check(error, largest_magnitude(&numbers)).map_err(|imprecision| {
                imprecision.refusal("An exact scheme has no error, and a larger scale has less")
            })?;
        }
        convert(&numbers)
    }

    /// Decrypts with no tolerance and no noise. **Under CKKS, the result and its ciphertext together
    /// give the key away**, so the result must stay as secret as the key.
    pub fn decrypt_raw<T: Element>(&self, ciphertext: &Ciphertext<T>) -> Result<Vec<T>> {
        convert(&self.checked_values(ciphertext, &self.own_ledger(ciphertext)?)?)
    }

    /// The ledger entry that a ciphertext of this key is checked against.
    pub(crate) fn own_ledger<T>(&self, ciphertext: &Ciphertext<T>) -> Refusable<v1::Ledger> {
        self.check_fingerprint(&ciphertext.fingerprint)?;
        match &ciphertext.own {
            Some(own) => Ok(own.ledger.clone()),
            None => Ok(OwnEntry::from_public(ciphertext.packed.ledger.clone(), Some(self))?.ledger),
        }
    }

    fn checked_values<T: Element>(
        &self,
        ciphertext: &Ciphertext<T>,
        ledger: &v1::Ledger,
    ) -> Refusable<Numbers> {
        check_type::<T>(&self.system())?;
        if !ciphertext.is_whole(&self.system()) {
            return Err(damaged(""));
        }
        let packed = &ciphertext.packed;
        // Only damage makes a ciphertext's bytes malformed.
        let malformed = |refusal: Refusal| match refusal.reason {
            Reason::InvalidInput => damaged(""),
            _ => refusal,
        };
        let decrypted = match &self.secret {
            Secret::Ring(key) => key.decrypt(packed, ledger, !T::IS_COMPLEX).map_err(malformed),
            Secret::Lwe(key) => key.decrypt(packed, ledger).map_err(malformed),
            Secret::Paillier(key) => key.decrypt(packed, ledger, T::IS_EXACT),
        };
        decrypted?.verdict(ledger)
    }
}

fn convert<T: Element>(numbers: &Numbers) -> Result<Vec<T>> {
    // Whether all of the values fit is revealed, and nothing about which do not.
    ensure!(
        reveal(all(numbers.iter().map(|&number| T::fits(number)))),
        RangeExceeded,
        "a value does not fit {}; use i128",
        std::any::type_name::<T>()
    );
    Ok(numbers.iter().map(|&number| T::from_number(number)).collect())
}
