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

#[inline(always)]
fn sums_of_products(a: &[u32], b: &[u32]) -> [u64; 2] {
    a.iter().zip(b).fold([0; 2], |sums, (&a, &b)| accumulate(sums, a, b))
}

/// The same, eight at a time. Each word is multiplied where it lies, as the even or the odd half of
/// a 64-bit lane, which the compiler does not find for itself.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn sums_of_products_avx2(a: &[u32], b: &[u32]) -> [u64; 2] {
    use std::arch::x86_64::{
        __m256i, _MM_HINT_T0, _mm_prefetch, _mm256_add_epi64, _mm256_mul_epu32, _mm256_srli_epi64,
    };

    /// The hardware stops prefetching at the end of each page.
    const AHEAD: usize = 2048;
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let [mut wrapped, mut high]: [__m256i; 2] = bytemuck::Zeroable::zeroed();
    for (a, b) in a.iter().zip(b) {
        _mm_prefetch::<_MM_HINT_T0>(a.as_ptr().cast::<i8>().wrapping_add(AHEAD));
        let (a, b) = (bytemuck::cast(*a), bytemuck::cast(*b));
        let odd = _mm256_mul_epu32(_mm256_srli_epi64::<32>(a), _mm256_srli_epi64::<32>(b));
        for product in [_mm256_mul_epu32(a, b), odd] {
            wrapped = _mm256_add_epi64(wrapped, product);
            high = _mm256_add_epi64(high, _mm256_srli_epi64::<32>(product));
        }
    }
    let (lanes, rest) =
        (bytemuck::cast::<_, [[u64; 4]; 2]>([wrapped, high]), sums_of_products(a_rest, b_rest));
    [0, 1].map(|part| lanes[part].iter().fold(rest[part], |sum, &lane| sum.wrapping_add(lane)))
}

impl Kernel {
    fn reduce(self, [wrapped, high]: [u64; 2]) -> u32 {
        let low = wrapped.wrapping_sub(high << 32);
        let above = self.divisor.reduce(high.wrapping_add(low >> 32));
        self.divisor.reduce(u64::from(above) << 32 | low & 0xffff_ffff)
    }

    /// Σ a·b.
    pub fn dot(self, a: &[u32], b: &[u32]) -> u32 {
        #[cfg(target_arch = "x86_64")]
        if self.simd.has_vectors() {
            // SAFETY: `Simd` names only instructions that it has detected.
            return self.reduce(unsafe { sums_of_products_avx2(a, b) });
        }
        self.reduce(sums_of_products(a, b))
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
            for ((wrapped, high), &word) in wrapped.iter_mut().zip(&mut *high).zip(row.as_ref()) {
                [*wrapped, *high] = accumulate([*wrapped, *high], weight, word);
            }
        }
        for ((word, &wrapped), &high) in output.iter_mut().zip(&*wrapped).zip(&*high) {
            *word = self.reduce([wrapped, high]);
        }
    }
}
