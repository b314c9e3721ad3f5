//! The ring passes on the host. A job runs pass by pass, with its limbs spread over the threads.

use bytemuck::cast_slice;
use rayon::prelude::*;

use crate::ring::mersenne::{self, Reconstruction};
use crate::ring::pass::{
    Blend, Convert, Dot, Forward, Gather, KeyProduct, Linear, Map, OWN_PRIME, Pass, Polys, Target,
    Term, WideSum,
};
use crate::ring::{ConversionView, Factor, Modulus, Recipe, Ring};
use crate::{Buffer, Result};

/// Runs one job: `buffers` are its output and operands.
pub(super) fn run(ring: &Ring, recipe: &Recipe, buffers: &[Buffer]) -> Result<()> {
    let mut output = buffers[0].host()?.write();
    let operands: Vec<_> = buffers[1..]
        .iter()
        .map(|buffer| Ok(buffer.host()?.read_recursive()))
        .collect::<Result<_>>()?;
    let mut temporaries: Vec<_> = recipe.temporary_words().iter().map(|&n| vec![0; n]).collect();
    for pass in &recipe.passes {
        let temporary = (pass.target().place.slot as usize).checked_sub(buffers.len());
        let mut taken = temporary.map(|index| std::mem::take(&mut temporaries[index]));
        let slots = std::iter::once(&[][..])
            .chain(operands.iter().map(|operand| &operand[..]))
            .chain(temporaries.iter().map(Vec::as_slice))
            .collect();
        let job = Job { ring, constants: &recipe.constants, slots };
        job.run(pass, taken.as_deref_mut().unwrap_or(&mut output));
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
}

fn wide(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

fn fill(limb: &mut [u64], value: impl Fn(usize) -> u64) {
    limb.iter_mut().enumerate().for_each(|(index, word)| *word = value(index));
}

impl Job<'_> {
    fn run(&self, pass: &Pass, slot: &mut [u64]) {
        match pass {
            Pass::Forward(pass) => self.forward(pass, slot),
            Pass::Inverse(pass) => {
                self.for_each_limb(pass.target, slot, |poly, limb, prime, out| {
                    let ntt = &self.ring.transforms()[prime];
                    self.evaluate(pass.input, poly, limb, ntt.modulus(), out);
                    ntt.inverse_scaled(out, self.constants[pass.scales as usize + limb]);
                })
            }
            Pass::Convert(pass) => self.convert(pass, slot),
            Pass::KeyProduct(pass) => self.key_product(pass, slot),
            Pass::Linear(pass) => self.linear(pass, slot),
            Pass::Dot(pass) => self.dot(pass, slot),
            Pass::Substitute(pass) => self.substitute(pass, slot),
            Pass::Spread(pass) => self.spread(pass, slot),
            Pass::Gather(pass) => self.gather(pass, slot),
            Pass::WideSum(pass) => self.wide_sum(pass, slot),
        }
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
            if poly < target.polys as usize && limb < target.limbs as usize {
                write(poly, limb, target.first_prime as usize + limb, words);
            }
        });
    }

    fn evaluate(&self, term: Term, poly: usize, limb: usize, prime: Modulus, out: &mut [u64]) {
        if poly >= term.count as usize {
            return out.fill(0);
        }
        let poly = poly + term.first as usize;
        let (a, b) = (|poly| self.limb(term.a, poly, limb), |poly| self.limb(term.b, poly, limb));
        match (term.kind, poly) {
            (Term::PERMUTED, _) => {
                let a = a(poly);
                fill(out, |i| a[self.ring.permuted_index(i, self.constants[0])]);
            }
            (Term::TENSOR, 1) => {
                let (a0, a1, b0, b1) = (a(0), a(1), b(0), b(1));
                fill(out, |i| prime.reduce_wide(wide(a0[i], b1[i]) + wide(a1[i], b0[i])));
            }
            (Term::TENSOR, _) => {
                let (a, b) = (a(poly / 2), b(poly / 2));
                fill(out, |i| prime.multiply(a[i], b[i]));
            }
            _ => out.copy_from_slice(a(poly)),
        }
    }

    /// Writes the transform modulo `prime` of centred coefficients modulo `source`.
    fn transform(&self, input: &[u64], source: usize, prime: usize, out: &mut [u64]) {
        let ntt = &self.ring.transforms()[prime];
        if source == prime {
            out.copy_from_slice(input);
        } else {
            let (source, prime) = (self.ring.modulus(source), ntt.modulus());
            fill(out, |i| prime.lift(input[i], source));
        }
        ntt.forward(out);
    }

    fn blend(&self, blend: Blend, poly: usize, limb: usize, prime: Modulus, out: &mut [u64]) {
        if blend.enabled == 0 {
            return;
        }
        let weights = &self.constants[blend.weights as usize + 2 * limb..];
        let (base_weight, own_weight) = (prime.factor(weights[0]), prime.factor(weights[1]));
        let mut addend = vec![0; out.len()];
        self.evaluate(blend.addend, poly, limb, prime, &mut addend);
        for ((out, &base), addend) in
            out.iter_mut().zip(self.limb(blend.base, poly, limb)).zip(addend)
        {
            let sum = prime.add(prime.scale(base, base_weight), prime.scale(*out, own_weight));
            *out = prime.add(sum, addend);
        }
    }

    fn forward(&self, pass: &Forward, slot: &mut [u64]) {
        self.for_each_limb(pass.target, slot, |poly, limb, prime, out| {
            let (input_limb, source) = match pass.input_prime {
                OWN_PRIME => (limb, prime),
                source => (0, source as usize),
            };
            self.transform(self.limb(pass.input, poly, input_limb), source, prime, out);
            self.blend(pass.blend, poly, limb, self.ring.modulus(prime), out);
        });
    }

    fn convert(&self, pass: &Convert, slot: &mut [u64]) {
        let sources = pass.sources as usize;
        let conversion = ConversionView::new(&self.constants[pass.constants as usize..], sources);
        let parts: Vec<_> = (0..pass.target.polys as usize)
            .into_par_iter()
            .map(|poly| conversion.split(self.limbs(pass.input, poly, 0, sources)))
            .collect();
        self.for_each_limb(pass.target, slot, |poly, limb, _, out| {
            let prime = conversion.combine(&parts[poly], limb, out);
            self.blend(pass.blend, poly, limb, prime, out);
        });
    }

    fn key_product(&self, pass: &KeyProduct, slot: &mut [u64]) {
        let degree = self.ring.degree();
        let (first, second) = slot.split_at_mut(pass.target.limbs as usize * degree);
        let outputs = first.par_chunks_exact_mut(degree).zip(second.par_chunks_exact_mut(degree));
        outputs.enumerate().for_each(|(limb, (first, second))| {
            let prime = pass.prime(limb);
            let modulus = self.ring.modulus(prime);
            let own_digit = (pass.transformed.count > 0 && limb < pass.data_limbs as usize)
                .then_some(limb / pass.digit_width as usize);
            let mut sums = vec![[0u128; 2]; degree];
            // The first output limb holds each digit's transform until the sums are complete.
            for digit in 0..pass.digit_count as usize {
                if own_digit == Some(digit) {
                    self.evaluate(pass.transformed, 0, limb, modulus, first);
                } else if pass.digit_width == 1 {
                    self.transform(self.limb(pass.digits, 0, digit), digit, prime, first);
                } else {
                    self.transform(self.limb(pass.digits, digit, limb), prime, prime, first);
                }
                let key = pass.key.skip_limbs(digit * pass.key_digit_stride as usize);
                let keys = self.limb(key, 0, prime).iter().zip(self.limb(key, 1, prime));
                for ((sum, &value), (&key0, &key1)) in sums.iter_mut().zip(first.iter()).zip(keys) {
                    *sum = [sum[0] + wide(value, key0), sum[1] + wide(value, key1)];
                }
            }
            fill(first, |i| modulus.reduce_wide(sums[i][0]));
            fill(second, |i| modulus.reduce_wide(sums[i][1]));
        });
    }

    fn linear(&self, pass: &Linear, slot: &mut [u64]) {
        self.for_each_limb(pass.target, slot, |poly, limb, prime, out| {
            let prime = self.ring.modulus(prime);
            let weights: &[Factor] =
                cast_slice(&self.constants[pass.weights as usize + 4 * limb..][..4]);
            let a = self.limb(pass.a, poly, limb);
            if poly < pass.b_polys as usize {
                let b = self.limb(pass.b, poly, limb);
                fill(out, |i| {
                    prime.add(prime.scale(a[i], weights[0]), prime.scale(b[i], weights[1]))
                });
            } else {
                fill(out, |i| prime.scale(a[i], weights[0]));
            }
        });
    }

    fn dot(&self, pass: &Dot, slot: &mut [u64]) {
        self.for_each_limb(pass.target, slot, |poly, limb, prime, out| {
            let mut sums = vec![0u128; out.len()];
            for term in 0..pass.terms {
                let [a, b] = [pass.a, pass.b].map(|first| {
                    self.limb(Polys { slot: first.slot + 2 * term, ..first }, poly, limb)
                });
                sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (&a, &b))| *sum += wide(a, b));
            }
            let prime = self.ring.modulus(prime);
            fill(out, |i| prime.reduce_wide(sums[i]));
        });
    }

    fn substitute(&self, pass: &Map, slot: &mut [u64]) {
        let (degree, galois) = (self.ring.degree(), self.constants[0] as usize);
        self.for_each_limb(pass.target, slot, |poly, limb, prime, out| {
            let prime = self.ring.modulus(prime);
            for (index, &value) in self.limb(pass.input, poly, limb).iter().enumerate() {
                let exponent = index * galois;
                out[exponent % degree] =
                    if exponent & degree == 0 { value } else { prime.negate(value) };
            }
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
