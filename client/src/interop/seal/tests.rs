//! Hostile files, and the Rust interface. Agreement with SEAL itself is tested from Python, where
//! SEAL can be installed.

use hearth_server::{Config, MetricsAddress, Server};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::samples::*;
use super::{Context, Session};
use crate::{Client, Reason, SessionOptions};

fn context() -> Context {
    Context::read(&parameters()).unwrap()
}

/// What each of the four readers makes of a file.
fn read_as_each(file: &[u8]) -> [crate::Result<()>; 4] {
    [
        Context::read(file).map(drop),
        context().add_relin_keys(file),
        context().add_galois_keys(file),
        context().read_ciphertext(file).and_then(|read| read.to_bytes()).map(drop),
    ]
}

#[test]
fn each_file_is_taken_by_its_own_reader_only() {
    for (file, reader) in samples() {
        let taken = read_as_each(&file).map(|outcome| outcome.is_ok());
        assert_eq!(taken, std::array::from_fn(|index| index == reader));
    }
}

#[test]
fn a_secret_key_is_named_by_every_reader() {
    let id = level_id(3);
    let count = 3 * DEGREE as u64;
    let array = object(&[&words(&[count]), &[0; 24 * DEGREE]]);
    let secret = object(&[&id, &words(&[count, 1f64.to_bits()]), &array]);
    for outcome in (0..3).flat_map(|compression| read_as_each(&compressed(&secret, compression))) {
        assert!(outcome.unwrap_err().to_string().contains("holds a secret key"));
    }
}

#[test]
fn decompression_stops_at_what_the_object_could_hold() {
    for compression in [1, 2] {
        let bomb = compressed(&object(&[&vec![0; 8 << 20]]), compression);
        for outcome in read_as_each(&bomb) {
            assert_eq!(outcome.unwrap_err().reason(), Some(Reason::LimitExceeded));
        }
    }
    let many = vector(&vec![compressed(&seeded_ciphertext(1), 1); 1000]);
    assert_eq!(context().read_ciphertext(&many).unwrap_err().reason(), Some(Reason::LimitExceeded));
}

#[test]
fn rotations_take_the_fewest_keys() {
    let mut context = context();
    // The Galois elements 3 and 81 rotate by 1 and by 4.
    for element in [3, 81] {
        context.add_galois_keys(&keys(DEGREE, element / 2)).unwrap();
    }
    let route = |steps| {
        context.keys.names().route(DEGREE / 2, steps).map(|hops| (hops.len(), hops.iter().sum()))
    };
    assert_eq!([0, 4, 11, -2047].map(route), [(0, 0u32), (1, 4), (5, 11), (1, 1)].map(Some));
    assert_eq!(route(-1), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn range_and_noise_are_declared_once_and_then_carried() {
    let listen = ([127, 0, 0, 1], 0).into();
    let config = Config { listen, metrics_listen: MetricsAddress(None), ..Config::default() };
    let server = Server::start(&config).await.unwrap();
    let client = Client::connect(&server.address().to_string()).await.unwrap();
    let session = Session::create(&client, context(), SessionOptions::default()).await.unwrap();
    let unknown = context().read_ciphertext(&samples()[3].0).unwrap();
    let message = session.evaluate("x", &[("x", &unknown)]).await.unwrap_err().to_string();
    assert!(message.contains("with_range") && message.contains("with_noise_budget"), "{message}");

    let chain = async |mut x: super::Ciphertext| {
        for steps in 0.. {
            let result = match session.evaluate("10*x", &[("x", &x)]).await {
                Ok(result) => result,
                Err(error) => return (steps, error.reason()),
            };
            let saved = context().read_ciphertext(&result.to_bytes().unwrap()).unwrap();
            x = if x.range().is_some() { saved } else { saved.wrapping().unwrap() };
        }
        unreachable!()
    };
    // 3·10^4 is within the plain modulus 65537, and 3·10^5 is not.
    let ranged = unknown.clone().with_range(3.0).unwrap().fresh();
    assert_eq!(chain(ranged).await, (4, Some(Reason::RangeExceeded)));
    // A measured budget of 30 bits counts as 17 at this degree, and each step takes 3.3.
    let wrapping = unknown.wrapping().unwrap().with_noise_budget(30).unwrap();
    assert_eq!(chain(wrapping).await, (5, Some(Reason::NoiseExhausted)));
}

/// Where to write, and what. Most of the fields are near a file's start or end.
fn edits() -> impl Strategy<Value = Vec<(isize, Vec<u8>)>> {
    let extreme = prop::sample::select(vec![0, 1, 15, 16, 17, 1 << 31, 1 << 61, 1 << 63, u64::MAX]);
    let bytes = prop_oneof![
        any::<u8>().prop_map(|byte| vec![byte]),
        extreme.prop_map(|word| words(&[word]))
    ];
    prop::collection::vec((-90..180isize, bytes), 1..4)
}

fn edited(mut file: Vec<u8>, edits: &[(isize, Vec<u8>)]) -> Vec<u8> {
    for (offset, bytes) in edits {
        let start = offset.rem_euclid(file.len() as isize) as usize;
        file[start..].iter_mut().zip(bytes).for_each(|(old, &new)| *old = new);
    }
    file
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(0xa15e),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_gives_a_value_or_a_refusal_of_the_input(
        sample in any::<Index>(),
        edits in edits(),
        compression in 0..3u8,
        edits_come_last in any::<bool>(),
    ) {
        let (file, _) = sample.get(&samples()).clone();
        let file = match edits_come_last {
            true => edited(compressed(&file, compression), &edits),
            false => compressed(&edited(file, &edits), compression),
        };
        for error in read_as_each(&file).into_iter().filter_map(Result::err) {
            let blames_input = [Reason::InvalidInput, Reason::LimitExceeded, Reason::Unsupported];
            prop_assert!(blames_input.map(Some).contains(&error.reason()), "{error}");
        }
    }

    #[test]
    fn no_part_of_a_file_passes_for_the_whole(sample in any::<Index>(), cut in any::<Index>()) {
        let (file, _) = sample.get(&samples()).clone();
        let part = &file[..cut.index(file.len())];
        let reframed = object(&[part.get(HEADER_BYTES..).unwrap_or_default()]);
        for outcome in [part, &reframed].into_iter().flat_map(read_as_each) {
            prop_assert!(outcome.is_err());
        }
    }
}
