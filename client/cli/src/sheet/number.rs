//! Numbers with a decimal point or a decimal comma, and with or without thousands separators.

use hearth_schemes::formula::Decimal;

/// These group digits under either mark.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// What stands before the decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl Mark {
    pub const ALL: [Self; 2] = [Self::Point, Self::Comma];

    pub fn name(self) -> &'static str {
        ["point", "comma"][self as usize]
    }

    /// The number, if `text` is one under this mark.
    pub fn read(self, text: &str) -> Option<Decimal> {
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        if text
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'-' || (byte == b'.' && mark == '.'))
        {
            return Decimal::parse(text);
        }
        let (sign, unsigned) = match text.strip_prefix(['-', '−']) {
            Some(unsigned) => ("-", unsigned),
            None => ("+", text.strip_prefix('+').unwrap_or(text)),
        };
        let (whole, rest) =
            unsigned.split_at(unsigned.find([mark, 'e', 'E']).unwrap_or(unsigned.len()));
        let separator = whole.chars().find(|char| *char == other || SPACERS.contains(char));
        let whole =
            separator.map_or(Some(whole.into()), |separator| ungrouped(whole, separator))?;
        let plain = format!("{sign}{whole}{}", rest.replace(mark, "."));
        Decimal::parse(&plain).filter(|_| !whole.contains(other) && !rest.contains(other))
    }
}

/// Under either mark.
pub fn is_number(text: &str) -> bool {
    Mark::ALL.into_iter().any(|mark| mark.read(text).is_some())
}

/// Groups have three digits, or two before the last three as in India.
fn ungrouped(whole: &str, separator: char) -> Option<String> {
    let groups: Vec<_> = whole.split(separator).collect();
    let [first, middle @ .., last] = &groups[..] else { return None };
    let fits =
        |size| (1..=size).contains(&first.len()) && middle.iter().all(|group| group.len() == size);
    (last.len() == 3 && !first.starts_with('0') && (fits(3) || fits(2))).then(|| groups.concat())
}

#[test]
fn each_mark_reads_only_what_is_well_formed_under_it() {
    let cases = [
        ("-12", Some("-12"), Some("-12")),
        ("1.234", Some("1.234"), Some("1234")),
        ("1,234", Some("1234"), Some("1.234")),
        ("0,234", None, Some("0.234")),
        ("−1.234.567,50", None, Some("-1234567.5")),
        ("+12,34,567.5", Some("1234567.5"), None),
        ("1\u{202f}234,5", None, Some("1234.5")),
        ("1'234.5", Some("1234.5"), None),
        ("1,5E-3", None, Some("0.0015")),
    ];
    for (text, point, comma) in cases {
        let expected = [point, comma].map(|plain| plain.and_then(Decimal::parse));
        assert_eq!(Mark::ALL.map(|mark| mark.read(text)), expected, "{text}");
    }
    for text in
        ["-", "1 2", "25.12.2026", "1,23,4", "1 234.567,8.", "NaN", "--1", "1-2", "5%", "$5", "e5"]
    {
        assert_eq!(Mark::ALL.map(|mark| mark.read(text)), [None; 2], "{text}");
    }
}
