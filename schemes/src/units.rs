//! Sizes and lengths of time, as messages print them for people.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;

/// Prints as `1.5 GiB`.
pub fn size(bytes: usize) -> impl fmt::Display {
    ByteSize(bytes as u64)
}

/// Prints as `1,610,612,737`.
pub fn grouped(number: u64) -> String {
    let mut text = number.to_string();
    for place in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

/// Prints as `1 bit` or `1,024 bits`, given the singular `noun`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// Prints as `1,610,612,737 bytes`, for sizes that may differ by a single byte.
pub fn exact_size(bytes: u64) -> String {
    counted(bytes, "byte")
}

/// Prints the whole bits that are `missing`, as `1 bit` or `12 bits`.
pub fn missing_bits(missing: f64) -> String {
    counted(missing.ceil().max(1.0) as u64, "bit")
}

/// A length of time, which prints in the one unit that suits it, as `30 days` or `1.5 seconds`.
pub struct Span(pub Duration);

/// Each unit's name and seconds.
const UNITS: [(&str, f64); 5] =
    [("day", 86_400.0), ("hour", 3600.0), ("minute", 60.0), ("second", 1.0), ("millisecond", 1e-3)];

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs_f64();
        let [.., smallest] = UNITS;
        let (unit, length) = UNITS.into_iter().find(|unit| seconds >= unit.1).unwrap_or(smallest);
        let count = (10.0 * seconds / length).round() / 10.0;
        write!(formatter, "{count} {unit}{}", if count == 1.0 { "" } else { "s" })
    }
}

#[test]
fn quantities_are_printed_for_reading() {
    assert_eq!([999, 3 << 29].map(|bytes| size(bytes).to_string()), ["999 B", "1.5 GiB"]);
    assert_eq!(
        [1, 999, 1000, 123_456_789].map(exact_size),
        ["1 byte", "999 bytes", "1,000 bytes", "123,456,789 bytes"]
    );
    for (seconds, text) in [
        (2_592_000.0, "30 days"),
        (3600.0, "1 hour"),
        (1000.0, "16.7 minutes"),
        (0.1, "100 milliseconds"),
    ] {
        assert_eq!(Span(Duration::from_secs_f64(seconds)).to_string(), text);
    }
}
