//! Columns of numbers from CSV, as people save it. What is ambiguous is refused.

mod header;
mod number;
mod rows;
mod text;

use std::cell::LazyCell;

use anyhow::{Context, anyhow, bail, ensure};
use hearth_schemes::formula::Decimal;

pub use self::number::Mark;
use self::number::is_number;
use self::rows::{Row, rows};

pub struct Sheet {
    text: String,
    delimiter: u8,
    header_row: u64,
    /// The header's cells.
    pub names: Vec<String>,
}

/// Some columns' cells, and the number of each row in its file.
pub struct Numbers {
    pub columns: Vec<Vec<Option<Decimal>>>,
    pub rows: Vec<u64>,
    /// The last row, if its label says that it is a total.
    pub totals_row: Option<u64>,
}

/// One column under both marks.
#[derive(Default)]
struct Readings {
    cells: [Vec<Option<Decimal>>; 2],
    /// For each mark, the first cell that only it can read.
    proofs: [Option<(u64, String)>; 2],
    /// The first cell with a point, and the first with a comma, that the marks read differently.
    doubts: [Option<(u64, String)>; 2],
}

fn excerpt(cell: &str) -> String {
    cell.chars().take(40).collect()
}

fn is_total(row: &Row) -> bool {
    let labels = ["total", "totals", "grand total", "sum", "summe", "gesamt"];
    row.cells().any(|cell| labels.contains(&&*cell.trim_end_matches(':').to_lowercase()))
}

impl Readings {
    fn push(&mut self, row: u64, cell: &str) -> bool {
        let readings = Mark::ALL.map(|mark| mark.read(cell));
        let noted = match readings {
            [Some(_), None] => Some(&mut self.proofs[0]),
            [None, Some(_)] => Some(&mut self.proofs[1]),
            [point, comma] => {
                (point != comma).then(|| &mut self.doubts[usize::from(cell.contains(','))])
            }
        };
        noted.map(|noted| noted.get_or_insert_with(|| (row, excerpt(cell))));
        self.cells.iter_mut().zip(readings).for_each(|(cells, reading)| cells.push(reading));
        cell.is_empty() || readings != [None; 2]
    }

    fn proven(&self) -> impl Iterator<Item = Mark> {
        Mark::ALL.into_iter().filter(|&mark| self.proofs[mark as usize].is_some())
    }
}

impl Sheet {
    /// The header is the row that has the most of the `wanted` names.
    pub fn open(bytes: &[u8], wanted: &[&str]) -> anyhow::Result<Self> {
        let text = text::decode(bytes)?;
        let (delimiter, header_row) = header::find(&text, wanted)?;
        let header = rows(&text, delimiter).find(|row| row.number == header_row);
        let header = header.context("a quote above its header is not closed")?;
        header.check_quotes()?;
        let names = header.cells().map(Into::into).collect();
        Ok(Self { text, delimiter, header_row, names })
    }

    pub fn place(&self, row: u64, column: usize) -> String {
        format!("row {row}, column {} ({:?})", column + 1, excerpt(&self.names[column]))
    }

    /// Reads the columns at these indices.
    pub fn numbers(&self, indices: &[usize], mark: Option<Mark>) -> anyhow::Result<Numbers> {
        let mut columns: Vec<_> = indices.iter().map(|_| Readings::default()).collect();
        let (mut numbers, mut width, mut last) = (Vec::new(), None, None);
        for row in self.body() {
            self.check_shape(&row, *width.get_or_insert(row.len()))?;
            for (readings, &index) in columns.iter_mut().zip(indices) {
                let cell = row.cell(index);
                ensure!(
                    readings.push(row.number, cell),
                    "{}: {:?} is not a number of at most {} digits; leave a cell empty if it has no value",
                    self.place(row.number, index),
                    excerpt(cell),
                    Decimal::MAX_PLACES
                );
            }
            numbers.push(row.number);
            last = Some(row);
        }
        ensure!(
            !numbers.is_empty(),
            "it has no rows below its header, which is row {}",
            self.header_row
        );

        let shared = LazyCell::new(|| self.marks_shown());
        let settle = |(mut readings, &index): (Readings, &usize)| {
            let mark = self.choose(&readings, index, mark, &shared)?;
            Ok(std::mem::take(&mut readings.cells[mark as usize]))
        };
        let columns =
            columns.into_iter().zip(indices).map(settle).collect::<anyhow::Result<_>>()?;
        let totals_row = last.filter(is_total).map(|row| row.number);
        Ok(Numbers { columns, rows: numbers, totals_row })
    }

    fn body(&self) -> impl Iterator<Item = Row<'_>> {
        rows(&self.text, self.delimiter).skip_while(|row| row.number <= self.header_row)
    }

    /// A delimiter too many or too few would move cells into other columns. Rows may be padded with
    /// empty cells, if all are as wide as the first.
    fn check_shape(&self, row: &Row, first_width: usize) -> anyhow::Result<()> {
        row.check_quotes()?;
        let (width, expected) = (row.len(), self.names.len());
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_padded = width == first_width && row.filled() <= expected && width >= named;
        let advice =
            if width > expected { "; quote any cell that holds the delimiter" } else { "" };
        ensure!(
            width == expected || is_padded,
            "row {}, column {}: the header has {expected} cells, and this row {width}{advice}",
            row.number,
            width.min(expected) + 1
        );
        ensure!(
            self.delimiter != b',' || !is_number(row.cell(named)),
            "row {}, column {}: a number has no column; name that, or quote any cell that holds a comma",
            row.number,
            named + 1
        );
        Ok(())
    }

    /// Whether any column of numbers proves each mark.
    fn marks_shown(&self) -> [bool; 2] {
        let mut columns = vec![Some([false; 2]); self.names.len()];
        for row in self.body() {
            for (shown, cell) in columns.iter_mut().zip(row.cells()) {
                *shown = shown.and_then(|[point, comma]| {
                    let [as_point, as_comma] = Mark::ALL.map(|mark| mark.read(cell).is_some());
                    (as_point || as_comma || cell.is_empty()).then_some([
                        point || (as_point && !as_comma),
                        comma || (as_comma && !as_point),
                    ])
                });
            }
        }
        [0, 1].map(|mark| columns.iter().flatten().any(|shown| shown[mark]))
    }

    /// The mark that was `given`, or else that the column proves, or else that its neighbours do.
    fn choose(
        &self,
        readings: &Readings,
        column: usize,
        given: Option<Mark>,
        shown: &LazyCell<[bool; 2], impl FnOnce() -> [bool; 2]>,
    ) -> anyhow::Result<Mark> {
        let first_proof = readings.proven().min_by_key(|&mark| &readings.proofs[mark as usize]);
        let Some(mark) = given.or(first_proof) else {
            let [point, comma] = &readings.doubts;
            let Some((row, cell)) = comma.as_ref().or(point.as_ref()) else {
                return Ok(Mark::Point);
            };
            return match **shown {
                [true, false] => Ok(Mark::Point),
                [false, true] => Ok(Mark::Comma),
                // 1.234 is a thousand only where commas are for decimals, which semicolons suggest.
                [false, false] if comma.is_none() && self.delimiter != b';' => Ok(Mark::Point),
                _ => Err(anyhow!("{cell:?} may have decimals or a thousands separator; say which with --decimal point or --decimal comma")).context(self.place(*row, column)),
            };
        };
        if let Some((row, cell)) = &readings.proofs[1 - mark as usize] {
            let source = match &readings.proofs[mark as usize] {
                Some((row, cell)) if given.is_none() => format!("{cell:?} in row {row} has"),
                _ => "--decimal asks for".into(),
            };
            bail!(
                "{}: {cell:?} is not a number with a decimal {}, which {source}",
                self.place(*row, column),
                mark.name()
            );
        }
        Ok(mark)
    }
}

#[cfg(test)]
mod tests;
