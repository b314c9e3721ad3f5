//! Sizes and lengths of time, as messages print them for people.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;

/// Prints as `1.5 GiB`.
pub(crate) fn size(bytes: usize) -> ByteSize {
    ByteSize(bytes as u64)
}

/// A length of time, which prints in the one unit that suits it, as `30 days` or `1.5 seconds`.
pub(crate) struct Span(pub Duration);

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
fn spans_take_the_largest_unit_that_fits() {
    for (seconds, text) in [
        (2_592_000.0, "30 days"),
        (3600.0, "1 hour"),
        (1000.0, "16.7 minutes"),
        (1.52, "1.5 seconds"),
        (0.1, "100 milliseconds"),
        (0.0, "0 milliseconds"),
    ] {
        assert_eq!(Span(Duration::from_secs_f64(seconds)).to_string(), text);
    }
}
