//! Taking in what is to be kept: it is checked, charged, stored, and only then named.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hearth_kernels::matrix::Rows;
use hearth_proto::stored::{ObjectKind, Record};
use hearth_proto::v1::registration::Kind;
use hearth_proto::{Ledgered, required, v1};
use hearth_schemes::matvec::MatrixShape;
use hearth_schemes::multiexp::BasesShape;
use hearth_schemes::retrieval::TableShape;
use hearth_schemes::rlwe::Scheme;
use hearth_schemes::rlwe::ckks::Domain;
use hearth_schemes::{Reason, Result};
use prost::Message;
use sha2::{Digest, Sha256};

use super::eviction::Search;
use super::import::import;
use super::object::recorded_ledger;
use super::{Evictor, UploadReader, export, parcel};
use crate::engine::Compute;
use crate::engine::scheduler::Caller;
use crate::jobs::evaluate::seal;
use crate::objects::{Object, Output, StoredObject};
use crate::session::{Name, Session, SessionScheme};
use crate::store::Fingerprinter;
use crate::tenants::overloaded;

impl Session {
    /// Runs the ledger on an upload's claims. Returns what it admits, and the memory that will take.
    fn admit_vector(&self, header: &v1::upload_request::Header) -> Result<(v1::Ledger, usize)> {
        let claimed = required(header.ledger.as_ref(), "the ledger")?;
        let encryption = header.encryption().into();
        let warn = self.warns() || !claimed.sealed.is_empty();
        let (ledger, bytes) = match &self.scheme {
            SessionScheme::None => return Err(SessionScheme::missing()),
            SessionScheme::Ring(tables) => {
                let context = &tables.context;
                let mut entry = context.admit(context.decode_ledger(claimed)?, encryption, warn)?;
                if context.scheme() == Scheme::Ckks && claimed.sealed.is_empty() {
                    entry.domain = entry.domain.or(entry.range.map(Domain::Complex));
                }
                let formats = context.vector_formats(&entry, header.seeded)?;
                (
                    context.encode_ledger(&entry),
                    formats.iter().map(|format| 8 * format.words()).sum(),
                )
            }
            SessionScheme::Paillier(context, _) => {
                let entry = context.admit(context.decode_ledger(claimed)?, warn)?;
                let count = context.ciphertext_count(entry.length, &entry.bounds);
                (context.encode_ledger(&entry), count * context.level.width.bytes())
            }
            SessionScheme::Lwe(context, _) => {
                let entry = context.admit(context.decode_ledger(claimed)?, encryption, warn)?;
                (
                    context.encode_ledger(&entry),
                    entry.length * Rows::row_bytes(&context.basis, context.columns()),
                )
            }
        };
        Ok((seal(ledger, &claimed.sealed)?, bytes))
    }

    /// Checks a form, and leaves it as it will be kept. Returns the memory that it will take.
    fn admit(&self, compute: &Compute, form: &mut ObjectKind) -> Result<usize> {
        Ok(match form {
            ObjectKind::Vector(header) => {
                self.check_fingerprint(&header.key_fingerprint)?;
                let (ledger, bytes) = self.admit_vector(header)?;
                *header = v1::upload_request::Header {
                    ledger: Some(ledger),
                    seeded: header.seeded,
                    ..Default::default()
                };
                bytes
            }
            ObjectKind::Key(header) => {
                let context = &self.scheme.tables()?.context;
                self.check_fingerprint(&std::mem::take(&mut header.key_fingerprint))?;
                let key = required(header.key, "the key's name")?.try_into()?;
                let (format, digits) = context.key_layout(key, header.seeded)?;
                8 * format.words() * digits
            }
            ObjectKind::Registration(registration) => {
                let (kind, bytes) =
                    match required(registration.kind.take(), "the first message's header")? {
                        Kind::Bases(shape) => {
                            let shape = BasesShape::from(shape);
                            ((&shape).into(), shape.bytes(compute.main.memory.table_bytes())?)
                        }
                        Kind::Table(shape) => {
                            let shape = TableShape::from(shape);
                            shape
                                .check()
                                .map(|()| ((&shape).into(), shape.records * shape.record_bytes))?
                        }
                        Kind::Matrix(shape) => {
                            let shape = MatrixShape::try_from(shape)?;
                            shape.check().map(|_| (Kind::Matrix((&shape).into()), shape.bytes()))?
                        }
                        Kind::Parcel(shape) => (Kind::Parcel(shape), parcel::length(shape)?),
                    };
                registration.kind = Some(kind);
                bytes
            }
            ObjectKind::Credential(_)
            | ObjectKind::Bundle(_)
            | ObjectKind::Item(_)
            | ObjectKind::ItemGrant(_) => 0,
        })
    }
}

/// What tells one upload from another under the same name.
fn origin(form: &ObjectKind, data: &Fingerprinter) -> Bytes {
    let described = Record { form: Some(form.clone()), ..Record::default() }.encode_to_vec();
    Bytes::copy_from_slice(
        &Sha256::new_with_prefix(described).chain_update(data.checksum()).finalize(),
    )
}

/// Something that a caller sends for a session to keep.
pub(crate) struct Upload {
    pub name: Name,
    /// Who sends it, as its record will say.
    pub creator: Bytes,
    pub form: ObjectKind,
    pub data: UploadReader,
}

impl Upload {
    /// Takes the upload. One that repeats an earlier one is only compared with it.
    pub async fn accept(
        self,
        evictor: &Evictor,
        session: &Session,
        caller: Caller,
    ) -> Result<Arc<StoredObject>> {
        let Self { name, creator, mut form, mut data } = self;
        let compute = &*evictor.compute;
        let bytes = session.admit(compute, &mut form)? as u64;
        data.fingerprinter = Some(Fingerprinter::default());
        let replaces_key = matches!(name, Name::Key(_)) && session.is_damaged(name).await?;
        if !replaces_key && let Some(known) = session.lookup(name).await? {
            // Keys are random, so a second one is never the same, and is not worth reading.
            let length =
                if matches!(name, Name::Key(_)) { 0 } else { known.record.origin_bytes as usize };
            let origin = match data.receive((length, 1), |_, _| std::future::ready(Ok(()))).await {
                Err(refusal) if refusal.reason == Reason::InvalidInput => Bytes::new(),
                outcome => {
                    outcome.map(|()| origin(&form, &data.fingerprinter.unwrap_or_default()))?
                }
            };
            return Session::check_origin(name, &known, &origin).map(|()| known);
        }

        let mut record = Record { creator, bytes, ..Record::default() };
        let quota = session.acquire(&record)?;
        let transfer = session.account.begin_transfer(bytes as usize).await?;
        data.writer = session.scope.as_ref().map(|scope| scope.writer());
        let object = import_evicting(evictor, session, caller, &form, &mut data).await?;
        drop(transfer);
        let seen = data.fingerprinter.unwrap_or_default();
        if let Some(writer) = data.writer {
            record.data = Some(writer.finish(&seen).await?);
        }
        record.origin = origin(&form, &seen);
        record.origin_bytes = seen.length;
        record.form = Some(form);
        if replaces_key {
            session.remove(&[], name).await?;
        }
        session.publish(name, record, Some(object), quota).await
    }
}

/// Takes in a vector that is to be treated as a program's result, and so is not stored.
pub(crate) async fn accept_volatile(
    evictor: &Evictor,
    session: &Session,
    caller: Caller,
    header: v1::upload_request::Header,
    mut data: UploadReader,
) -> Result<Output> {
    let mut form = ObjectKind::Vector(header);
    let bytes = session.admit(&evictor.compute, &mut form)?;
    let admitted = Record { bytes: bytes as u64, form: Some(form.clone()), ..Record::default() };
    let _quota = session.acquire(&admitted)?;
    let _transfer = session.account.begin_transfer(bytes).await?;
    let object = import_evicting(evictor, session, caller, &form, &mut data).await?;
    Ok(Output { object, ledger: recorded_ledger(&admitted)?.clone().into() })
}

/// Builds an object on the device, and evicts others if it needs their room.
async fn import_evicting(
    evictor: &Evictor,
    session: &Session,
    caller: Caller,
    form: &ObjectKind,
    data: &mut UploadReader,
) -> Result<Object> {
    let mut search = Search::new(caller.tenant);
    loop {
        let shortage = match import(&evictor.compute, session, caller, form, data).await {
            Err(refusal) if refusal.shortfall > 0 => refusal,
            outcome => return outcome,
        };
        // Only the client can send the data again, and it should then find room for all of it.
        let has_begun = data.received > 0;
        search.needs_more_than_is_free |= has_begun;
        evictor.evict(shortage, &mut search).await?;
        if has_begun {
            let cause = "the device ran short of memory during the upload";
            return Err(overloaded(cause, Duration::ZERO));
        }
    }
}

/// Keeps a program's result under `name`. `origin` tells that program from others.
pub(crate) async fn keep(
    compute: &Compute,
    session: &Session,
    name: Name,
    creator: Bytes,
    origin: Bytes,
    output: Output,
) -> Result<Arc<StoredObject>> {
    let mut record = Record { origin, ..output.record(creator) };
    let quota = session.acquire(&record)?;
    let object = Arc::new(output.object);
    if let Some(scope) = &session.scope {
        record.data = Some(scope.write(export(compute, &session.scheme, object.clone())?).await?);
    }
    session.publish(name, record, Arc::into_inner(object), quota).await
}
