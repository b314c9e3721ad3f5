//! Cases that bring their own bases.

use std::collections::HashMap;

use bytes::Bytes;
use hearth_kernels::big::{Exponents, MultiExpStrategy, Recorder, Residues, Split, Width};
use num_bigint::BigUint;

use super::{check_case, check_total};
use crate::Result;

/// Exponents are padded this much at a time, which stays in cache.
const STAGING_BYTES: usize = 1 << 20;

/// Whole big-endian numbers of one width, as they arrived.
#[derive(Clone)]
pub struct Integers {
    /// The bytes in each, and at least 1.
    pub width: usize,
    /// The numbers.
    pub data: Bytes,
}

impl Integers {
    /// Each number without its leading zeros.
    fn trimmed(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.data
            .chunks(self.width)
            .map(|number| &number[number.iter().take_while(|&&byte| byte == 0).count()..])
    }

    /// How many there are, and the bits in the longest.
    fn size(&self) -> (usize, u64) {
        let bits = |number: &[u8]| {
            number.first().map_or(0, |top| 8 * number.len() as u64 - u64::from(top.leading_zeros()))
        };
        (self.trimmed().len(), self.trimmed().map(bits).max().unwrap_or(0))
    }
}

/// One product of powers. Its arithmetic has yet to be checked.
#[allow(missing_docs)]
pub struct Case {
    pub modulus: BigUint,
    pub bases: Integers,
    pub exponents: Integers,
}

/// What cases must share to run as one computation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Size {
    width: Width,
    bases: usize,
    exponent_bytes: usize,
}

impl Size {
    fn of(case: &Case) -> Result<Self> {
        let bases = case.bases.size();
        let exponents = case.exponents.size();
        let width = check_case(&case.modulus, bases, exponents)?;
        let bases = bases.0;
        let exponent_bytes = exponents.1.div_ceil(8) as usize;
        check_total(bases, exponent_bytes)?;
        Ok(Self { width, bases, exponent_bytes: exponent_bytes.next_multiple_of(4) })
    }
}

/// Cases of one size that are computed together.
pub struct Piece {
    /// Their positions in the request.
    pub positions: Vec<usize>,
    /// How each is computed.
    pub layout: MultiExpStrategy,
    cases: Vec<Case>,
}

/// Checks the cases and groups them into pieces of about `max_bytes` of device memory at most.
pub fn plan(cases: Vec<Case>, max_bytes: usize) -> Result<Vec<Piece>> {
    let (mut pieces, mut open) = (Vec::<Piece>::new(), HashMap::<Size, usize>::new());
    for (position, case) in cases.into_iter().enumerate() {
        let size =
            Size::of(&case).map_err(|refusal| refusal.at(format_args!("case {position}")))?;
        let has_room =
            |&index: &usize| pieces[index].bytes() + pieces[index].case_bytes() <= max_bytes;
        let index = open.get(&size).copied().filter(has_room).unwrap_or_else(|| {
            let Size { width, bases, exponent_bytes } = size;
            let layout =
                MultiExpStrategy::cheapest(width, bases, 8 * exponent_bytes, 1, max_bytes / 2);
            pieces.push(Piece { positions: Vec::new(), layout, cases: Vec::new() });
            pieces.len() - 1
        });
        open.insert(size, index);
        pieces[index].positions.push(position);
        pieces[index].cases.push(case);
    }
    Ok(pieces)
}

impl Piece {
    fn case_bytes(&self) -> usize {
        let MultiExpStrategy { width, bases, exponent_bits, .. } = self.layout;
        let operands = (2 * bases + 6) * width.bytes() + bases * exponent_bits / 8;
        operands + self.layout.bytes() + self.layout.instance_bytes()
    }

    /// The device memory that it needs while it runs.
    pub fn bytes(&self) -> usize {
        self.cases.len() * self.case_bytes()
    }

    /// Uploads the cases, and computes them.
    pub fn compute(self, recorder: &mut Recorder, split: Split) -> Result<Residues> {
        let Self { layout, cases, .. } = self;
        let device = recorder.device();
        let moduli = cases.iter().map(|case| case.modulus.clone()).collect();
        let moduli = super::upload_moduli(device, layout.width, moduli, layout.bases)?;
        let bases = Residues::allocate(device, &moduli, cases.len() * layout.bases)?;
        let values: Vec<_> = cases.iter().flat_map(|case| case.bases.trimmed()).collect();
        bases.write(device, 0, values.into_iter())?;
        let width = layout.exponent_bits / 8;
        let exponents = Exponents::allocate(device, cases.len() * layout.bases, width)?;
        let values: Vec<_> = cases.iter().flat_map(|case| case.exponents.trimmed()).collect();
        let run = STAGING_BYTES / width.max(1);
        let mut bytes = Vec::new();
        for (index, values) in values.chunks(run).enumerate() {
            bytes.clear();
            for value in values {
                bytes.resize(bytes.len() + width - value.len(), 0);
                bytes.extend_from_slice(value);
            }
            exponents.write(device, index * run * width, &bytes)?;
        }

        let bases = recorder.to_montgomery(&bases)?;
        let table = recorder.table(&bases, cases.len(), layout)?;
        let products = recorder.powers(&table, &exponents, 0..cases.len(), split)?;
        Ok(recorder.from_montgomery(&products)?)
    }
}
