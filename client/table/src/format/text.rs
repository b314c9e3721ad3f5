//! From bytes to text.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::str::FromStr;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

use crate::{Error, Result};

/// A few letters do not tell the Latin encodings apart, so `chardetng` is told to expect Western
/// text. It takes its hint as a top-level domain.
const WESTERN_DOMAIN: &[u8] = b"uk";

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

/// A file's text.
pub(crate) struct Decoded<'a> {
    pub text: Cow<'a, str>,
    pub encoding: Charset,
    /// Whether some bytes are not of the encoding. Each has become U+FFFD.
    pub is_lossy: bool,
}

/// Decodes `bytes` as their byte-order mark says, or else as `given`, or else as `chardetng` guesses.
pub(crate) fn decode(bytes: &[u8], given: Option<Charset>) -> Decoded<'_> {
    let guess = || {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        Charset(detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Allow))
    };
    let (text, encoding, is_lossy) = given.unwrap_or_else(guess).0.decode(bytes);
    Decoded { text, encoding: Charset(encoding), is_lossy }
}
