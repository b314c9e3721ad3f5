//! Streamed uploads of ciphertexts and keys. Device memory is reserved from the header, before any
//! data is accepted, and the host holds about one ciphertext or one megabyte at a time.

use std::sync::Arc;

use hearth_kernels::big::{Moduli, Residues};
use hearth_kernels::matrix::{LoadedBasis, Rows};
use hearth_kernels::ring::RingWork;
use hearth_kernels::{Buffer, Work};
use hearth_proto::v1::upload_request::Header;
use hearth_proto::{Ledgered, required, v1};
use hearth_schemes::rlwe::{self, WireFormat};
use hearth_schemes::{Refusal, lwe, paillier};
use num_bigint::BigUint;
use tonic::Streaming;

use super::inflow::Inflow;
use super::{Call, Handled, objects};
use crate::session::{LweVector, Object, PaillierVector, RingVector, Scheme, Tables};

type Data = Inflow<v1::UploadRequest>;

pub(super) async fn vector(
    call: Call,
    mut messages: Streaming<v1::UploadRequest>,
) -> Handled<v1::Object> {
    let session = call.session()?;
    let first = messages.message().await?.unwrap_or_default();
    let header = required(first.header, "the first message's header")?;
    let (ledger, warn) = (required(header.ledger.as_ref(), "the ledger")?, session.terms.warn);
    let data = Inflow::new(first.data, messages, |message| message.data);
    session.check_fingerprint(&header.key_fingerprint)?;
    let object = match &session.scheme {
        Scheme::None => return Err(Scheme::missing().into()),
        Scheme::Ring(tables) => {
            let context = &tables.context;
            let entry =
                context.admit(context.decode_ledger(ledger)?, header.encryption().into(), warn)?;
            Object::Ring(ring_vector(&call, context, entry, &header, data).await?)
        }
        Scheme::Lwe(context, basis) => {
            let entry =
                context.admit(context.decode_ledger(ledger)?, header.encryption().into(), warn)?;
            let ciphertexts =
                lwe_rows(&call, (context, basis.clone()), entry.length, &header, data).await?;
            Object::Lwe(LweVector { entry, ciphertexts })
        }
        Scheme::Paillier(context, moduli) => {
            let entry = context.admit(context.decode_ledger(ledger)?, warn)?;
            Object::Paillier(paillier_vector(&call, context, moduli.clone(), entry, data).await?)
        }
    };
    Ok(objects::store(&session, vec![object]).swap_remove(0))
}

async fn ring_vector(
    call: &Call,
    context: &rlwe::Context,
    entry: rlwe::Entry,
    header: &Header,
    data: Data,
) -> Handled<RingVector> {
    let format = context.ciphertext_format(entry.limbs, header.seeded)?;
    let sizes = vec![format.words(); context.ciphertext_count(&entry)];
    let compute = &call.state.compute;
    let ciphertexts =
        compute.with_device(move |device| Ok(device.arena().allocate_all(&sizes)?)).await?;
    let places = ciphertexts.iter().map(|buffer| (buffer.clone(), 0)).collect();
    receive(call, format, places, data).await?;
    Ok(RingVector { entry, ciphertexts })
}

async fn paillier_vector(
    call: &Call,
    context: &Arc<paillier::Context>,
    moduli: Moduli,
    entry: paillier::Entry,
    data: Data,
) -> Handled<PaillierVector> {
    let (count, size) =
        (context.ciphertext_count(entry.length, &entry.bounds), context.level.ciphertext_bytes());
    let compute = &call.state.compute;
    let plain =
        compute.with_device(move |device| Ok(Residues::allocate(device, &moduli, count)?)).await?;
    let store = |first, bytes: Vec<u8>| {
        let (context, plain) = (context.clone(), plain.clone());
        compute.with_device(move |device| {
            let values: Vec<_> = bytes.chunks(size).map(BigUint::from_bytes_be).collect();
            context.level.check_ciphertexts(&values, first)?;
            Ok(plain.write(device, first, bytes.chunks(size))?)
        })
    };
    data.receive((count, size), store).await?;
    let entered = compute.calculate(call.caller, move |calculation| Ok(calculation.enter(&plain)?));
    Ok(PaillierVector { entry, ciphertexts: entered.await? })
}

async fn lwe_rows(
    call: &Call,
    (context, basis): (&Arc<lwe::Context>, LoadedBasis),
    length: usize,
    header: &Header,
    data: Data,
) -> Handled<Rows> {
    let (compute, columns, seeded) = (&call.state.compute, context.columns(), header.seeded);
    let rows = compute
        .with_device(move |device| Ok(Rows::allocate(device.arena(), &basis, length, columns)?))
        .await?;
    let store = |first, bytes: Vec<u8>| {
        let (context, rows) = (context.clone(), rows.clone());
        compute.run(call.caller, move |device| {
            Ok((context.load(device, &rows, (!seeded).then_some(first), &bytes)?, ()))
        })
    };
    let items = if seeded {
        (1, context.seeded_bytes(length))
    } else {
        (length, context.ciphertext_bytes())
    };
    data.receive(items, store).await.map(|()| rows)
}

pub(super) async fn key(
    call: Call,
    mut messages: Streaming<v1::UploadKeyRequest>,
) -> Handled<v1::UploadKeyResponse> {
    let session = call.session()?;
    let first = messages.message().await?.unwrap_or_default();
    let header = required(first.header, "the first message's header")?;
    session.check_fingerprint(&header.key_fingerprint)?;
    let key = required(header.key, "the key's name")?.try_into()?;
    let tables = session.tables()?;
    tables.context.galois_element(key)?;
    session.check_key_is_new(key)?;
    let (format, digits) = tables.context.key_format(header.seeded)?;

    let digit_words = format.words();
    let mut buffer = call
        .state
        .compute
        .with_device(move |device| Ok(device.arena().allocate(digits * digit_words)?))
        .await?;
    let places = (0..digits).map(|digit| (buffer.clone(), 8 * digit * digit_words)).collect();
    receive(&call, format, places, Inflow::new(first.data, messages, |message| message.data))
        .await?;
    if tables.context.scheme() == rlwe::Scheme::Yashe {
        buffer = transform_yashe_key(&call, tables, buffer).await?;
    }
    session.add_key(key, buffer)?;
    Ok(v1::UploadKeyResponse {})
}

async fn transform_yashe_key(call: &Call, tables: &Tables, key: Buffer) -> Result<Buffer, Refusal> {
    let (compute, recipe) = (&call.state.compute, tables.context.mersenne_ring()?.prepare_key());
    let transformed = compute.device.arena().allocate(recipe.output_words())?;
    let work = RingWork::new(tables.ring.clone(), recipe.into(), vec![transformed.clone(), key])?;
    compute.scheduler.run(call.caller, vec![Work::Ring(work)]).await?;
    Ok(transformed)
}

/// Unpacks one ciphertext into each place, given as a buffer and a byte offset.
async fn receive<Message>(
    call: &Call,
    format: WireFormat,
    places: Arc<[(Buffer, usize)]>,
    data: Inflow<Message>,
) -> Handled<()> {
    let (size, format) = (format.bytes(), Arc::new(format));
    let store = |first, bytes: Vec<u8>| {
        let (format, places) = (format.clone(), places.clone());
        call.state.compute.with_device(move |device| {
            bytes.chunks(size).zip(&places[first..]).try_for_each(|(packed, (buffer, offset))| {
                Ok(device.write(buffer, *offset, bytemuck::cast_slice(&format.unpack(packed)?))?)
            })
        })
    };
    data.receive((places.len(), size), store).await
}
