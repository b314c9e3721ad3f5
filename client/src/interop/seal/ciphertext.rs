//! Ciphertexts on their way from SEAL to the server, and back.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use hearth_kernels::ring::Form;
use hearth_proto::Ledgered;
use hearth_schemes::rlwe::{Bound, Context, Encryption, Entry};
use hearth_schemes::{ensure, refusal};
use prost::Message;

use super::frame::{self, Minor, Reader, damaged};
use super::kind::Kind;
use super::polynomials::Polynomials;
use super::tenseal::Vector;
use crate::ciphertext::Packed;
use crate::{Error, Result, Scheme};

/// A SEAL ciphertext or a TenSEAL vector, in this process.
///
/// SEAL's files record neither the values' range nor the noise. A result keeps what Hearth knows of
/// both until it is saved.
#[derive(Clone)]
pub struct Ciphertext {
    pub(super) ring: Arc<Context>,
    pub(super) parts: Vec<Part>,
    pub(super) wrapper: Option<Wrapper>,
    pub(super) minor: Minor,
}

/// One of SEAL's ciphertexts.
#[derive(Clone)]
pub(super) struct Part {
    pub entry: Entry,
    encryption: Encryption,
    packed: Bytes,
}

/// What TenSEAL adds.
#[derive(Clone, PartialEq)]
pub(super) struct Wrapper {
    pub lengths: Vec<u32>,
    pub scale: f64,
}

impl Part {
    fn read(ring: &Context, file: &[u8]) -> hearth_schemes::Result<(Self, Minor)> {
        let (minor, body) = frame::open(file, Kind::Ciphertext, Polynomials::max_bytes(ring))?;
        let polynomials = Polynomials::read(ring, Reader(&body))?.convert(ring, ring.form())?;
        let Polynomials { limbs, scale, correction, was_seeded, .. } = polynomials;
        ensure!(limbs <= ring.top_limbs(), InvalidInput, "it holds a public key, not a ciphertext");
        let fresh = ring.fresh_entry(ring.slot_count(), None, ring.all_moduli());
        let entry = Entry { limbs, scale, correction, ..fresh };
        ring.check_entry(&entry)?;
        let encryption = if was_seeded { Encryption::SecretKey } else { Encryption::PublicKey };
        Ok((Self { entry, encryption, packed: polynomials.pack(ring)? }, minor))
    }

    pub fn upload_form(&self, ring: &Context) -> Packed {
        let (ledger, pieces) = (ring.encode_ledger(&self.entry), vec![self.packed.clone()]);
        Packed { ledger, encryption: self.encryption, seeded: false, pieces }
    }

    pub fn downloaded(ring: &Context, download: Packed) -> Result<Self> {
        let Packed { ledger, encryption, pieces, .. } = download;
        let [packed] = pieces.try_into().map_err(|_| Error::protocol("several ciphertexts"))?;
        Ok(Self {
            entry: ring.decode_ledger(&ledger).map_err(Error::protocol)?,
            encryption,
            packed,
        })
    }

    fn write(&self, ring: &Context, minor: Minor) -> hearth_schemes::Result<Vec<u8>> {
        let Entry { limbs, scale, correction, .. } = self.entry;
        let words = ring.ciphertext_format(limbs, false)?.unpack(&self.packed)?;
        let polynomials =
            Polynomials { limbs, form: ring.form(), scale, correction, was_seeded: false, words };
        // SEAL 4.0 kept BGV's ciphertexts as coefficients.
        let is_early_bgv = ring.scheme() == Scheme::Bgv && minor == Minor(0);
        let form = if is_early_bgv { Form::Coefficients } else { ring.form() };
        Ok(polynomials.convert(ring, form)?.write(ring, minor))
    }
}

impl Ciphertext {
    pub(super) fn read(ring: &Arc<Context>, file: &[u8]) -> hearth_schemes::Result<Self> {
        let (part, minor) = Part::read(ring, file)?;
        Ok(Self { ring: ring.clone(), parts: vec![part], wrapper: None, minor })
    }

    pub(super) fn read_vector(ring: &Arc<Context>, vector: Vector) -> hearth_schemes::Result<Self> {
        let Vector { lengths, ciphertexts, scale } = vector;
        let fits = |&length: &u32| (1..=ring.slot_count()).contains(&(length as usize));
        if lengths.len() != ciphertexts.len() || !lengths.iter().all(fits) || !scale.is_finite() {
            return Err(damaged("the vector's lengths or scale do not suit its ciphertexts"));
        }
        // Without this, a small file could hold any number of ciphertexts that are all zeros.
        let stored: usize = ciphertexts.iter().map(Vec::len).sum();
        let (mut parts, mut minor, mut expanded) = (Vec::new(), Minor(0), 0);
        for file in &ciphertexts {
            ensure!(
                expanded <= 8 * stored,
                LimitExceeded,
                "it expands too far to hold real ciphertexts"
            );
            let part;
            (part, minor) = Part::read(ring, file)?;
            expanded += part.packed.len();
            parts.push(part);
        }
        Ok(Self { ring: ring.clone(), parts, wrapper: Some(Wrapper { lengths, scale }), minor })
    }

    /// Declares that no slot's magnitude exceeds `range`, so that a result that might overflow is
    /// refused. Without it BFV and BGV wrap around as they do in SEAL, and CKKS gives a warning.
    pub fn with_range(mut self, range: f64) -> Result<Self> {
        for part in &mut self.parts {
            part.entry.range = Some(range);
            self.ring.check_entry(&part.entry)?;
        }
        Ok(self)
    }

    /// Declares the `invariant_noise_budget` of a BFV or BGV ciphertext that is not fresh.
    pub fn with_noise_budget(mut self, bits: u32) -> Result<Self> {
        if self.ring.scheme() == Scheme::Ckks {
            return Err(refusal!(Unsupported, "ckks ciphertexts have no noise budget").into());
        }
        // SEAL rounds, and measures the largest coefficient. The ledger bounds up to N times that.
        let left = f64::from(bits) - 1.0 - f64::from(self.ring.degree().ilog2());
        for Part { entry, .. } in &mut self.parts {
            let whole = self.ring.noise_budget(&Entry { noise: 1.0.into(), ..entry.clone() });
            entry.noise = Bound::from_bits(whole - left);
        }
        Ok(self)
    }

    /// Why a result's values may be wrong, if they may be.
    pub fn warning(&self) -> Option<&str> {
        self.parts.iter().find_map(|part| part.entry.warning.as_deref())
    }

    /// A file for the library and the release that the inputs came from. It is not compressed.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let files = self.parts.iter().map(|part| part.write(&self.ring, self.minor));
        let ciphertexts = files.collect::<hearth_schemes::Result<Vec<_>>>()?;
        Ok(match self.wrapper.clone() {
            Some(Wrapper { lengths, scale }) => {
                Vector { lengths, ciphertexts, scale }.encode_to_vec()
            }
            None => ciphertexts.concat(),
        })
    }
}

impl fmt::Debug for Ciphertext {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "seal::Ciphertext({}-{})", self.ring.scheme(), self.ring.degree())
    }
}
