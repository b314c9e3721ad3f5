//! The fused passes that kernel plans are made of. Each is one launch on a GPU, where the structure is
//! the kernel's argument: keep them in step with `cuda/ring/pass.cuh`.
//!
//! No input of a pass is in the slot that it writes. Fields named `constants`, `scales` or `weights`
//! are offsets into the kernel plan's constants.
//!
//! An inverse transform, the conversion that reads it and the passes that read that may be `fused`.
//! Nothing else reads what they hand on, so a device may move the scales and stages of the transforms
//! into the conversion, and leave out the limbs that a key product has at hand. If an inverse transform
//! follows a fused `KeyProduct`, it is fused too, and nothing else reads that product.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// Whether a GPU fuses conversions with the passes around them. Elsewhere they run like any other.
pub(crate) fn gpu_fuses_conversions(log_degree: u32, use_float: bool) -> bool {
    use_float && log_degree > 13
}

/// Polynomials in one of a job's buffers. Limb `l` of polynomial `p` is the buffer's limb
/// `offset + p·stride + l`.
#[derive(Clone, Copy, Default, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Polys {
    pub slot: u32,
    pub offset: u32,
    pub stride: u32,
}

impl Polys {
    pub fn skip_limbs(self, limbs: usize) -> Self {
        Self { offset: self.offset + limbs as u32, ..self }
    }

    pub fn skip_polys(self, polys: usize) -> Self {
        self.skip_limbs(polys * self.stride as usize)
    }

    pub fn limb_index(self, poly: usize, limb: usize) -> usize {
        self.offset as usize + poly * self.stride as usize + limb
    }
}

/// The primes of a polynomial's limbs, by their indices in the ring: `run` of them from `first`, and
/// then the rest from `second`.
#[derive(Clone, Copy, Default, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Basis {
    first: u32,
    run: u32,
    second: u32,
    pub limbs: u32,
}

impl Basis {
    /// The primes of `head`, and then those of `tail`.
    pub fn joined(head: Range<usize>, tail: Range<usize>) -> Self {
        Self {
            first: head.start as u32,
            run: head.len() as u32,
            second: tail.start as u32,
            limbs: (head.len() + tail.len()) as u32,
        }
    }

    pub fn len(self) -> usize {
        self.limbs as usize
    }

    pub fn prime(self, limb: usize) -> usize {
        match limb.checked_sub(self.run as usize) {
            Some(later) => self.second as usize + later,
            None => self.first as usize + limb,
        }
    }

    pub fn primes(self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(move |limb| self.prime(limb))
    }
}

impl From<Range<usize>> for Basis {
    fn from(primes: Range<usize>) -> Self {
        Self::joined(primes, 0..0)
    }
}

/// What a pass writes: `polys` polynomials over the primes of `basis`.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Target {
    pub place: Polys,
    pub polys: u32,
    pub basis: Basis,
}

/// Polynomials that are computed as they are read. Those from `count` on are zero.
#[derive(Clone, Copy, Default, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Term {
    pub kind: u32,
    pub a: Polys,
    pub b: Polys,
    /// The index of the first polynomial taken.
    pub first: u32,
    pub count: u32,
}

impl Term {
    /// `a` as it is.
    pub const PLAIN: u32 = 0;
    /// `a` under the kernel plan's automorphism.
    pub const PERMUTED: u32 = 1;
    /// The tensor product of transformed pairs: a0·b0, a0·b1 + a1·b0, a1·b1.
    pub const TENSOR: u32 = 2;

    pub fn plain(a: Polys, count: usize) -> Self {
        Self { kind: Self::PLAIN, a, count: count as u32, ..Self::default() }
    }

    pub fn permuted(a: Polys) -> Self {
        Self { kind: Self::PERMUTED, a, count: 2, ..Self::default() }
    }

    pub fn tensor(a: Polys, b: Polys) -> Self {
        Self { kind: Self::TENSOR, a, b, first: 0, count: 3 }
    }

    /// All but the last polynomial, and the last.
    pub fn split_last(self) -> (Self, Self) {
        let count = self.count - 1;
        (Self { count, ..self }, Self { first: self.first + count, count: 1, ..self })
    }
}

/// Turns a pass's result r into `addend` + w0·`base` + w1·r, with a pair of weights per limb.
#[derive(Clone, Copy, Default, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Epilogue {
    pub enabled: u32,
    pub base: Polys,
    pub weights: u32,
    pub addend: Term,
}

/// Marks an input that has a limb for each of the output's primes.
pub(crate) const OWN_PRIME: u32 = u32::MAX;

/// Transforms coefficients. Unless `input_prime` is [`OWN_PRIME`], the input is a single limb
/// modulo that prime, whose centred value goes to every output limb.
///
/// After a conversion the epilogue's w1 is 1, since the conversion takes that weight into its own.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Forward {
    pub target: Target,
    pub input: Polys,
    pub input_prime: u32,
    pub epilogue: Epilogue,
    pub fused: u32,
}

/// Transforms back to coefficients, with a scale per limb in place of 1/N.
///
/// The epilogue's base is a single limb modulo `base_prime`, whose centred value goes to every output
/// limb. Its addend is plain or permuted, and its w1 is 1, since the scales take that weight.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Inverse {
    pub target: Target,
    pub input: Term,
    pub scales: u32,
    pub epilogue: Epilogue,
    pub base_prime: u32,
    pub fused: u32,
}

/// Applies a `Conversion`, whose constants name the moduli. The epilogue's addend must be plain,
/// and its w1 is 1, since the conversion takes that weight into its own.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Convert {
    pub target: Target,
    pub input: Polys,
    /// The limbs of each input polynomial.
    pub sources: u32,
    /// If this is not 0, the input is one polynomial of this many limbs, and each of its digits is
    /// converted. The last digit may have fewer sources.
    pub digit_limbs: u32,
    pub constants: u32,
    /// The words from one digit's constants to the next one's.
    pub digit_constants: u32,
    pub epilogue: Epilogue,
    pub fused: u32,
    /// In a fused conversion, the primes and the scales of the inverse transform.
    pub source_basis: Basis,
    pub scales: u32,
    /// Whether a fused conversion's readers have each digit at hand at its own primes.
    pub skips_own_limbs: u32,
}

impl Convert {
    /// The number of limbs that polynomial `poly` of the target is converted from.
    pub fn source_count(&self, poly: usize) -> usize {
        let sources = self.sources as usize;
        match self.digit_limbs as usize {
            0 => sources,
            limbs => sources.min(limbs - poly * sources),
        }
    }
}

/// Transforms each digit and accumulates its products with both components of a key.
///
/// The sums are an extended pair of `data_limbs` data limbs, and the target takes its limbs from
/// `first_limb` on. With a `digit_width` of 1, digit j is limb j of `digits`, modulo prime j. Otherwise
/// it is polynomial j, already converted to every prime.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct KeyProduct {
    pub target: Target,
    pub first_limb: u32,
    pub data_limbs: u32,
    pub digits: Polys,
    pub digit_count: u32,
    pub digit_width: u32,
    /// The transformed input, if at hand. It saves each digit's transforms at its own primes.
    pub transformed: Term,
    /// The two components of digit 0.
    pub key: Polys,
    pub key_digit_stride: u32,
    /// The limb of the key that has the first special prime. A trimmed key has it sooner.
    pub key_first_special: u32,
    pub prologue: Prologue,
    pub fused: u32,
}

/// What the sums of a key product start from, in their first `limbs` limbs: w·`weighted` + `carried`,
/// with c added to the first polynomial. Each limb has its own pair of `weights`, w and c.
///
/// If `weighted` is a tensor product, the key product switches its third polynomial, and nothing is carried.
#[derive(Clone, Copy, Default, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Prologue {
    pub limbs: u32,
    pub weighted: Term,
    pub weights: u32,
    pub carried: Polys,
    pub carried_polys: u32,
}

/// A key product at the data primes, and a transform that takes its sums as the base of its epilogue.
/// The two have one target, and a GPU never stores the sums.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct KeyQuotient {
    pub product: KeyProduct,
    pub forward: Forward,
}

/// w0·`a` + w1·`b`, with a pair of `Factor`s per limb. `b` has only `b_polys` polynomials.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Linear {
    pub target: Target,
    pub a: Polys,
    pub b: Polys,
    pub b_polys: u32,
    pub weights: u32,
}

/// The sum of `terms` pointwise products. Each term's slots lie two past the one before.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Dot {
    pub target: Target,
    pub a: Polys,
    pub b: Polys,
    pub terms: u32,
}

/// Sums of hoisted rotations, each times a diagonal. The rotations never reach memory.
///
/// Sum t goes to the t-th slot from the target's. The target has `data_limbs` limbs, and then the special
/// ones.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct DiagonalSums {
    pub target: Target,
    pub data_limbs: u32,
    pub digit_count: u32,
    pub step_count: u32,
    pub sum_count: u32,
    /// The terms of all sums together.
    pub term_count: u32,
    /// Whether terms have diagonals. If not, each has weight 1.
    pub is_weighted: u32,
    /// Each word of a diagonal stands for two to this power positions.
    pub diagonal_shift: u32,
    /// A [`StepRecord`] for each baby step.
    pub steps: u32,
    /// A [`SumRecord`] for each sum.
    pub sums: u32,
    /// The product of the special primes, modulo each data prime.
    pub special_product: u32,
}

/// One baby step of [`DiagonalSums`]. Its pair is in `slot`. If it rotates, the pair's digits and the
/// key are in the next two.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct StepRecord {
    pub slot: u32,
    pub rotates: u32,
    pub galois: u32,
    /// The data limbs of the key.
    pub key_limbs: u32,
}

/// One sum of [`DiagonalSums`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SumRecord {
    /// Bit b says whether baby step b is a term.
    pub steps: u64,
    /// The terms' diagonals are in consecutive slots from this one.
    pub first_diagonal: u64,
}

/// A weighted sum of tensor products, of pairs and of a constant, all transformed.
///
/// The operands lie in consecutive slots: two for each product, and then one for each pair. Each limb
/// has a weight for every product, for every pair and for the constant. A weight is two residues: one
/// for each half of the limb.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Combine {
    pub target: Target,
    pub first_slot: u32,
    pub products: u32,
    pub pairs: u32,
    /// The limbs that each operand has, which may be more than the target's.
    pub strides: u32,
    pub weights: u32,
}

/// Reads one input coefficient by coefficient.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Map {
    pub target: Target,
    pub input: Polys,
}

/// Reconstructs integers from `sources` limbs; see `mersenne::Reconstruction`.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Gather {
    pub target: Target,
    pub input: Polys,
    pub sources: u32,
    pub constants: u32,
    /// Whether to write four centred 32-bit digits, digit j modulo prime j, instead of two words.
    pub as_digits: u32,
}

/// `a` ± `b` modulo 2^127 − 1.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct WideSum {
    pub target: Target,
    pub a: Polys,
    pub b: Polys,
    pub subtract: u32,
}

#[derive(Clone, Copy, Hash)]
pub(crate) enum Pass {
    Forward(Forward),
    Inverse(Inverse),
    Convert(Convert),
    KeyProduct(KeyProduct),
    KeyQuotient(KeyQuotient),
    Linear(Linear),
    Dot(Dot),
    DiagonalSums(DiagonalSums),
    Combine(Combine),
    /// The kernel plan's automorphism on coefficients.
    Substitute(Map),
    /// Centred values modulo 2^127 − 1 to residues.
    Spread(Map),
    Gather(Gather),
    WideSum(WideSum),
}

impl Pass {
    pub fn target(&self) -> Target {
        match self {
            Self::Forward(Forward { target, .. })
            | Self::Inverse(Inverse { target, .. })
            | Self::Convert(Convert { target, .. })
            | Self::KeyProduct(KeyProduct { target, .. })
            | Self::KeyQuotient(KeyQuotient { product: KeyProduct { target, .. }, .. })
            | Self::Linear(Linear { target, .. })
            | Self::Dot(Dot { target, .. })
            | Self::DiagonalSums(DiagonalSums { target, .. })
            | Self::Combine(Combine { target, .. })
            | Self::Substitute(Map { target, .. })
            | Self::Spread(Map { target, .. })
            | Self::Gather(Gather { target, .. })
            | Self::WideSum(WideSum { target, .. }) => *target,
        }
    }

    pub fn is_fused(&self) -> bool {
        match self {
            Self::Forward(Forward { fused, .. })
            | Self::Inverse(Inverse { fused, .. })
            | Self::Convert(Convert { fused, .. })
            | Self::KeyProduct(KeyProduct { fused, .. })
            | Self::KeyQuotient(KeyQuotient { product: KeyProduct { fused, .. }, .. }) => {
                *fused != 0
            }
            _ => false,
        }
    }

    /// The pass's time for each coefficient index, in modular products. Tenants are charged by it, so
    /// it is fitted to FP64 on Hopper. The `charges` of the `kernels` benchmark should be near 1.1,
    /// since a server under steady load is that much slower than the benchmark.
    pub fn effort(&self, log_degree: u32) -> f64 {
        const MEMORY: f64 = 2.0;
        let transform = 1.55 * f64::from(log_degree.max(12) - 9);
        let digits = |pass: &KeyProduct| f64::from(pass.digit_count) * 0.55 * transform;
        let per_output = match self {
            Self::Forward(_) | Self::Inverse(_) => transform,
            Self::KeyProduct(pass) => digits(pass),
            Self::KeyQuotient(pass) => digits(&pass.product) + transform,
            Self::Convert(Convert { sources, .. }) | Self::Gather(Gather { sources, .. }) => {
                5.0 + f64::from(*sources) / 4.0
            }
            Self::Dot(pass) => f64::from(pass.terms) * 2.0 * MEMORY,
            Self::DiagonalSums(pass) => {
                f64::from(pass.step_count * pass.digit_count + pass.term_count) * MEMORY
            }
            Self::Combine(pass) => f64::from(2 * pass.products + pass.pairs) * MEMORY,
            Self::Linear(_) | Self::Substitute(_) | Self::Spread(_) | Self::WideSum(_) => 4.0,
        };
        let Target { polys, basis, .. } = self.target();
        f64::from(polys * basis.limbs) * (per_output + MEMORY)
    }
}

impl KeyProduct {
    /// The limb of the key that goes with this `limb` of the sums.
    pub fn key_limb(&self, limb: usize) -> usize {
        match limb.checked_sub(self.data_limbs as usize) {
            Some(special) => self.key_first_special as usize + special,
            None => limb,
        }
    }
}
