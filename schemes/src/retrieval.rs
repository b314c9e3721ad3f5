//! Private retrieval through a tree of Damgård–Jurik selectors.
//!
//! Each level replaces every run of values with one ciphertext: the product of the level's
//! selectors, raised to those values. One selector encrypts 1 and the others 0, so that encrypts
//! the chosen value. The next level takes these ciphertexts as its values, under a larger modulus.

use std::ops::RangeInclusive;

use hearth_kernels::DeviceKind;
use hearth_kernels::big::{Moduli, MultiExpStrategy, PowerTable, Recorder};
use num_bigint::BigUint;

use crate::additive::paillier::Level;
use crate::multiexp::MAX_MODULUS_BITS;
use crate::units::size;
use crate::{Result, ensure, refusal};

/// The children that a node may have.
pub const ARITIES: RangeInclusive<usize> = 2..=16;

/// The most bytes in a table.
pub const MAX_TABLE_BYTES: usize = 1 << 30;

/// The most bytes in an answer.
pub const MAX_ANSWER_BYTES: usize = 60 << 20;

/// The most bytes in the ciphertexts that one level makes. They pass through host memory.
const MAX_LEVEL_BYTES: usize = 256 << 20;

/// What is public about a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableShape {
    /// The number of records.
    pub records: usize,
    /// The length of each.
    pub record_bytes: usize,
}

impl TableShape {
    /// Refuses an empty table, and one past the limit.
    pub fn check(&self) -> Result<()> {
        let Self { records, record_bytes } = *self;
        ensure!(records > 0 && record_bytes > 0, InvalidInput, "a table needs at least one record");
        ensure!(
            records.saturating_mul(record_bytes) <= MAX_TABLE_BYTES,
            LimitExceeded,
            "{records} records, padded to {}, pass the limit of {}",
            size(record_bytes),
            size(MAX_TABLE_BYTES)
        );
        Ok(())
    }
}

/// One level of a tree. Every stripe of the records goes through it alike.
#[derive(Clone)]
pub struct Tier {
    /// Its moduli.
    pub level: Level,
    /// The selectors that it takes.
    pub selectors: usize,
    /// The bytes in each value that enters it.
    pub value_bytes: usize,
    /// The ciphertexts that leave it: node by node, one for each stripe.
    pub outputs: usize,
}

/// The values that enter each level, from the leaves up. There is always one level.
fn widths(records: usize, arity: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(records), move |&values| {
        (values > arity).then(|| values.div_ceil(arity))
    })
}

/// The levels for a query under the key `n`, from the leaves up.
pub fn tree(
    table: TableShape,
    arity: usize,
    n: &BigUint,
    allow_insecure: bool,
) -> Result<Vec<Tier>> {
    let TableShape { records, record_bytes } = table;
    let bits = n.bits();
    table.check()?;
    Level::check_size(bits, 1, allow_insecure)?;
    ensure!(
        ARITIES.contains(&arity),
        InvalidInput,
        "the arity is {arity}; it must be from 2 to 16"
    );
    let depth = |arity| widths(records, arity).count() as u64;
    let fits = |&arity: &usize| depth(arity) <= Level::highest(bits).into();
    if !fits(&arity) {
        let fix = ARITIES
            .into_iter()
            .find(fits)
            .map_or("no arity fits, so use a smaller key or split the table".into(), |arity| {
                format!("the smallest arity that fits is {arity}")
            });
        return Err(refusal!(
            LimitExceeded,
            "{records} records at arity {arity} take {} levels and a {}-bit modulus, and the limit is \
             {MAX_MODULUS_BITS} bits; {fix}",
            depth(arity),
            (depth(arity) + 1) * bits
        ));
    }

    let mut value_bytes = record_bytes.min((bits as usize - 1) / 8);
    let stripes = record_bytes.div_ceil(value_bytes);
    let mut tiers = Vec::new();
    for (s, values) in (1..).zip(widths(records, arity)) {
        let level = Level::new(n.clone(), s)?;
        let outputs = values.div_ceil(arity) * stripes;
        let bytes = outputs * level.ciphertext_bytes();
        ensure!(
            bytes <= MAX_LEVEL_BYTES,
            LimitExceeded,
            "one level would make {} of ciphertexts, past the limit of {}; use a higher arity, or \
             fewer and longer records",
            size(bytes),
            size(MAX_LEVEL_BYTES)
        );
        let value_bytes = std::mem::replace(&mut value_bytes, level.ciphertext_bytes());
        tiers.push(Tier { level, selectors: values.min(arity), value_bytes, outputs });
    }
    ensure!(
        stripes * value_bytes <= MAX_ANSWER_BYTES,
        LimitExceeded,
        "the answer would have {}, past the limit of {}; use a higher arity or shorter records",
        size(stripes * value_bytes),
        size(MAX_ANSWER_BYTES)
    );
    Ok(tiers)
}

impl Tier {
    /// Refuses too few selectors, or too many.
    pub fn check_selector_count(&self, count: usize) -> Result<()> {
        let wanted = self.selectors;
        ensure!(count == wanted, InvalidInput, "there are {count} selectors in place of {wanted}");
        Ok(())
    }

    /// The cheapest layout of at most `max_bytes` on a `device`. All of the level's nodes share it.
    pub fn layout(&self, max_bytes: usize, device: DeviceKind) -> MultiExpStrategy {
        let bits = 8 * self.value_bytes;
        let uses = self.outputs as u64;
        MultiExpStrategy::cheapest(self.level.width, self.selectors, bits, uses, max_bytes)
            .or_with_twins(device, self.level.modulus.bits(), uses, max_bytes)
    }

    /// Uploads the selectors, and prepares them.
    pub fn table(
        &self,
        recorder: &mut Recorder,
        selectors: &[BigUint],
        layout: MultiExpStrategy,
    ) -> Result<PowerTable> {
        let moduli =
            Moduli::new(recorder.device(), layout.width, vec![self.level.modulus.clone()])?;
        let selectors = recorder.upload(&moduli, selectors)?;
        Ok(recorder.table(&selectors, 1, layout)?)
    }
}

#[test]
fn many_tiny_records_are_refused_before_they_swell() {
    let table = TableShape { records: 1 << 30, record_bytes: 1 };
    let n = (BigUint::from(1u8) << 2047) + 9u8;
    assert!(tree(table, 16, &n, false).is_err_and(|refusal| refusal.message.contains("one level")));
}

#[test]
fn trees_have_the_published_sizes() {
    let table = TableShape { records: 65_536, record_bytes: 250 };
    let n = (BigUint::from(1u8) << 2047) + 9u8;
    for (arity, nodes, query, answer) in [
        (8, &[8192, 1024, 128, 16, 2, 1][..], 44_544, 1792),
        (16, &[4096, 256, 16, 1], 57_344, 1280),
    ] {
        let tiers = tree(table, arity, &n, false).unwrap();
        assert_eq!(tiers.iter().map(|tier| tier.outputs).collect::<Vec<_>>(), nodes);
        let bytes = tiers.iter().map(|tier| tier.selectors * tier.level.ciphertext_bytes());
        assert_eq!((bytes.sum(), tiers.last().unwrap().level.ciphertext_bytes()), (query, answer));
    }
}
