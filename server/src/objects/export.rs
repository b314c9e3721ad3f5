//! An encrypted vector or a key as bytes. Each piece is read only when it is asked for, and needs no device
//! memory.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use hearth_kernels::Device;
use hearth_proto::v1;
use hearth_schemes::Result;

use crate::engine::Compute;
use crate::objects::Object;
use crate::session::SessionScheme;
use crate::tasks::blocking;

/// A piece has about this many bytes, or else one ciphertext.
const PIECE_BYTES: usize = 1 << 20;

type Read = dyn Fn(&dyn Device, Range<usize>) -> Result<Bytes> + Send + Sync;

pub(crate) fn export(
    compute: &Compute,
    scheme: &SessionScheme,
    object: Arc<Object>,
) -> Result<BoxStream<'static, Result<Bytes>>> {
    let (count, size, read): (usize, usize, Arc<Read>) = match scheme {
        SessionScheme::None => return Err(SessionScheme::missing()),
        SessionScheme::Ring(tables) if let Object::Key(name, key) = &*object => {
            let (format, digits) = tables.context.key_layout(*name, false)?;
            let size = format.bytes();
            let key = key.clone();
            let read = move |device: &dyn Device, run: Range<usize>| {
                let mut bytes = Vec::with_capacity(run.len() * size);
                for first in run.map(|digit| digit * format.words()) {
                    format
                        .pack(&device.read_part(&key, first..first + format.words())?, &mut bytes);
                }
                Ok(bytes.into())
            };
            (digits, size, Arc::new(read))
        }
        SessionScheme::Ring(tables) => {
            let vector = object.ring()?;
            let formats = tables.context.vector_formats(&vector.entry, false)?;
            let count = formats.len();
            let size = formats[0].bytes();
            let read = move |device: &dyn Device, run: Range<usize>| {
                let mut bytes = Vec::with_capacity(run.len() * size);
                for index in run {
                    let words = device.read(&object.ring()?.ciphertexts[index])?;
                    formats[index].pack(&words, &mut bytes);
                }
                Ok(bytes.into())
            };
            (count, size, Arc::new(read))
        }
        SessionScheme::Paillier(context, _) => {
            let count = object.paillier()?.ciphertexts.count();
            let size = context.level.ciphertext_bytes();
            let read = move |device: &dyn Device, run| {
                Ok(v1::Integers::encode(&object.paillier()?.ciphertexts.read(device, run)?, size)
                    .data)
            };
            (count, size, Arc::new(read))
        }
        SessionScheme::Lwe(context, _) => {
            let count = object.lwe()?.entry.length;
            let read = move |device: &dyn Device, run| {
                Ok(object
                    .lwe()?
                    .ciphertexts
                    .read(device, run)?
                    .iter()
                    .flat_map(|word| word.to_le_bytes())
                    .collect())
            };
            (count, context.ciphertext_bytes(), Arc::new(read))
        }
    };
    let device = compute.main.device.clone();
    let run = (PIECE_BYTES / size).max(1);
    let piece = move |first: usize| {
        let device = device.clone();
        let read = read.clone();
        blocking(move || read(&*device, first..count.min(first + run)))
    };
    Ok(stream::iter((0..count).step_by(run)).then(piece).boxed())
}
