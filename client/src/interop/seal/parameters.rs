//! `EncryptionParameters`, and the digests that name their levels.

use hearth_schemes::rlwe::Context;
use hearth_schemes::{Result, ensure, refusal};

use super::frame::{self, Reader, damaged};
use super::kind::Kind;
use crate::{Parameters, Scheme};

/// In the order of SEAL's numbers, from 1.
const SCHEMES: [Scheme; 3] = [Scheme::Bfv, Scheme::Ckks, Scheme::Bgv];

/// Room for SEAL's 256 primes.
const MAX_BYTES: usize = 8 << 10;

fn modulus(reader: &mut Reader) -> Result<u64> {
    let mut nested = reader.nested()?;
    let value = nested.word()?;
    nested.finish().map(|()| value)
}

/// Weak parameters pass here, and are judged when a client creates a session.
pub(super) fn read(file: &[u8]) -> Result<Context> {
    let (_, body) = frame::open(file, Kind::Parameters, MAX_BYTES)?;
    let mut reader = Reader(&body);
    let number = reader.byte()?;
    let &scheme = (SCHEMES.get(usize::from(number).wrapping_sub(1)))
        .ok_or_else(|| damaged(format_args!("scheme {number} is not BFV, CKKS or BGV")))?;
    let mut parameters = Parameters::empty(scheme, reader.count()?);
    for _ in 0..reader.count()? {
        parameters.primes.push(modulus(&mut reader)?);
    }
    let plain_modulus = modulus(&mut reader)?;
    reader.finish()?;

    parameters.special_primes.extend(parameters.primes.pop());
    let &last = parameters.primes.last().ok_or_else(|| {
        refusal!(Unsupported, "the coefficient modulus needs at least two primes, to switch keys")
    })?;
    if scheme == Scheme::Ckks {
        // The scale is not among SEAL's parameters. This one only decides when to rescale.
        parameters.scale_bits = ((last as f64).log2().round() as u32).clamp(20, 60);
    } else {
        ensure!(
            plain_modulus.checked_rem(parameters.degree.saturating_mul(2) as u64) == Some(1),
            Unsupported,
            "the plain modulus {plain_modulus} gives no slots; choose it with PlainModulus::Batching"
        );
        parameters.plain_moduli.push(plain_modulus);
    }
    Context::new(parameters, true)
}

/// The ciphertext primes, and then the special one.
pub(super) fn primes(context: &Context) -> impl Iterator<Item = u64> + Clone {
    context.parameters().primes.iter().chain(&context.parameters().special_primes).copied()
}

/// SEAL's `parms_id` for the level that has `limbs` primes.
pub(super) fn level_id(context: &Context, limbs: usize) -> [u8; 32] {
    let number = SCHEMES.iter().take_while(|&&scheme| scheme != context.scheme()).count() + 1;
    let plain_modulus = context.parameters().plain_moduli.first().copied().unwrap_or(0);
    let head = [number as u64, context.degree() as u64];
    let words = head.into_iter().chain(primes(context).take(limbs)).chain([plain_modulus]);
    let bytes: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
    let digest = blake2b_simd::Params::new().hash_length(32).hash(&bytes);
    std::array::from_fn(|index| digest.as_bytes()[index])
}

pub(super) fn check_level(context: &Context, id: [u8; 32], limbs: usize) -> Result<()> {
    ensure!(
        (1..=primes(context).count()).contains(&limbs) && id == level_id(context, limbs),
        InvalidInput,
        "it was made under other encryption parameters than those given"
    );
    Ok(())
}
