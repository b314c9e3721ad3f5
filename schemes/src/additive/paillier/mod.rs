//! Paillier and Damgård–Jurik, with signed fixed-point values packed into each plaintext.
//!
//! A plaintext is Σ value·2^(width·slot), where a slot's width is its room and its guard. With k values to a ciphertext, a fresh vector is
//! *packed* into slots 0 to k − 1. Raising a packed ciphertext to k weights packed in reverse puts
//! their dot product in slot k − 1, with other partial sums on both sides. Such results hold *one
//! value each*, and any vector can be brought to that form.

mod fixed;
mod level;
mod lower;
mod mask;
mod operation;

pub use level::Level;
pub use lower::lower;
use num_bigint::BigUint;
pub use operation::{Op, Powers};

use crate::{Result, additive, ensure};

/// The most ciphertexts in one vector.
const MAX_CIPHERTEXTS: usize = 1 << 20;

/// Keeps every scale a finite `f64`, even in a session that only warns.
const MAX_SCALE_BITS: u32 = 900;

/// Start from [`PaillierParameters::new`], and change any field. They are checked when used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PaillierParameters {
    /// The size of the modulus n.
    pub bits: u32,
    /// Damgård and Jurik's s: plaintexts are below n^s. Paillier's is 1.
    pub level: u32,
    /// The room for each value, from 8 to 128 bits. It includes the sign and the fraction.
    pub slot_bits: u32,
    /// Further bits in each slot, up to 128, for the masks that hide the partial sums beside a total.
    /// Those take 42, and the rest lets masked totals be computed on.
    pub guard_bits: u32,
    /// Values in each ciphertext. Sums, dot products and plaintext vectors as factors need room for
    /// twice as many, less one.
    pub slots: u32,
    /// Bits after the point in an encrypted `f64`, and significant bits in a fractional factor.
    pub scale_bits: u32,
}

impl PaillierParameters {
    /// Paillier with a modulus of `bits` bits, and room for values of 96.
    pub fn new(bits: u32) -> Self {
        Self { bits, level: 1, slot_bits: 0, guard_bits: 64, slots: 0, scale_bits: 32 }
            .with_slot_bits(96)
    }

    /// Changes the room for each value, and packs as many as still allow every operation.
    pub fn with_slot_bits(self, slot_bits: u32) -> Self {
        let resized = Self { slot_bits, ..self };
        Self { slots: resized.capacity().div_ceil(2), ..resized }
    }

    /// Changes the level, and packs as many values as still allow every operation.
    pub fn with_level(self, level: u32) -> Self {
        Self { level, ..self }.with_slot_bits(self.slot_bits)
    }

    /// The bits from one slot to the next.
    pub fn slot_width(&self) -> u32 {
        self.slot_bits.saturating_add(self.guard_bits)
    }

    /// The most slots in a plaintext. Vectors packed this densely can only be added and scaled.
    pub fn capacity(&self) -> u32 {
        self.bits.saturating_sub(1).saturating_mul(self.level) / self.slot_width().max(1)
    }

    /// Refuses what is out of range, or weak without the opt-in.
    #[doc(hidden)]
    pub fn check(&self, allow_insecure: bool) -> Result<()> {
        let Self { bits, level, slot_bits, guard_bits, slots, scale_bits } = *self;
        Level::check_size(bits.into(), level, allow_insecure)?;
        ensure!(
            (8..=128).contains(&slot_bits),
            InvalidInput,
            "a slot has from 8 to 128 bits, not {slot_bits}"
        );
        ensure!(guard_bits <= 128, InvalidInput, "a guard has at most 128 bits, not {guard_bits}");
        ensure!(
            (1..=self.capacity()).contains(&slots),
            InvalidInput,
            "a plaintext holds from 1 to {} slots of {} bits, not {slots}",
            self.capacity(),
            self.slot_width()
        );
        ensure!(
            (1..=64).contains(&scale_bits),
            InvalidInput,
            "scale_bits is {scale_bits}; it must be from 1 to 64"
        );
        Ok(())
    }
}

impl Default for PaillierParameters {
    /// 3072 bits, for 128-bit security.
    fn default() -> Self {
        Self::new(3072)
    }
}

/// What the ledger tracks. There is no noise, so only a value that outgrows its slot goes wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// Whether each ciphertext holds `slots` values, rather than one.
    pub packed: bool,
    /// No true value's magnitude exceeds this, and no partial sum's beside it.
    pub range: f64,
    /// Bits after the point.
    pub scale_bits: u32,
    /// How far rounding can have moved a value.
    pub error: f64,
    /// No mask in the slots beside a value exceeds this. It is not scaled.
    pub mask: f64,
}

impl Bounds {
    /// The bounds of a fresh vector, before it is admitted.
    pub fn fresh(range: f64, scale_bits: u32) -> Self {
        Self { packed: true, range, scale_bits, error: 0.0, mask: 0.0 }
    }

    /// No value's magnitude exceeds this, as the integer that its slot holds.
    pub fn scaled_range(&self) -> f64 {
        fixed::sum(self.range, self.error) * f64::from(self.scale_bits).exp2()
    }
}

/// The ledger's record of one encrypted vector.
pub type LedgerEntry = additive::LedgerEntry<Bounds>;

/// Checked parameters with their public key.
pub struct Context {
    /// The parameters.
    pub parameters: PaillierParameters,
    /// The moduli.
    pub level: Level,
}

impl Context {
    /// Checks the parameters and the modulus.
    pub fn new(parameters: PaillierParameters, n: BigUint, allow_insecure: bool) -> Result<Self> {
        parameters.check(allow_insecure)?;
        ensure!(
            n.bits() == parameters.bits.into(),
            InvalidInput,
            "the modulus has {} bits, not {}",
            n.bits(),
            parameters.bits
        );
        Ok(Self { level: Level::new(n, parameters.level)?, parameters })
    }

    /// A context that serves only to run the ledger, which looks at the size of the modulus alone.
    pub fn without_key(parameters: PaillierParameters) -> Result<Self> {
        parameters.check(false)?;
        Self::new(parameters, (BigUint::from(1u8) << (parameters.bits - 1)) + 1u8, false)
    }

    /// The slots that hold each ciphertext's values.
    pub fn value_slots(&self, bounds: &Bounds) -> std::ops::Range<usize> {
        let slots = self.parameters.slots as usize;
        if bounds.packed { 0..slots } else { slots - 1..slots }
    }

    /// The ciphertexts in a vector of `length` values.
    pub fn ciphertext_count(&self, length: usize, bounds: &Bounds) -> usize {
        length.div_ceil(self.value_slots(bounds).len())
    }

    /// Refuses an entry that no ciphertext under these parameters could have.
    pub fn check_entry(&self, entry: &LedgerEntry) -> Result<()> {
        let Bounds { packed, range, scale_bits, error, mask } = entry.bounds;
        entry.check_length(MAX_CIPHERTEXTS * self.value_slots(&entry.bounds).len())?;
        let is_sound = |bound: f64| bound.is_finite() && bound >= 0.0;
        ensure!(
            is_sound(range) && is_sound(error) && is_sound(mask),
            InvalidInput,
            "the range, the noise and the mask must be finite and not negative"
        );
        ensure!(
            scale_bits <= MAX_SCALE_BITS,
            InvalidInput,
            "the scale is above 2^{MAX_SCALE_BITS}"
        );
        ensure!(
            !(packed && entry.repeated) || self.parameters.slots == 1,
            InvalidInput,
            "a repeated value is never packed"
        );
        if packed { Ok(()) } else { self.check_room() }
    }

    /// Checks an upload's claims. Its fractions are taken to have been rounded.
    pub fn admit(&self, mut entry: LedgerEntry, warn: bool) -> Result<LedgerEntry> {
        self.check_entry(&entry)?;
        let Bounds { scale_bits, error, .. } = &mut entry.bounds;
        *error = error.max(fixed::rounding_error(*scale_bits));
        entry.judge(self.check_decrypts(&entry.bounds), warn)?;
        Ok(entry)
    }

    /// The bits of growth that are left before a value may outgrow its slot.
    pub fn headroom(&self, bounds: &Bounds) -> f64 {
        let largest =
            fixed::sum(bounds.range, bounds.error).max(0.5f64.powi(bounds.scale_bits as i32));
        f64::from(self.parameters.slot_bits - 1) - f64::from(bounds.scale_bits) - largest.log2()
    }

    /// How far a decrypted `f64` can be from the true value. Integers are exact.
    pub fn error_bound(&self, bounds: &Bounds) -> Option<f64> {
        let conversion = (bounds.range + bounds.error) * f64::EPSILON;
        (bounds.scale_bits > 0).then(|| fixed::sum(bounds.error, conversion))
    }

    fn check_decrypts(&self, bounds: &Bounds) -> Result<()> {
        let headroom = self.headroom(bounds);
        let slot_bits = self.parameters.slot_bits;
        ensure!(
            headroom > 1e-9,
            RangeExceeded,
            "values may take {:.0} bits with their sign and fraction, and would overflow, since the \
             key holds {slot_bits}",
            f64::from(slot_bits) + (1e-9 - headroom).floor() + 1.0
        );
        ensure!(
            bounds.mask == 0.0 || self.free_room(bounds) > 0.0,
            RangeExceeded,
            "the masks beside a total would overflow into it; compute from values that have not \
             been downloaded or made by a guest"
        );
        Ok(())
    }

    /// How much more the slots beside a value can take, before they carry into it.
    fn free_room(&self, bounds: &Bounds) -> f64 {
        let half_slot = f64::from(self.parameters.slot_width() - 1).exp2();
        half_slot - fixed::sum(bounds.scaled_range(), bounds.mask)
    }

    fn check_room(&self) -> Result<()> {
        let slots = self.parameters.slots;
        let most = self.parameters.capacity().div_ceil(2);
        ensure!(
            slots <= most,
            Unsupported,
            "with {slots} values in a ciphertext they can only be added and scaled; pack at most {most}"
        );
        Ok(())
    }
}
