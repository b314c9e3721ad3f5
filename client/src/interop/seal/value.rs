//! An encrypted value while a formula is translated.

use crate::{Element, Expr};

/// Where a value lies in its ciphertexts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// One value for each position, in one or more ciphertexts.
    Vector,
    /// One value, in the first slot. The other slots may hold anything.
    Leading,
    /// One value, in every slot.
    Repeated,
}

#[derive(Clone)]
pub(super) struct Value<T> {
    /// One expression for each ciphertext.
    pub parts: Vec<Expr<T>>,
    pub shape: Shape,
    /// No value's magnitude exceeds this. Unlike the ledger's range, it leaves out the spare slots.
    pub range: f64,
    /// About how many levels it has used, which decides the order of products.
    pub depth: u32,
    /// Whether its spare slots may hold CKKS values past `range`, as after one of TenSEAL's own sums.
    pub has_partial_sums: bool,
}

impl<T: Element> Value<T> {
    pub fn map(&self, change: impl Fn(&Expr<T>) -> Expr<T>) -> Self {
        Self { parts: self.parts.iter().map(change).collect(), ..*self }
    }

    /// Combines position by position. A leading value must not meet a vector.
    pub fn zip(
        &self,
        other: &Self,
        combine: impl Fn(&Expr<T>, &Expr<T>) -> Expr<T>,
        range: f64,
    ) -> Self {
        let count = self.parts.len().max(other.parts.len());
        let pairs = self.parts.iter().cycle().zip(other.parts.iter().cycle()).take(count);
        Self {
            parts: pairs.map(|(left, right)| combine(left, right)).collect(),
            shape: if self.shape == Shape::Repeated { other.shape } else { self.shape },
            range,
            depth: self.depth.max(other.depth),
            has_partial_sums: self.has_partial_sums || other.has_partial_sums,
        }
    }
}
