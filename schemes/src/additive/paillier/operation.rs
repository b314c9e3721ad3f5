//! The primitives that Paillier programs lower to. Each makes a list of ciphertexts.

use hearth_kernels::big::{Exponents, MultiExpStrategy, Numbers, Recorder, Split};
use num_bigint::BigUint;

use crate::Result;
use crate::additive::Operation;
use crate::compile::NodeId;

/// A primitive.
pub enum Op {
    /// These plaintexts, with no randomness.
    Constant(Vec<BigUint>),
    /// These numbers, as they are.
    Numbers(Vec<BigUint>),
    /// Pairwise products, which add plaintexts. The shorter side starts again at its end.
    Product {
        /// The factors.
        sides: [NodeId; 2],
        /// How many products in a row take the same right factor.
        repeat: usize,
        /// The number of products.
        count: usize,
    },
    /// The product of all.
    Total(NodeId),
    /// Each one's inverse, which negates its plaintext.
    Inverse(NodeId),
    /// Products of powers, which combine plaintexts linearly.
    Powers(Powers),
}

/// The bases are `lists` lists. Each has the same number of results, with exponents of their own.
pub struct Powers {
    /// The bases.
    pub bases: NodeId,
    pub(super) lists: usize,
    /// Results past this many are padding.
    pub(super) count: usize,
    pub(super) exponents: Vec<u8>,
    pub(super) exponent_bytes: usize,
}

impl Operation for Op {
    fn sources(&self) -> impl Iterator<Item = NodeId> {
        let sources = match self {
            Self::Constant(_) | Self::Numbers(_) => &[],
            Self::Product { sides, .. } => &sides[..],
            Self::Total(node) | Self::Inverse(node) | Self::Powers(Powers { bases: node, .. }) => {
                std::slice::from_ref(node)
            }
        };
        sources.iter().copied()
    }
}

impl Powers {
    fn instances(&self, bases: usize) -> usize {
        self.exponents.len() / self.exponent_bytes / bases
    }

    /// The cheapest layout whose tables take at most `max_bytes`, and the memory that it needs.
    pub fn layout(&self, bases: &Numbers, max_bytes: usize) -> (MultiExpStrategy, usize) {
        let width = bases.moduli().width();
        let each = bases.count() / self.lists;
        let instances = self.instances(each);
        let bits = 8 * self.exponent_bytes;
        let uses = (instances / self.lists) as u64;
        let layout = MultiExpStrategy::cheapest(width, each, bits, uses, max_bytes / self.lists);
        let running = instances * layout.instance_bytes() + self.exponents.len();
        (layout, self.lists * layout.bytes() + running)
    }

    /// Uploads the exponents, and computes the results.
    pub fn compute(
        &self,
        recorder: &mut Recorder,
        bases: &Numbers,
        layout: MultiExpStrategy,
        split: Split,
    ) -> Result<Numbers> {
        let exponents = Exponents::upload(recorder.device(), self.exponent_bytes, &self.exponents)?;
        let table = recorder.table(bases, self.lists, layout)?;
        let instances = self.instances(layout.bases);
        Ok(recorder.powers(&table, &exponents, 0..instances, split)?.first(self.count))
    }
}
