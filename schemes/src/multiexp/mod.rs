//! Multi-exponentiation: ∏ base^exponent modulo any odd number. Exponents must be public.

mod bases;
mod pieces;

pub use bases::{Bases, BasesShape};
use hearth_kernels::Device;
use hearth_kernels::big::{Moduli, Width};
use num_bigint::BigUint;
pub use pieces::{Case, Integers, Piece, plan};

use crate::{Result, ensure, refusal};

/// The most bits in a modulus.
pub const MAX_MODULUS_BITS: u64 = 24_576;
/// The most bits in a base, which is reduced first, or in an exponent.
pub const MAX_OPERAND_BITS: u64 = 65_536;
/// The most bases in a case.
pub const MAX_BASES: usize = 1 << 20;
/// The most bits in the exponents of one case of one request, once all are padded to the longest.
pub const MAX_TOTAL_EXPONENT_BITS: usize = 1 << 28;
/// The most cases in a request.
pub const MAX_CASES: usize = 1024;

/// One product of powers. 0⁰ and the empty product are 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MultiExp {
    /// Odd, and at least 3.
    pub modulus: BigUint,
    /// They need not be below the modulus.
    pub bases: Vec<BigUint>,
    /// One for each base.
    pub exponents: Vec<BigUint>,
}

impl MultiExp {
    /// Refuses bad arithmetic, and sizes that no number of requests could carry.
    #[doc(hidden)]
    pub fn check(&self) -> Result<Width> {
        let size = |numbers: &[BigUint]| (numbers.len(), longest_bits(numbers));
        check_case(&self.modulus, size(&self.bases), size(&self.exponents))
    }
}

/// Each list is given by its length, and the bits in its longest number.
fn check_case(modulus: &BigUint, bases: (usize, u64), exponents: (usize, u64)) -> Result<Width> {
    let width = check_modulus(modulus)?;
    ensure!(
        bases.0 == exponents.0,
        InvalidInput,
        "there are {} bases but {} exponents",
        bases.0,
        exponents.0
    );
    check_count(bases.0)?;
    check_operand("a base", bases.1)?;
    check_operand("an exponent", exponents.1).map(|()| width)
}

/// The width for an odd modulus within the limit.
pub fn check_modulus(modulus: &BigUint) -> Result<Width> {
    let bits = modulus.bits();
    ensure!(modulus.bit(0), InvalidInput, "the modulus is even; it must be odd");
    ensure!(bits > 1, InvalidInput, "the modulus is 1; it must be at least 3");
    Width::for_bits(bits).filter(|_| bits <= MAX_MODULUS_BITS).ok_or_else(|| {
        refusal!(LimitExceeded, "the modulus has {bits} bits; the limit is {MAX_MODULUS_BITS}")
    })
}

/// Uploads moduli that have so many `bases` each.
pub fn upload_moduli(
    device: &dyn Device,
    width: Width,
    moduli: Vec<BigUint>,
    bases: usize,
) -> Result<Moduli> {
    // With this many, one product of powers fills a GPU.
    const BULK_BASES: usize = 8192;
    Ok(match &moduli[..] {
        [only] if bases >= BULK_BASES => Moduli::for_bulk(device, width, only.clone()),
        _ => Moduli::new(device, width, moduli),
    }?)
}

fn check_count(bases: usize) -> Result<()> {
    ensure!(bases <= MAX_BASES, LimitExceeded, "there are {bases} bases; the limit is {MAX_BASES}");
    Ok(())
}

fn check_operand(name: &str, bits: u64) -> Result<()> {
    ensure!(
        bits <= MAX_OPERAND_BITS,
        LimitExceeded,
        "{name} has {bits} bits; the limit is {MAX_OPERAND_BITS}"
    );
    Ok(())
}

fn check_total(bases: usize, exponent_bytes: usize) -> Result<()> {
    let total = 8 * exponent_bytes * bases;
    ensure!(
        total <= MAX_TOTAL_EXPONENT_BITS,
        LimitExceeded,
        "the exponents have {total} bits when padded to the longest; the limit is \
         {MAX_TOTAL_EXPONENT_BITS}, so split the product"
    );
    Ok(())
}

/// The bits in the longest of `numbers`.
pub fn longest_bits(numbers: &[BigUint]) -> u64 {
    numbers.iter().map(BigUint::bits).max().unwrap_or(0)
}

/// Appends `number` as `width` big-endian bytes, which must be enough.
pub fn push_fixed(number: &BigUint, width: usize, bytes: &mut Vec<u8>) {
    let start = bytes.len();
    bytes.resize(start + width, 0);
    let (top, whole) = bytes[start..].as_rchunks_mut::<8>();
    let mut words = number.iter_u64_digits();
    whole.iter_mut().rev().zip(&mut words).for_each(|(field, word)| *field = word.to_be_bytes());
    words.take(1).for_each(|word| top.copy_from_slice(&word.to_be_bytes()[8 - top.len()..]));
}

/// Big-endian numbers of `width` bytes each. Taking them by words is several times faster than
/// `BigUint::from_bytes_be`.
pub fn parse_fixed(bytes: &[u8], width: usize) -> Vec<BigUint> {
    let mut halves = Vec::new();
    let parse = |number: &[u8]| {
        let (top, whole) = number.as_rchunks::<8>();
        let top = top.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let words = whole.iter().rev().map(|&word| u64::from_be_bytes(word));
        let split = |word: u64| [word as u32, (word >> 32) as u32];
        halves.clear();
        halves.extend(words.map(split));
        halves.extend((top > 0).then(|| split(top)));
        BigUint::from_slice(halves.as_flattened())
    };
    bytes.chunks(width.max(1)).map(parse).collect()
}
