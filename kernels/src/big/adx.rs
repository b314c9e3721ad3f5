//! The Montgomery product on MULX and ADX. Digits are repacked into 64-bit limbs, which takes a
//! third fewer multiplications.

#![allow(unsafe_code)]

use super::width::{DIGIT_BITS, pack, unpack};

/// `modulus` is in limbs, and `inverse` is −m⁻¹ mod 2^64.
///
/// # Safety
/// The processor must have BMI2 and ADX.
pub(super) unsafe fn multiply(
    value: &mut [u64],
    factor: Option<&[u64]>,
    modulus: &[u64],
    inverse: u64,
) {
    macro_rules! dispatch {
        ($($limbs:literal)*) => {
            match (value.len() * DIGIT_BITS).div_ceil(64) {
                $($limbs => product::<$limbs>(value, factor, modulus, inverse),)*
                _ => product::<390>(value, factor, modulus, inverse),
            }
        };
    }
    // SAFETY: the caller's promise.
    unsafe { dispatch!(9 17 25 33 49 65 98 130 169 195 260) }
}

unsafe fn product<const LIMBS: usize>(
    value: &mut [u64],
    factor: Option<&[u64]>,
    modulus: &[u64],
    inverse: u64,
) {
    let (mut a, mut b, mut halves) = ([0; LIMBS], [0; LIMBS], [[0; LIMBS]; 2]);
    pack(value, 0, &mut a);
    // The limbs' radix is larger than the digits', so one operand makes up the difference.
    pack(factor.unwrap_or(value), 64 * LIMBS - DIGIT_BITS * value.len(), &mut b);

    let (sum, mut overflow) = (halves.as_flattened_mut(), false);
    for (row, &limb) in b.iter().enumerate() {
        // SAFETY: the caller's promise.
        let carries = unsafe {
            let carry = add_multiple::<LIMBS>(&mut sum[row..], &a, limb);
            let quotient = sum[row].wrapping_mul(inverse);
            (carry, add_multiple::<LIMBS>(&mut sum[row..], modulus, quotient))
        };
        (sum[row + LIMBS], overflow) = carries.0.carrying_add(carries.1, overflow);
    }
    unpack(halves[1], value);
}

/// Adds `limbs`·`factor` to `sum` along two carry chains, and returns the limb that is left over.
#[inline]
unsafe fn add_multiple<const LIMBS: usize>(sum: &mut [u64], limbs: &[u64], factor: u64) -> u64 {
    let carry;
    // SAFETY: the caller has the instructions, and both slices are cut to the length that is used.
    unsafe {
        std::arch::asm!(
            "xor {carry:e}, {carry:e}",
            ".set .Llimb_offset, 0",
            ".rept {count}",
            "mulx .Llimb_offset({limbs}), {low}, {high}",
            "adcx {carry}, {low}",
            "adox .Llimb_offset({sum}), {low}",
            "mov {low}, .Llimb_offset({sum})",
            "mov {high}, {carry}",
            ".set .Llimb_offset, .Llimb_offset + 8",
            ".endr",
            "mov $0, {low:e}",
            "adcx {low}, {carry}",
            "adox {low}, {carry}",
            count = const LIMBS,
            sum = in(reg) sum[..LIMBS].as_mut_ptr(),
            limbs = in(reg) limbs[..LIMBS].as_ptr(),
            carry = out(reg) carry,
            low = out(reg) _,
            high = out(reg) _,
            in("rdx") factor,
            options(att_syntax, nostack),
        );
    }
    carry
}
