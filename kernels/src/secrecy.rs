//! Keeping secrets out of branches and addresses, and checking that.
//!
//! [`classify`] tells Valgrind's Memcheck that bytes are uninitialised. It then reports every branch
//! and address that depends on them. Outside Valgrind it does nothing.

/// The requests that set a range's state, from `memcheck.h`.
const MAKE_UNDEFINED: u64 = 0x4d43_0001;
const MAKE_DEFINED: u64 = 0x4d43_0002;

/// Marks values as secret.
pub fn classify<T: Copy>(values: &mut [T]) {
    request(MAKE_UNDEFINED, values);
}

/// Marks values as safe to reveal, although they were computed from secrets.
pub fn declassify<T: Copy>(values: &mut [T]) {
    request(MAKE_DEFINED, values);
}

#[allow(unsafe_code)]
fn request<T>(code: u64, values: &mut [T]) {
    let arguments = [code, values.as_mut_ptr() as u64, size_of_val(values) as u64, 0, 0, 0];
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the rotations add up to two full turns, and the exchange is of a register with
    // itself.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(), inout("rdx") 0u64 => _, options(nostack),
        );
    }
    let _ = arguments;
}

/// Hides a value from the optimiser, which would otherwise turn masks back into branches.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn opaque(mut value: u64) -> u64 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the assembly is only a comment.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        value = std::hint::black_box(value);
    }
    value
}

/// All ones if `value`, read as signed, is negative.
#[inline(always)]
pub fn sign_mask(value: u64) -> u64 {
    opaque((value as i64 >> 63) as u64)
}

/// Maps [0, 2·bound) to [0, bound).
#[inline(always)]
pub(crate) fn trim(value: u64, bound: u64) -> u64 {
    let difference = value.wrapping_sub(bound);
    difference.wrapping_add(bound & sign_mask(difference))
}
