//! Parameters, keys and ledger entries.

use hearth_schemes::rlwe::{
    Bound, Context, Encryption, Entry, EvaluationKey, Fill, Parameters, Scheme,
};
use hearth_schemes::{Refusal, Result, ensure, refusal};

use crate::v1::{self, evaluation_key::Kind};

/// The name of a secret key.
pub type Fingerprint = [u8; 32];

const MAX_WARNING_BYTES: usize = 1024;

const SCHEMES: [(Scheme, v1::Scheme); 4] = [
    (Scheme::Bgv, v1::Scheme::Bgv),
    (Scheme::Bfv, v1::Scheme::Bfv),
    (Scheme::Ckks, v1::Scheme::Ckks),
    (Scheme::Yashe, v1::Scheme::Yashe),
];

/// Checks a fingerprint's length.
pub fn decode_fingerprint(bytes: &[u8]) -> Result<Fingerprint> {
    bytes
        .try_into()
        .map_err(|_| refusal!(InvalidInput, "a key fingerprint has 32 bytes, not {}", bytes.len()))
}

impl From<&Parameters> for v1::Parameters {
    fn from(parameters: &Parameters) -> Self {
        let scheme = SCHEMES.into_iter().find(|pair| pair.0 == parameters.scheme);
        Self {
            scheme: scheme.map_or(0, |pair| pair.1.into()),
            degree: parameters.degree as u32,
            primes: parameters.primes.clone(),
            special_primes: parameters.special_primes.clone(),
            plain_moduli: parameters.plain_moduli.clone(),
            scale_bits: parameters.scale_bits,
        }
    }
}

impl TryFrom<v1::Parameters> for Parameters {
    type Error = Refusal;

    fn try_from(message: v1::Parameters) -> Result<Self> {
        let (scheme, _) = (SCHEMES.into_iter().find(|pair| pair.1 == message.scheme()))
            .ok_or_else(|| {
                refusal!(
                    InvalidInput,
                    "scheme {} is not one that this server knows",
                    message.scheme
                )
            })?;
        let mut parameters = Self::empty(scheme, message.degree as usize);
        parameters.primes = message.primes;
        parameters.special_primes = message.special_primes;
        parameters.plain_moduli = message.plain_moduli;
        parameters.scale_bits = message.scale_bits;
        Ok(parameters)
    }
}

impl From<EvaluationKey> for v1::EvaluationKey {
    fn from(key: EvaluationKey) -> Self {
        let (kind, steps) = match key {
            EvaluationKey::Relinearization => (Kind::Relinearization, 0),
            EvaluationKey::Rotation(steps) => (Kind::Rotation, steps),
            EvaluationKey::RowSwap => (Kind::RowSwap, 0),
            _ => (Kind::Unspecified, 0),
        };
        Self { kind: kind.into(), steps }
    }
}

impl TryFrom<v1::EvaluationKey> for EvaluationKey {
    type Error = Refusal;

    fn try_from(key: v1::EvaluationKey) -> Result<Self> {
        match key.kind() {
            Kind::Relinearization => Ok(Self::Relinearization),
            Kind::Rotation => Ok(Self::Rotation(key.steps)),
            Kind::RowSwap => Ok(Self::RowSwap),
            Kind::Unspecified => {
                Err(refusal!(InvalidInput, "{} is not a kind of evaluation key", key.kind))
            }
        }
    }
}

impl From<Encryption> for v1::Encryption {
    fn from(encryption: Encryption) -> Self {
        match encryption {
            Encryption::SecretKey => Self::SecretKey,
            Encryption::PublicKey => Self::PublicKey,
        }
    }
}

impl From<v1::Encryption> for Encryption {
    fn from(encryption: v1::Encryption) -> Self {
        if encryption == v1::Encryption::SecretKey { Self::SecretKey } else { Self::PublicKey }
    }
}

/// An entry, with the figures that follow from it.
pub fn encode_ledger(context: &Context, entry: &Entry) -> v1::Ledger {
    v1::Ledger {
        length: entry.length as u64,
        repeated_value: entry.fill == Fill::Repeated,
        primes: entry.limbs as u32,
        plain_moduli: entry.moduli.into(),
        depth: entry.depth,
        noise_bits: Some(entry.noise.bits()),
        range: entry.range,
        scale: (context.scheme() == Scheme::Ckks).then_some(entry.scale),
        correction_factor: entry.correction,
        warning: entry.warning.as_deref().unwrap_or_default().into(),
        noise_budget_bits: context.noise_budget(entry),
        error_bound: context.error_bound(entry),
    }
}

/// An entry that a vector under these parameters can have.
pub fn decode_ledger(context: &Context, ledger: &v1::Ledger) -> Result<Entry> {
    ensure!(
        ledger.warning.len() <= MAX_WARNING_BYTES,
        LimitExceeded,
        "a warning has at most {MAX_WARNING_BYTES} bytes"
    );
    let entry = Entry {
        length: usize::try_from(ledger.length).unwrap_or(usize::MAX),
        fill: if ledger.repeated_value { Fill::Repeated } else { Fill::Zeros },
        limbs: if ledger.primes == 0 { context.top_limbs() } else { ledger.primes as usize },
        moduli: if ledger.plain_moduli == 0 {
            context.all_moduli()
        } else {
            ledger.plain_moduli.try_into().unwrap_or(0)
        },
        depth: ledger.depth,
        noise: ledger.noise_bits.map_or(Bound::ZERO, Bound::from_bits),
        range: ledger.range,
        scale: ledger.scale.unwrap_or_else(|| context.fresh_scale()),
        correction: ledger.correction_factor.max(1),
        warning: (!ledger.warning.is_empty()).then(|| ledger.warning.as_str().into()),
    };
    context.check_entry(&entry)?;
    Ok(entry)
}
