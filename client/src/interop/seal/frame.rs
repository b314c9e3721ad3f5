//! The header that starts every SEAL object, compression, and bounded reading.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::ZlibDecoder;
use hearth_schemes::units::size;
use hearth_schemes::{Refusal, Result, ensure, refusal};
use ruzstd::decoding::StreamingDecoder;

use super::kind::Kind;

/// The magic number, and then the header's own length.
pub(super) const MAGIC: [u8; 3] = [0x5e, 0xa1, HEADER_BYTES as u8];
pub(super) const HEADER_BYTES: usize = 16;
const MAJOR: u8 = 4;

/// The decoder reserves the window that a file asks for. SEAL asks for 2 MiB.
const MAX_WINDOW_BYTES: u64 = 32 << 20;

/// A release of SEAL 4. Most releases load only their own files, so a reply repeats it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Minor(pub u8);

pub(super) fn damaged(cause: impl std::fmt::Display) -> Refusal {
    refusal!(InvalidInput, "it is damaged: {cause}")
}

/// The bytes that are left of an object. No length in them is trusted with an allocation.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let short = || refusal!(InvalidInput, "it is cut short; save and copy it again, as binary");
        self.0.split_off(..count).ok_or_else(short)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn word(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn count(&mut self) -> Result<usize> {
        self.word().map(|word| word.try_into().unwrap_or(usize::MAX))
    }

    /// The next object's release, compression and body.
    fn object(&mut self) -> Result<(Minor, u8, &'a [u8])> {
        let [magic @ .., major, minor, compression, _, _] = self.array::<8>()?;
        if magic != MAGIC {
            return Err(damaged("a header is missing"));
        }
        ensure!(
            major == MAJOR,
            Unsupported,
            "it was saved by SEAL {major}.{minor}; load it and save it again with SEAL {MAJOR}"
        );
        let length = self.count()?.checked_sub(HEADER_BYTES);
        let length = length.ok_or_else(|| damaged("an object is shorter than its header"))?;
        Ok((Minor(minor), compression, self.take(length)?))
    }

    /// The body of an object within this one.
    pub fn nested(&mut self) -> Result<Self> {
        match self.object()? {
            (_, 0, body) => Ok(Self(body)),
            _ => Err(damaged("an inner object is compressed")),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.0.len() {
            0 => Ok(()),
            extra => Err(damaged(format_args!("an object is {} too long", size(extra)))),
        }
    }
}

/// Stops one byte past `limit`, however far the data would expand.
fn expand(decoder: impl Read, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut body).map_err(undecodable)?;
    Ok(body)
}

fn undecodable(error: impl std::fmt::Display) -> Refusal {
    damaged(format_args!("it does not decompress ({error})"))
}

/// A file's first object, with its header, and whatever follows it.
pub(super) fn split(file: &[u8]) -> Result<(&[u8], &[u8])> {
    let mut reader = Reader(file);
    reader.object()?;
    Ok(file.split_at(file.len() - reader.0.len()))
}

/// The body of a file that holds one object of the `wanted` kind, and at most `limit` bytes.
pub(super) fn open(file: &[u8], wanted: Kind, limit: usize) -> Result<(Minor, Cow<'_, [u8]>)> {
    let mut reader = Reader(file);
    let (minor, compression, stored) = reader.object()?;
    let body: Cow<_> = match compression {
        0 => stored.into(),
        1 => expand(ZlibDecoder::new(stored), limit)?.into(),
        2 => {
            let decoder = StreamingDecoder::new_with_max_window_size(stored, MAX_WINDOW_BYTES);
            expand(decoder.map_err(undecodable)?, limit)?.into()
        }
        _ => return Err(refusal!(Unsupported, "compression {compression} is not zlib or zstd")),
    };
    if let Some(found) = Kind::of(&body).filter(|&found| found != wanted) {
        return Err(found.in_place_of(wanted));
    }
    ensure!(
        body.len() <= limit,
        LimitExceeded,
        "it holds more than {}, too much for {wanted} of these parameters",
        size(limit)
    );
    ensure!(
        reader.0.is_empty(),
        InvalidInput,
        "another {} follows {wanted}; save each object to a file of its own",
        size(reader.0.len())
    );
    Ok((minor, body))
}

/// An uncompressed object, which every build of SEAL loads.
pub(super) fn write(Minor(minor): Minor, body: &[u8]) -> Vec<u8> {
    let length = (HEADER_BYTES + body.len()) as u64;
    [&MAGIC[..], &[MAJOR, minor, 0, 0, 0], &length.to_le_bytes(), body].concat()
}
