//! The protobuf messages that TenSEAL wraps SEAL's objects in.

use bytes::Bytes;
use hearth_schemes::{Result, ensure, refusal};
use prost::Message;

use super::frame::MAGIC;

#[derive(Message)]
pub(super) struct Context {
    #[prost(bytes = "vec", tag = "1")]
    pub parameters: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    pub public: Option<Public>,
    #[prost(bytes = "vec", tag = "3")]
    secret: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Public {
    #[prost(bytes = "vec", tag = "4")]
    pub relin_keys: Vec<u8>,
    #[prost(bytes = "vec", tag = "5")]
    pub galois_keys: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Vector {
    /// The values in each ciphertext. They repeat to fill its slots.
    #[prost(uint32, repeated, tag = "1")]
    pub lengths: Vec<u32>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub ciphertexts: Vec<Vec<u8>>,
    /// CKKS: the scale that TenSEAL encodes at, and assumes after it rescales.
    #[prost(double, tag = "3")]
    pub scale: f64,
}

/// What a tensor has in common with a vector, whose lengths are in place of the shape.
#[derive(Message)]
struct Tensor {
    #[prost(uint32, repeated, tag = "1")]
    shape: Vec<u32>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    ciphertexts: Vec<Bytes>,
    /// Only a batched CKKS tensor has this field. A BFV tensor has its own in place of the scale.
    #[prost(uint32, tag = "4")]
    batch_size: u32,
}

impl Tensor {
    /// A tensor has a ciphertext for each element. With one element and no batch it is a vector too.
    fn is_in(file: &[u8], is_vector: bool) -> bool {
        let Ok(Self { shape, ciphertexts, batch_size }) = Self::decode(file) else { return false };
        let elements =
            shape.iter().fold(1usize, |count, &size| count.saturating_mul(size as usize));
        let is_both = is_vector && shape == [1] && batch_size == 0;
        let holds_seal = ciphertexts.first().is_some_and(|first| first.starts_with(&MAGIC));
        holds_seal && elements == ciphertexts.len() && !is_both
    }
}

pub(super) enum File {
    Seal,
    Context(Context),
    Vector(Vector),
}

impl File {
    pub fn recognise(file: &[u8]) -> Result<Self> {
        ensure!(!file.is_empty(), InvalidInput, "it is empty");
        if file.starts_with(&MAGIC) {
            return Ok(Self::Seal);
        }
        let context = Context::decode(file).ok();
        if let Some(context) = context.filter(|context| context.parameters.starts_with(&MAGIC)) {
            ensure!(
                context.secret.is_empty(),
                InvalidInput,
                "it is a TenSEAL context with its secret key, which must stay with you and was not \
                 sent; serialize it with save_secret_key=False"
            );
            return Ok(Self::Context(context));
        }
        let is_seal = |vector: &Vector| {
            vector.ciphertexts.first().is_some_and(|first| first.starts_with(&MAGIC))
        };
        let vector = Vector::decode(file).ok().filter(is_seal);
        ensure!(
            !Tensor::is_in(file, vector.is_some()),
            Unsupported,
            "it is a TenSEAL tensor, and Hearth computes on vectors; flatten its values, and \
             encrypt them with ckks_vector or bfv_vector"
        );
        vector.map(Self::Vector).ok_or_else(|| {
            refusal!(
                InvalidInput,
                "it is not a whole binary file as SEAL saves it, nor a TenSEAL context or vector"
            )
        })
    }
}
