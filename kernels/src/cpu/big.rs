//! The big-number stages on the host, with their items spread over the threads.

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::big::chain::{Chain, Factor, ONE};
use crate::big::{BigWork, Constant, Stage, multiply};
use crate::{Result, Simd};

pub(super) fn run(work: &BigWork, simd: Simd) -> Result<()> {
    // Input and table may be one buffer.
    let (input, table) = (work.input.host()?.read_recursive(), work.table.host()?.read_recursive());
    let (moduli, output) = (work.moduli.host()?.read_recursive(), &mut work.output.host()?.write());
    match &work.stage {
        Stage::Index(index) => for_each_item(work, cast_slice_mut(output), 1, |item, own| {
            own[0] = index.get(cast_slice(&input), item);
        }),
        Stage::Sort(sort) => {
            for_each_item(work, cast_slice_mut(output), sort.words(), |item, own| {
                sort.write(cast_slice(&input), item, own);
            })
        }
        Stage::Chain(chain) => {
            let digits = work.shape.width.digits();
            for_each_item(work, output, chain.span() as usize * digits, |item, own| {
                let record = nth(&moduli, Constant::COUNT * digits, item / work.per_modulus as u32);
                let sources = Sources { input: &input, table: &table, record, digits, simd };
                work.steps.clone().for_each(|step| sources.step(&**chain, item, step as u32, own));
            });
        }
    }
    Ok(())
}

fn for_each_item<T: Send>(
    work: &BigWork,
    output: &mut [T],
    span: usize,
    run: impl Fn(u32, &mut [T]) + Sync,
) {
    let spans = output[work.items.start * span..].par_chunks_exact_mut(span);
    work.items.clone().into_par_iter().zip(spans).for_each(|(item, own)| run(item as u32, own));
}

fn nth(words: &[u64], length: usize, index: u32) -> &[u64] {
    &words[index as usize * length..][..length]
}

/// What an item reads, beside its own span.
struct Sources<'a> {
    input: &'a [u64],
    table: &'a [u64],
    record: &'a [u64],
    digits: usize,
    simd: Simd,
}

impl Sources<'_> {
    fn step(&self, chain: &dyn Chain, item: u32, step: u32, own: &mut [u64]) {
        let (target, [left, right]) = chain.product(item, step, cast_slice(self.input));
        let (before, rest) = own.split_at_mut(target as usize * self.digits);
        let (value, after) = rest.split_at_mut(self.digits);
        // The target itself is `None`. A chain names it first if it names it at all.
        let number = |factor| match factor {
            Factor::Own(index) if index == target => None,
            Factor::Own(index) if index < target => Some(nth(before, self.digits, index)),
            Factor::Own(index) => Some(nth(after, self.digits, index - target - 1)),
            Factor::Input(index) => Some(nth(self.input, self.digits, index)),
            Factor::PowerTable(index) => Some(nth(self.table, self.digits, index)),
            Factor::Constant(constant) => Some(constant.of(self.record)),
        };
        if let Some(left) = number(left) {
            value.copy_from_slice(left);
        }
        if right != ONE {
            multiply(value, number(right), self.record, self.simd);
        }
    }
}
