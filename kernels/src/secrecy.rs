//! Tells Valgrind's Memcheck which bytes are secret, by calling them uninitialised. It then reports
//! every branch and address that depends on them. Outside Valgrind these calls do nothing.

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
