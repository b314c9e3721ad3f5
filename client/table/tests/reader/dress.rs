//! Random tables in random dress. Each gives the clean table's numbers, or a refusal whose advice
//! leads to them.

use chacha20::ChaCha20Rng;
use hearth_table::{Decimal, Error, Fix, Mark, Options, Table};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::writers::{self, Cell};

const NAMES: [&str; 3] = ["item", "größe", "count"];
const ITEMS: [&str; 6] = ["tea", "Zoë", "rice, white", "NA", "5\" nail", "New York"];
const TITLES: [&str; 4] = ["Größe", "Report, 2026", "Costs; by item", "Exported: 2026-01-31"];
const FOOTNOTES: [&str; 5] =
    ["Source: survey, 2026", "* estimated", "_____", "Stand: 26.04.2020", "© The office"];
const TOTAL_LABELS: [&str; 6] = ["Total", "Total payments", "Summe", "GRAND TOTAL:", "Gesamt", ""];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Csv,
    Xlsx,
    Ods,
    Parquet,
}

#[derive(Debug)]
struct Dress {
    format: Format,
    delimiter: char,
    mark: Mark,
    separator: &'static str,
    /// What stands before an amount, and after it.
    currency: [&'static str; 2],
    has_brackets: bool,
    missing: &'static str,
    line_end: &'static str,
    encoding: &'static str,
    is_gzipped: bool,
}

/// One row of the page.
enum Line {
    /// A label, an amount in hundredths, and a count.
    Record(&'static str, Option<i64>, i64),
    Header,
    Text(&'static str),
}

struct Page {
    lines: Vec<Line>,
    amounts: Vec<Option<Decimal>>,
    /// The numbers of the rows that are totals.
    totals: Vec<u32>,
}

fn pick<T: Copy>(rng: &mut ChaCha20Rng, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

impl Dress {
    fn random(rng: &mut ChaCha20Rng) -> Self {
        use Format::*;
        let mark = pick(rng, &[Mark::Point, Mark::Comma]);
        Self {
            format: pick(rng, &[Csv, Csv, Csv, Csv, Csv, Xlsx, Ods, Parquet]),
            delimiter: pick(rng, &[',', ';', '\t', '|']),
            mark,
            separator: pick(rng, &["", "\u{a0}", "'", if mark == Mark::Point { "," } else { "." }]),
            currency: pick(rng, &[["", ""], ["", ""], ["$", ""], ["", " €"], ["CHF ", ""]]),
            has_brackets: rng.random(),
            missing: pick(rng, &["", "NA", "#N/A", "--", "null"]),
            line_end: pick(rng, &["\n", "\r\n", "\r"]),
            encoding: pick(rng, &["utf-8", "marked", "utf-16", "windows-1252"]),
            is_gzipped: rng.random_ratio(1, 5),
        }
    }

    fn amount(&self, hundredths: i64) -> String {
        let mut digits = (hundredths.abs() / 100).to_string();
        for end in (1..digits.len()).rev().skip(2).step_by(3) {
            digits.insert_str(end, self.separator);
        }
        let mark = if self.mark == Mark::Point { '.' } else { ',' };
        let [before, after] = self.currency;
        let text = format!("{before}{digits}{mark}{:02}{after}", hundredths.abs() % 100);
        match (hundredths < 0, self.has_brackets) {
            (true, true) => format!("({text})"),
            (true, false) => format!("-{text}"),
            (false, _) => text,
        }
    }

    fn cells(&self, line: &Line) -> Vec<Cell> {
        let text = |text: &str| Cell::Text(text.into());
        match *line {
            Line::Header => NAMES.map(text).into(),
            Line::Text(remark) => vec![text(remark)],
            Line::Record(label, amount, count) => {
                let amount = match amount {
                    None => text(self.missing),
                    Some(amount) if self.format == Format::Csv => text(&self.amount(amount)),
                    Some(amount) => Cell::Number(amount as f64 / 100.0),
                };
                vec![text(label), amount, Cell::Number(count as f64)]
            }
        }
    }

    /// Titles and footnotes are typed by hand, and not quoted.
    fn csv(&self, page: &[Vec<Cell>]) -> Vec<u8> {
        let field = |cell: &Cell, is_alone: bool| match cell {
            Cell::Number(number) => number.to_string(),
            Cell::Text(text) if is_alone || !text.contains([self.delimiter, '"']) => text.clone(),
            Cell::Text(text) => format!("\"{}\"", text.replace('"', "\"\"")),
        };
        let line = |cells: &Vec<Cell>| {
            let fields: Vec<_> = cells.iter().map(|cell| field(cell, cells.len() == 1)).collect();
            fields.join(&self.delimiter.to_string()) + self.line_end
        };
        let text: String = page.iter().map(line).collect();
        let marked = format!("\u{feff}{text}");
        match self.encoding {
            "utf-8" => text.into(),
            "marked" => marked.into(),
            "utf-16" => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => encoding_rs::WINDOWS_1252.encode(&text).0.into(),
        }
    }

    fn write(&self, lines: &[Line]) -> Vec<u8> {
        let mut page: Vec<_> = lines.iter().map(|line| self.cells(line)).collect();
        if self.format == Format::Ods {
            for cell in page.iter_mut().flatten() {
                if let Cell::Text(text) = cell {
                    *text = text.replace('"', "&quot;");
                }
            }
        }
        let bytes = match self.format {
            Format::Csv => self.csv(&page),
            Format::Xlsx => writers::xlsx(&page),
            Format::Ods => writers::ods(&page),
            Format::Parquet => writers::parquet(&NAMES, &page[1..]),
        };
        if self.is_gzipped { writers::gzip(&bytes) } else { bytes }
    }
}

impl Page {
    /// `has_prose` allows titles, footnotes, blank rows and repeated headers.
    fn random(rng: &mut ChaCha20Rng, has_prose: bool) -> Self {
        let mut page = Self { lines: Vec::new(), amounts: Vec::new(), totals: Vec::new() };
        let prose = |rng: &mut ChaCha20Rng| has_prose && rng.random_ratio(1, 3);
        if prose(rng) {
            page.lines.push(Line::Text(pick(rng, &TITLES)));
            page.lines.extend(prose(rng).then_some(Line::Text("")));
        }
        page.lines.push(Line::Header);
        let step = pick(rng, &[1, 100]);
        let lowest = pick(rng, &[1, -5000]);
        let has_subtotals = rng.random_ratio(1, 4);
        let mut total = [0, 0];
        for group in 0..rng.random_range(1..=3) {
            page.lines.extend((group > 0 && prose(rng)).then_some(Line::Header));
            let mut subtotal = [0, 0];
            for row in 0..rng.random_range(2..=6) {
                let is_filled = row < 2 || rng.random_ratio(9, 10);
                let amount = is_filled.then(|| rng.random_range(lowest..500_000) * step);
                let count = rng.random_range(0..50);
                page.lines.push(Line::Record(pick(rng, &ITEMS), amount, count));
                page.amounts.push(amount.and_then(|it| Decimal::parse(&format!("{it}e-2"))));
                for sums in [&mut subtotal, &mut total] {
                    *sums = [sums[0] + amount.unwrap_or(0), sums[1] + count];
                }
            }
            if has_subtotals {
                page.push_total("Subtotal", subtotal);
            }
        }
        if rng.random() {
            page.lines.extend(prose(rng).then_some(Line::Text("")));
            page.push_total(pick(rng, &TOTAL_LABELS), total);
        }
        while prose(rng) {
            page.lines.push(Line::Text(pick(rng, &FOOTNOTES)));
        }
        page
    }

    fn push_total(&mut self, label: &'static str, [amount, count]: [i64; 2]) {
        self.lines.push(Line::Record(label, Some(amount), count));
        self.totals.push(self.lines.len() as u32);
    }

    /// The advice that someone who knows the file would follow.
    fn true_fix<'a>(&self, error: &'a Error) -> Option<&'a Fix> {
        error.fixes.iter().find(|fix| match fix {
            Fix::SkipRows(rows) => {
                rows.ranges().iter().cloned().flatten().all(|row| self.totals.contains(&row))
            }
            Fix::KeepRows(rows) => !self.totals.iter().any(|&row| rows.contains(row)),
            _ => false,
        })
    }
}

#[test]
fn a_dressed_table_gives_the_clean_tables_numbers() {
    let tables = std::env::var("HEARTH_TABLES").map_or(3000, |count| count.parse().unwrap());
    let mut refused = 0;
    for seed in 0..tables {
        let mut rng = ChaCha20Rng::seed_from_u64(seed);
        let dress = Dress::random(&mut rng);
        let page = Page::random(&mut rng, dress.format != Format::Parquet);
        let bytes = dress.write(&page.lines);
        let wanted = &NAMES[1..rng.random_range(1..=2)];
        let read = |options| {
            let table = Table::read(bytes.clone(), wanted, options)?;
            table.numbers(table.find(NAMES[1])?)
        };
        let context = || {
            let cells: Vec<_> = page.lines.iter().map(|line| dress.cells(line)).collect();
            format!("seed {seed}, {dress:?}\n{}", String::from_utf8_lossy(&dress.csv(&cells)))
        };
        let mut options = Options::default();
        let mut outcome = read(options.clone());
        refused += u64::from(outcome.is_err());
        for _ in 0..2 {
            if let Some(fix) = outcome.as_ref().err().and_then(|error| page.true_fix(error)) {
                fix.apply(&mut options);
                outcome = read(options.clone());
            }
        }
        let outcome = outcome.map_err(|error| error.to_string());
        assert_eq!(outcome, Ok(page.amounts.clone()), "{}", context());
    }
    println!("{refused} of {tables} were refused at first");
    // One table in twelve has a total with no label.
    assert!(refused < tables / 8, "{refused}");
}
