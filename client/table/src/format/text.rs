//! From bytes to text.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::str::FromStr;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, WINDOWS_1252};

use crate::{Error, Fix, Result};

/// The detector is slow, so it sees only this much, around the first byte that is not ASCII.
const SAMPLE_BYTES: usize = 1 << 18;

/// `chardetng` takes its hint as a top-level domain.
const WESTERN_DOMAIN: &[u8] = b"uk";

/// `€`, a no-break space, `£` and `¥` in Windows-1252.
const WINDOWS_SIGNS: [u8; 4] = [0x80, 0xa0, 0xa3, 0xa5];

/// A character encoding. It is written as a label of the Web's, such as `windows-1251`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(pub(crate) &'static Encoding);

impl FromStr for Charset {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or_else(|| {
            Error::invalid(format!(
                "{label:?} is not an encoding such as utf-8, utf-16le, windows-1252 or shift_jis"
            ))
        })
    }
}

impl Display for Charset {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.0.name())
    }
}

/// The text of `bytes`, and its encoding. That is the byte-order mark's, or else the one `given`,
/// or else the one that `chardetng` finds. Bytes that it does not allow become U+FFFD.
///
/// A few letters do not tell the Latin encodings apart, so the detector is told to expect
/// Western text, unless the `wanted` names are not Western.
pub fn decode<'a>(
    bytes: &'a [u8],
    given: Option<Charset>,
    wanted: &[&str],
) -> (Cow<'a, str>, Charset) {
    let has_other_letters = wanted.iter().any(|name| WINDOWS_1252.encode(name).2);
    let domain = (!has_other_letters).then_some(WESTERN_DOMAIN);
    let detect = || {
        let start = Encoding::ascii_valid_up_to(bytes).saturating_sub(SAMPLE_BYTES / 2);
        let end = bytes.len().min(start + SAMPLE_BYTES);
        let sample = without_signs(&bytes[start..end]);
        let utf8 =
            if sample == bytes[start..end] { Utf8Detection::Allow } else { Utf8Detection::Deny };
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&sample, end == bytes.len());
        Charset(detector.guess(domain, utf8))
    };
    let (text, encoding, _) = given.unwrap_or_else(detect).0.decode(bytes);
    (text, Charset(encoding))
}

/// Blanks the currency signs and no-break spaces that stand apart from any word. A column repeats
/// them so often that the detector would take them for the letters of another script.
fn without_signs(bytes: &[u8]) -> Vec<u8> {
    let mut sample = bytes.to_vec();
    let is_in_word = |byte: &u8| !byte.is_ascii() || byte.is_ascii_alphabetic();
    for run in sample.chunk_by_mut(|left, right| is_in_word(left) == is_in_word(right)) {
        if run.iter().all(|byte| WINDOWS_SIGNS.contains(byte)) {
            run.fill(b' ');
        }
    }
    sample
}

/// Decodes a table's bytes as [`decode`] does, and refuses what is not text.
pub(crate) fn decode_table<'a>(
    bytes: &'a [u8],
    given: Option<Charset>,
    wanted: &[&str],
) -> Result<(Cow<'a, str>, Charset)> {
    let (text, encoding) = decode(bytes, given, wanted);
    if text.trim_start().split(['\n', '\r']).next().is_some_and(|line| line.contains('\0')) {
        let cause = "it is not text, a workbook, Parquet or gzip, unless it is UTF-16 with no byte-order mark";
        return Err(Error::invalid(cause).with([Fix::Encoding(if bytes[0] == 0 {
            "utf-16be"
        } else {
            "utf-16le"
        })]));
    }
    Ok((text, encoding))
}
