//! The ring passes on the host. A job runs pass by pass, with its limbs spread over the threads.

mod combination;
mod hoisting;
mod key_switch;

use std::borrow::Cow;

use bytemuck::cast_slice;
use rayon::prelude::*;

use crate::ring::mersenne::{self, Reconstruction};
use crate::ring::pass::{
    Convert, Dot, Epilogue, Forward, Gather, Inverse, Linear, Map, OWN_PRIME, Pass, Polys, Target,
    Term, WideSum,
};
use crate::ring::{ConversionView, Factor, Form, KernelPlan, Limbs, Ring};
use crate::{Buffer, Result, Simd};

/// Runs one job: `buffers` are its outputs and operands.
pub(super) fn run(
    ring: &Ring,
    kernel_plan: &KernelPlan,
    buffers: &[Buffer],
    simd: Simd,
) -> Result<()> {
    let (outputs, operands) = buffers.split_at(kernel_plan.outputs());
    let mut outputs: Vec<_> =
        outputs.iter().map(|buffer| Ok(buffer.host()?.write())).collect::<Result<_>>()?;
    let operands: Vec<_> =
        operands.iter().map(|buffer| Ok(buffer.host()?.read_recursive())).collect::<Result<_>>()?;
    let mut temporaries: Vec<_> =
        kernel_plan.temporary_words().iter().map(|&n| vec![0; n]).collect();
    for pass in &kernel_plan.passes {
        let slot = pass.target().place.slot as usize;
        let temporary = slot.checked_sub(buffers.len());
        let mut taken = temporary.map(|index| std::mem::take(&mut temporaries[index]));
        let slots = std::iter::repeat_n(&[][..], outputs.len())
            .chain(operands.iter().map(|operand| &operand[..]))
            .chain(temporaries.iter().map(Vec::as_slice))
            .collect();
        let mut written: Vec<&mut [u64]> = match &mut taken {
            Some(words) => vec![words],
            None => outputs[slot..].iter_mut().map(|output| &mut output[..]).collect(),
        };
        Job { ring, constants: &kernel_plan.constants, slots, simd }.run(pass, &mut written);
        if let Some((index, words)) = temporary.zip(taken) {
            temporaries[index] = words;
        }
    }
    Ok(())
}

/// Everything that a pass may read.
struct Job<'a> {
    ring: &'a Ring,
    constants: &'a [u64],
    slots: Vec<&'a [u64]>,
    simd: Simd,
}

/// Where an epilogue finds its base.
#[derive(Clone, Copy)]
enum Base {
    /// In the polynomials that it names.
    Named,
    /// In their one limb, which is modulo the prime of this index.
    Lifted(usize),
    /// In the target, before it is overwritten.
    InPlace,
}

fn fill(limb: &mut [u64], value: impl Fn(usize) -> u64) {
    limb.iter_mut().enumerate().for_each(|(index, word)| *word = value(index));
}

impl Job<'_> {
    /// `written` has the target's slot, and the later ones if the pass has several outputs.
    fn run(&self, pass: &Pass, written: &mut [&mut [u64]]) {
        let slot = &mut *written[0];
        match pass {
            Pass::Forward(pass) => self.forward(pass, Base::Named, slot),
            Pass::Inverse(pass) => self.inverse(pass, slot),
            Pass::Convert(pass) => self.convert(pass, slot),
            Pass::KeyProduct(pass) => self.key_product(pass, slot),
            Pass::KeyQuotient(pass) => {
                self.key_product(&pass.product, slot);
                self.forward(&pass.forward, Base::InPlace, slot);
            }
            Pass::Linear(pass) => self.linear(pass, slot),
            Pass::Dot(pass) => self.dot(pass, slot),
            Pass::DiagonalSums(pass) => self.diagonal_sums(pass, written),
            Pass::Combine(pass) => self.combine(pass, slot),
            Pass::Substitute(pass) => self.substitute(pass, slot),
            Pass::Spread(pass) => self.spread(pass, slot),
            Pass::Gather(pass) => self.gather(pass, slot),
            Pass::WideSum(pass) => self.wide_sum(pass, slot),
        }
    }

    fn modulo(&self, prime: usize) -> Limbs {
        Limbs { modulus: self.ring.modulus(prime), simd: self.simd }
    }

    fn limbs(&self, polys: Polys, poly: usize, limb: usize, count: usize) -> &[u64] {
        let degree = self.ring.degree();
        &self.slots[polys.slot as usize][polys.limb_index(poly, limb) * degree..][..count * degree]
    }

    fn limb(&self, polys: Polys, poly: usize, limb: usize) -> &[u64] {
        self.limbs(polys, poly, limb, 1)
    }

    /// Calls `write` with each polynomial index, limb index, prime index and limb of the target.
    fn for_each_limb(
        &self,
        target: Target,
        slot: &mut [u64],
        write: impl Fn(usize, usize, usize, &mut [u64]) + Sync,
    ) {
        let stride = target.place.stride as usize;
        let limbs =
            slot.par_chunks_exact_mut(self.ring.degree()).skip(target.place.offset as usize);
        limbs.enumerate().for_each(|(index, words)| {
            let (poly, limb) = (index / stride, index % stride);
            if poly < target.polys as usize && limb < target.basis.len() {
                write(poly, limb, target.basis.prime(limb), words);
            }
        });
    }

    fn evaluate(&self, term: Term, form: Form, [poly, limb, prime]: [usize; 3], out: &mut [u64]) {
        if poly >= term.count as usize {
            return out.fill(0);
        }
        let poly = poly + term.first as usize;
        let (a, b) = (|poly| self.limb(term.a, poly, limb), |poly| self.limb(term.b, poly, limb));
        match (term.kind, poly) {
            (Term::PERMUTED, _) if form == Form::Coefficients => {
                let (degree, galois) = (self.ring.degree(), self.constants[0] as usize);
                let prime = self.ring.modulus(prime);
                for (index, &value) in a(poly).iter().enumerate() {
                    let exponent = index * galois;
                    out[exponent % degree] =
                        if exponent & degree == 0 { value } else { prime.negate(value) };
                }
            }
            (Term::PERMUTED, _) => {
                let a = a(poly);
                fill(out, |i| a[self.ring.permuted_index(i, self.constants[0])]);
            }
            (Term::TENSOR, 1) => {
                self.modulo(prime).sum_products(&[(a(0), b(1)), (a(1), b(0))], out)
            }
            (Term::TENSOR, _) => {
                self.modulo(prime).sum_products(&[(a(poly / 2), b(poly / 2))], out)
            }
            _ => out.copy_from_slice(a(poly)),
        }
    }

    /// Writes the transform modulo `prime` of centred coefficients modulo `source`.
    fn transform(&self, input: &[u64], source: usize, prime: usize, out: &mut [u64]) {
        if source == prime {
            out.copy_from_slice(input);
        } else {
            self.modulo(prime).lift(input, self.ring.modulus(source), out);
        }
        self.ring.transforms()[prime].forward_with(self.simd, out);
    }

    /// Writes a pass's limbs, given how to compute each before the `epilogue`.
    fn for_each_with_epilogue(
        &self,
        (target, form): (Target, Form),
        (epilogue, base): (Epilogue, Base),
        slot: &mut [u64],
        write: impl Fn(usize, usize, usize, &mut [u64]) + Sync,
    ) {
        self.for_each_limb(target, slot, |poly, limb, prime, out| {
            if epilogue.enabled == 0 {
                return write(poly, limb, prime, out);
            }
            let mut scratch = vec![0; 2 * out.len()];
            let (own, addend) = scratch.split_at_mut(out.len());
            write(poly, limb, prime, own);
            self.evaluate(epilogue.addend, form, [poly, limb, prime], addend);
            let weights = &self.constants[epilogue.weights as usize + 2 * limb..];
            let base = match base {
                Base::Named => Cow::Borrowed(self.limb(epilogue.base, poly, limb)),
                Base::Lifted(source) => {
                    let (input, mut lifted) =
                        (self.limb(epilogue.base, poly, 0), vec![0; out.len()]);
                    self.modulo(prime).lift(input, self.ring.modulus(source), &mut lifted);
                    Cow::Owned(lifted)
                }
                Base::InPlace => Cow::Owned(out.to_vec()),
            };
            let terms = [(&*base, weights[0]), (own, weights[1]), (addend, 1)];
            self.modulo(prime).sum_products(&terms, out);
        });
    }

    fn forward(&self, pass: &Forward, base: Base, slot: &mut [u64]) {
        let target = (pass.target, Form::Transformed);
        self.for_each_with_epilogue(
            target,
            (pass.epilogue, base),
            slot,
            |poly, limb, prime, out| {
                let (input_limb, source) = match pass.input_prime {
                    OWN_PRIME => (limb, prime),
                    source => (0, source as usize),
                };
                self.transform(self.limb(pass.input, poly, input_limb), source, prime, out);
            },
        );
    }

    fn inverse(&self, pass: &Inverse, slot: &mut [u64]) {
        let target = (pass.target, Form::Coefficients);
        let epilogue = (pass.epilogue, Base::Lifted(pass.base_prime as usize));
        self.for_each_with_epilogue(target, epilogue, slot, |poly, limb, prime, out| {
            self.evaluate(pass.input, Form::Transformed, [poly, limb, prime], out);
            let scale = self.constants[pass.scales as usize + limb];
            self.ring.transforms()[prime].inverse_scaled(self.simd, out, scale);
        });
    }

    fn convert(&self, pass: &Convert, slot: &mut [u64]) {
        let conversion = |poly: usize| {
            let constants = pass.constants as usize + poly * pass.digit_constants as usize;
            ConversionView::new(&self.constants[constants..], pass.source_count(poly))
        };
        let sources = |poly| self.limbs(pass.input, poly, 0, pass.source_count(poly));
        let parts: Vec<_> = (0..pass.target.polys as usize)
            .into_par_iter()
            .map(|poly| conversion(poly).split(sources(poly)))
            .collect();
        let target = (pass.target, Form::Coefficients);
        self.for_each_with_epilogue(
            target,
            (pass.epilogue, Base::Named),
            slot,
            |poly, limb, _, out| {
                conversion(poly).combine(self.simd, &parts[poly], limb, out);
            },
        );
    }

    fn linear(&self, pass: &Linear, slot: &mut [u64]) {
        self.for_each_limb(pass.target, slot, |poly, limb, prime, out| {
            let weights: &[Factor] =
                cast_slice(&self.constants[pass.weights as usize + 4 * limb..][..4]);
            let operands = &[pass.a, pass.b][..1 + usize::from(poly < pass.b_polys as usize)];
            let limbs = operands.iter().map(|&operand| self.limb(operand, poly, limb));
            let terms: Vec<_> = limbs.zip(weights.iter().map(|weight| weight.value)).collect();
            self.modulo(prime).sum_products(&terms, out);
        });
    }

    fn dot(&self, pass: &Dot, slot: &mut [u64]) {
        self.for_each_limb(pass.target, slot, |poly, limb, prime, out| {
            let factor = |first: Polys, term: u32| {
                self.limb(Polys { slot: first.slot + 2 * term, ..first }, poly, limb)
            };
            let terms = (0..pass.terms).map(|term| (factor(pass.a, term), factor(pass.b, term)));
            self.modulo(prime).sum_products(&Vec::from_iter(terms), out);
        });
    }

    fn substitute(&self, pass: &Map, slot: &mut [u64]) {
        self.for_each_limb(pass.target, slot, |poly, limb, prime, out| {
            self.evaluate(Term::permuted(pass.input), Form::Coefficients, [poly, limb, prime], out);
        });
    }

    fn spread(&self, pass: &Map, slot: &mut [u64]) {
        self.for_each_limb(pass.target, slot, |poly, _, prime, out| {
            let (prime, input) = (self.ring.modulus(prime), self.limbs(pass.input, poly, 0, 2));
            fill(out, |i| prime.reduce_signed(mersenne::centre(mersenne::coefficient(input, i))));
        });
    }

    fn gather(&self, pass: &Gather, slot: &mut [u64]) {
        let sources = pass.sources as usize;
        let values = Reconstruction::new(&self.constants[pass.constants as usize..], sources)
            .apply(self.limbs(pass.input, 0, 0, sources));
        self.for_each_limb(pass.target, slot, |_, limb, prime, out| {
            let prime = self.ring.modulus(prime);
            match pass.as_digits {
                0 => fill(out, |i| (values[i] >> (64 * limb)) as u64),
                _ => fill(out, |i| prime.reduce_signed(mersenne::digit(values[i], limb))),
            }
        });
    }

    fn wide_sum(&self, pass: &WideSum, slot: &mut [u64]) {
        let (a, b) = (self.limbs(pass.a, 0, 0, 2), self.limbs(pass.b, 0, 0, 2));
        self.for_each_limb(pass.target, slot, |_, limb, _, out| {
            fill(out, |i| {
                let (a, b) = (mersenne::coefficient(a, i), mersenne::coefficient(b, i));
                let b = if pass.subtract == 0 { b } else { mersenne::negate(b) };
                (mersenne::add(a, b) >> (64 * limb)) as u64
            });
        });
    }
}
