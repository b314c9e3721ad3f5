//! Numbers as people write them: with either decimal mark, thousands separators, a currency or a
//! percent sign, and a minus sign or brackets.

use std::borrow::Cow;

use super::{DASHES, Unit};
use crate::grid::Cell;
use crate::{Decimal, Mark};

/// These group digits under either mark.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// How far the full-width forms lie from ASCII.
const FULL_WIDTH_OFFSET: u32 = 0xfee0;

/// A number whose decimal mark may not be known yet.
pub(crate) struct Numeral<'a> {
    /// The digits, with their marks and any exponent.
    pub digits: Cow<'a, str>,
    pub is_negative: bool,
    pub is_bracketed: bool,
    pub unit: Option<Unit>,
    /// Whether the file stores it as a number, so that its mark is a point in any column.
    pub is_typed: bool,
    /// Whether it is well formed under each of [`Mark::ALL`].
    fits: [bool; 2],
}

impl<'a> Numeral<'a> {
    /// `None` unless the cell is a number under at least one mark.
    pub fn parse(cell: Cell<'a>) -> Option<Self> {
        let text = cell.text();
        if text.is_ascii() || !text.contains(|char| narrow(char) != char) {
            return Self::parse_text(text, cell.is_typed);
        }
        let narrowed: String = text.chars().map(narrow).collect();
        let numeral = Numeral::parse_text(&narrowed, false)?;
        Some(Self { digits: numeral.digits.into_owned().into(), ..numeral })
    }

    fn parse_text(text: &'a str, is_typed: bool) -> Option<Self> {
        let mut affixes = Affixes::default();
        let digits = affixes.strip(text)?;
        let fits = Mark::ALL.map(|mark| is_well_formed(digits, mark));
        let Affixes { is_negative, is_bracketed, unit, .. } = affixes;
        // `$000` and `(000)` say that a column is in thousands.
        if digits == "000" && (is_bracketed || unit.is_some()) {
            return None;
        }
        let digits = digits.into();
        fits.contains(&true).then_some(Self {
            digits,
            is_negative,
            is_bracketed,
            unit,
            is_typed,
            fits,
        })
    }

    pub fn fits(&self, mark: Mark) -> bool {
        self.is_typed || self.fits[mark as usize]
    }

    /// Whether both marks read it, as different numbers.
    pub fn is_ambiguous(&self) -> bool {
        !self.is_typed && self.fits == [true; 2] && self.digits.contains(['.', ','])
    }

    /// The value under a mark that it [fits](Self::fits), rounded to `places` if they are given.
    /// `None` if it has too many digits.
    pub fn value(&self, mark: Mark, places: Option<u32>) -> Option<Decimal> {
        let mark = if self.is_typed { '.' } else { symbols(mark).0 };
        let is_plain = |char: char| char.is_ascii_alphanumeric() || char == '+' || char == '-';
        let mut plain = Cow::from(&*self.digits);
        if !plain.chars().all(|char| is_plain(char) || (char == '.' && mark == '.')) {
            let kept = plain.chars().filter(|&char| is_plain(char) || char == mark);
            plain = kept.map(|char| if char == mark { '.' } else { char }).collect();
        }
        if self.unit == Some(Unit::Percent) {
            let (mantissa, exponent) = plain.split_once(['e', 'E']).unwrap_or((&plain, "0"));
            plain = format!("{mantissa}e{}", i32::from(exponent.parse::<i16>().ok()?) - 2).into();
        }
        let value = Decimal::parse_rounded(&plain, places.unwrap_or(u32::MAX))?;
        Some(if self.is_negative { Decimal { units: -value.units, ..value } } else { value })
    }
}

fn narrow(char: char) -> char {
    match char {
        '！'..='～' => char::from_u32(char as u32 - FULL_WIDTH_OFFSET).unwrap_or(char),
        _ => char,
    }
}

/// What stands around the digits.
#[derive(Default)]
struct Affixes {
    has_sign: bool,
    is_negative: bool,
    is_bracketed: bool,
    unit: Option<Unit>,
}

impl Affixes {
    /// Takes one sign and one unit off `text`, in any order, and returns the digits.
    fn strip<'a>(&mut self, mut text: &'a str) -> Option<&'a str> {
        loop {
            let opens = text.starts_with(|char: char| char.is_ascii_digit() || ".,".contains(char));
            if opens && text.ends_with(|char: char| char.is_ascii_digit()) {
                return Some(text);
            }
            if self.unit.is_some() && !self.has_sign && DASHES.contains(&text) {
                return Some("0");
            }
            text = match self.strip_sign(text).or_else(|| self.strip_unit(text)) {
                Some(rest) => rest.trim(),
                None => return opens.then_some(text),
            };
        }
    }

    fn strip_sign<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        // In `- €` the dash is the amount, and in `12,-` it is the decimals.
        let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
        if self.has_sign || !has_digit {
            return None;
        }
        if let Some(whole) = DASHES.iter().find_map(|dash| text.strip_suffix(dash))
            && whole.ends_with(['.', ','])
        {
            return Some(whole);
        }
        let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let minus = || text.strip_prefix(['-', '−', '–']).or(text.strip_suffix(['-', '−']));
        let negative = bracketed.or_else(minus);
        let rest = negative.or(text.strip_prefix('+'))?;
        self.has_sign = true;
        self.is_negative = negative.is_some();
        self.is_bracketed = bracketed.is_some();
        Some(rest)
    }

    fn strip_unit<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let has_amount = text.contains(|char: char| char.is_ascii_digit())
            || DASHES.iter().any(|dash| text.contains(dash));
        if self.unit.is_some() || !has_amount {
            return None;
        }
        let (unit, rest) = Unit::strip_prefix(text).or_else(|| Unit::strip_suffix(text))?;
        self.unit = Some(unit);
        Some(rest)
    }
}

/// The mark's character, and the one that then separates thousands.
fn symbols(mark: Mark) -> (char, char) {
    match mark {
        Mark::Point => ('.', ','),
        Mark::Comma => (',', '.'),
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_well_formed(digits: &str, mark: Mark) -> bool {
    if is_digits(digits) {
        return true;
    }
    let (mark, other) = symbols(mark);
    // Most numbers have one mark and nothing else, and are settled here in one pass.
    if let Some(at) = digits.bytes().position(|byte| byte == b'.' || byte == b',')
        && is_digits(&digits[..at])
        && is_digits(&digits[at + 1..])
    {
        return match digits.as_bytes()[at] == mark as u8 {
            true => digits.len() > 1,
            false => digits.len() == at + 4 && is_grouped(digits, other),
        };
    }
    let (mantissa, exponent) = digits.split_once(['e', 'E']).unwrap_or((digits, "0"));
    let exponent = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let is_whole_sound = match whole.chars().find(|char| !char.is_ascii_digit()) {
        None => whole.len() + fraction.len() > 0,
        Some(found) => (found == other || SPACERS.contains(&found)) && is_grouped(whole, found),
    };
    is_whole_sound && is_digits(fraction) && !exponent.is_empty() && is_digits(exponent)
}

/// Groups have three digits, or two before the last three as in India.
fn is_grouped(whole: &str, separator: char) -> bool {
    let mut groups = whole.split(separator);
    let first = groups.next().unwrap_or_default();
    let last = groups.next_back().unwrap_or_default();
    let fits = |size: usize| {
        (1..=size).contains(&first.len()) && groups.clone().all(|group| group.len() == size)
    };
    let is_indian = separator == ',' && fits(2);
    whole.split(separator).all(is_digits)
        && !first.starts_with('0')
        && last.len() == 3
        && (fits(3) || is_indian)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(text: &str) -> [Option<Decimal>; 2] {
        let numeral = Numeral::parse(Cell::untyped(text));
        Mark::ALL.map(|mark| numeral.as_ref().filter(|it| it.fits(mark))?.value(mark, None))
    }

    #[test]
    fn each_mark_reads_only_what_is_well_formed_under_it() {
        for (text, point, comma) in [
            ("-12", "-12", "-12"),
            ("1.234", "1.234", "1234"),
            ("1,234", "1234", "1.234"),
            ("0,234", "", "0.234"),
            ("5.", "5", ""),
            ("−1.234.567,50", "", "-1234567.5"),
            ("+12,34,567.5", "1234567.5", ""),
            ("1\u{202f}234,5", "", "1234.5"),
            ("CHF 1'234.5", "1234.5", ""),
            ("1,5E-3", "", "0.0015"),
            ("-$5", "-5", "-5"),
            ("$-5", "-5", "-5"),
            ("($1,200.50)", "-1200.5", ""),
            ("$ (7)", "-7", "-7"),
            ("R$ 1.200,50", "", "1200.5"),
            ("12,50- EUR", "", "-12.5"),
            ("12,- €", "", "12"),
            ("Fr. 12.–", "12", ""),
            (" $-   ", "0", "0"),
            (" -   € ", "0", "0"),
            ("-12,5 %", "", "-0.125"),
            ("1e1%", "0.1", "0.1"),
            ("－１２．５", "-12.5", ""),
        ] {
            assert_eq!(readings(text), [point, comma].map(Decimal::parse), "{text}");
        }
    }

    #[test]
    fn what_only_resembles_a_number_is_not_one() {
        let texts = "-|.|$|1 2|25.12.2026|1,23,4|1.23.456|1 234.567,8.|NaN|inf|--1|1-2|e5|1e|\
            (-5)|-5-|$5%|$5 €|5 kg|12²|<5|1.5*|()|$000|(£000)";
        for text in texts.split('|') {
            assert_eq!(readings(text), [None; 2], "{text}");
        }
    }
}
