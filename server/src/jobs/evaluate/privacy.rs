//! What a program's caller keeps from the server, and what the server keeps from the key's holder.

use bytes::Bytes;
use hearth_proto::stored::ObjectKind;
use hearth_proto::v1;
use hearth_schemes::compile::{Disclosure, Options, private_range};
use hearth_schemes::{Result, ensure};

use crate::objects::StoredObject;

const MAX_SEALED_BYTES: usize = 128;

/// Who may learn what of a program's outputs.
#[derive(Default)]
pub(crate) struct Privacy {
    pub disclosure: Disclosure,
    /// Each output's sealed range, if the program reads a vector whose range is private.
    pub sealed: Vec<Bytes>,
}

impl Privacy {
    /// The privacy of a request from `creator`, which is empty for the session's owner. Only a
    /// credential, which `is_guest`, has its operands hidden.
    pub fn of_request(creator: &[u8], is_guest: bool, request: &v1::EvaluateRequest) -> Self {
        let disclosure = match !is_guest || request.public_operands {
            true => Disclosure::Everything,
            false => Disclosure::ValuesWithoutOperands,
        };
        // Only the owner is believed to have checked a program over private ranges.
        let sealed = if creator.is_empty() { request.sealed.clone() } else { Vec::new() };
        Self { disclosure, sealed }
    }

    /// The privacy of a copy of `vector` that leaves the server.
    pub fn of_download(vector: &StoredObject) -> Self {
        Self { disclosure: Disclosure::Values, sealed: sealed_range(vector).into_iter().collect() }
    }

    /// Refuses a program over private ranges, unless the key's holder has checked it.
    pub(super) fn check<'a>(
        &self,
        mut inputs: impl Iterator<Item = &'a StoredObject>,
        outputs: usize,
    ) -> Result<()> {
        if !inputs.any(|input| sealed_range(input).is_some()) {
            ensure!(
                self.sealed.is_empty(),
                InvalidInput,
                "no input is sealed, so no output can be"
            );
            return Ok(());
        }
        let is_checked = self.sealed.len() == outputs && !self.sealed.iter().any(Bytes::is_empty);
        if is_checked { Ok(()) } else { Err(private_range()) }
    }

    pub(super) fn conceals(&self) -> bool {
        self.disclosure == Disclosure::ValuesWithoutOperands
    }

    /// How the ledger treats the program, in a session that `warns` or not.
    pub(super) fn options(&self, warns: bool) -> Options<'static> {
        let warn = warns || !self.sealed.is_empty();
        Options { warn, disclosure: self.disclosure, ..Options::default() }
    }

    /// The ledger that the output at `index` is known by.
    pub(super) fn mark(&self, index: usize, ledger: v1::Ledger) -> Result<v1::Ledger> {
        let ledger = v1::Ledger { concealed: self.conceals(), ..ledger };
        seal(ledger, self.sealed.get(index).map_or(&[], |sealed| sealed))
    }
}

fn sealed_range(stored: &StoredObject) -> Option<Bytes> {
    let Some(ObjectKind::Vector(header)) = &stored.record.form else { return None };
    header.ledger.as_ref().map(|ledger| ledger.sealed.clone()).filter(|sealed| !sealed.is_empty())
}

/// Gives a ledger its sealed range, if it has one. Its warning would then be about a stand-in.
pub(crate) fn seal(ledger: v1::Ledger, sealed: &[u8]) -> Result<v1::Ledger> {
    ensure!(
        sealed.len() <= MAX_SEALED_BYTES,
        LimitExceeded,
        "a sealed range has at most {MAX_SEALED_BYTES} bytes"
    );
    if sealed.is_empty() {
        return Ok(ledger);
    }
    // A slice of the request would keep all of it in memory.
    Ok(v1::Ledger { sealed: Bytes::copy_from_slice(sealed), warning: String::new(), ..ledger })
}
