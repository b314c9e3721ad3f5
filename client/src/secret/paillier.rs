//! Paillier's keys over whole vectors: fixed point, and packing into slots.
//!
//! Half of a slot's range is added to each value, which makes the slots plain bit fields.

use std::sync::Arc;

use bytes::Bytes;
use crypto_bigint::{BoxedUint, Resize};
use hearth_proto::Ledgered;
use hearth_schemes::paillier::{Bounds, Context, Entry, PaillierParameters};
use hearth_schemes::rlwe::{Encryption, Number};
use hearth_schemes::{ensure, refusal};
use num_bigint::BigUint;
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::damgard_jurik::{Primes, PublicLevel, Secret, SecretLevel, boxed};
use super::{Numbers, Refusable};
use crate::ciphertext::Packed;
use crate::element::Prepared;

pub(super) struct SecretKey {
    pub context: Arc<Context>,
    pub primes: Primes,
    level: SecretLevel,
}

pub(super) struct PublicKey {
    context: Arc<Context>,
    level: PublicLevel,
}

/// The places of three pieces that each fit an `f64`'s significand.
const PIECES: [i32; 3] = [86, 43, 0];

/// The nearest integer, by additions that round. A cast would branch.
fn to_integer(mut value: f64) -> i128 {
    PIECES.iter().fold(0, |total, &place| {
        let anchor = 1.5 * 2f64.powi(52 + place);
        let anchored = value + anchor;
        value -= anchored - anchor;
        let piece = anchored.to_bits().wrapping_sub(anchor.to_bits()) as i64;
        total.wrapping_add(i128::from(piece) << place)
    })
}

fn to_real(value: i128) -> f64 {
    let sign = value >> 127;
    let magnitude = (value ^ sign).wrapping_sub(sign) as u128;
    let piece =
        |&place: &i32| ((magnitude >> place) as i64 & ((1 << 43) - 1)) as f64 * 2f64.powi(place);
    f64::from_bits(PIECES.iter().map(piece).sum::<f64>().to_bits() | (sign as u64) << 63)
}

/// Half of the range of each of the first `slots` slots.
fn bias(parameters: &PaillierParameters, slots: usize) -> BigUint {
    (1..=slots).map(|slot| BigUint::from(1u8) << (slot * parameters.slot_bits as usize - 1)).sum()
}

fn encrypt(
    context: &Context,
    Prepared { numbers, is_exact, range, .. }: Prepared,
    encrypt_whole: impl Fn(&BoxedUint) -> Refusable<Vec<u8>> + Sync,
) -> Refusable<Packed> {
    let (parameters, modulus) = (&context.parameters, &context.level.plain_modulus);
    let range = range.ok_or_else(|| {
        refusal!(InvalidInput, "paillier's slots do not wrap around, so it needs a range")
    })?;
    let scale_bits = if is_exact { 0 } else { parameters.scale_bits };
    let bounds = Bounds { packed: true, range, scale_bits, error: 0.0 };
    let entry = context
        .admit(Entry { length: numbers.len(), repeated: false, warning: None, bounds }, false)?;

    let (width, scale) = (parameters.slot_bits as usize, f64::from(scale_bits).exp2());
    let pieces = numbers.par_chunks(parameters.slots as usize).map(|values| {
        let mut message = Zeroizing::new(BoxedUint::zero_with_precision(modulus.bits() as u32 + 1));
        for (slot, &number) in values.iter().enumerate() {
            let value = match number {
                Number::Integer(value) => value,
                Number::Complex(value) => to_integer(value.re * scale),
            };
            let field = (value as u128).wrapping_add(1 << (width - 1));
            for (bit, place) in (slot * width..).take(width).enumerate() {
                message.as_mut_words()[place / 64] |= ((field >> bit) as u64 & 1) << (place % 64);
            }
        }
        message.wrapping_add_assign(boxed(&(modulus - bias(parameters, values.len()))));
        encrypt_whole(&message).map(Bytes::from)
    });
    let (ledger, pieces) = (context.encode_ledger(&entry), pieces.collect::<Refusable<_>>()?);
    Ok(Packed { ledger, encryption: Encryption::PublicKey, seeded: false, pieces })
}

impl SecretKey {
    pub fn generate(parameters: PaillierParameters) -> Refusable<Self> {
        Self::new(parameters, Primes::generate(parameters.bits)?)
    }

    pub fn new(parameters: PaillierParameters, primes: Primes) -> Refusable<Self> {
        let context = Arc::new(Context::new(parameters, primes.n.clone(), true)?);
        Ok(Self { level: SecretLevel::new(&primes, &context.level)?, context, primes })
    }

    pub fn encrypt(&self, prepared: Prepared) -> Refusable<Packed> {
        encrypt(&self.context, prepared, |message| self.level.encrypt(message))
    }

    pub fn decrypt(&self, packed: &Packed, as_integers: bool) -> Refusable<Numbers> {
        let (context, parameters) = (&self.context, &self.context.parameters);
        let bounds = context.decode_ledger(&packed.ledger)?.bounds;
        ensure!(
            !as_integers || bounds.scale_bits == 0,
            InvalidInput,
            "the vector holds fractions; use f64"
        );
        let modulus = boxed(&context.level.plain_modulus).into_nz().into_option();
        let modulus = modulus.ok_or_else(|| refusal!(Internal, "the modulus is zero"))?;
        let bias = boxed(&bias(parameters, parameters.capacity() as usize))
            .resize_unchecked(modulus.bits_precision());

        let (slots, width) = (context.value_slots(&bounds), parameters.slot_bits as usize);
        let step = (-f64::from(bounds.scale_bits)).exp2();
        let mut numbers = Zeroizing::new(vec![Number::ZERO; packed.pieces.len() * slots.len()]);
        numbers.par_chunks_mut(slots.len()).zip(&packed.pieces).for_each(|(numbers, piece)| {
            let message = self.level.decrypt(&BoxedUint::from_be_slice_vartime(piece));

            let fields = Secret::new(message.add_mod(&bias, &modulus));
            for (number, slot) in numbers.iter_mut().zip(slots.clone()) {
                let bit =
                    |place: usize| u128::from(fields.as_words()[place / 64] >> (place % 64) & 1);
                let field = (slot * width..(slot + 1) * width)
                    .rfold(0, |high, place| high << 1 | bit(place));
                let value = field.wrapping_sub(1 << (width - 1)) as i128;
                *number = if as_integers {
                    Number::Integer(value)
                } else {
                    Number::Complex((to_real(value) * step).into())
                };
            }
        });
        Ok(numbers)
    }
}

impl PublicKey {
    pub fn new(context: Arc<Context>) -> Self {
        Self { level: PublicLevel::new(&context.level), context }
    }

    pub fn encrypt(&self, prepared: Prepared) -> Refusable<Packed> {
        encrypt(&self.context, prepared, |message| self.level.encrypt(message))
    }
}

#[test]
fn conversions_agree_with_casts() {
    for value in [0.0, -0.4, 2.6, -7.0, 1e15 + 0.75, -3.3e25, 1.7e38, -1.7e38f64] {
        assert_eq!(to_integer(value), value.round() as i128);
        assert_eq!(to_real(value.round() as i128), value.round());
    }
}
