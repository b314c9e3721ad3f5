//! Well-formed SEAL files, laid out by hand. The tests and the fuzzer start from them.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::encoding::{bytes, uint32};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

pub const DEGREE: usize = 4096;
pub const HEADER_BYTES: usize = 16;

const BGV: u8 = 3;
const PRIMES: [u64; 3] = [0xffffee001, 0xffffc4001, 0x1ffffe0001];
const PLAIN_MODULUS: u64 = 65537;

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// As release 4.1 frames it.
pub fn object(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let length = words(&[(HEADER_BYTES + body.len()) as u64]);
    [&[0x5e, 0xa1, HEADER_BYTES as u8, 4, 1, 0, 0, 0][..], &length, &body].concat()
}

pub fn parameters() -> Vec<u8> {
    let moduli = PRIMES.into_iter().chain([PLAIN_MODULUS]);
    let moduli: Vec<_> = moduli.flat_map(|modulus| object(&[&words(&[modulus])])).collect();
    object(&[&[BGV], &words(&[DEGREE as u64, PRIMES.len() as u64]), &moduli])
}

pub fn level_id(limbs: usize) -> Vec<u8> {
    let fields = [&[BGV.into(), DEGREE as u64], &PRIMES[..limbs], &[PLAIN_MODULUS]].concat();
    blake2b_simd::Params::new().hash_length(32).hash(&words(&fields)).as_bytes().into()
}

/// A ciphertext's fields, up to its seed.
fn polynomials(limbs: usize, residues: &[u64]) -> Vec<u8> {
    let array = object(&[&words(&[residues.len() as u64]), &words(residues)]);
    let shape = words(&[2, DEGREE as u64, limbs as u64, 1f64.to_bits(), 1]);
    [level_id(limbs), vec![1], shape, array].concat()
}

fn ciphertext(limbs: usize) -> Vec<u8> {
    object(&[&polynomials(limbs, &Vec::from_iter(0..(2 * limbs * DEGREE) as u64))])
}

/// It is all zeros, so it compresses as no real one does.
pub fn seeded_ciphertext(limbs: usize) -> Vec<u8> {
    object(&[&polynomials(limbs, &vec![0; limbs * DEGREE]), &object(&[&[1; 65]])])
}

/// TenSEAL's wrapper.
pub fn vector(ciphertexts: &[Vec<u8>]) -> Vec<u8> {
    let mut file = Vec::new();
    uint32::encode_packed(1, &vec![3; ciphertexts.len()], &mut file);
    bytes::encode_repeated(2, ciphertexts, &mut file);
    file
}

/// One key, at entry `place` of `entries`.
pub fn keys(entries: usize, place: usize) -> Vec<u8> {
    let before = vec![0; 8 * place];
    let after = vec![0; 8 * (entries - place - 1)];
    let digits = [words(&[2]), ciphertext(3), seeded_ciphertext(3)].concat();
    object(&[&level_id(3), &words(&[entries as u64]), &before, &digits, &after])
}

/// SEAL numbers them 0 for none, 1 for zlib and 2 for zstd.
pub fn compressed(file: &[u8], compression: u8) -> Vec<u8> {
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

/// Each with its reader: 0 for parameters, 1 and 2 for relinearization and Galois keys, and 3 for
/// ciphertexts.
pub fn samples() -> [(Vec<u8>, usize); 6] {
    let relin = keys(1, 0);
    let galois = keys(DEGREE, 1);
    let seeded = seeded_ciphertext(1);
    let wrapped = vector(&[ciphertext(1)]);
    [(parameters(), 0), (relin, 1), (galois, 2), (ciphertext(2), 3), (seeded, 3), (wrapped, 3)]
}
