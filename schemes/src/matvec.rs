//! A big-integer matrix times vectors, modulo a product of pairwise coprime 32-bit moduli.

pub use hearth_kernels::matrix::expand;
use hearth_kernels::matrix::{Basis, Rows, Seed};
use num_integer::Integer;

use crate::units::size;
use crate::{Result, ensure, refusal};

/// The most rows, and the most columns.
pub const MAX_SIDE: usize = 1 << 20;
/// The most bytes in an entry as it is sent.
pub const MAX_ENTRY_BYTES: usize = 1024;
/// The most bytes in one row as it is sent, and in a request's vectors or products.
pub const MAX_LIST_BYTES: usize = 60 << 20;
/// The most vectors in a request.
pub const MAX_VECTORS: usize = 1024;

/// Refuses moduli that are too few, too many, below 2, or not pairwise coprime.
pub fn basis(moduli: &[u32]) -> Result<Basis> {
    let count = moduli.len();
    let most = Basis::MAX_MODULI;
    ensure!(
        (1..=most).contains(&count),
        LimitExceeded,
        "there are {count} moduli; there must be from 1 to {most}"
    );
    for (index, &modulus) in moduli.iter().enumerate() {
        ensure!(modulus > 1, InvalidInput, "modulus {index} is {modulus}; it must be at least 2");
        for earlier in &moduli[..index] {
            let factor = modulus.gcd(earlier);
            ensure!(
                factor == 1,
                InvalidInput,
                "the moduli {earlier} and {modulus} share the factor {factor}; they must be pairwise coprime"
            );
        }
    }
    Basis::new(moduli).ok_or_else(|| refusal!(Internal, "the moduli make no basis"))
}

/// The largest `count` primes below 2^32.
pub fn largest_primes(count: usize) -> Vec<u32> {
    (2..=u32::MAX)
        .rev()
        .filter(|&number| hearth_kernels::ring::is_prime(number.into()))
        .take(count)
        .collect()
}

/// Where a matrix's entries come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entries {
    /// They are sent, each in this many bytes.
    Sent(usize),
    /// They are uniform, and expanded from this.
    Seeded(Seed),
}

/// What is public about a matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct MatrixShape {
    pub moduli: Vec<u32>,
    pub rows: usize,
    pub columns: usize,
    pub entries: Entries,
}

fn check_width(name: &str, width: usize, count: usize) -> Result<()> {
    ensure!(
        (1..=MAX_ENTRY_BYTES).contains(&width),
        LimitExceeded,
        "an entry of {name} has {width} bytes; it must have from 1 to {MAX_ENTRY_BYTES}"
    );
    let bytes = width.saturating_mul(count);
    ensure!(
        bytes <= MAX_LIST_BYTES,
        LimitExceeded,
        "there is {} in {name}, past the limit of {}",
        size(bytes),
        size(MAX_LIST_BYTES)
    );
    Ok(())
}

impl MatrixShape {
    /// Refuses bad moduli, and sizes past the limits.
    pub fn check(&self) -> Result<Basis> {
        let basis = basis(&self.moduli)?;
        let Self { rows, columns, .. } = self;
        ensure!(
            rows.min(columns) > &0,
            InvalidInput,
            "a matrix needs at least one row and one column"
        );
        ensure!(
            rows.max(columns) <= &MAX_SIDE,
            LimitExceeded,
            "the matrix is {rows} by {columns}; the limit is {MAX_SIDE} each way"
        );
        check_width("a product", self.product_width(), *rows)?;
        if let Entries::Sent(width) = self.entries {
            check_width("a row", width, *columns)?;
        }
        Ok(basis)
    }

    /// The bytes in each entry of a product.
    pub fn product_width(&self) -> usize {
        4 * self.moduli.len()
    }

    /// The memory of its residues.
    pub fn bytes(&self) -> usize {
        self.rows * self.product_width() * Rows::stride_for(self.columns)
    }

    /// The number of vectors in `count` entries of `width` bytes.
    pub fn check_vectors(&self, count: usize, width: usize) -> Result<usize> {
        let columns = self.columns;
        let vectors = count / self.columns;
        ensure!(
            vectors > 0 && vectors * columns == count,
            InvalidInput,
            "the matrix has {columns} columns, and {count} entries do not make vectors of that length"
        );
        ensure!(
            vectors <= MAX_VECTORS,
            LimitExceeded,
            "there are {vectors} vectors; the limit is {MAX_VECTORS}"
        );
        check_width("the vectors", width, count)?;
        check_width("the products", self.product_width(), vectors * self.rows).map(|()| vectors)
    }
}
