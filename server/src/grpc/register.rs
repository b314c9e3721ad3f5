//! Streamed uploads of public data. Device memory is reserved from the header.

use std::sync::Arc;

use hearth_kernels::big::{Exponents, Moduli, Residues};
use hearth_proto::v1::registration::Kind;
use hearth_proto::{required, v1};
use hearth_schemes::matvec::{Entries, MatrixShape};
use hearth_schemes::multiexp::{Bases, BasesShape};
use hearth_schemes::retrieval::TableShape;
use tonic::Streaming;

use super::inflow::Inflow;
use super::{Call, Handled, objects};
use crate::matrices::Matrix;
use crate::session::Object;

type Data = Inflow<v1::RegisterRequest>;

pub(super) async fn register(
    call: Call,
    mut messages: Streaming<v1::RegisterRequest>,
) -> Handled<v1::Object> {
    let session = call.session()?;
    let first = messages.message().await?.unwrap_or_default();
    let kind = required(first.header.and_then(|header| header.kind), "the first message's header")?;
    let data = Inflow::new(first.data, messages, |message| message.data);
    let object = match kind {
        Kind::Bases(shape) => bases(&call, shape.into(), data).await?,
        Kind::Table(shape) => table(&call, shape.into(), data).await?,
        Kind::Matrix(shape) => matrix(&call, shape.try_into()?, data).await?,
    };
    Ok(objects::store(&session, vec![object]).swap_remove(0))
}

async fn bases(call: &Call, shape: BasesShape, data: Data) -> Handled<Object> {
    let (compute, width) = (&call.state.compute, shape.check()?);
    let (modulus, count, size) = (shape.modulus.clone(), shape.count, shape.width);
    let allocated = compute.with_device(move |device| {
        Ok(Residues::allocate(device, &Moduli::new(device, width, vec![modulus])?, count)?)
    });
    let plain = allocated.await?;
    let store = |first, bytes: Vec<u8>| {
        let plain = plain.clone();
        compute.with_device(move |device| Ok(plain.write(device, first, bytes.chunks(size))?))
    };
    data.receive((count, size), store).await?;
    let max_bytes = compute.table_bytes();
    let bases = compute.calculate(call.caller, move |calculation| {
        Bases::new(calculation, shape, &plain, max_bytes)
    });
    Ok(Object::Bases(bases.await?.into()))
}

async fn table(call: &Call, shape: TableShape, data: Data) -> Handled<Object> {
    shape.check()?;
    let (compute, TableShape { records, record_bytes }) = (&call.state.compute, shape);
    let allocated =
        compute.with_device(move |device| Ok(Exponents::allocate(device, records, record_bytes)?));
    let resident = allocated.await?;
    let store = |offset, bytes: Vec<u8>| {
        let resident = resident.clone();
        compute.with_device(move |device| Ok(resident.write(device, offset, &bytes)?))
    };
    data.receive((records * record_bytes, 1), store).await?;
    Ok(Object::Table(shape, resident))
}

async fn matrix(call: &Call, shape: MatrixShape, data: Data) -> Handled<Object> {
    let (compute, MatrixShape { rows, columns, entries, .. }) =
        (&call.state.compute, shape.clone());
    let allowance = compute.matrices.clone();
    let matrix = Arc::new(
        compute.with_device(move |device| Matrix::allocate(device, &allowance, shape)).await?,
    );
    match entries {
        Entries::Seeded(seed) => {
            data.receive((0, 1), async |_, _| Ok(())).await?;
            compute
                .scheduler
                .run_in_order(call.caller, matrix.residues.expand(compute.device.info(), seed))
                .await?;
        }
        Entries::Sent(width) => {
            let store = |first, bytes: Vec<u8>| {
                let matrix = matrix.clone();
                compute.run(call.caller, move |device| {
                    Ok((matrix.residues.decompose(device, first, &bytes, width)?, ()))
                })
            };
            data.receive((rows, columns * width), store).await?;
        }
    }
    Ok(Object::Matrix(matrix))
}
