//! The host's inner loops. They take constant time, so the client may pass secrets.
//!
//! Products are summed without reduction: once as they are, wrapping around, and once by their high
//! halves. The two sums determine the total of up to 2^32 products, and compile to plain vector code.

#![allow(unsafe_code)]

use zeroize::Zeroizing;

use super::Divisor;
use crate::Simd;

/// Sums of products modulo one divisor.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// The modulus.
    pub divisor: Divisor,
    /// The instructions to use.
    pub simd: Simd,
}

#[inline(always)]
fn accumulate([wrapped, high]: [u64; 2], a: u32, b: u32) -> [u64; 2] {
    let product = u64::from(a).wrapping_mul(b.into());
    [wrapped.wrapping_add(product), high.wrapping_add(product >> 32)]
}

/// Compiles `task` for AVX2 if the processor has it.
#[inline(always)]
fn vectorised<T>(simd: Simd, task: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if simd.has_avx2() {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(task: impl FnOnce() -> T) -> T {
            task()
        }
        // SAFETY: `Simd` names only instructions that it has detected.
        return unsafe { with_avx2(task) };
    }
    let _ = simd;
    task()
}

impl Kernel {
    fn reduce(self, [wrapped, high]: [u64; 2]) -> u32 {
        let low = wrapped.wrapping_sub(high << 32);
        let above = self.divisor.reduce(high.wrapping_add(low >> 32));
        self.divisor.reduce(u64::from(above) << 32 | low & 0xffff_ffff)
    }

    /// Σ a·b.
    pub fn dot(self, a: &[u32], b: &[u32]) -> u32 {
        self.reduce(vectorised(
            self.simd,
            #[inline(always)]
            || a.iter().zip(b).fold([0; 2], |sums, (&a, &b)| accumulate(sums, a, b)),
        ))
    }

    /// Adds Σ weight·row to `output`.
    pub fn add_rows<Row: AsRef<[u32]>>(
        self,
        output: &mut [u32],
        rows: impl Iterator<Item = (u32, Row)>,
    ) {
        let mut wrapped =
            Zeroizing::new(output.iter().map(|&word| u64::from(word)).collect::<Vec<_>>());
        let mut high = Zeroizing::new(vec![0; output.len()]);
        for (weight, row) in rows {
            vectorised(
                self.simd,
                #[inline(always)]
                || {
                    for ((wrapped, high), &word) in
                        wrapped.iter_mut().zip(&mut *high).zip(row.as_ref())
                    {
                        [*wrapped, *high] = accumulate([*wrapped, *high], weight, word);
                    }
                },
            );
        }
        for ((word, &wrapped), &high) in output.iter_mut().zip(&*wrapped).zip(&*high) {
            *word = self.reduce([wrapped, high]);
        }
    }
}
