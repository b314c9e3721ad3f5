//! Columns of numbers from CSV, as people save it. What is ambiguous is refused.

mod number;
mod rows;
mod text;

use anyhow::{Context, anyhow, bail, ensure};
use hearth_schemes::formula::Decimal;

pub use self::number::Mark;
use self::rows::{find_header, rows};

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
        let (delimiter, header) = find_header(&text, wanted)?;
        header.check_quotes()?;
        let (header_row, names) = (header.number, header.cells().map(Into::into).collect());
        Ok(Self { text, delimiter, header_row, names })
    }

    pub fn place(&self, row: u64, column: usize) -> String {
        format!("row {row}, column {} ({:?})", column + 1, excerpt(&self.names[column]))
    }

    /// Reads the columns at these indices.
    pub fn numbers(&self, indices: &[usize], mark: Option<Mark>) -> anyhow::Result<Numbers> {
        let mut columns: Vec<_> = indices.iter().map(|_| Readings::default()).collect();
        let (named, mut width) =
            (self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1), None);
        let mut numbers = Vec::new();
        for row in rows(&self.text, self.delimiter).skip_while(|row| row.number <= self.header_row)
        {
            row.check_quotes()?;
            // A delimiter too many or too few would move cells into other columns.
            let width = *width.get_or_insert(row.len());
            let is_padded =
                row.len() == width && row.filled() <= self.names.len() && width >= named;
            ensure!(
                row.len() == self.names.len() || is_padded,
                "row {}, column {}: the row has {} cells, and the header has {}; quote any number that holds the delimiter",
                row.number,
                row.len().min(self.names.len()) + 1,
                row.len(),
                self.names.len()
            );
            for (readings, &index) in columns.iter_mut().zip(indices) {
                let cell = row.cell(index);
                ensure!(
                    readings.push(row.number, cell),
                    "{}: {:?} is not a number of at most {} digits",
                    self.place(row.number, index),
                    excerpt(cell),
                    Decimal::MAX_PLACES
                );
            }
            numbers.push(row.number);
        }
        ensure!(
            !numbers.is_empty(),
            "it has no rows below its header, which is row {}",
            self.header_row
        );

        let proven: Vec<_> = columns.iter().flat_map(Readings::proven).collect();
        let shared =
            proven.first().copied().filter(|first| proven.iter().all(|mark| mark == first));
        let settle = |(mut readings, &index): (Readings, &usize)| {
            let mark = self.choose(&readings, index, mark, shared)?;
            Ok(std::mem::take(&mut readings.cells[mark as usize]))
        };
        let columns =
            columns.into_iter().zip(indices).map(settle).collect::<anyhow::Result<_>>()?;
        Ok(Numbers { columns, rows: numbers })
    }

    /// The mark that was `given`, or else that the column proves, or else that its neighbours do.
    fn choose(
        &self,
        readings: &Readings,
        column: usize,
        given: Option<Mark>,
        shared: Option<Mark>,
    ) -> anyhow::Result<Mark> {
        let first_proof = readings.proven().min_by_key(|&mark| &readings.proofs[mark as usize]);
        let Some(mark) = given.or(first_proof).or(shared) else {
            // 1.234 is a thousand only where commas are for decimals, which semicolons suggest.
            let [point, comma] = &readings.doubts;
            return match comma.as_ref().or(point.as_ref().filter(|_| self.delimiter == b';')) {
                None => Ok(Mark::Point),
                Some((row, cell)) => Err(anyhow!("{cell:?} may have decimals or a thousands separator; say which with --decimal point or --decimal comma")).context(self.place(*row, column)),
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
