//! What is derived from a secret key for other uses: sessions' secrets, sealing private ranges, and
//! output noise.

use std::sync::Arc;

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use bytes::Bytes;
use hearth_kernels::secrecy::declassify;
use hearth_proto::v1;
use hearth_proto::v1::ledger::Deviations;
use hearth_schemes::refusal;
use zeroize::Zeroizing;

use super::sample::system_seed;
use super::{Refusable, SecretKey};
use crate::{SessionId, SessionSecret};

/// What stands for the warning of a result that was sealed with one.
const SEALED_WARNING: &str = "it might decrypt wrongly";

/// The key of a pseudorandom function.
#[derive(Clone)]
pub(super) struct Prf(Arc<Zeroizing<[u8; 32]>>);

impl Prf {
    /// The function that belongs to a secret key with this saved form.
    pub fn of_key(material: &[u8]) -> Self {
        Self(Arc::new(digest(blake2b_simd::Params::new().personal(b"hearth prf key"), [material])))
    }

    /// The function's value at `parts`, for one `purpose` of up to 16 bytes.
    pub fn at(
        &self,
        purpose: &[u8],
        parts: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Zeroizing<[u8; 32]> {
        digest(blake2b_simd::Params::new().key(&self.0[..]).personal(purpose), parts)
    }
}

fn digest(
    parameters: &mut blake2b_simd::Params,
    parts: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Zeroizing<[u8; 32]> {
    let mut state = parameters.to_state();
    for part in parts {
        state.update(part.as_ref());
    }
    let hash = state.finalize();
    Zeroizing::new(std::array::from_fn(|index| hash.as_bytes()[index]))
}

impl SecretKey {
    /// The secret of the session `id`, if that was created or claimed with this key. It tells nothing
    /// about the key, or about the key's other sessions.
    pub fn session_secret(&self, id: SessionId) -> SessionSecret {
        let mut bytes = self.prf.at(b"session secret", [id.0.to_be_bytes()]);
        // The server is sent it.
        declassify(&mut *bytes);
        SessionSecret::from_bytes(&bytes)
    }

    fn sealing_key(&self) -> Refusable<LessSafeKey> {
        let mut bytes = self.prf.at(b"sealed range", [self.fingerprint]);
        // The cipher is constant-time by its own library's account, and only its verdict branches.
        declassify(&mut *bytes);
        let key = UnboundKey::new(&CHACHA20_POLY1305, &*bytes);
        key.map(LessSafeKey::new).map_err(|_| refusal!(Internal, "the sealing key is malformed"))
    }

    /// A ledger's range, and the figures that depend on it, as bytes of one length that only this key
    /// can read: a nonce, and then six floats under ChaCha20-Poly1305.
    pub(crate) fn seal(&self, ledger: &v1::Ledger) -> Refusable<Bytes> {
        let Deviations { slot, spread, spare } = ledger.deviations.unwrap_or_default();
        let range = ledger.range.unwrap_or(f64::NAN);
        let noise_bits = ledger.noise_bits.unwrap_or(f64::NEG_INFINITY);
        let is_warned = f64::from(u8::from(!ledger.warning.is_empty()));
        let figures = [range, noise_bits, slot, spread, spare, is_warned];
        let mut sealed = figures.map(f64::to_le_bytes).concat();
        let seed = system_seed()?;
        let nonce: [u8; NONCE_LEN] = std::array::from_fn(|index| seed[index]);
        self.sealing_key()?
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::empty(),
                &mut sealed,
            )
            .map_err(|_| refusal!(Internal, "a range cannot be sealed"))?;
        Ok([&nonce[..], &sealed].concat().into())
    }

    /// A ledger with only the figures that [`Self::seal`] was given.
    pub(crate) fn unseal(&self, sealed: &[u8]) -> Refusable<v1::Ledger> {
        let damaged = || refusal!(DataLoss, "the vector's sealed range is damaged");
        let (&nonce, rest) = sealed.split_first_chunk::<NONCE_LEN>().ok_or_else(damaged)?;
        let mut bytes = rest.to_vec();
        let opened = self
            .sealing_key()?
            .open_in_place(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .map_err(|_| damaged())?;
        let figures: [[u8; 8]; 6] = opened.as_chunks().0.try_into().map_err(|_| damaged())?;
        let [range, noise_bits, slot, spread, spare, is_warned] = figures.map(f64::from_le_bytes);
        Ok(v1::Ledger {
            range: (!range.is_nan()).then_some(range),
            noise_bits: Some(noise_bits),
            deviations: Some(Deviations { slot, spread, spare }),
            warning: if is_warned == 0.0 { "" } else { SEALED_WARNING }.into(),
            ..v1::Ledger::default()
        })
    }
}
