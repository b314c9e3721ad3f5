//! A GPU against the CPU, bit for bit: every primitive at every degree, in ragged batches that mix
//! primes and keys.

use std::iter::from_fn;
use std::sync::Arc;

use chacha20::ChaCha8Rng;
use hearth_kernels::ring::{
    BabyStep, Combination, Form, HoistedSums, KernelPlan, KeySwitch, Modulus, Ntt, Ring, RingWork,
    Weight,
};
use hearth_kernels::{Device, Priority, Result, Work};
use num_bigint::BigUint;
use rand::{RngExt, SeedableRng};

use self::Primes::{Extended, First, Key};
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
    the_widest_primes_that_need_no_shrinking,
    many_special_primes,
    one_digit_of_several_primes,
    one_wide_prime_among_narrow_ones,
    the_primes_of_a_bootstrap,
    digits_near_half_of_their_modulus,
    a_batch_larger_than_the_scratch,
    a_job_larger_than_the_scratch_when_memory_is_full,
];

/// The primes of an operand's polynomials.
#[derive(Clone, Copy)]
enum Primes {
    /// The first few.
    First(usize),
    /// The first few, and the special ones.
    Extended(usize),
    /// Those of a whole key.
    Key,
}

/// A kernel plan for a ring, a level and a scalar, with the primes of each operand at that level.
type Primitive =
    (&'static str, fn(&Ring, usize, u64) -> Result<KernelPlan>, fn(usize) -> Vec<Primes>);

fn galois(scalar: u64) -> u64 {
    (scalar % 8191) | 1
}

fn largest() -> Modulus {
    Modulus::new(Modulus::LARGEST).unwrap()
}

const MULTIPLY: Primitive = (
    "multiply",
    |ring, limbs, t| ring.multiply(ring.key_switch(limbs, t)),
    |n| vec![First(n), First(n), Key],
);
const COMBINE_ONE_PRODUCT: Primitive = (
    "combine one product",
    |ring, limbs, t| combination(ring, limbs, t, [1, 0]),
    |n| vec![First(n), First(n), Key],
);
const MULTIPLY_SCALED: Primitive = (
    "multiply scaled",
    |ring, limbs, _| ring.multiply_scaled(ring.key_switch(limbs, 1), 65_537),
    |n| vec![First(n), First(n), Key],
);
const ROTATE: Primitive = (
    "rotate",
    |ring, limbs, t| ring.automorphism(ring.key_switch(limbs, t), galois(t), Form::Transformed),
    |n| vec![First(n), Key],
);
const ROTATE_COEFFICIENTS: Primitive = (
    "rotate coefficients",
    |ring, limbs, t| ring.automorphism(ring.key_switch(limbs, 1), galois(t), Form::Coefficients),
    |n| vec![First(n), Key],
);

/// Nine baby steps and nine sums, which is one more of each than a GPU block has warps.
fn hoisted_sums(ring: &Ring, limbs: usize, scalar: u64) -> Result<KernelPlan> {
    let rotation = |step| BabyStep::Rotate { galois: galois(scalar + step), key_limbs: limbs };
    let steps = [[rotation(0), rotation(2)].as_slice(), &[BabyStep::Stay; 7]].concat();
    let sums = vec![0x1ff, 1, 2, 4, 8, 16, 32, 64, 0x101];
    ring.hoisted_sums(&HoistedSums { limbs, steps, sums, is_weighted: true, ..Default::default() })
}

fn hoisted_operands(limbs: usize) -> Vec<Primes> {
    let rotation = [First(limbs), Extended(limbs), Extended(limbs)];
    [&rotation[..], &rotation, &[First(limbs); 7], &[Extended(limbs); 18]].concat()
}

/// One sum of the most baby steps, whose products are more than a lazy sum holds.
fn rotation_sum(ring: &Ring, limbs: usize, scalar: u64) -> Result<KernelPlan> {
    let mut steps = vec![BabyStep::Stay; HoistedSums::MAX_SIZE];
    steps[0] = BabyStep::Rotate { galois: galois(scalar), key_limbs: limbs };
    ring.hoisted_sums(&HoistedSums { limbs, steps, sums: vec![u64::MAX], ..Default::default() })
}

fn rotation_sum_operands(limbs: usize) -> Vec<Primes> {
    let rotation = [First(limbs), Extended(limbs), Extended(limbs)];
    [&rotation[..], &[First(limbs); HoistedSums::MAX_SIZE - 1]].concat()
}

/// A sum of this many `products` and `pairs`, divided by one prime.
fn combination(
    ring: &Ring,
    limbs: usize,
    scalar: u64,
    [products, pairs]: [usize; 2],
) -> Result<KernelPlan> {
    let is_lone = products + pairs == 1;
    let weight =
        if is_lone { Weight::ONE } else { Weight { real: -1e25, imaginary: scalar as f64 } };
    let combination = Combination {
        limbs,
        dropped: 1,
        products: vec![(weight, [limbs; 2]); products],
        pairs: vec![(weight, limbs); pairs],
        constant: Weight::whole(scalar as f64),
        key_limbs: ring.data().end,
    };
    ring.combine(&combination, 1)
}

/// Three baby steps in this many `sums`, which a GPU keeps in registers.
fn few_sums(ring: &Ring, limbs: usize, scalar: u64, sums: usize) -> Result<KernelPlan> {
    let rotation = |step| BabyStep::Rotate { galois: galois(scalar + step), key_limbs: limbs };
    let steps = vec![rotation(0), rotation(2), BabyStep::Stay];
    let sums = [0b111, 0b101, 0b010, 0b110][..sums].into();
    ring.hoisted_sums(&HoistedSums { limbs, steps, sums, is_weighted: true, ..Default::default() })
}

fn few_sums_operands(limbs: usize) -> Vec<Primes> {
    let rotation = [First(limbs), Extended(limbs), Extended(limbs)];
    [&rotation[..], &rotation, &[First(limbs)], &[Extended(limbs); 8]].concat()
}

const PRIMITIVES: [Primitive; 29] = [
    ("two sums", |ring, limbs, t| few_sums(ring, limbs, t, 2), few_sums_operands),
    ("four sums", |ring, limbs, t| few_sums(ring, limbs, t, 4), few_sums_operands),
    ("combine pairs", |ring, limbs, t| combination(ring, limbs, t, [0, 3]), |n| vec![First(n); 3]),
    COMBINE_ONE_PRODUCT,
    (
        "combine products and pairs",
        |ring, limbs, t| combination(ring, limbs, t, [2, 2]),
        |n| [&[First(n); 6][..], &[Key]].concat(),
    ),
    ("mod raise", |ring, limbs, _| ring.mod_raise(limbs), |_| vec![First(1)]),
    (
        "mod down and rescale",
        |ring, limbs, _| ring.mod_down_and_rescale(limbs),
        |n| vec![Extended(n)],
    ),
    MULTIPLY,
    MULTIPLY_SCALED,
    ROTATE,
    ROTATE_COEFFICIENTS,
    ("forward", |ring, limbs, _| ring.transform(2, limbs, Form::Transformed), |n| vec![First(n)]),
    ("inverse", |ring, limbs, _| ring.transform(2, limbs, Form::Coefficients), |n| vec![First(n)]),
    ("expand", |ring, limbs, _| ring.expand(limbs, largest()), |_| vec![First(1)]),
    ("scale", |ring, limbs, t| ring.scale(limbs, limbs - 1, t.into()), |n| vec![First(n)]),
    ("add", |ring, limbs, t| ring.add(limbs, 2, [t.into(), -1]), |n| vec![First(n); 2]),
    ("add plain", |ring, limbs, _| ring.add(limbs, 1, [1, 1]), |n| vec![First(n); 2]),
    ("dot", |ring, limbs, _| ring.dot(limbs, 3), |n| vec![First(n); 6]),
    ("drop", |ring, limbs, t| ring.drop_prime(limbs, Form::Transformed, t), |n| vec![First(n)]),
    (
        "drop coefficients",
        |ring, limbs, _| ring.drop_prime(limbs, Form::Coefficients, 1),
        |n| vec![First(n)],
    ),
    (
        "multiply under a trimmed key",
        |ring, limbs, multiple| ring.multiply(KeySwitch { limbs, key_limbs: limbs, multiple }),
        |n| vec![First(n), First(n), Extended(n)],
    ),
    (
        "expand extended",
        |ring, limbs, _| ring.expand_extended(limbs, largest()),
        |_| vec![First(1)],
    ),
    ("add extended", |ring, limbs, _| ring.add_extended(limbs), |n| vec![Extended(n); 2]),
    ("mod up", |ring, limbs, _| ring.mod_up(limbs), |n| vec![First(n)]),
    (
        "mod down",
        |ring, limbs, t| ring.mod_down(limbs, Form::Transformed, t),
        |n| vec![Extended(n)],
    ),
    (
        "mod down to coefficients",
        |ring, limbs, _| ring.mod_down(limbs, Form::Coefficients, 1),
        |n| vec![Extended(n)],
    ),
    ("hoisted sums", hoisted_sums, hoisted_operands),
    ("sum of rotations", rotation_sum, rotation_sum_operands),
    (
        "giant step",
        |ring, limbs, t| ring.giant_step(ring.key_switch(limbs, t), galois(t), true),
        |n| vec![Extended(n), Key, Extended(n)],
    ),
];

/// Job 0 holds the residues that stress lazy reduction, and the others random ones.
fn operand(
    ring: &Ring,
    words: usize,
    primes: Primes,
    job: usize,
    rng: &mut ChaCha8Rng,
) -> Vec<u64> {
    let primes: Vec<_> = match primes {
        First(limbs) => (0..limbs).collect(),
        Extended(limbs) => (0..limbs).chain(ring.special()).collect(),
        Key => (0..ring.special().end).collect(),
    };
    let limb = |index: usize| {
        let prime = ring.modulus(primes[index % primes.len()]).value();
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
    for (name, kernel_plan, operand_primes) in primitives {
        let tenants = [(0, 65_537), (1, 786_433)].map(|(tenant, t)| {
            let ring = &rings[tenant];
            let kernel_plan = Arc::new(kernel_plan(ring, limbs, t).unwrap());
            let operands = |job| {
                let sizes = kernel_plan.buffer_words()[kernel_plan.outputs()..]
                    .iter()
                    .zip(operand_primes(limbs));
                sizes.map(|(&words, primes)| operand(ring, words, primes, job, &mut rng)).collect()
            };
            ((0..jobs[tenant]).map(operands).collect::<Vec<_>>(), kernel_plan)
        });
        let [found, expected] = devices.each_ref().map(|(device, rings)| {
            let batch = tenants.iter().zip(rings).map(|((operands, kernel_plan), ring)| Jobs {
                ring: ring.clone(),
                kernel_plan: kernel_plan.clone(),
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

/// The outputs of a batch that has only one tenant's jobs.
fn run_alone(
    device: &dyn Device,
    ring: &Arc<Ring>,
    kernel_plan: &Arc<KernelPlan>,
    operands: &[Vec<Vec<u64>>],
) -> Vec<Vec<u64>> {
    let ring = device.load_ring(ring.clone()).unwrap();
    run_batch(device, vec![Jobs { ring, kernel_plan: kernel_plan.clone(), operands }])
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
        compare(&*gpu, &rings, 63, &[MULTIPLY, MULTIPLY_SCALED], [1, 0]);
    }
}

/// Values grow most over the sixteen stages of the highest degree. A bit more, and they are shrunk.
fn the_widest_primes_that_need_no_shrinking(gpu: Arc<dyn Device>) {
    for bits in [49, 50, 58, 59] {
        let rings = [0, 1].map(|skip| make_ring(16, [&[bits; 10], &[bits], &[]], skip));
        compare(&*gpu, &rings, 10, &[MULTIPLY], [2, 0]);
    }
}

/// From ten digits to two, on both sides of the most that a fused conversion takes.
fn many_special_primes(gpu: Arc<dyn Device>) {
    for (log_degree, special) in [(14, 2), (14, 6), (14, 10), (14, 11), (16, 16), (14, 17)] {
        let sizes = [&[50; 19][..], &vec![50; special], &[]];
        let rings = [0, 1].map(|skip| make_ring(log_degree, sizes, skip));
        compare(&*gpu, &rings, 19, &[MULTIPLY, COMBINE_ONE_PRODUCT], [2, 0]);
    }
}

/// A fused conversion leaves out two bytes of each residue, unless some target has over 48 bits.
fn one_wide_prime_among_narrow_ones(gpu: Arc<dyn Device>) {
    for (data, special) in [([48, 48, 48], [48, 48]), ([49, 48, 48], [48, 48]), ([48; 3], [48, 49])]
    {
        let rings = [0, 1].map(|skip| make_ring(14, [&data, &special, &[]], skip));
        compare(&*gpu, &rings, 3, &[MULTIPLY], [2, 0]);
    }
}

/// Eight special primes, over a whole digit and a ragged one.
fn the_primes_of_a_bootstrap(gpu: Arc<dyn Device>) {
    let data = [48, 40, 40, 40, 50, 50, 41, 46, 46, 50, 40];
    let rings = [0, 12].map(|skip| make_ring(16, [&data, &[48; 8], &[50; 12]], skip));
    for limbs in [3, 11] {
        compare(&*gpu, &rings, limbs, &PRIMITIVES, [2, 0]);
    }
}

/// At the lowest levels a key switch has no digit to transform at the data primes.
fn one_digit_of_several_primes(gpu: Arc<dyn Device>) {
    let switching = [MULTIPLY, ROTATE, ROTATE_COEFFICIENTS];
    for (log_degree, bits, limbs) in [(12, 50, 2), (14, 50, 1), (14, 60, 3)] {
        let rings = [0, 1].map(|skip| make_ring(log_degree, [&[bits; 4], &[bits; 3], &[]], skip));
        compare(&*gpu, &rings, limbs, &switching, [2, 1]);
    }
}

/// A conversion's rough count of wraps is in doubt for these, and often too low.
fn digits_near_half_of_their_modulus(gpu: Arc<dyn Device>) {
    for limbs in [2, 6, 10] {
        rotate_a_digit_near_half(&*gpu, limbs);
    }
}

fn rotate_a_digit_near_half(gpu: &dyn Device, limbs: usize) {
    let ring = make_ring(14, [&vec![44; limbs], &vec![44; limbs], &[]], 0);
    let kernel_plan = ring.automorphism(ring.key_switch(limbs, 65_537), 3, Form::Transformed);
    let kernel_plan = Arc::new(kernel_plan.unwrap());
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let modulus: BigUint = ring.data().map(|prime| ring.modulus(prime).value()).product();
    let half: u64 = 1 << 39;
    let reach = half >> 20;
    let near_half = |_| (&modulus * rng.random_range(half - reach..half + reach)) >> 40;
    let coefficients: Vec<BigUint> = (0..ring.degree()).map(near_half).collect();
    let limb = |ntt: &Ntt| {
        let residue = |x: &BigUint| u64::try_from(x % ntt.modulus().value()).unwrap();
        let mut limb: Vec<_> = coefficients.iter().map(residue).collect();
        ntt.forward(&mut limb);
        limb
    };
    let poly: Vec<_> = ring.transforms()[ring.data()].iter().flat_map(limb).collect();
    let operands = [vec![poly.repeat(2), operand(&ring, ring.key_words(), Key, 1, &mut rng)]];

    let found = run_alone(gpu, &ring, &kernel_plan, &operands);
    let expected = run_alone(&*Backend::Cpu.open(), &ring, &kernel_plan, &operands);
    assert!(found == expected, "a digit of {limbs} limbs differs");
}

fn a_batch_larger_than_the_scratch(gpu: Arc<dyn Device>) {
    let rings = [0, 5].map(|skip| make_ring(13, [&[44; 3], &[44], &[]], skip));
    compare(&*gpu, &rings, 3, &[MULTIPLY], [97, 34]);
}

fn a_job_larger_than_the_scratch_when_memory_is_full(gpu: Arc<dyn Device>) {
    let (_, kernel_plan, operand_primes) = MULTIPLY_SCALED;
    let ring = make_ring(16, [&[50; 10], &[50], &[50; 12]], 0);
    let kernel_plan = Arc::new(kernel_plan(&ring, 10, 1).unwrap());
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let sizes = kernel_plan.buffer_words()[1..].iter().zip(operand_primes(10));
    let operands =
        [Vec::from_iter(sizes.map(|(&words, primes)| operand(&ring, words, primes, 1, &mut rng)))];

    let output = gpu.arena().allocate(kernel_plan.output_words()).unwrap();
    let uploaded = operands[0].iter().map(|words| gpu.upload(words).unwrap());
    let buffers = [output.clone()].into_iter().chain(uploaded).collect();
    let loaded = gpu.load_ring(ring.clone()).unwrap();
    let work = Work::Ring(RingWork::new(loaded, kernel_plan.clone(), buffers).unwrap());
    let mut stream = gpu.stream(Priority::Normal).unwrap();
    let scratch = gpu.reserve_scratch(kernel_plan.scratch_words()).unwrap();
    let _ballast = Vec::from_iter(from_fn(|| gpu.arena().allocate(1 << 20).ok()));
    assert!(scratch.is_some() && gpu.arena().allocate(kernel_plan.scratch_words()).is_err());
    stream.run(&[&work]).unwrap();

    let expected = run_alone(&*Backend::Cpu.open(), &ring, &kernel_plan, &operands);
    assert!([gpu.read(&output).unwrap()] == expected[..]);
}
