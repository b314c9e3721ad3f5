//! Random linear network coding modulo the group's order. Blocks are mixed within a *generation*.

use num_bigint::BigUint;
use rayon::prelude::*;

use super::WORD_BYTES;
use super::scalar::{SCALAR_BYTES, Scalar, Sum};
use crate::{Result, ensure};

/// The most blocks in a generation.
pub const GENERATION_BLOCKS: usize = 128;

/// A linear combination of a generation's blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodedBlock {
    /// The weight of each of the generation's blocks.
    pub coefficients: Vec<BigUint>,
    /// The weighted sums of their words.
    pub words: Vec<BigUint>,
}

/// A coded block's coefficients, then its words.
pub(super) type Row = Vec<Scalar>;

impl CodedBlock {
    /// A value of the order or more hashes like its residue, so it would let two blocks collide.
    pub(super) fn is_canonical(&self, order: &BigUint) -> bool {
        self.coefficients.iter().chain(&self.words).all(|value| value < order)
            && self.coefficients.iter().any(|value| value.bits() > 0)
    }

    pub(super) fn to_row(&self) -> Row {
        self.coefficients.iter().chain(&self.words).map(Scalar::new).collect()
    }

    pub(super) fn from_values(mut coefficients: Vec<BigUint>, blocks: usize) -> Self {
        Self { words: coefficients.split_off(blocks), coefficients }
    }
}

/// Σ weight·row, for one or more rows of one length.
pub(super) fn combine(terms: &[(Scalar, &Row)], order: &BigUint) -> Vec<BigUint> {
    let column = |index: usize| {
        let mut sum = Sum::default();
        terms.iter().for_each(|(weight, row)| sum.add_product(*weight, row[index]));
        sum.reduce(order)
    };
    (0..terms[0].1.len()).into_par_iter().with_min_len(64).map(column).collect()
}

/// What a sender, relay or receiver knows of one generation: independent blocks, in echelon form.
pub struct Span {
    order: BigUint,
    blocks: usize,
    /// Each row with its pivot. It is 1 there, and 0 at the pivots of the rows before it.
    rows: Vec<(usize, Row)>,
}

impl Span {
    /// Nothing yet, of a generation of `blocks` blocks.
    pub fn new(order: &BigUint, blocks: usize) -> Self {
        Self { order: order.clone(), blocks, rows: Vec::new() }
    }

    /// A whole generation, from its bytes. The last block is padded with zeros.
    pub fn of_data(order: &BigUint, data: &[u8], block_bytes: usize) -> Self {
        let blocks = data.len().div_ceil(block_bytes);
        let row = |(index, block): (usize, &[u8])| {
            let mut padded = block.to_vec();
            padded.resize(block_bytes, 0);
            let unit =
                (0..blocks).map(|column| if column == index { Scalar::ONE } else { Scalar::ZERO });
            (index, unit.chain(padded.chunks(WORD_BYTES).map(Scalar::from_bytes)).collect())
        };
        Self {
            rows: data.chunks(block_bytes).enumerate().map(row).collect(),
            ..Self::new(order, blocks)
        }
    }

    /// How many more independent blocks it takes to decode.
    pub fn missing(&self) -> usize {
        self.blocks - self.rows.len()
    }

    fn negated(&self, value: BigUint) -> Scalar {
        Scalar::new(&((&self.order - value) % &self.order))
    }

    /// Adds a block that has been verified, unless it is a combination of those already here.
    pub fn insert(&mut self, block: &CodedBlock) {
        let new = block.to_row();
        let mut terms = vec![(Scalar::ONE, &new)];
        for (pivot, row) in &self.rows {
            let mut left = Sum::default();
            terms.iter().for_each(|(weight, earlier)| left.add_product(*weight, earlier[*pivot]));
            terms.push((self.negated(left.reduce(&self.order)), row));
        }
        let reduced = combine(&terms, &self.order);
        let pivot = reduced[..self.blocks]
            .iter()
            .enumerate()
            .find_map(|(index, value)| Some((index, value.modinv(&self.order)?)));
        if let Some((pivot, inverse)) = pivot {
            let row = reduced
                .iter()
                .map(|value| Scalar::new(&(value * &inverse % &self.order)))
                .collect();
            self.rows.push((pivot, row));
        }
    }

    /// A uniformly random combination, unless nothing is known.
    pub fn mix(&self) -> Option<CodedBlock> {
        let weight = || {
            Scalar::new(
                &(BigUint::from_bytes_le(&rand::random::<[u8; SCALAR_BYTES + 16]>()) % &self.order),
            )
        };
        let terms: Vec<_> = self.rows.iter().map(|(_, row)| (weight(), row)).collect();
        (!terms.is_empty())
            .then(|| CodedBlock::from_values(combine(&terms, &self.order), self.blocks))
    }

    /// The generation's blocks, padding included.
    pub fn decode(&self) -> Result<Vec<u8>> {
        ensure!(
            self.missing() == 0,
            InvalidInput,
            "{} more independent blocks are needed",
            self.missing()
        );
        let mut solved = Vec::<(usize, Row)>::new();
        let mut blocks = vec![Vec::new(); self.blocks];
        for (pivot, row) in self.rows.iter().rev() {
            let later =
                solved.iter().map(|(column, unit)| (self.negated(row[*column].value()), unit));
            let values =
                combine(&later.chain([(Scalar::ONE, row)]).collect::<Vec<_>>(), &self.order);
            for word in &values[self.blocks..] {
                ensure!(
                    word.bits() <= 8 * WORD_BYTES as u64,
                    InvalidInput,
                    "a decoded word is too large, so the manifest is not that of any file"
                );
                let bytes = word.to_bytes_be();
                blocks[*pivot]
                    .extend(std::iter::repeat_n(0, WORD_BYTES - bytes.len()).chain(bytes));
            }
            solved.push((*pivot, values.iter().map(Scalar::new).collect()));
        }
        Ok(blocks.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first prime above 2^256.
    fn order() -> BigUint {
        (BigUint::from(1u8) << 256) + 297u32
    }

    #[test]
    fn a_mixture_is_what_its_coefficients_say() {
        let data: Vec<u8> = (0..=255).rev().take(150).collect();
        let block = Span::of_data(&order(), &data, 64).mix().unwrap();
        let padded = [&data[..], &[0; 42]].concat();
        for (index, word) in block.words.iter().enumerate() {
            let words = padded.chunks(32).skip(index).step_by(2).map(BigUint::from_bytes_be);
            assert_eq!(
                *word,
                words.zip(&block.coefficients).map(|(word, weight)| word * weight).sum::<BigUint>()
                    % order()
            );
        }
    }

    #[test]
    fn only_independent_blocks_bring_decoding_nearer() {
        let data: Vec<u8> = (0..5 * 96).map(|i| if i % 96 < 40 { 0xff } else { i as u8 }).collect();
        let source = Span::of_data(&order(), &data, 96);
        let mut relay = Span::new(&order(), 5);
        let mut sink = Span::new(&order(), 5);
        assert_eq!(relay.mix(), None);
        (0..3).for_each(|_| relay.insert(&source.mix().unwrap()));
        (0..9).for_each(|_| sink.insert(&relay.mix().unwrap()));
        assert!(sink.decode().unwrap_err().message.starts_with("2 more"));
        (0..4).for_each(|_| sink.insert(&source.mix().unwrap()));
        assert_eq!(sink.decode().unwrap(), data);
    }

    #[test]
    fn sparse_blocks_decode_in_any_order() {
        let block = |coefficients: [u8; 3], word: u8| CodedBlock {
            coefficients: coefficients.map(Into::into).into(),
            words: vec![word.into()],
        };
        let mut span = Span::new(&order(), 3);
        [block([0, 0, 2], 14), block([0, 0, 1], 7), block([1, 1, 1], 15), block([1, 0, 0], 3)]
            .iter()
            .for_each(|block| span.insert(block));
        assert_eq!(
            span.decode().unwrap().chunks(32).map(|word| word[31]).collect::<Vec<_>>(),
            [3, 5, 7]
        );
    }
}
