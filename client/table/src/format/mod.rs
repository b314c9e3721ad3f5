//! From a file's bytes to a grid of cells. The bytes show the format, and the file's name is not used.

mod archive;
pub(crate) mod delimited;
mod guard;
pub(crate) mod parquet;
mod text;
pub(crate) mod workbook;

use std::io::Read;

use flate2::bufread::MultiGzDecoder;

pub use self::text::Charset;
pub(crate) use self::text::{Decoded, decode};
use crate::limits::{damaged_archive, out_of_memory};
use crate::{Error, Options, Result};

const GZIP: &[u8] = b"\x1f\x8b";
const ZIP: &[u8] = b"PK\x03\x04";
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";
const PARQUET: &[u8] = b"PAR1";

/// Archives that are not read: each one's name, and the place and the bytes of its signature.
const OTHER_ARCHIVES: [(&str, usize, &[u8]); 6] = [
    ("bzip2", 4, b"1AY&SY"),
    ("xz", 0, b"\xfd7zXZ\0"),
    ("Zstandard", 0, b"\x28\xb5\x2f\xfd"),
    ("7z", 0, b"7z\xbc\xaf\x27\x1c"),
    ("tar", 257, b"ustar\0"),
    ("tar", 257, b"ustar  \0"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Workbook,
    Parquet,
}

impl Format {
    fn of(bytes: &[u8]) -> Self {
        if bytes.starts_with(ZIP) || bytes.starts_with(COMPOUND_FILE) {
            Self::Workbook
        } else if bytes.starts_with(PARQUET) && bytes.contains(&0) {
            Self::Parquet
        } else {
            Self::Text
        }
    }
}

/// Undoes gzip, and returns the file's format and content.
pub(crate) fn open(bytes: Vec<u8>, options: &Options) -> Result<(Format, Vec<u8>)> {
    let limits = &options.limits;
    let bytes = if bytes.starts_with(GZIP) { gunzip(&bytes, options)? } else { bytes };
    let format = Format::of(&bytes);
    limits.check_bytes(bytes.len() as u64)?;
    if format == Format::Text {
        check_not_archive(&bytes)?;
        limits.measure_text(&bytes[..], options.delimiter)?;
    }
    if format != Format::Workbook && options.sheet.is_some() {
        return Err(Error::invalid("it is not a workbook, so it has no sheet to choose"));
    }
    Ok((format, bytes))
}

fn check_not_archive(bytes: &[u8]) -> Result<()> {
    for (name, place, signature) in OTHER_ARCHIVES {
        if bytes.get(place..).is_some_and(|rest| rest.starts_with(signature)) {
            return Err(Error::invalid(format!("it is packed with {name}; unpack it first")));
        }
    }
    Ok(())
}

/// Expands the archive twice, so that one past a limit is refused before it takes any memory.
fn gunzip(archive: &[u8], options: &Options) -> Result<Vec<u8>> {
    let length = options.limits.measure_text(MultiGzDecoder::new(archive), options.delimiter)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize).map_err(out_of_memory)?;
    MultiGzDecoder::new(archive).read_to_end(&mut bytes).map_err(damaged_archive)?;
    Ok(bytes)
}
