//! The instructions that the processor was seen to have.

/// How big numbers are multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Multiplier {
    Portable,
    Adx,
    Ifma,
}

/// Vectors with fused multiply-add.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Vectors {
    None,
    Avx2,
    Avx512,
}

/// Which instructions the CPU back end uses. All choices give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd {
    multiplier: Multiplier,
    vectors: Vectors,
}

impl Simd {
    /// Plain 64-bit arithmetic.
    pub const PORTABLE: Self = Self { multiplier: Multiplier::Portable, vectors: Vectors::None };

    /// Every choice that this processor has, the fastest last.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let (avx2, avx512, ifma) = {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("fma") && has!("bmi2") && has!("adx");
            let avx512 = avx2 && has!("avx512f") && has!("avx512dq") && has!("avx512vl");
            (avx2, avx512, avx512 && has!("avx512ifma"))
        };
        #[cfg(not(target_arch = "x86_64"))]
        let (avx2, avx512, ifma) = (false, false, false);
        let widest = if ifma { Multiplier::Ifma } else { Multiplier::Adx };
        let faster = [
            avx2.then_some(Self { multiplier: Multiplier::Adx, vectors: Vectors::Avx2 }),
            avx512.then_some(Self { multiplier: widest, vectors: Vectors::Avx512 }),
        ];
        [Self::PORTABLE].into_iter().chain(faster.into_iter().flatten())
    }

    /// The best that this processor has.
    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self::PORTABLE)
    }

    pub(crate) fn multiplier(self) -> Multiplier {
        self.multiplier
    }

    /// Whether it has AVX2 with FMA, or better.
    pub(crate) fn has_vectors(self) -> bool {
        self.vectors != Vectors::None
    }

    /// Compiles `work`, and whatever is inlined into it, for each kind of vector, and runs it with
    /// these.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn vectorise(self, work: impl FnOnce()) {
        match self.vectors {
            // SAFETY: `available` makes these only where it has seen the instructions.
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx2 => unsafe { with_avx2(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx512 => unsafe { with_avx512(work) },
            _ => work(),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn with_avx2(work: impl FnOnce()) {
    work()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512dq,avx512vl")]
fn with_avx512(work: impl FnOnce()) {
    work()
}
