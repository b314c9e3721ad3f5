//! Polynomials with big-integer coefficients: the definitions that the primitives must meet.

use chacha20::ChaCha8Rng;
use num_bigint::{BigInt, BigUint};
use num_integer::Integer;
use rand::{Rng, SeedableRng};

#[derive(Clone, PartialEq)]
pub struct Poly(pub Vec<BigInt>);

pub fn centre(value: &BigInt, modulus: &BigInt) -> BigInt {
    (value + modulus / 2u8).mod_floor(modulus) - modulus / 2u8
}

pub fn random_below(bound: &BigUint, rng: &mut impl Rng) -> BigUint {
    let mut bytes = vec![0; bound.bits() as usize / 8 + 9];
    rng.fill_bytes(&mut bytes);
    BigUint::from_bytes_le(&bytes) % bound
}

/// One line of a seed's matrix, word by word as `docs/api.md` describes it.
pub fn seeded_line(
    seed: [u8; 32],
    row: usize,
    index: usize,
    modulus: u32,
    columns: usize,
) -> Vec<u32> {
    let draw = |column: usize, attempt: u64| {
        let mut stream = ChaCha8Rng::from_seed(seed);
        stream.set_stream(row as u64 + ((index as u64) << 32) + (attempt << 40));
        stream.set_word_pos(column as u128);
        let product = u64::from(stream.next_u32()) * u64::from(modulus);
        (product % (1 << 32) >= (1 << 32) % u64::from(modulus)).then_some((product >> 32) as u32)
    };
    (0..columns).map(|column| (0..256).find_map(|attempt| draw(column, attempt)).unwrap()).collect()
}

impl Poly {
    /// Centred and uniform.
    pub fn random(degree: usize, modulus: &BigInt, rng: &mut impl Rng) -> Self {
        Self((0..degree).map(|_| random_below(modulus.magnitude(), rng).into()).collect())
            .centre(modulus)
    }

    pub fn map(&self, function: impl Fn(&BigInt) -> BigInt) -> Self {
        Self(self.0.iter().map(function).collect())
    }

    pub fn centre(&self, modulus: &BigInt) -> Self {
        self.map(|x| centre(x, modulus))
    }

    pub fn add(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a + b).collect())
    }

    /// The product modulo X^N + 1 over the integers, as one product of huge numbers.
    pub fn multiply(&self, other: &Self) -> Self {
        let bits = |poly: &Self| poly.0.iter().map(BigInt::bits).max().unwrap();
        let words = (bits(self) + bits(other) + 20).div_ceil(32) as usize;
        let modulus = BigInt::from(1) << (32 * words);
        let half = &modulus / 2u8;
        // Offsetting every coefficient by half of its field keeps the fields from borrowing.
        let pack = |values: &mut dyn Iterator<Item = BigInt>| {
            let fields = values.flat_map(|value| {
                let mut digits = (value + &half).magnitude().to_u32_digits();
                digits.resize(words, 0);
                digits
            });
            BigInt::from(BigUint::new(fields.collect()))
        };
        let degree = self.0.len();
        let offsets = |count| pack(&mut std::iter::repeat_n(BigInt::ZERO, count));
        let [a, b] = [self, other].map(|poly| pack(&mut poly.0.iter().cloned()) - offsets(degree));
        let digits = (a * b + offsets(2 * degree)).magnitude().to_u32_digits();
        let field = |i: usize| BigInt::from(BigUint::from_slice(&digits[i * words..][..words]));
        Self((0..degree).map(|i| field(i) - field(i + degree)).collect())
    }

    /// round(self·numerator/denominator).
    pub fn scale(&self, numerator: u64, denominator: &BigInt) -> Self {
        self.map(|x| (x * numerator * 2u8 + denominator).div_floor(&(denominator * 2u8)))
    }

    /// Divides exactly, after removing the smallest remainder that is a multiple of `multiple`.
    pub fn divide(&self, divisor: &BigInt, multiple: u64) -> Self {
        let inverse = BigInt::from(multiple).modinv(divisor).unwrap();
        self.map(|x| (x - centre(&(x * &inverse), divisor) * multiple) / divisor)
    }

    /// self(X^galois).
    pub fn substitute(&self, galois: usize) -> Self {
        let degree = self.0.len();
        let mut result = self.0.clone();
        for (index, value) in self.0.iter().enumerate() {
            let (wraps, place) = (index * galois).div_rem(&degree);
            result[place] = if wraps % 2 == 0 { value.clone() } else { -value };
        }
        Self(result)
    }

    pub fn residues(&self, modulus: u64) -> Vec<u64> {
        self.0.iter().map(|x| x.mod_floor(&modulus.into()).try_into().unwrap()).collect()
    }
}

pub fn tensor(a: &[Poly], b: &[Poly]) -> [Poly; 3] {
    [a[0].multiply(&b[0]), a[0].multiply(&b[1]).add(&a[1].multiply(&b[0])), a[1].multiply(&b[1])]
}
