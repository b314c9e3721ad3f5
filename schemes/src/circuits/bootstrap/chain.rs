//! The primes of the presets that bootstrap, from the bottom up.
//!
//! | Used by | Standard | Precise |
//! |---|---|---|
//! | The message, at its lowest | 48 bits | 48 |
//! | SlotsToCoeffs | 3×40 | 3×40 |
//! | Programs | 14×40 | 12×40 |
//! | The cubic that undoes the sine | | 2×48 |
//! | EvalMod | 5×50, 2×41, 2×50 | the same |
//! | CoeffsToSlots | 4×46 | 4×46 |

use crate::rlwe::Bootstrapping;

/// A run of primes: their count, and their bits.
type Run = (usize, u32);

pub(crate) const FIRST_BITS: u32 = 48;
pub(crate) const SCALE_BITS: u32 = 40;
pub(crate) const SPECIAL_PRIMES: Run = (8, 48);

/// The limbs that a vector must keep in order to be bootstrapped.
pub(crate) const LEAST_LIMBS: usize = 4;

/// The factors of CoeffsToSlots, each of which takes a prime.
pub(super) const RAISED_FACTORS: usize = 4;

/// The primes that each level of EvalMod drops. Errors in its first powers grow most, so their scales
/// climb to 2^66, and the two primes of the third level bring them back.
pub(super) const EVAL_MOD_DROPS: [usize; 8] = [1, 1, 2, 1, 1, 1, 1, 1];

/// The levels that a fresh or a bootstrapped vector has for programs.
pub(crate) fn levels(preset: Bootstrapping) -> usize {
    match preset {
        Bootstrapping::Standard => 14,
        Bootstrapping::Precise => 12,
    }
}

/// The limbs of such a vector.
pub(crate) fn fresh_limbs(preset: Bootstrapping) -> usize {
    LEAST_LIMBS + levels(preset)
}

/// The primes that only a bootstrap uses.
pub(crate) fn upper_primes(preset: Bootstrapping) -> [Run; 5] {
    let cubic = if preset == Bootstrapping::Precise { 2 } else { 0 };
    [(cubic, 48), (5, 50), (2, 41), (2, 50), (RAISED_FACTORS, 46)]
}

/// The first prime over the largest coefficient of the message. The sine is straighter if that is large,
/// but then its noise counts for more.
pub(super) fn message_ratio(preset: Bootstrapping) -> f64 {
    match preset {
        Bootstrapping::Standard => 1024.0,
        Bootstrapping::Precise => 128.0,
    }
}
