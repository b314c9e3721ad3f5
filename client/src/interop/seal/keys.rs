//! `RelinKeys` and `GaloisKeys`, and the rotations that they add up to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use hearth_kernels::ring::Form;
use hearth_schemes::rlwe::Context;
use hearth_schemes::{Result, ensure};
use rayon::prelude::*;

use super::frame::{self, Reader, damaged};
use super::kind::Kind;
use super::parameters::{check_level, primes};
use super::polynomials::Polynomials;
use crate::EvaluationKey;

/// Residues are random, and fill at least a quarter of their words, so no honest key comes near.
const MAX_COMPRESSION: usize = 8;

/// The list of Galois entries is mostly zeros, and compresses to nothing.
const ENTRY_LIST_BYTES: usize = 1 << 20;

/// The longest chain of rotations that stands in for a missing key.
const MAX_HOPS: usize = 32;

/// Each key's digits, packed for the server.
#[derive(Clone, Default)]
pub(super) struct Keys(pub BTreeMap<EvaluationKey, Vec<Bytes>>);

/// The key that belongs at each entry. Hearth has no use for the other entries.
fn names(context: &Context, kind: Kind) -> Result<HashMap<usize, EvaluationKey>> {
    if kind == Kind::RelinKeys {
        return Ok([(0, EvaluationKey::Relinearization)].into());
    }
    let rotations = (1..context.degree() as u32 / 2).map(EvaluationKey::Rotation);
    let place = |key| Ok((context.galois_element(key)?.unwrap_or(0) as usize / 2, key));
    rotations.chain([EvaluationKey::RowSwap]).map(place).collect()
}

fn read_digit(context: &Context, reader: Reader) -> Result<Bytes> {
    let digit = Polynomials::read(context, reader)?;
    if digit.limbs != primes(context).count() || digit.form != Form::Transformed {
        return Err(damaged("part of a key is a ciphertext"));
    }
    digit.pack(context)
}

impl Keys {
    /// Adds all of a file's keys, or none.
    pub fn read(&mut self, context: &Context, file: &[u8], kind: Kind) -> Result<()> {
        let (_, body) = frame::open(file, kind, MAX_COMPRESSION * file.len() + ENTRY_LIST_BYTES)?;
        let mut reader = Reader(&body);
        check_level(context, reader.array()?, primes(context).count())?;
        let names = names(context, kind)?;
        let mut found = Vec::new();
        for entry in 0..reader.count()? {
            let count = reader.count()?;
            if count != 0 && count != context.top_limbs() {
                return Err(damaged(format_args!("a key has {count} digits")));
            }
            let digits = (0..count).map(|_| reader.nested()).collect::<Result<Vec<_>>>()?;
            if let Some(&key) = names.get(&entry).filter(|_| count > 0) {
                let digits = digits.into_par_iter().map(|digit| read_digit(context, digit));
                found.push((key, digits.collect::<Result<_>>()?));
            }
        }
        reader.finish()?;
        ensure!(!found.is_empty(), InvalidInput, "it holds no usable {kind}");
        self.0.extend(found);
        Ok(())
    }

    pub fn names(&self) -> KeySet {
        KeySet(self.0.keys().copied().collect())
    }
}

/// The keys that a program may use.
#[derive(Clone)]
pub(super) struct KeySet(BTreeSet<EvaluationKey>);

impl KeySet {
    /// What SEAL makes unless it is given steps: each power of two, either way.
    pub fn default_for(degree: usize) -> Self {
        let row = degree as u32 / 2;
        let steps = (0..row.ilog2()).flat_map(|bit| [1 << bit, row - (1 << bit)]);
        let others = [EvaluationKey::Relinearization, EvaluationKey::RowSwap];
        Self(steps.map(EvaluationKey::Rotation).chain(others).collect())
    }

    pub fn contains(&self, key: EvaluationKey) -> bool {
        self.0.contains(&key)
    }

    /// The fewest keyed rotations that move rows of `row` slots left by `steps`.
    pub fn route(&self, row: usize, steps: i64) -> Option<Vec<u32>> {
        let keyed = self.0.iter().filter_map(|&key| match key {
            EvaluationKey::Rotation(steps) => Some(steps),
            _ => None,
        });
        let mut place = steps.rem_euclid(row as i64) as usize;
        // Breadth first. Each place that has been reached records the hop that led to it.
        let mut last_hop = vec![None; row];
        let mut frontier = vec![0];
        last_hop[0] = Some(0);
        for _ in 0..MAX_HOPS {
            if last_hop[place].is_some() {
                break;
            }
            for from in std::mem::take(&mut frontier) {
                for hop in keyed.clone() {
                    let to = (from + hop as usize) % row;
                    if last_hop[to].is_none() {
                        last_hop[to] = Some(hop);
                        frontier.push(to);
                    }
                }
            }
        }
        let mut route = Vec::new();
        while place != 0 {
            let hop = last_hop[place]?;
            route.push(hop);
            place = (place + row - hop as usize) % row;
        }
        Some(route)
    }
}
