//! Protobuf encoding that is safe to offer to strangers.
//!
//! An empty step takes two bytes on the wire and hundreds in memory, so a message's fields are
//! counted before it is decoded. Requests repeat messages only at their top level.

use std::marker::PhantomData;

use bytes::{Buf, BufMut, Bytes};
use hearth_schemes::{Result, ensure, refusal};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, encode_key, encode_varint, skip_field};
use tonic::Status;
use tonic::codec::{DecodeBuf, Decoder, EncodeBuf, Encoder};

use crate::{to_status, v1};

/// More than any valid request has.
const MAX_FIELDS: usize = 1 << 15;

/// Writes `Out` and reads `In`.
pub(crate) struct Codec<Out, In>(PhantomData<fn(Out) -> In>);

impl<Out, In> Default for Codec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> tonic::codec::Codec
    for Codec<Out, In>
{
    type Encode = Out;
    type Decode = In;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out: Message, In> Encoder for Codec<Out, In> {
    type Item = Out;
    type Error = Status;

    fn encode(
        &mut self,
        message: Out,
        buffer: &mut EncodeBuf<'_>,
    ) -> std::result::Result<(), Status> {
        buffer.reserve(message.encoded_len());
        message.encode_raw(buffer);
        Ok(())
    }
}

impl<Out, In: Message + Default> Decoder for Codec<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> std::result::Result<Option<In>, Status> {
        decode(buffer.copy_to_bytes(buffer.remaining())).map(Some).map_err(to_status)
    }
}

fn decode<T: Message + Default>(bytes: Bytes) -> Result<T> {
    let malformed = |error| refusal!(InvalidInput, "the message is malformed: {error}");
    let mut rest = &bytes[..];
    let mut fields = 0;
    while !rest.is_empty() {
        let (tag, wire_type) = decode_key(&mut rest).map_err(malformed)?;
        skip_field(wire_type, tag, &mut rest, DecodeContext::default()).map_err(malformed)?;
        fields += 1;
        ensure!(
            fields <= MAX_FIELDS,
            LimitExceeded,
            "the message has more than {MAX_FIELDS} steps, cases or handles"
        );
    }
    T::decode(bytes).map_err(malformed)
}

/// The request with its gRPC prefix, in two pieces. The second is its data, which is not copied.
pub fn frame_hash_request(mut request: v1::HashRequest) -> [Bytes; 2] {
    const DATA_TAG: u32 = 2;
    const UNCOMPRESSED: u8 = 0;
    let mut head = vec![UNCOMPRESSED];
    head.put_u32(request.encoded_len() as u32);
    let data = std::mem::take(&mut request.data);
    request.encode_raw(&mut head);
    if !data.is_empty() {
        encode_key(DATA_TAG, WireType::LengthDelimited, &mut head);
        encode_varint(data.len() as u64, &mut head);
    }
    [head.into(), data]
}

#[test]
fn a_hash_request_is_framed_as_prost_would_encode_it() {
    let given = v1::HashParameters { seed: vec![7; 32].into(), bits: 2048, words: 512 };
    for parameters in [None, Some(given)] {
        for length in [0, 1, 127, 128, 1 << 14, 4 << 20] {
            let data = Bytes::from(vec![9; length]);
            let request = v1::HashRequest { parameters: parameters.clone(), data: data.clone() };
            let message = request.encode_to_vec();
            let pieces = frame_hash_request(request);
            let prefix = (message.len() as u32).to_be_bytes();
            assert!(pieces.concat() == [&[0], &prefix[..], &message].concat(), "{length}");
            assert_eq!(pieces[1].as_ptr(), data.as_ptr());
        }
    }
}
