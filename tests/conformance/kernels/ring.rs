//! Each ring primitive against its definition over big integers.

use std::ops::Range;
use std::sync::Arc;

use chacha20::ChaCha8Rng;
use hearth_kernels::Device;
use hearth_kernels::ring::mersenne::{self, MersenneRing};
use hearth_kernels::ring::{Form, KernelPlan, KeySwitch, LOG_DEGREES, Modulus, Ring, ntt_primes};
use num_bigint::BigInt;
use num_integer::Integer;
use rand::{RngExt, SeedableRng};

use super::oracle::{Poly, centre, tensor};
use super::{Jobs, run_batch};
use crate::backend::Checks;

pub const CHECKS: Checks<Arc<dyn Device>> = crate::checks![
    transforms_evaluate_at_powers_of_the_smallest_root,
    weighted_sums_and_plain_products,
    dropping_a_prime,
    products_with_a_key_switch,
    scaled_products,
    automorphisms,
    arithmetic_modulo_a_mersenne_prime,
];

pub const DEGREE: usize = 4096;
pub const T: u64 = 65_537;
pub const FORMS: [Form; 2] = [Form::Coefficients, Form::Transformed];

/// Distinct primes of the given sizes: data, special and auxiliary. `skip` picks other ones.
pub fn make_ring(log_degree: u32, bits: [&[u32]; 3], skip: usize) -> Arc<Ring> {
    let mut taken = Vec::new();
    let [data, special, auxiliary] = bits.map(|sizes| {
        let pick = |&size| {
            let prime =
                ntt_primes(size, log_degree).skip(skip).find(|prime| !taken.contains(prime));
            taken.extend(prime);
            prime.unwrap()
        };
        sizes.iter().map(pick).collect::<Vec<_>>()
    });
    Arc::new(Ring::new(log_degree, &data, &special, &auxiliary).unwrap())
}

fn run(
    device: &dyn Device,
    ring: &Arc<Ring>,
    kernel_plan: KernelPlan,
    operands: Vec<Vec<u64>>,
) -> Vec<u64> {
    let ring = device.load_ring(ring.clone()).unwrap();
    run_batch(device, vec![Jobs { ring, kernel_plan: kernel_plan.into(), operands: &[operands] }])
        .concat()
}

/// A ring at one level, with a random switching key.
pub struct Level {
    device: Arc<dyn Device>,
    pub ring: Arc<Ring>,
    pub limbs: usize,
    /// The data limbs that the key is trimmed to.
    pub key_limbs: usize,
    key: Vec<Poly>,
    rng: ChaCha8Rng,
}

/// Narrow primes at the top level; the widest for FP64, with a ragged digit and a trimmed key; mixed
/// integer ones.
pub fn levels(device: Arc<dyn Device>) -> impl Iterator<Item = Level> {
    let shapes: [([&[u32]; 3], usize); 3] = [
        ([&[36, 36], &[37], &[47; 3]], 2),
        ([&[50, 49, 50, 49], &[50, 50], &[50; 5]], 3),
        ([&[60, 30, 60], &[60], &[60; 3]], 2),
    ];
    shapes.into_iter().map(move |(bits, limbs)| {
        let ring = make_ring(DEGREE.ilog2(), bits, 0);
        let rng = ChaCha8Rng::seed_from_u64(limbs as u64);
        let key_limbs = bits[0].len().min(3);
        let mut level =
            Level { device: device.clone(), ring, limbs, key_limbs, key: Vec::new(), rng };
        let (count, primes) = (2 * level.ring.digits(key_limbs).len(), level.ring.special().end);
        level.key = level.random(count, primes);
        level
    })
}

impl Level {
    pub fn product(&self, primes: Range<usize>) -> BigInt {
        primes.map(|index| self.ring.modulus(index).value()).product()
    }

    pub fn random(&mut self, count: usize, limbs: usize) -> Vec<Poly> {
        let modulus = self.product(0..limbs);
        (0..count).map(|_| Poly::random(DEGREE, &modulus, &mut self.rng)).collect()
    }

    pub fn pair(&mut self) -> Vec<Poly> {
        self.random(2, self.limbs)
    }

    pub fn switch(&self, multiple: u64) -> KeySwitch {
        KeySwitch { limbs: self.limbs, key_limbs: self.key_limbs, multiple }
    }

    fn words_modulo(&self, polys: &[Poly], primes: &[usize], form: Form) -> Vec<u64> {
        let mut words = Vec::new();
        for poly in polys {
            for ntt in primes.iter().map(|&prime| &self.ring.transforms()[prime]) {
                let mut limb = poly.residues(ntt.modulus().value());
                if form == Form::Transformed {
                    ntt.forward(&mut limb);
                }
                words.extend(limb);
            }
        }
        words
    }

    pub fn words_at(&self, polys: &[Poly], limbs: usize, form: Form) -> Vec<u64> {
        self.words_modulo(polys, &Vec::from_iter(0..limbs), form)
    }

    /// The transforms modulo the first `limbs` primes and the special ones.
    pub fn extended_words(&self, polys: &[Poly], limbs: usize) -> Vec<u64> {
        let primes: Vec<_> = (0..limbs).chain(self.ring.special()).collect();
        self.words_modulo(polys, &primes, Form::Transformed)
    }

    pub fn words(&self, polys: &[Poly], form: Form) -> Vec<u64> {
        self.words_at(polys, self.limbs, form)
    }

    pub fn key_words(&self) -> Vec<u64> {
        self.extended_words(&self.key, self.key_limbs)
    }

    pub fn digits(&self, poly: &Poly) -> Vec<Poly> {
        self.ring.digits(self.limbs).map(|digit| poly.centre(&self.product(digit))).collect()
    }

    /// The sums of the key's products with the digits of `poly`, over the integers.
    pub fn key_product(&self, poly: &Poly) -> [Poly; 2] {
        let digits = self.digits(poly);
        [0, 1].map(|index| {
            let terms = digits.iter().zip(self.key.chunks(2));
            terms.map(|(digit, key)| digit.multiply(&key[index])).reduce(|a, b| a.add(&b)).unwrap()
        })
    }

    fn switch_key(&self, polys: &[Poly], multiple: u64) -> Vec<Poly> {
        let (switched, addends) = polys.split_last().unwrap();
        let component = |(index, sum): (usize, &Poly)| {
            let quotient = sum.divide(&self.product(self.ring.special()), multiple);
            addends.get(index).map_or(quotient.clone(), |addend| addend.add(&quotient))
        };
        self.key_product(switched).iter().enumerate().map(component).collect()
    }

    #[track_caller]
    pub fn expect(
        &self,
        kernel_plan: hearth_kernels::Result<KernelPlan>,
        operands: Vec<Vec<u64>>,
        expected: Vec<u64>,
    ) {
        let output = run(&*self.device, &self.ring, kernel_plan.unwrap(), operands);
        assert!(output == expected, "wrong modulo {:?}", self.ring.modulus(0));
    }
}

fn transforms_evaluate_at_powers_of_the_smallest_root(device: Arc<dyn Device>) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for (log_degree, bits) in LOG_DEGREES.flat_map(|log| [36, 48, 50, 60].map(|bits| (log, bits))) {
        let ring = make_ring(log_degree, [&[bits], &[], &[]], 0);
        let (degree, prime) = (ring.degree() as u64, ring.modulus(0).value());
        let times = |a: u64, b: u64| (u128::from(a) * u128::from(b) % u128::from(prime)) as u64;
        let power = |base: u64, exponent: u64| -> u64 {
            BigInt::from(base).modpow(&exponent.into(), &prime.into()).try_into().unwrap()
        };
        let mut candidates = (2..).map(|base| power(base, (prime - 1) / (2 * degree)));
        let any_root = candidates.find(|&root| power(root, degree) == prime - 1).unwrap();
        let all_powers = std::iter::successors(Some(any_root), |&x| Some(times(x, any_root)));
        let root = all_powers.step_by(2).take(degree as usize).min().unwrap();

        let input: Vec<u64> = (0..degree).map(|_| rng.random_range(0..prime)).collect();
        let transform =
            |form, words| run(&*device, &ring, ring.transform(1, 1, form).unwrap(), vec![words]);
        let output = transform(Form::Transformed, input.clone());
        for index in
            [0, 1, degree - 1].into_iter().chain((0..20).map(|_| rng.random_range(0..degree)))
        {
            let point = power(root, 2 * (index.reverse_bits() >> (64 - log_degree)) + 1);
            let value = input.iter().rfold(0, |sum, &c| (times(sum, point) + c) % prime);
            assert_eq!(output[index as usize], value, "position {index} of {degree}, {bits} bits");
        }
        assert!(transform(Form::Coefficients, output) == input, "degree {degree}, {bits} bits");
    }
}

fn weighted_sums_and_plain_products(device: Arc<dyn Device>) {
    let form = Form::Transformed;
    for mut level in levels(device) {
        let (a, b, ring, limbs) = (level.pair(), level.pair(), level.ring.clone(), level.limbs);
        let weights = [-3, 1 << 100];
        let [wa, wb] = [(&a, weights[0]), (&b, weights[1])]
            .map(|(pair, weight)| [0, 1].map(|i| pair[i].map(|x| x * weight)));
        let words = |polys: &[Poly]| level.words(polys, form);

        let sum = words(&[wa[0].add(&wb[0]), wa[1].add(&wb[1])]);
        level.expect(ring.add(limbs, 2, weights), vec![words(&a), words(&b)], sum);
        let sum = words(&[wa[0].add(&wb[0]), wa[1].clone()]);
        level.expect(ring.add(limbs, 1, weights), vec![words(&a), words(&b[..1])], sum);
        level.expect(
            ring.scale(limbs, 1, weights[0]),
            vec![words(&a)],
            level.words_at(&wa, 1, form),
        );

        let dot = [0, 1].map(|i| a[i].multiply(&b[0]).add(&b[i].multiply(&a[1])));
        let operands = vec![words(&a), words(&b[..1]), words(&b), words(&a[1..])];
        level.expect(ring.dot(limbs, 2), operands, words(&dot));

        for source in [T, Modulus::LARGEST] {
            let small = a[0].centre(&source.into());
            let kernel_plan = ring.expand(limbs, Modulus::new(source).unwrap());
            level.expect(kernel_plan, vec![small.residues(source)], words(&[small]));
        }
    }
}

fn dropping_a_prime(device: Arc<dyn Device>) {
    for mut level in levels(device) {
        let (pair, limbs) = (level.pair(), level.limbs);
        for (form, multiple) in FORMS.into_iter().flat_map(|form| [(form, 1), (form, T)]) {
            let divided =
                [0, 1].map(|i| pair[i].divide(&level.product(limbs - 1..limbs), multiple));
            let kernel_plan = level.ring.drop_prime(limbs, form, multiple);
            level.expect(
                kernel_plan,
                vec![level.words(&pair, form)],
                level.words_at(&divided, limbs - 1, form),
            );
        }
    }
}

fn products_with_a_key_switch(device: Arc<dyn Device>) {
    let form = Form::Transformed;
    for mut level in levels(device) {
        let (a, b) = (level.pair(), level.pair());
        let expected = level.words(&level.switch_key(&tensor(&a, &b), T), form);
        let operands = vec![level.words(&a, form), level.words(&b, form), level.key_words()];
        level.expect(level.ring.multiply(level.switch(T)), operands, expected);
    }
}

fn scaled_products(device: Arc<dyn Device>) {
    let form = Form::Coefficients;
    for mut level in levels(device) {
        let (a, b) = (level.pair(), level.pair());
        let scaled = tensor(&a, &b).map(|poly| poly.scale(T, &level.product(0..level.limbs)));
        let expected = level.words(&level.switch_key(&scaled, 1), form);
        let operands = vec![level.words(&a, form), level.words(&b, form), level.key_words()];
        level.expect(level.ring.multiply_scaled(level.switch(1), T), operands, expected);
    }
}

fn automorphisms(device: Arc<dyn Device>) {
    for (mut level, galois) in levels(device).zip([3, 2 * DEGREE - 1, 2187]) {
        let pair = level.pair();
        let switched = level.switch_key(&[0, 1].map(|i| pair[i].substitute(galois)), T);
        for form in FORMS {
            let kernel_plan = level.ring.automorphism(level.switch(T), galois as u64, form);
            let operands = vec![level.words(&pair, form), level.key_words()];
            level.expect(kernel_plan, operands, level.words(&switched, form));
        }
    }
}

fn arithmetic_modulo_a_mersenne_prime(device: Arc<dyn Device>) {
    let (q, ring) = (BigInt::from(mersenne::Q), MersenneRing::new(DEGREE.ilog2()).unwrap());
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let key: Vec<_> = (0..mersenne::DIGITS).map(|_| Poly::random(DEGREE, &q, &mut rng)).collect();
    let residues = |poly: &Poly| -> Vec<u128> {
        poly.0.iter().map(|x| x.mod_floor(&q).try_into().unwrap()).collect()
    };
    let words = |poly: &Poly| mersenne::to_limbs(&residues(poly));
    let run = |kernel_plan, operands| run(&*device, ring.ring(), kernel_plan, operands);
    let prepared = run(ring.prepare_key(), vec![key.iter().flat_map(words).collect()]);

    let largest = Poly(vec![&q / 2u8; DEGREE]);
    let random = [0, 1].map(|_| Poly::random(DEGREE, &q, &mut rng));
    for [a, b] in [random, [largest.clone(), largest.map(|x| -x)]] {
        assert!(run(ring.add(false), vec![words(&a), words(&b)]) == words(&a.add(&b)));
        assert!(run(ring.add(true), vec![words(&a), words(&b)]) == words(&a.add(&b.map(|x| -x))));
        assert!(*ring.product(&residues(&a), &residues(&b)) == residues(&a.multiply(&b)));

        let mut rest = a.multiply(&b).scale(1024, &q).centre(&q);
        let products = key.iter().map(|key| {
            let digit = rest.map(|x| centre(x, &(BigInt::from(1) << 32)));
            rest = rest.add(&digit.map(|x| -x)).map(|x| x >> 32);
            digit.multiply(key)
        });
        let expected = words(&products.reduce(|a, b| a.add(&b)).unwrap());
        assert!(run(ring.multiply(1024), vec![words(&a), words(&b), prepared.clone()]) == expected);
    }
}
