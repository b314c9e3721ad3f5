//! Dates as people write them.

use chrono::NaiveDate;

use crate::DateOrder;

/// No date is longer, even with a weekday and a time.
const LONGEST: usize = 48;

/// Each month in English, German, French and Spanish. Three letters or more of one name it.
const MONTHS: [&str; 12] = [
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
];

const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

#[derive(Clone, Copy, Default)]
struct Part {
    value: u32,
    /// How many digits it is written with. A month's name has none.
    digits: usize,
}

/// A date whose order of day, month and year may not be known yet.
pub(crate) struct WrittenDate {
    parts: [Part; 3],
    /// Whether points separate its parts, as only those who put the day first write them.
    pub is_dotted: bool,
}

impl WrittenDate {
    /// `None` unless `text` is a date in at least one order. A time must be midnight.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > LONGEST || !text.contains(|char: char| char.is_ascii_digit()) {
            return None;
        }
        let text = without_midnight(text)?;
        let words = text.split(|char| " -/.,年月日년월일".contains(char));
        let is_filler =
            |word: &str| matches!(word, "" | "de" | "of") || abbreviates(word, WEEKDAYS);
        let mut words = words.filter(|word| !is_filler(word));
        let mut parts = [Part::default(); 3];
        for part in &mut parts {
            *part = read_part(words.next()?)?;
        }
        let date = Self { parts, is_dotted: text.matches('.').count() >= 2 };
        let fits_some_order = DateOrder::ALL.into_iter().any(|order| date.fits(order));
        (words.next().is_none() && fits_some_order).then_some(date)
    }

    /// The year, the month and the day, if they are written in this order.
    fn arrange(&self, order: DateOrder) -> [Part; 3] {
        let [first, second, third] = self.parts;
        match order {
            DateOrder::DayFirst => [third, second, first],
            DateOrder::MonthFirst => [third, first, second],
            DateOrder::YearFirst => [first, second, third],
        }
    }

    pub fn fits(&self, order: DateOrder) -> bool {
        self.read(order, 2000).is_some()
    }

    /// The order, if a month's name or a year in front shows it whatever the other cells do.
    pub fn evident_order(&self) -> Option<DateOrder> {
        match self.parts.map(|part| part.digits) {
            [4, _, _] => Some(DateOrder::YearFirst),
            [0, _, _] => Some(DateOrder::MonthFirst),
            [_, 0, _] => Some(DateOrder::DayFirst),
            _ => None,
        }
    }

    pub fn has_short_year(&self) -> bool {
        self.parts.iter().all(|part| part.digits < 4)
    }

    /// The date in this order. A year of two digits is `first_year` or one of the 99 after it.
    pub fn read(&self, order: DateOrder, first_year: i32) -> Option<NaiveDate> {
        let [year, month, day] = self.arrange(order);
        if month.digits > 2 || !(1..=2).contains(&day.digits) {
            return None;
        }
        let year = match year.digits {
            4 => year.value as i32,
            2 => first_year
                .checked_add((year.value as i32).checked_sub(first_year)?.rem_euclid(100))?,
            _ => return None,
        };
        NaiveDate::from_ymd_opt(year, month.value, day.value)
    }
}

/// The date in `text`, if no time follows it but midnight.
fn without_midnight(text: &str) -> Option<&str> {
    let Some((head, tail)) = text.split_once(':') else { return Some(text) };
    let (date, hour) = head.rsplit_once([' ', 'T'])?;
    let (hours, minutes) = match tail.strip_suffix(" AM") {
        Some(minutes) => (&["12"][..], minutes),
        None => (&["0", "00"][..], tail),
    };
    let is_zero = minutes.chars().all(|char| "0:.+Z".contains(char));
    (hours.contains(&hour) && is_zero).then_some(date)
}

/// Whether `word` is three or more letters from the start of one of `names`.
fn abbreviates(word: &str, names: &str) -> bool {
    word.starts_with(char::is_alphabetic) && word.chars().count() >= 3 && {
        let word = word.to_lowercase();
        names.split(' ').any(|name| name.starts_with(&word))
    }
}

fn read_part(word: &str) -> Option<Part> {
    if word.starts_with(|char: char| char.is_ascii_digit()) {
        let ordinal = ["st", "nd", "rd", "th"].iter().find_map(|end| word.strip_suffix(end));
        let digits = ordinal.unwrap_or(word);
        return Some(Part { value: digits.parse().ok()?, digits: digits.len() });
    }
    let mut months = (1..).zip(MONTHS).filter(|(_, names)| abbreviates(word, names));
    let (month, _) = months.next()?;
    months.next().is_none().then_some(Part { value: month, digits: 0 })
}
