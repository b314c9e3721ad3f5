//! Random tables in random dress. Each gives the clean table's numbers, or a refusal whose advice
//! leads to them.

use chacha20::ChaCha20Rng;
use hearth_table::{Decimal, Error, Fix, Mark, Options, Table, Values};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::show;
use crate::writers::{self, Cell};

const NAMES: [&str; 4] = ["item", "größe", "count", "key"];
const ITEMS: [&str; 10] = [
    "tea",
    "Zoë",
    "rice, white",
    "NA",
    "5\" nail",
    "New York",
    "Total Energies",
    "All Saints",
    "Notes payable",
    "Alien: Romulus",
];
const TITLES: [&str; 4] = ["Größe", "Report, 2026", "Costs; by item", "Exported: 2026-01-31"];
const FOOTNOTES: [&str; 5] =
    ["Source: survey, 2026", "* estimated", "_____", "Stand: 26.04.2020", "© The office"];
const TOTAL_LABELS: [&str; 6] = ["Total", "Total payments", "Summe", "GRAND TOTAL:", "Gesamt", ""];

/// Each refusal names one cause, and a page may have several.
const MOST_REFUSALS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Csv,
    Xlsx,
    Ods,
    Parquet,
}

/// What the last column numbers the rows of data with.
#[derive(Clone, Copy, Debug)]
enum Key {
    None,
    /// 1, 2, 3
    Rank,
    /// 1.01, 1.02, 2.01
    Outline,
    /// 01.001, 01.002, 02.001
    Code,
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
    /// Whether an amount has `.00` when it is whole. Without that, `1.234` is ambiguous.
    has_zero_cents: bool,
    /// What stands on both sides of an amount, as in a spreadsheet's accounting format.
    padding: &'static str,
    key: Key,
    missing: &'static str,
    line_end: &'static str,
    encoding: &'static str,
    is_gzipped: bool,
}

/// One row of the page.
enum Line {
    Record {
        label: &'static str,
        hundredths: Option<i64>,
        count: i64,
        /// Which row of data it is, counted from 0. A total has none.
        index: Option<usize>,
    },
    Header,
    Text(&'static str),
}

#[derive(Default)]
struct Sums {
    hundredths: i64,
    count: i64,
}

struct Page {
    lines: Vec<Line>,
    amounts: Vec<Option<Decimal>>,
    /// The numbers of the rows that are data.
    data: Vec<u32>,
}

fn pick<T: Copy>(rng: &mut ChaCha20Rng, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

impl Dress {
    fn random(rng: &mut ChaCha20Rng) -> Self {
        use Format::*;
        let mark = pick(rng, &[Mark::Point, Mark::Comma]);
        let delimiter = pick(rng, &[',', ';', '\t', '|']);
        let separator =
            pick(rng, &["", "\u{a0}", "'", if mark == Mark::Point { "," } else { "." }]);
        // Away from semicolons, a column of numbers like `1.234` has decimals, as programs write it.
        let needs_cents = separator == "." && delimiter != ';';
        Self {
            format: pick(rng, &[Csv, Csv, Csv, Csv, Csv, Xlsx, Ods, Parquet]),
            delimiter,
            mark,
            separator,
            currency: pick(rng, &[["", ""], ["", ""], ["$", ""], ["", " €"], ["CHF ", ""]]),
            has_brackets: rng.random(),
            has_zero_cents: needs_cents || rng.random(),
            padding: pick(rng, &["", "", " "]),
            key: pick(rng, &[Key::None, Key::Rank, Key::Outline, Key::Code]),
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
        if self.has_zero_cents || hundredths % 100 != 0 {
            digits += &format!("{mark}{:02}", hundredths.abs() % 100);
        }
        let text = format!("{before}{digits}{after}");
        let signed = match (hundredths < 0, self.has_brackets) {
            (true, true) => format!("({text})"),
            (true, false) => format!("-{text}"),
            (false, _) => text,
        };
        format!("{0}{signed}{0}", self.padding)
    }

    fn key(&self, index: usize) -> Cell {
        let section = index / 2 + 1;
        let item = index % 2 + 1;
        match self.key {
            Key::None => Cell::Text(String::new()),
            Key::Rank => Cell::Number(index as f64 + 1.0),
            Key::Outline => Cell::Text(format!("{section}.{item:02}")),
            Key::Code => Cell::Text(format!("{section:02}.{item:03}")),
        }
    }

    fn cells(&self, line: &Line) -> Vec<Cell> {
        let text = |text: &str| Cell::Text(text.into());
        match *line {
            Line::Header => NAMES.map(text).into(),
            Line::Text(remark) => vec![text(remark)],
            Line::Record { label, hundredths, count, index } => {
                let amount = match hundredths {
                    None => text(self.missing),
                    Some(amount) if self.format == Format::Csv => text(&self.amount(amount)),
                    Some(amount) => Cell::Number(amount as f64 / 100.0),
                };
                let key = index.map_or(text(""), |index| self.key(index));
                vec![text(label), amount, Cell::Number(count as f64), key]
            }
        }
    }

    /// Titles and footnotes are typed by hand, and not quoted.
    fn text(&self, page: &[Vec<Cell>]) -> String {
        let field = |cell: &Cell, is_alone: bool| match cell {
            Cell::Number(number) => number.to_string(),
            Cell::Text(text) if is_alone || !text.contains([self.delimiter, '"']) => text.clone(),
            Cell::Text(text) => format!("\"{}\"", text.replace('"', "\"\"")),
        };
        let line = |cells: &Vec<Cell>| {
            let fields: Vec<_> = cells.iter().map(|cell| field(cell, cells.len() == 1)).collect();
            fields.join(&self.delimiter.to_string()) + self.line_end
        };
        page.iter().map(line).collect()
    }

    fn csv(&self, page: &[Vec<Cell>]) -> Vec<u8> {
        let text = self.text(page);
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
        let mut page = Self { lines: Vec::new(), amounts: Vec::new(), data: Vec::new() };
        let prose = |rng: &mut ChaCha20Rng| has_prose && rng.random_ratio(1, 3);
        if prose(rng) {
            page.lines.push(Line::Text(pick(rng, &TITLES)));
            page.lines.extend(prose(rng).then_some(Line::Text("")));
        }
        page.lines.push(Line::Header);
        let step = pick(rng, &[1, 100]);
        let lowest = pick(rng, &[1, -5000]);
        let has_subtotals = rng.random_ratio(1, 4);
        let subtotal_label = pick(rng, &["Subtotal", "Group total"]);
        let largest = pick(rng, &[300, 500_000]);
        let mut total = Sums::default();
        for group in 0..rng.random_range(1..=3) {
            page.lines.extend((group > 0 && prose(rng)).then_some(Line::Header));
            let mut subtotal = Sums::default();
            for row in 0..rng.random_range(2..=6) {
                let is_filled = row < 2 || rng.random_ratio(9, 10);
                let amount = is_filled.then(|| rng.random_range(lowest..largest) * step);
                let count = rng.random_range(0..50);
                let label = pick(rng, &ITEMS);
                let index = Some(page.data.len());
                page.lines.push(Line::Record { label, hundredths: amount, count, index });
                page.data.push(page.lines.len() as u32);
                page.amounts.push(amount.and_then(|it| Decimal::parse(&format!("{it}e-2"))));
                for sums in [&mut subtotal, &mut total] {
                    sums.hundredths += amount.unwrap_or(0);
                    sums.count += count;
                }
            }
            if has_subtotals {
                // A subtotal of unrounded amounts may be off in its last digit.
                subtotal.hundredths += pick(rng, &[-step, 0, 0, step]);
                page.push_total(subtotal_label, subtotal);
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

    fn push_total(&mut self, label: &'static str, Sums { hundredths, count }: Sums) {
        self.lines.push(Line::Record { label, hundredths: Some(hundredths), count, index: None });
    }

    /// Follows a refusal's advice as someone would who knows the file, and its decimal `mark`.
    fn settle(&self, error: &Error, mark: Mark, options: &mut Options) {
        for fix in &error.fixes {
            match fix {
                Fix::SkipRows(rows)
                    if error.fixes.iter().any(|it| matches!(it, Fix::KeepRows(_))) =>
                {
                    for row in rows.ranges().iter().cloned().flatten() {
                        let settled =
                            if self.data.contains(&row) { Fix::KeepRows } else { Fix::SkipRows };
                        settled(row.into()).apply(options);
                    }
                }
                Fix::Decimal(_) => options.decimal = Some(mark),
                Fix::Encoding => options.encoding = "windows-1252".parse().ok(),
                _ => {}
            }
        }
    }
}

#[test]
fn a_dressed_table_gives_the_clean_tables_numbers() {
    let tables = std::env::var("HEARTH_TABLES").map_or(3000, |count| count.parse().unwrap());
    let mut refused = 0;
    let mut faults = Vec::new();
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
            format!("seed {seed}, {dress:?}\n{}", dress.text(&cells).replace(dress.line_end, "\n"))
        };
        let mut options = Options::default();
        let mut outcome = read(options.clone());
        refused += u64::from(outcome.is_err());
        for _ in 0..MOST_REFUSALS {
            let Err(error) = &outcome else { break };
            page.settle(error, dress.mark, &mut options);
            outcome = read(options.clone());
        }
        let outcome = outcome.map_err(|error| error.to_string());
        if outcome != Ok(page.amounts.clone()) {
            let found = outcome.map(|amounts| show(Values::Numbers(amounts)));
            faults.push(format!("{}gives {found:?}", context()));
        }
    }
    assert!(
        faults.is_empty(),
        "{} faults: {}",
        faults.len(),
        faults[..faults.len().min(8)].join("\n\n")
    );
    println!("{refused} of {tables} were refused at first");
    // One table in twelve has a total with no label, and about as many an ambiguous mark.
    assert!(refused < tables / 5, "{refused}");
}
