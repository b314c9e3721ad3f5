//! The instructions that the processor was seen to have.

/// How big numbers are multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Multiplier {
    Portable,
    Adx,
    Ifma,
}

/// Which instructions the CPU back end uses. All choices give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd {
    multiplier: Multiplier,
    avx2: bool,
}

impl Simd {
    /// Plain 64-bit arithmetic.
    pub const PORTABLE: Self = Self { multiplier: Multiplier::Portable, avx2: false };

    /// Every choice that this processor has, the fastest last.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let (adx, avx2, ifma) = (
            is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("adx"),
            is_x86_feature_detected!("avx2"),
            is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma"),
        );
        #[cfg(not(target_arch = "x86_64"))]
        let (adx, avx2, ifma) = (false, false, false);
        let faster = [(Multiplier::Adx, adx), (Multiplier::Ifma, ifma)].into_iter();
        let present =
            faster.filter_map(move |(multiplier, has)| has.then_some(Self { multiplier, avx2 }));
        [Self::PORTABLE].into_iter().chain(present)
    }

    /// The best that this processor has.
    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self::PORTABLE)
    }

    pub(crate) fn multiplier(self) -> Multiplier {
        self.multiplier
    }

    pub(crate) fn has_avx2(self) -> bool {
        self.avx2
    }
}
