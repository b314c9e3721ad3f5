//! A GPU against the CPU, bit for bit: every primitive at every degree, in ragged batches that mix
//! primes and keys.

use std::sync::Arc;

use chacha20::ChaCha8Rng;
use hearth_kernels::ring::{Form, Modulus, Recipe, Ring};
use hearth_kernels::{Device, Result};
use rand::{RngExt, SeedableRng};

use super::ring::make_ring;
use super::{Jobs, run_batch};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Arc<dyn Device>> = crate::checks![
    degree_4096,
    degree_8192,
    degree_16384,
    degree_32768,
    degree_65536,
    many_digits,
    many_special_primes,
    one_digit_of_several_primes,
    a_batch_larger_than_the_scratch,
];

/// A recipe for a ring, a level and a scalar, with the number of limbs in each operand's
/// polynomials. Operands that are not listed are keys.
type Primitive = (&'static str, fn(&Ring, usize, u64) -> Result<Recipe>, fn(usize) -> Vec<usize>);

const MULTIPLY: Primitive = ("multiply", |ring, limbs, t| ring.multiply(limbs, t), |n| vec![n; 2]);

const PRIMITIVES: [Primitive; 13] = [
    MULTIPLY,
    ("forward", |ring, limbs, _| ring.transform(2, limbs, Form::Transformed), |n| vec![n]),
    ("inverse", |ring, limbs, _| ring.transform(2, limbs, Form::Coefficients), |n| vec![n]),
    (
        "expand",
        |ring, limbs, _| ring.expand(limbs, Modulus::new(Modulus::LARGEST).unwrap()),
        |_| vec![1],
    ),
    ("scale", |ring, limbs, t| ring.scale(limbs, limbs - 1, t.into()), |n| vec![n]),
    ("add", |ring, limbs, t| ring.add(limbs, 2, [t.into(), -1]), |n| vec![n; 2]),
    ("add plain", |ring, limbs, _| ring.add(limbs, 1, [1, 1]), |n| vec![n; 2]),
    ("dot", |ring, limbs, _| ring.dot(limbs, 3), |n| vec![n; 6]),
    ("drop", |ring, limbs, t| ring.drop_prime(limbs, Form::Transformed, t), |n| vec![n]),
    (
        "drop coefficients",
        |ring, limbs, _| ring.drop_prime(limbs, Form::Coefficients, 1),
        |n| vec![n],
    ),
    ("multiply scaled", |ring, limbs, _| ring.multiply_scaled(limbs, 65_537), |n| vec![n; 2]),
    (
        "rotate",
        |ring, limbs, t| ring.automorphism(limbs, (t % 8191) | 1, Form::Transformed, t),
        |n| vec![n],
    ),
    (
        "rotate coefficients",
        |ring, limbs, t| ring.automorphism(limbs, (t % 8191) | 1, Form::Coefficients, 1),
        |n| vec![n],
    ),
];

/// Job 0 holds the residues that stress lazy reduction, and the others random ones.
fn operand(ring: &Ring, words: usize, limbs: usize, job: usize, rng: &mut ChaCha8Rng) -> Vec<u64> {
    let limb = |index: usize| {
        let prime = ring.modulus(index % limbs).value();
        let extreme = [prime - 1, prime / 2, prime / 2 + 1][rng.random_range(0..3)];
        (0..ring.degree())
            .map(|_| if job == 0 { extreme } else { rng.random_range(0..prime) })
            .collect::<Vec<_>>()
    };
    (0..words / ring.degree()).flat_map(limb).collect()
}

fn compare(
    gpu: &dyn Device,
    rings: &[Arc<Ring>; 2],
    limbs: usize,
    primitives: &[Primitive],
    jobs: [usize; 2],
) {
    let cpu = Backend::Cpu.open();
    let mut rng = ChaCha8Rng::seed_from_u64(limbs as u64);
    let devices = [gpu, &*cpu]
        .map(|device| (device, rings.clone().map(|ring| device.load_ring(ring).unwrap())));
    for (name, recipe, operand_limbs) in primitives {
        let tenants = [(0, 65_537), (1, 786_433)].map(|(tenant, t)| {
            let ring = &rings[tenant];
            let recipe = Arc::new(recipe(ring, limbs, t).unwrap());
            let operands = |job| {
                let limbs = operand_limbs(limbs).into_iter().chain([ring.special().end]);
                let sizes = recipe.buffer_words()[1..].iter().zip(limbs);
                sizes.map(|(&words, limbs)| operand(ring, words, limbs, job, &mut rng)).collect()
            };
            ((0..jobs[tenant]).map(operands).collect::<Vec<_>>(), recipe)
        });
        let [found, expected] = devices.each_ref().map(|(device, rings)| {
            let batch = tenants.iter().zip(rings).map(|((operands, recipe), ring)| Jobs {
                ring: ring.clone(),
                recipe: recipe.clone(),
                operands,
            });
            run_batch(*device, batch.collect())
        });
        assert!(
            found == expected,
            "{name} differs at {limbs} limbs modulo {:?}",
            rings[0].modulus(0)
        );
    }
}

fn at_degree(gpu: &dyn Device, log_degree: u32) {
    for (bits, special, limbs) in
        [(36, 1, 4), (48, 1, 3), (49, 1, 2), (50, 2, 3), (44, 3, 4), (60, 1, 3), (60, 3, 4)]
    {
        let sizes = [&[bits, bits - 3, bits, bits][..], &vec![bits; special], &[bits; 6]];
        let rings = [0, 12].map(|skip| make_ring(log_degree, sizes, skip));
        compare(gpu, &rings, limbs, &PRIMITIVES, [2, 1]);
    }
}

fn degree_4096(gpu: Arc<dyn Device>) {
    at_degree(&*gpu, 12);
}

fn degree_8192(gpu: Arc<dyn Device>) {
    at_degree(&*gpu, 13);
}

fn degree_16384(gpu: Arc<dyn Device>) {
    at_degree(&*gpu, 14);
}

fn degree_32768(gpu: Arc<dyn Device>) {
    at_degree(&*gpu, 15);
}

fn degree_65536(gpu: Arc<dyn Device>) {
    at_degree(&*gpu, 16);
}

fn many_digits(gpu: Arc<dyn Device>) {
    for bits in [50, 60] {
        let rings = [0, 1].map(|skip| make_ring(12, [&[bits; 63], &[bits], &[bits; 65]], skip));
        compare(&*gpu, &rings, 63, &[MULTIPLY, PRIMITIVES[10]], [1, 0]);
    }
}

/// From ten digits to two, on both sides of the most that a relayed conversion takes.
fn many_special_primes(gpu: Arc<dyn Device>) {
    for (log_degree, special) in [(14, 2), (14, 6), (16, 16), (14, 17)] {
        let sizes = [&[50; 19][..], &vec![50; special], &[]];
        let rings = [0, 1].map(|skip| make_ring(log_degree, sizes, skip));
        compare(&*gpu, &rings, 19, &[MULTIPLY], [2, 0]);
    }
}

/// At the lowest levels a key switch has no digit to transform at the data primes.
fn one_digit_of_several_primes(gpu: Arc<dyn Device>) {
    let switching = [MULTIPLY, PRIMITIVES[11], PRIMITIVES[12]];
    for (log_degree, bits, limbs) in [(12, 50, 2), (14, 50, 1), (14, 60, 3)] {
        let rings = [0, 1].map(|skip| make_ring(log_degree, [&[bits; 4], &[bits; 3], &[]], skip));
        compare(&*gpu, &rings, limbs, &switching, [2, 1]);
    }
}

fn a_batch_larger_than_the_scratch(gpu: Arc<dyn Device>) {
    let rings = [0, 5].map(|skip| make_ring(13, [&[44; 3], &[44], &[]], skip));
    compare(&*gpu, &rings, 3, &[MULTIPLY], [97, 34]);
}
