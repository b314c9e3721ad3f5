//! Hostile files. Agreement with SEAL itself is tested from Python, where SEAL can be installed.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use hearth_kernels::ring::Form;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use prost::Message;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::frame::{self, HEADER_BYTES, Minor};
use super::parameters::level_id;
use super::polynomials::Polynomials;
use super::{Context, tenseal};
use crate::{Parameters, Reason, Scheme};

const DEGREE: usize = 4096;
const MINOR: Minor = Minor(1);

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn object(parts: &[&[u8]]) -> Vec<u8> {
    frame::write(MINOR, &parts.concat())
}

fn parameters() -> Vec<u8> {
    let given = Parameters::seal_default(Scheme::Bgv, DEGREE).unwrap();
    let moduli = [given.primes, given.special_primes, given.plain_moduli].concat();
    let moduli: Vec<_> = moduli.iter().flat_map(|&modulus| object(&[&words(&[modulus])])).collect();
    object(&[&[3], &words(&[DEGREE as u64, 3]), &moduli])
}

fn context() -> Context {
    Context::read(&parameters()).unwrap()
}

fn ciphertext(limbs: usize) -> Vec<u8> {
    let (form, words) = (Form::Transformed, (0..2 * limbs * DEGREE).map(|i| i as u64).collect());
    Polynomials { limbs, form, scale: 1.0, correction: 1, was_seeded: false, words }
        .write(&context().ring, MINOR)
}

fn seeded_ciphertext() -> Vec<u8> {
    let array = object(&[&words(&[DEGREE as u64]), &[0; 8 * DEGREE]]);
    object(&[&ciphertext(1)[HEADER_BYTES..][..73], &array, &object(&[&[1; 65]])])
}

fn vector(ciphertexts: Vec<Vec<u8>>) -> Vec<u8> {
    tenseal::Vector { lengths: vec![3; ciphertexts.len()], ciphertexts, scale: 0.0 }.encode_to_vec()
}

/// One key, at entry `place` of `entries`.
fn keys(entries: usize, place: usize) -> Vec<u8> {
    let (before, after) = (vec![0; 8 * place], vec![0; 8 * (entries - place - 1)]);
    let (id, digit) = (level_id(&context().ring, 3), ciphertext(3));
    object(&[&id, &words(&[entries as u64]), &before, &words(&[2]), &digit, &digit, &after])
}

fn compressed(file: &[u8], compression: u8) -> Vec<u8> {
    let body = &file[HEADER_BYTES.min(file.len())..];
    let mut file = object(&[&match compression {
        0 => return file.to_vec(),
        1 => {
            let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(body).and_then(|()| encoder.finish()).unwrap()
        }
        _ => compress_to_vec(body, CompressionLevel::Fastest),
    }]);
    file[5] = compression;
    file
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

/// Sound files, each with the reader that takes it.
fn samples() -> [(Vec<u8>, usize); 6] {
    let (relin, galois) = (keys(1, 0), keys(DEGREE, 1));
    let (seeded, wrapped) = (seeded_ciphertext(), vector(vec![ciphertext(1)]));
    [(parameters(), 0), (relin, 1), (galois, 2), (ciphertext(2), 3), (seeded, 3), (wrapped, 3)]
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
    let (id, count) = (level_id(&context().ring, 3), 3 * DEGREE as u64);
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
    let many = vector(vec![compressed(&seeded_ciphertext(), 1); 1000]);
    assert_eq!(context().read_ciphertext(&many).unwrap_err().reason(), Some(Reason::LimitExceeded));
}

#[test]
fn rotations_take_the_fewest_keys() {
    let mut context = context();
    // The Galois elements 3 and 81 rotate by 1 and by 4.
    for element in [3, 81] {
        context.add_galois_keys(&keys(DEGREE, element / 2)).unwrap();
    }
    let route =
        |steps| context.keys.route(DEGREE / 2, steps).map(|hops| (hops.len(), hops.iter().sum()));
    assert_eq!([0, 4, 11, -2047].map(route), [(0, 0u32), (1, 4), (5, 11), (1, 1)].map(Some));
    assert_eq!(route(-1), None);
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
