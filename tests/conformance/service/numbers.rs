//! Hashing and multi-exponentiation, against known answers and num-bigint.

use bytes::Bytes;
use chacha20::ChaCha8Rng;
use futures_util::{TryStreamExt, stream};
use hearth_client::{BigUint, HashParameters, MultiExp, Scheme};
use hearth_schemes::hash::Group;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use shake::Shake256;
use shake::digest::ExtendableOutput;

use super::{Rig, number, numbers};
use crate::backend::{Backend, Checks};
use crate::kernels::oracle::random_below;

pub const CHECKS: Checks<Backend> = crate::service_checks![
    hash_vectors,
    hashes_are_homomorphic_however_the_stream_is_cut,
    multiexp_vectors,
    multiexp_edge_cases,
    multiexp_of_mixed_sizes_in_little_memory,
    idle_vectors_make_way_for_a_job_whose_buffers_each_fit,
];

async fn hash_vectors(rig: Rig) {
    let vectors: Value = serde_json::from_str(include_str!("../../vectors/hash.json")).unwrap();
    for known in vectors["groups"].as_array().unwrap() {
        let seed = hex::FromHex::from_hex(known["seed"].as_str().unwrap()).unwrap();
        let [bits, words] = ["bits", "words"].map(|name| known[name].as_u64().unwrap() as u32);
        let parameters = HashParameters { seed, bits, words };
        let Group { p, q, generators } = Group::derive(&parameters, || true).unwrap();
        let derived = [p, q, generators[0].clone(), generators[words as usize - 1].clone()];
        assert_eq!(
            derived,
            ["p", "q", "first_generator", "last_generator"].map(|name| number(&known[name]))
        );

        for input in known["inputs"].as_array().unwrap() {
            let mut data = vec![0; input["length"].as_u64().unwrap() as usize];
            Shake256::digest_xof(b"hearth", &mut data);
            assert_eq!(rig.client.hash(parameters, data).await.unwrap(), numbers(&input["hashes"]));
        }
    }
}

async fn hashes_are_homomorphic_however_the_stream_is_cut(rig: Rig) {
    let parameters = HashParameters { seed: [7; 32], bits: 512, words: 3 };
    let p = Group::derive(&parameters, || true).unwrap().p;
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    // Bytes below 128 add without carries, so their words add too. 4500 blocks span two segments.
    let [a, b] =
        [(); 2].map(|()| (0..4500 * 96 - 5).map(|_| rng.random_range(0..128)).collect::<Vec<u8>>());
    let sum = Bytes::from_iter(a.iter().zip(&b).map(|(a, b)| a + b));
    let (a, b) = (
        rig.client.hash(parameters, a).await.unwrap(),
        rig.client.hash(parameters, b).await.unwrap(),
    );

    let products: Vec<_> = a.iter().zip(&b).map(|(a, b)| a * b % &p).collect();
    assert!(products.len() == 4500 && products[0] != products[1]);
    for size in [3, 50_021] {
        let chunks = stream::iter(hearth_proto::chunks(sum.clone(), size));
        let replies = rig.client.hash_stream(parameters, chunks).await.unwrap();
        assert!(replies.try_concat().await.unwrap() == products, "chunks of {size}");
    }
}

async fn multiexp_vectors(rig: Rig) {
    let vectors: Value = serde_json::from_str(include_str!("../../vectors/multiexp.json")).unwrap();
    let case = |known: &Value| {
        let case = MultiExp {
            modulus: number(&known["modulus"]),
            bases: numbers(&known["bases"]),
            exponents: numbers(&known["exponents"]),
        };
        (case, number(&known["expected"]))
    };
    let (cases, expected): (Vec<_>, Vec<_>) =
        vectors["cases"].as_array().unwrap().iter().map(case).unzip();
    assert_eq!(rig.client.multi_exp(&cases).await.unwrap(), expected);
}

async fn multiexp_edge_cases(rig: Rig) {
    let known: [(u32, &[u32], &[u32], u32); 7] = [
        (23, &[25], &[3], 8),
        (19, &[2000], &[800], 4),
        (23, &[5], &[1], 5),
        (23, &[], &[], 1),
        (3, &[0], &[0], 1),
        (3, &[0, 2], &[5, 1], 0),
        (15, &[3, 5], &[1, 1], 0),
    ];
    let big = |numbers: &[u32]| numbers.iter().map(|&number| number.into()).collect();
    let cases = known.map(|(modulus, bases, exponents, _)| MultiExp {
        modulus: modulus.into(),
        bases: big(bases),
        exponents: big(exponents),
    });
    assert_eq!(rig.client.multi_exp(&cases).await.unwrap(), known.map(|case| case.3.into()));
    assert_eq!(rig.client.multi_exp(&[]).await.unwrap(), []);
}

async fn multiexp_of_mixed_sizes_in_little_memory(rig: Rig) {
    let small = Rig::start(rig.backend, |config| config.memory = "64 MiB".parse().ok()).await;
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let mut case = |(bits, count, exponent_bits): (u32, usize, u32)| {
        let mut number = |bits: u32| random_below(&(BigUint::from(1u8) << bits), &mut rng);
        MultiExp {
            modulus: number(bits) | BigUint::from(3u8),
            bases: (0..count).map(|_| number(bits + 9)).collect(),
            exponents: (0..count).map(|_| number(exponent_bits)).collect(),
        }
    };
    let many = (0..1100).map(|index| (200 + 500 * (index % 3), 8 + index as usize % 2, 128));
    let cases: Vec<_> =
        many.chain([(24_576, 2, 40), (1024, 5000, 64), (64, 1, 65_536)]).map(&mut case).collect();
    let plain = |case: &MultiExp| {
        let powers = case
            .bases
            .iter()
            .zip(&case.exponents)
            .map(|(base, exponent)| base.modpow(exponent, &case.modulus));
        powers.fold(BigUint::from(1u8), |product, power| product * power % &case.modulus)
    };
    assert!(
        small.client.multi_exp(&cases).await.unwrap()
            == cases.iter().map(plain).collect::<Vec<_>>()
    );
}

async fn idle_vectors_make_way_for_a_job_whose_buffers_each_fit(rig: Rig) {
    const MEMORY: u64 = 96 << 20;
    // The job holds its bases twice, in 6.3 MiB each time.
    const FREE: u64 = 9 << 20;
    const BASES: usize = 20_000;
    let rig = Rig::start(rig.backend, |config| {
        config.memory = MEMORY.to_string().parse().ok();
        config.host_memory = config.memory;
    });
    let rig = rig.await;
    let session = rig.session(Scheme::Bgv, 8192).await;
    let mut idle = Vec::new();
    while MEMORY - rig.memory_used().await > FREE {
        idle.push(session.encrypt(&[1i64][..]).await.unwrap());
    }

    let modulus = (BigUint::from(1u8) << 2047u32) + 9u8;
    let expected = BigUint::from(3u8).modpow(&BASES.into(), &modulus);
    let case =
        MultiExp { modulus, bases: vec![3u8.into(); BASES], exponents: vec![1u8.into(); BASES] };
    assert_eq!(rig.client.multi_exp(&[case]).await.unwrap(), [expected]);
    assert_eq!(session.decrypt(&idle[0]).await.unwrap(), [1]);
}
