//! A primitive spelled out as passes over numbered buffers, and the builder that lays one out.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use bytemuck::Zeroable;

use super::pass::{
    Basis, Convert, Epilogue, Forward, Inverse, KeyQuotient, OWN_PRIME, Pass, Polys, Target, Term,
    gpu_fuses_conversions,
};
use super::{Conversion, Modulus, Ring};
use crate::DeviceInfo;

/// How much longer a pass takes in integers than in FP64. A `Linear` pass takes no longer, since it
/// waits for memory.
const INTEGER_EFFORT: f64 = 2.0;
/// What is left of a pass's time in a fused conversion.
const FUSED_CONVERSION_EFFORT: f64 = 0.6;

/// The most limbs that a fused conversion reads: the special primes', and two more to rescale by.
pub(crate) const MAX_FUSED_SOURCES: usize = 12;

/// The most data primes that one primitive divides by.
pub(super) const MAX_DROPPED: usize = 2;

/// What must be equal for ring jobs to share launches. Primes, keys and scalars may differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RingShape {
    label: &'static str,
    pub(crate) log_degree: u32,
    pub(crate) fits_float: bool,
    /// A hash of the passes and buffer sizes, under a key that no client knows.
    layout: u64,
}

impl RingShape {
    pub(crate) fn label(&self) -> &'static str {
        self.label
    }
}

/// One primitive for one ring, level and set of scalars.
///
/// A job's buffers are numbered: the outputs, then the operands, then the temporaries.
pub struct KernelPlan {
    pub(crate) shape: RingShape,
    pub(crate) passes: Vec<Pass>,
    /// Starts with the Galois element of the kernel plan's automorphism.
    pub(crate) constants: Vec<u64>,
    slot_words: Vec<usize>,
    outputs: usize,
    operands: usize,
    /// The primes that it was built for.
    pub(super) primes: Vec<Modulus>,
    effort: f64,
}

impl KernelPlan {
    /// The primitive's name, from a small fixed set.
    pub fn label(&self) -> &'static str {
        self.shape.label
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The length of each output.
    pub fn output_words(&self) -> usize {
        self.slot_words[0]
    }

    /// The lengths of the outputs and of the operands.
    pub fn buffer_words(&self) -> &[usize] {
        &self.slot_words[..self.outputs + self.operands]
    }

    /// One job's expected share of a fully busy device.
    pub fn cost(&self, device: &DeviceInfo) -> Duration {
        Duration::from_secs_f64(self.effort / device.modular_rate)
    }

    /// About the host memory that the kernel plan takes.
    pub fn host_bytes(&self) -> usize {
        let words = self.constants.len() + self.slot_words.len();
        size_of::<u64>() * words + size_of_val(&self.passes[..]) + size_of_val(&self.primes[..])
    }

    /// The length of one job's temporaries together.
    pub fn scratch_words(&self) -> usize {
        self.temporary_words().iter().sum()
    }

    pub(crate) fn temporary_words(&self) -> &[usize] {
        &self.slot_words[self.outputs + self.operands..]
    }
}

pub(super) struct Builder<'a> {
    pub ring: &'a Ring,
    passes: Vec<Pass>,
    constants: Vec<u64>,
    slot_words: Vec<usize>,
    outputs: usize,
    operands: usize,
}

impl<'a> Builder<'a> {
    /// Starts a kernel plan whose output is `polys` polynomials over `basis`.
    pub fn new(ring: &'a Ring, polys: usize, basis: impl Into<Basis>) -> (Self, Target) {
        let mut builder = Self {
            ring,
            passes: Vec::new(),
            constants: vec![1],
            slot_words: Vec::new(),
            outputs: 1,
            operands: 0,
        };
        let output = builder.temporary(polys, basis);
        (builder, output)
    }

    /// Gives the kernel plan `count` outputs of one size, in consecutive slots. This comes before the
    /// first operand.
    pub fn repeat_output(&mut self, count: usize) {
        debug_assert_eq!(self.operands, 0);
        self.slot_words.resize(count, self.slot_words[0]);
        self.outputs = count;
    }

    /// Declares the next operand, and returns its slot. All of them come before the first temporary.
    pub fn operand_slot(&mut self, words: usize) -> u32 {
        debug_assert_eq!(self.outputs + self.operands, self.slot_words.len());
        self.operands += 1;
        self.slot_words.push(words);
        self.slot_words.len() as u32 - 1
    }

    /// Declares `polys` polynomials of `limbs` limbs as the next operand.
    pub fn operand(&mut self, polys: usize, limbs: usize) -> Polys {
        let slot = self.operand_slot(polys * limbs * self.ring.degree());
        Polys { slot, offset: 0, stride: limbs as u32 }
    }

    pub fn temporary(&mut self, polys: usize, basis: impl Into<Basis>) -> Target {
        let basis = basis.into();
        let place = Polys { slot: self.slot_words.len() as u32, offset: 0, stride: basis.limbs };
        self.slot_words.push(polys * basis.len() * self.ring.degree());
        Target { place, polys: polys as u32, basis }
    }

    pub fn moduli(&self, basis: Basis) -> Vec<Modulus> {
        self.ring.moduli(basis.primes())
    }

    pub fn set_galois(&mut self, element: u64) {
        self.constants[0] = element;
    }

    pub fn constants(&mut self, words: &[u64]) -> u32 {
        self.constants.extend(words);
        (self.constants.len() - words.len()) as u32
    }

    pub fn push(&mut self, pass: Pass) {
        self.passes.push(pass);
    }

    pub fn forward(&mut self, target: Target, input: Polys) {
        self.lift(target, input, OWN_PRIME);
    }

    /// Transforms the centred value of one limb, which is modulo the prime of this index.
    pub fn lift(&mut self, target: Target, input: Polys, input_prime: u32) {
        let epilogue = Epilogue::default();
        self.push(Pass::Forward(Forward { target, input, input_prime, epilogue, fused: 0 }));
    }

    /// Writes the coefficients of `input`, times `scale`.
    pub fn inverse(&mut self, target: Target, input: Term, scale: impl Fn(Modulus) -> u64) {
        self.inverse_with_epilogue(target, input, scale, (Epilogue::default(), 0));
    }

    /// Writes the coefficients of `input` under an epilogue, whose base is modulo the prime of that index.
    pub fn inverse_with_epilogue(
        &mut self,
        target: Target,
        input: Term,
        scale: impl Fn(Modulus) -> u64,
        (epilogue, base_prime): (Epilogue, u32),
    ) {
        let scales: Vec<_> = (target.basis.primes())
            .map(|prime| &self.ring.transforms()[prime])
            .map(|ntt| ntt.modulus().multiply(ntt.degree_inverse(), scale(ntt.modulus())))
            .collect();
        let scales = self.constants(&scales);
        self.push(Pass::Inverse(Inverse { target, input, scales, epilogue, base_prime, fused: 0 }));
    }

    pub fn convert(
        &mut self,
        target: Target,
        input: Polys,
        conversion: &Conversion,
        epilogue: Epilogue,
    ) {
        let pass = Convert {
            target,
            input,
            sources: conversion.sources() as u32,
            constants: self.constants(conversion.words()),
            epilogue,
            ..Zeroable::zeroed()
        };
        self.push(Pass::Convert(pass));
    }

    /// Writes the centred value of the input, whose moduli are `sources`, modulo the target's primes.
    pub fn mod_up(&mut self, target: Target, input: Polys, sources: &[Modulus]) {
        let conversion = Conversion::new(sources, &self.moduli(target.basis), |_| 1, |_| 1);
        self.convert(target, input, &conversion, Epilogue::default());
    }

    /// Marks the latest inverse transform, and the passes since, as a fused conversion. It does nothing
    /// if no conversion follows that transform, or if the ring has too many special primes.
    pub fn fuse_conversion(&mut self) {
        if self.ring.special().len() + MAX_DROPPED > MAX_FUSED_SOURCES {
            return;
        }
        let latest = self.passes.iter().rposition(|pass| matches!(pass, Pass::Inverse(_)));
        let [Pass::Inverse(inverse), Pass::Convert(convert), readers @ ..] =
            &mut self.passes[latest.unwrap_or(0)..]
        else {
            return;
        };
        inverse.fused = 1;
        convert.fused = 1;
        convert.source_basis = inverse.target.basis;
        convert.scales = inverse.scales;
        for reader in readers {
            match reader {
                Pass::Forward(forward) => forward.fused = 1,
                Pass::KeyProduct(product) | Pass::KeyQuotient(KeyQuotient { product, .. }) => {
                    product.fused = 1;
                    convert.skips_own_limbs = (convert.digit_limbs > 0).into();
                }
                _ => {}
            }
        }
    }

    pub fn epilogue(
        &mut self,
        basis: Basis,
        base: Polys,
        addend: Term,
        weights: impl Fn(Modulus) -> [u64; 2],
    ) -> Epilogue {
        let weights: Vec<_> = self.moduli(basis).into_iter().flat_map(weights).collect();
        Epilogue { enabled: 1, base, weights: self.constants(&weights), addend }
    }

    pub fn finish(self, label: &'static str) -> KernelPlan {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let Self { ring, passes, constants, slot_words, outputs, operands } = self;
        let log_degree = ring.log_degree();
        let layout = HASHER.hash_one((&passes, &slot_words, outputs, operands));
        let fuses = gpu_fuses_conversions(log_degree, ring.fits_float());
        let factor = |pass: &Pass| match pass {
            Pass::Linear(_) => 1.0,
            _ if !ring.fits_float() => INTEGER_EFFORT,
            _ if fuses && pass.is_fused() => FUSED_CONVERSION_EFFORT,
            _ => 1.0,
        };
        let effort: f64 = passes.iter().map(|pass| factor(pass) * pass.effort(log_degree)).sum();
        KernelPlan {
            shape: RingShape { label, log_degree, fits_float: ring.fits_float(), layout },
            passes,
            constants,
            slot_words,
            outputs,
            operands,
            primes: ring.moduli(0..ring.auxiliary().end),
            effort: effort * ring.degree() as f64,
        }
    }
}
