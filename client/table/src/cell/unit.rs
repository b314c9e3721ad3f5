//! Currencies and percent signs around a number.

/// Each currency's spellings. Longer ones come first, where one is part of another.
const SPELLINGS: &[&[&str]] = &[
    &["R$", "BRL"],
    &["CA$", "C$", "CAD"],
    &["AU$", "A$", "AUD"],
    &["NZ$", "NZD"],
    &["HK$", "HKD"],
    &["MX$", "MXN"],
    &["NT$", "TWD"],
    &["US$", "USD"],
    &["S$", "SGD"],
    &["$"],
    &["€", "EUR"],
    &["£", "GBP"],
    &["¥", "￥"],
    &["円", "JPY"],
    &["元", "CNY", "RMB"],
    &["₹", "INR"],
    &["Rs.", "Rs"],
    &["₩", "원", "KRW"],
    &["₽", "руб.", "RUB"],
    &["₴", "грн", "UAH"],
    &["₺", "TRY"],
    &["₪", "ILS"],
    &["₫", "VND"],
    &["₱", "PHP"],
    &["₦", "NGN"],
    &["฿", "THB"],
    &["CHF", "Fr."],
    &["zł", "PLN"],
    &["Kč", "CZK"],
    &["Ft", "HUF"],
    &["Rp", "IDR"],
    &["kr.", "kr"],
    &["SEK"],
    &["NOK"],
    &["DKK"],
    &["ZAR"],
    &["AED"],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// A currency, by its first spelling.
    Currency(&'static str),
    Percent,
}

impl Unit {
    /// Takes a unit off the start of `text`, and returns the rest.
    pub fn strip_prefix(text: &str) -> Option<(Self, &str)> {
        Self::find(|spelling| text.strip_prefix(spelling))
    }

    /// Takes a unit off the end of `text`, and returns the rest.
    pub fn strip_suffix(text: &str) -> Option<(Self, &str)> {
        Self::find(|spelling| text.strip_suffix(spelling))
    }

    fn find<'a>(strip: impl Fn(&str) -> Option<&'a str>) -> Option<(Self, &'a str)> {
        let currency = |spellings: &&[&'static str]| {
            let rest = spellings.iter().find_map(|spelling| strip(spelling))?;
            Some((Self::Currency(spellings[0]), rest))
        };
        strip("%").map(|rest| (Self::Percent, rest)).or_else(|| SPELLINGS.iter().find_map(currency))
    }

    /// Whether amounts in this currency are written with a decimal point wherever it is used.
    pub fn implies_point(self) -> bool {
        matches!(self, Self::Currency("$" | "US$" | "£" | "¥" | "円" | "元" | "₹" | "₩"))
    }
}
