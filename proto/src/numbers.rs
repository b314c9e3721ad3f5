//! Big integers, hash parameters, coded blocks and multi-exponentiation cases.

use hearth_schemes::hash::{CodedBlock, GENERATION_BLOCKS, HashParameters, MAX_VERIFIED_BLOCKS};
use hearth_schemes::multiexp::{self, MAX_CASES, parse_fixed, push_fixed};
use hearth_schemes::{Refusal, Result, ensure, refusal};
use num_bigint::BigUint;

use crate::v1::{self, multi_exp_request::Case};

/// Bounds the memory that one-byte integers can be made to take.
const MAX_INTEGERS: usize = 1 << 22;

impl v1::Integers {
    /// Pads the numbers to the longest, and to at least `min_width` bytes.
    pub fn encode<'a>(numbers: impl IntoIterator<Item = &'a BigUint>, min_width: usize) -> Self {
        let numbers: Vec<_> = numbers.into_iter().collect();
        let longest = numbers.iter().map(|number| number.bits().div_ceil(8) as usize).max();
        let width = longest.unwrap_or(0).max(min_width).max(1);
        let mut data = Vec::with_capacity(width * numbers.len());
        numbers.iter().for_each(|number| push_fixed(number, width, &mut data));
        Self { width: width as u32, data: data.into() }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.data.len().checked_div(self.width as usize).unwrap_or(0)
    }

    /// Refuses data that is not a whole number of integers.
    pub fn check(&self) -> Result<()> {
        let length = self.data.len();
        let width = self.width as usize;
        ensure!(
            self.count() * width == length,
            InvalidInput,
            "{length} bytes do not make integers of {width} bytes"
        );
        Ok(())
    }

    /// The numbers.
    pub fn decode(&self) -> Result<Vec<BigUint>> {
        self.check()?;
        Ok(parse_fixed(&self.data, self.width as usize))
    }
}

/// A case for a request.
pub fn encode_case(modulus: &BigUint, bases: &[BigUint], exponents: &[BigUint]) -> Case {
    let [bases, exponents] = [bases, exponents].map(|list| Some(v1::Integers::encode(list, 0)));
    Case { modulus: modulus.to_bytes_be().into(), bases, exponents }
}

/// A request's cases. Their arithmetic has yet to be checked.
pub fn decode_cases(cases: &[Case]) -> Result<Vec<multiexp::Case>> {
    ensure!(
        cases.len() <= MAX_CASES,
        LimitExceeded,
        "there are {} cases; the limit is {MAX_CASES}",
        cases.len()
    );
    let lists = cases.iter().flat_map(|case| case.bases.iter().chain(&case.exponents));
    let count: usize = lists.map(v1::Integers::count).sum();
    ensure!(
        count <= MAX_INTEGERS,
        LimitExceeded,
        "there are {count} bases and exponents; the limit is {MAX_INTEGERS}"
    );
    let decode = |(index, case): (usize, &Case)| {
        let list = |list: &Option<v1::Integers>| {
            let list = list.clone().unwrap_or_default();
            list.check().map_err(|refusal| refusal.at(format_args!("case {index}")))?;
            Result::Ok(multiexp::Integers { width: list.width.max(1) as usize, data: list.data })
        };
        Ok(multiexp::Case {
            modulus: BigUint::from_bytes_be(&case.modulus),
            bases: list(&case.bases)?,
            exponents: list(&case.exponents)?,
        })
    };
    cases.iter().enumerate().map(decode).collect()
}

/// A request to check blocks as a batch.
pub fn encode_coded_blocks(
    parameters: &HashParameters,
    hashes: &[BigUint],
    blocks: &[CodedBlock],
) -> v1::VerifyBlocksRequest {
    v1::VerifyBlocksRequest {
        parameters: Some(parameters.into()),
        hashes: Some(v1::Integers::encode(hashes, 0)),
        coefficients: Some(v1::Integers::encode(
            blocks.iter().flat_map(|block| &block.coefficients),
            0,
        )),
        words: Some(v1::Integers::encode(blocks.iter().flat_map(|block| &block.words), 0)),
        singly: false,
    }
}

/// A request's hashes, and its blocks of `length` words.
pub fn decode_coded_blocks(
    request: &v1::VerifyBlocksRequest,
    length: usize,
) -> Result<(Vec<BigUint>, Vec<CodedBlock>)> {
    let [hashes, coefficients, words] = [&request.hashes, &request.coefficients, &request.words]
        .map(|list| list.clone().unwrap_or_default());
    let size = hashes.count();
    let count = words.count() / length;
    ensure!(
        (1..=GENERATION_BLOCKS).contains(&size),
        LimitExceeded,
        "a generation has from 1 to {GENERATION_BLOCKS} hashes, not {size}"
    );
    ensure!(
        count <= MAX_VERIFIED_BLOCKS,
        LimitExceeded,
        "there are {count} blocks; the limit is {MAX_VERIFIED_BLOCKS}"
    );
    ensure!(
        (coefficients.count(), words.count()) == (count * size, count * length),
        InvalidInput,
        "each block needs {size} coefficients and {length} words"
    );
    let mut coefficients = coefficients.decode()?.into_iter();
    let mut words = words.decode()?.into_iter();
    let block = |_| CodedBlock {
        coefficients: coefficients.by_ref().take(size).collect(),
        words: words.by_ref().take(length).collect(),
    };
    Ok((hashes.decode()?, (0..count).map(block).collect()))
}

impl From<&HashParameters> for v1::HashParameters {
    fn from(parameters: &HashParameters) -> Self {
        Self {
            seed: parameters.seed.to_vec().into(),
            bits: parameters.bits,
            words: parameters.words,
        }
    }
}

impl TryFrom<v1::HashParameters> for HashParameters {
    type Error = Refusal;

    fn try_from(message: v1::HashParameters) -> Result<Self> {
        let default = Self::default();
        let seed = if message.seed.is_empty() { &default.seed[..] } else { &message.seed };
        let or_default = |value, default| if value == 0 { default } else { value };
        Ok(Self {
            seed: seed
                .try_into()
                .map_err(|_| refusal!(InvalidInput, "a seed has 32 bytes, not {}", seed.len()))?,
            bits: or_default(message.bits, default.bits),
            words: or_default(message.words, default.words),
        })
    }
}
