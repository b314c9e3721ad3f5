//! Paillier's keys over whole vectors: fixed point, and packing into slots.
//!
//! Half of a slot's range is added to each value, which makes the slots plain bit fields.

use std::sync::Arc;

use bytes::Bytes;
use crypto_bigint::{BoxedUint, Resize};
use hearth_proto::{Ledgered, v1};
use hearth_schemes::additive::paillier::{Bounds, Context, PaillierParameters};
use hearth_schemes::ir::Number;
use hearth_schemes::{ensure, refusal};
use num_bigint::BigUint;
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::Refusable;
use super::check::{Decrypted, magnitude};
use super::damgard_jurik::{Primes, PublicLevel, Secret, SecretLevel, boxed};
use crate::ciphertext::Packed;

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
    let magnitude = magnitude(value);
    let piece =
        |&place: &i32| ((magnitude >> place) as i64 & ((1 << 43) - 1)) as f64 * 2f64.powi(place);
    f64::from_bits(PIECES.iter().map(piece).sum::<f64>().to_bits() | (sign as u64) << 63)
}

/// Σ 2^`bit`, over the given bit of each slot from the first.
fn one_bit_in_each(parameters: &PaillierParameters, bits: impl Iterator<Item = usize>) -> BigUint {
    let width = parameters.slot_width() as usize;
    bits.enumerate().map(|(slot, bit)| BigUint::from(1u8) << (slot * width + bit)).sum()
}

/// The bits that each slot's content may take, with its sign, from the first slot to the last in use.
fn slot_sizes(context: &Context, bounds: &Bounds) -> Vec<usize> {
    let parameters = &context.parameters;
    let values = context.value_slots(bounds);
    let partial_sums = (bounds.scaled_range() + bounds.mask).max(1.0).log2() + 2.0;
    let partial_sums = (partial_sums.ceil() as usize).min(parameters.slot_width() as usize);
    let size =
        |slot| if values.contains(&slot) { parameters.slot_bits as usize } else { partial_sums };
    (0..values.end + values.start).map(size).collect()
}

fn encrypt(
    context: &Context,
    numbers: &[Number],
    ledger: &v1::Ledger,
    encrypt_whole: impl Fn(&BoxedUint) -> Refusable<Vec<u8>> + Sync,
) -> Refusable<Vec<Bytes>> {
    let parameters = &context.parameters;
    let modulus = &context.level.plain_modulus;
    let width = parameters.slot_width() as usize;
    let room = parameters.slot_bits as usize;
    let scale = ledger.scale.unwrap_or(1.0);
    let pieces = numbers.par_chunks(parameters.slots as usize).map(|values| {
        let mut message = Zeroizing::new(BoxedUint::zero_with_precision(modulus.bits() as u32 + 1));
        for (slot, &number) in values.iter().enumerate() {
            let value = match number {
                Number::Integer(value) => value,
                Number::Complex(value) => to_integer(value.re * scale),
            };
            let field = (value as u128).wrapping_add(1 << (room - 1));
            for (bit, place) in (slot * width..).take(room).enumerate() {
                message.as_mut_words()[place / 64] |= ((field >> bit) as u64 & 1) << (place % 64);
            }
        }
        let bias = one_bit_in_each(parameters, values.iter().map(|_| room - 1));
        message.wrapping_add_assign(boxed(&(modulus - bias)));
        encrypt_whole(&message).map(Bytes::from)
    });
    pieces.collect()
}

impl SecretKey {
    pub fn generate(parameters: PaillierParameters) -> Refusable<Self> {
        Self::new(parameters, Primes::generate(parameters.bits)?)
    }

    pub fn new(parameters: PaillierParameters, primes: Primes) -> Refusable<Self> {
        let context = Arc::new(Context::new(parameters, primes.n.clone(), true)?);
        Ok(Self { level: SecretLevel::new(&primes, &context.level)?, context, primes })
    }

    pub fn encrypt(&self, numbers: &[Number], ledger: &v1::Ledger) -> Refusable<Vec<Bytes>> {
        encrypt(&self.context, numbers, ledger, |message| self.level.encrypt(message))
    }

    pub fn decrypt(
        &self,
        packed: &Packed,
        ledger: &v1::Ledger,
        as_integers: bool,
    ) -> Refusable<Decrypted> {
        let bounds = self.context.decode_ledger(ledger)?.bounds;
        ensure!(
            !as_integers || bounds.scale_bits == 0,
            InvalidInput,
            "the vector holds fractions; use f64"
        );
        // The product that gives the range may have been rounded.
        let range = bounds.scaled_range() * (1.0 + 1e-12);
        let mut decrypted =
            self.unpack(packed, &bounds)?.check_integers(ledger, Some(range.floor()));
        if !as_integers {
            let step = (-f64::from(bounds.scale_bits)).exp2();
            for slot in decrypted.slots.iter_mut() {
                *slot = Number::Complex((to_real(slot.integer()?) * step).into());
            }
        }
        Ok(decrypted)
    }

    /// The integers in the slots that hold values. No other bit may be set that `bounds` rule out.
    fn unpack(&self, packed: &Packed, bounds: &Bounds) -> Refusable<Decrypted> {
        let context = &self.context;
        let parameters = &context.parameters;
        let modulus = boxed(&context.level.plain_modulus).into_nz().into_option();
        let modulus = modulus.ok_or_else(|| refusal!(Internal, "the modulus is zero"))?;
        let widened = |number: BigUint| boxed(&number).resize_unchecked(modulus.bits_precision());
        let sizes = slot_sizes(context, bounds);
        let bit_in_each =
            |bit: fn(usize) -> usize| one_bit_in_each(parameters, sizes.iter().copied().map(bit));
        let bias = widened(bit_in_each(|size| size - 1));
        let allowed = widened(bit_in_each(|size| size) - bit_in_each(|_| 0));

        let slots = context.value_slots(bounds);
        let width = parameters.slot_width() as usize;
        let room = parameters.slot_bits as usize;
        let mut numbers = Zeroizing::new(vec![Number::ZERO; packed.pieces.len() * slots.len()]);
        let findings =
            numbers.par_chunks_mut(slots.len()).zip(&packed.pieces).map(|(numbers, piece)| {
                let message = self.level.decrypt(&BoxedUint::from_be_slice_vartime(piece));
                let fields = Secret::new(message.add_mod(&bias, &modulus));
                let words = fields.as_words();
                for (number, slot) in numbers.iter_mut().zip(slots.clone()) {
                    let bit = |place: usize| u128::from(words[place / 64] >> (place % 64) & 1);
                    let field = (slot * width..slot * width + room)
                        .rfold(0, |high, place| high << 1 | bit(place));
                    *number = Number::Integer(field.wrapping_sub(1 << (room - 1)) as i128);
                }
                words
                    .iter()
                    .zip(allowed.as_words())
                    .fold(0, |stray, (word, allowed)| stray | word & !allowed)
            });
        let stray_bits = findings.reduce(|| 0, |a, b| a | b);
        Ok(Decrypted { slots: numbers, is_sound: stray_bits == 0 })
    }
}

impl PublicKey {
    pub fn new(context: Arc<Context>) -> Self {
        Self { level: PublicLevel::new(&context.level), context }
    }

    pub fn encrypt(&self, numbers: &[Number], ledger: &v1::Ledger) -> Refusable<Vec<Bytes>> {
        encrypt(&self.context, numbers, ledger, |message| self.level.encrypt(message))
    }
}

#[test]
fn conversions_agree_with_casts() {
    for value in [0.0, -0.4, 2.6, -7.0, 1e15 + 0.75, -3.3e25, 1.7e38, -1.7e38f64] {
        assert_eq!(to_integer(value), value.round() as i128);
        assert_eq!(to_real(value.round() as i128), value.round());
    }
}
