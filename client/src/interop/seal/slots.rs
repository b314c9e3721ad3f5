//! Moving values between slots, with only the keys at hand.
//!
//! TenSEAL fills a vector's spare slots with copies, but its own operations leave zeros or partial
//! sums there. So nothing here reads a spare slot into a value.

use std::collections::BTreeMap;

use hearth_schemes::ir::Number;
use hearth_schemes::rlwe::Context;
use hearth_schemes::{Result, ensure, refusal};

use super::keys::KeySet;
use crate::{Element, EvaluationKey, Expr};

#[derive(Clone, Copy)]
pub(super) struct Slots<'a> {
    pub ring: &'a Context,
    pub keys: &'a KeySet,
}

/// One rotation of one ciphertext, which brings some of a result's slots into place.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Move {
    part: usize,
    swaps_rows: bool,
    steps: usize,
}

pub(super) fn whole<T: Element>(value: i64) -> T {
    T::from_number(Number::Integer(value.into()))
}

/// Adds one or more terms.
pub(super) fn add_up<T: Element>(terms: &[Expr<T>]) -> Expr<T> {
    terms[1..].iter().fold(terms[0].clone(), |sum, term| sum + term)
}

impl Slots<'_> {
    fn row(self) -> usize {
        self.ring.degree() / 2
    }

    pub fn rotate_rows<T: Element>(self, x: &Expr<T>, steps: i64) -> Result<Expr<T>> {
        let route = self.keys.route(self.row(), steps).ok_or_else(|| {
            refusal!(MissingKey, "this needs Galois keys that add up to a rotation by {steps}")
        })?;
        Ok(route.into_iter().fold(x.clone(), |x, hop| x.rotate_rows(hop.into())))
    }

    fn swap_rows<T: Element>(self, x: &Expr<T>) -> Result<Expr<T>> {
        ensure!(
            self.keys.contains(EvaluationKey::RowSwap),
            MissingKey,
            "this needs the Galois key that swaps the rows, which SEAL makes for step 0"
        );
        Ok(x.swap_rows())
    }

    /// Rotates a vector left over its own length, and multiplies it by `weight`.
    pub fn rotate_vector<T: Element>(
        self,
        parts: &[Expr<T>],
        lengths: &[usize],
        steps: i64,
        weight: T,
    ) -> Result<Vec<Expr<T>>> {
        let slot_count = self.ring.slot_count();
        let rotate_part = |target| {
            let mut terms = Vec::new();
            for (Move { part, swaps_rows, steps }, sources) in self.moves(lengths, steps, target) {
                let mut mask = vec![whole(0); slot_count];
                sources.iter().for_each(|&source| mask[source] = weight);
                // Masking first keeps the mask from amplifying the rotations' noise.
                let kept = match sources.len() == slot_count {
                    true => &parts[part] * weight,
                    false => &parts[part] * &mask,
                };
                let half = self.row() as i64 / 2;
                let moved = self.rotate_rows(&kept, (steps as i64 + half) % (2 * half) - half)?;
                terms.push(if swaps_rows { self.swap_rows(&moved)? } else { moved });
            }
            Ok(add_up(&terms))
        };
        (0..parts.len()).map(rotate_part).collect()
    }

    /// The moves that make ciphertext `target` of a rotated vector, with the slots that each takes.
    ///
    /// Each copy of a short vector is rotated in place, since TenSEAL's matrix product reads them.
    fn moves(self, lengths: &[usize], steps: i64, target: usize) -> BTreeMap<Move, Vec<usize>> {
        let slot_count = self.ring.slot_count();
        let row = self.row();
        let mut starts = vec![0];
        lengths.iter().for_each(|length| starts.push(starts[starts.len() - 1] + length));
        let total = starts[lengths.len()];
        let shift = steps.rem_euclid(total as i64) as usize;
        let length = lengths[target];

        let mut moves = BTreeMap::<_, Vec<_>>::new();
        for slot in 0..if lengths.len() == 1 { slot_count } else { length } {
            let index = (starts[target] + slot % length + shift) % total;
            let part = starts.partition_point(|&start| start <= index) - 1;
            let in_own_copy = slot - slot % length + index - starts[part];
            // The last copy may be cut short, and then borrows from the one before it.
            let source = if in_own_copy < slot_count { in_own_copy } else { in_own_copy - length };
            let swaps_rows = source / row != slot / row;
            let steps = (source + slot_count - slot) % row;
            moves.entry(Move { part, swaps_rows, steps }).or_default().push(source);
        }
        moves
    }

    /// The total of all slots, in every slot.
    pub fn total<T: Element>(self, x: &Expr<T>) -> Result<Expr<T>> {
        if self.has_keys_for_totals::<T>() {
            return Ok(x.sum());
        }
        let rows = self.window(x, self.row())?;
        Ok(if T::IS_EXACT { &rows + self.swap_rows(&rows)? } else { rows })
    }

    /// `weight` times the total of the first `length` slots, in every slot. It takes a mask.
    pub fn masked_total<T: Element>(
        self,
        x: &Expr<T>,
        length: usize,
        weight: T,
    ) -> Result<Expr<T>> {
        let mut mask = vec![weight; length];
        mask.resize(self.ring.slot_count(), whole(0));
        if self.has_keys_for_totals::<T>() { Ok(x.dot(&mask)) } else { self.total(&(x * &mask)) }
    }

    /// The total of the first `length` slots, in the first slot alone. It takes no mask, and leaves
    /// partial sums in the other slots.
    pub fn leading_total<T: Element>(self, x: &Expr<T>, length: usize) -> Result<Expr<T>> {
        let first_row = self.window(x, length.min(self.row()))?;
        match length.saturating_sub(self.row()) {
            0 => Ok(first_row),
            rest => Ok(first_row + self.swap_rows(&self.window(x, rest)?)?),
        }
    }

    /// The server's own sum has tighter bounds, but needs a key for every power of two.
    fn has_keys_for_totals<T: Element>(self) -> bool {
        let rotations = (0..self.row().ilog2()).map(|bit| EvaluationKey::Rotation(1 << bit));
        let swap = T::IS_EXACT.then_some(EvaluationKey::RowSwap);
        rotations.chain(swap).all(|key| self.keys.contains(key))
    }

    /// Gives each slot the sum of the `width` slots of its row that start there.
    fn window<T: Element>(self, x: &Expr<T>, width: usize) -> Result<Expr<T>> {
        if width == 1 {
            return Ok(x.clone());
        }
        // The highest power of two below the width, and what is left. Equal halves are made once.
        let head = 1 << (width - 1).ilog2();
        let first = self.window(x, head)?;
        let rest = if width == 2 * head { first.clone() } else { self.window(x, width - head)? };
        Ok(first + self.rotate_rows(&rest, head as i64)?)
    }
}
