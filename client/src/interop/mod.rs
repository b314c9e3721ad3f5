//! Other libraries' keys and ciphertexts. Their owners encrypt and decrypt, and Hearth computes.

pub mod phe;
pub mod seal;
