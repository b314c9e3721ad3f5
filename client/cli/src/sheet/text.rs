//! From a file's bytes to its text.

use anyhow::ensure;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

fn encoding(bytes: &[u8]) -> &'static Encoding {
    match (Encoding::for_bom(bytes), bytes) {
        (Some((marked, _)), _) => marked,
        (_, [1..=255, 0, ..]) => UTF_16LE,
        (_, [0, 1..=255, ..]) => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    }
}

/// Every line of it ends in LF alone.
pub fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    let is_workbook = bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0");
    ensure!(!is_workbook, "it is a workbook or an archive; save the sheet as CSV");
    let text = encoding(bytes).decode(bytes).0;
    ensure!(!text.contains('\0'), "it is not text in UTF-8, UTF-16 or Windows-1252");
    // Some programs add a second mark, and DOS ends a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    Ok(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n"))
}
