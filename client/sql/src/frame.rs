//! A table in the clear.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use hearth_schemes::formula::{Names, fold_name, to_text};
use hearth_schemes::{Result, ensure, refusal};

use crate::calendar::SECONDS_IN_A_DAY;
use crate::{Decimal, Domain, Type, Value};

/// A column's name and type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Field {
    pub name: String,
    pub value_type: Type,
}

/// A column in the clear.
#[derive(Clone, Debug)]
pub struct Column {
    field: Field,
    /// A list for text, and otherwise the narrowest grid.
    domain: Domain,
    codes: Vec<Option<i128>>,
}

/// Columns of one length, in the clear.
#[derive(Clone, Debug)]
pub struct Frame {
    columns: Vec<Column>,
    /// The number that messages give each row.
    row_numbers: Vec<u32>,
}

impl Column {
    /// A column whose cells are written as text, with dates as 2026-03-04. `None` is `NULL`.
    pub fn parse(name: &str, value_type: Type, cells: &[Option<impl AsRef<str>>]) -> Result<Self> {
        let cells = cells.iter().map(|cell| cell.as_ref().map(AsRef::as_ref));
        if value_type == Type::Text {
            return Ok(Self::of_text(name, &Vec::from_iter(cells)));
        }
        let parse = |text: &str| {
            value_type.parse_decimal(text).ok_or_else(|| {
                let digits = if value_type == Type::Number { " of up to 38 digits" } else { "" };
                let wanted = value_type.noun();
                refusal!(
                    InvalidInput,
                    "column {name:?} has {text:?}, which is not {wanted}{digits}"
                )
            })
        };
        let cells = cells.map(|cell| cell.map(parse).transpose());
        Self::of_decimals(name, value_type, &cells.collect::<Result<Vec<_>>>()?)
    }

    /// A column of text.
    pub fn of_text(name: &str, cells: &[Option<&str>]) -> Self {
        let spellings = BTreeSet::from_iter(cells.iter().flatten().copied());
        let values = BTreeSet::from_iter(spellings.iter().map(|&text| Value::from(text)));
        let values = Vec::from_iter(values);
        let code = |text: &str| {
            let wanted = Value::from(text);
            values.partition_point(|value| *value < wanted) as i128
        };
        let code_of = BTreeMap::from_iter(spellings.into_iter().map(|text| (text, code(text))));
        let codes = cells.iter().map(|cell| cell.map(|text| code_of[text])).collect();
        Self::new(name, Type::Text, Domain::Listed(values.into_iter().collect()), codes)
    }

    /// A column of numbers, of booleans as 1 and 0, or of dates as their days since 1970.
    pub fn of_decimals(name: &str, value_type: Type, cells: &[Option<Decimal>]) -> Result<Self> {
        let decimals = cells.iter().flatten().map(|cell| cell.places).max().unwrap_or(0);
        let code = |cell: Decimal| {
            let code = cell.units_at(decimals);
            code.filter(|code| code.unsigned_abs() < Domain::CODE_LIMIT as u128).ok_or_else(|| {
                refusal!(
                    LimitExceeded,
                    "column {name:?} has {}, which takes more than 38 digits at the column's {decimals} \
                     decimals; round the column",
                    to_text(&cell.into())
                )
            })
        };
        let codes =
            cells.iter().map(|cell| cell.map(code).transpose()).collect::<Result<Vec<_>>>()?;
        let present = || codes.iter().flatten().copied();
        let range = present().min().unwrap_or(0)..=present().max().unwrap_or(0);
        Ok(Self::new(name, value_type, Domain::Grid { codes: range, decimals }, codes))
    }

    fn new(name: &str, mut value_type: Type, mut domain: Domain, codes: Vec<Option<i128>>) -> Self {
        if codes.iter().all(Option::is_none) {
            value_type = Type::Null;
            domain = Domain::Grid { codes: 0..=0, decimals: 0 };
        }
        Self { field: Field { name: name.into(), value_type }, domain, codes }
    }

    /// The same numbers with at least this many decimals, if their codes have room for those.
    pub fn with_decimals(&self, least: u32) -> Option<Self> {
        let Domain::Grid { decimals, .. } = self.domain else { return None };
        let factor = 10i128.checked_pow(least.checked_sub(decimals)?)?;
        self.scaled(factor, self.field.value_type, least)
    }

    /// The column as one of the `wanted` type, if it can stand for that. Dates stand for their midnights.
    fn as_type(&self, wanted: Type) -> Option<Cow<'_, Self>> {
        match (self.field.value_type, wanted, &self.domain) {
            (Type::Date, Type::Timestamp, &Domain::Grid { decimals, .. }) => {
                self.scaled(SECONDS_IN_A_DAY, wanted, decimals).map(Cow::Owned)
            }
            (Type::Null, ..) | (_, Type::Null, _) => Some(Cow::Borrowed(self)),
            (own, ..) => (own == wanted).then_some(Cow::Borrowed(self)),
        }
    }

    /// A column whose codes are `factor` times those of this one's grid, if they have room for that.
    fn scaled(&self, factor: i128, value_type: Type, decimals: u32) -> Option<Self> {
        let Domain::Grid { codes: range, .. } = &self.domain else { return None };
        let scale = |code: &i128| {
            code.checked_mul(factor).filter(|code| code.unsigned_abs() < Domain::CODE_LIMIT as u128)
        };
        Some(Self {
            field: Field { value_type, ..self.field.clone() },
            domain: Domain::Grid { codes: scale(range.start())?..=scale(range.end())?, decimals },
            codes: self.codes.iter().map(|code| code.map(|code| code * factor)).collect(),
        })
    }

    /// The column's name and type. A column that has only `NULL`s is of [`Type::Null`].
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// The values that the column's codes stand for.
    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// Each row's code, or `None` for `NULL`.
    pub fn codes(&self) -> &[Option<i128>] {
        &self.codes
    }

    /// The codes that occur, in order, unless there are more than `most`.
    pub fn distinct_codes(&self, most: usize) -> Option<Vec<i128>> {
        let mut codes = BTreeSet::new();
        for &code in self.codes.iter().flatten() {
            if codes.insert(code) && codes.len() > most {
                return None;
            }
        }
        Some(Vec::from_iter(codes))
    }

    /// The cell in this row.
    pub fn value(&self, row: usize) -> Value {
        self.codes[row].map(|code| self.domain.value(code)).into()
    }
}

impl Frame {
    /// A table of these columns. Their names differ, and they have one length.
    pub fn new(columns: Vec<Column>) -> Result<Self> {
        let rows = columns.first().map_or(0, |column| column.codes.len());
        Self::with_rows(columns, (1..=rows as u32).collect())
    }

    pub(crate) fn with_rows(columns: Vec<Column>, row_numbers: Vec<u32>) -> Result<Self> {
        ensure!(!row_numbers.is_empty(), InvalidInput, "the table has no rows");
        let mut names = BTreeSet::new();
        for Column { field: Field { name, .. }, codes, .. } in &columns {
            ensure!(codes.len() == row_numbers.len(), InvalidInput, "the columns differ in length");
            ensure!(
                names.insert(fold_name(name)),
                InvalidInput,
                "two columns are named {name:?}, in one letter case or another; rename one"
            );
        }
        Ok(Self { columns, row_numbers })
    }

    /// The table's columns.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Each column's name and type.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.row_numbers.len()
    }

    /// The number by which messages name the row at this index.
    pub(crate) fn row_number(&self, row: usize) -> u32 {
        self.row_numbers[row]
    }

    fn names(&self) -> Names<Vec<&String>> {
        Names::new(Vec::from_iter(self.columns.iter().map(|column| &column.field.name)))
    }

    /// The table's column of this `name`, whatever its type.
    pub(crate) fn column(&self, name: &str) -> Result<&Column> {
        Ok(&self.columns[self.names().find(name)?])
    }

    /// The table's column for each of the `fields`, which must be of that type or else empty. Dates do for
    /// timestamps.
    pub fn select(&self, fields: &[Field]) -> Result<Vec<Cow<'_, Column>>> {
        let names = self.names();
        let select = |Field { name, value_type: wanted }: &Field| {
            let column = &self.columns[names.find(name)?];
            column.as_type(*wanted).ok_or_else(|| {
                let own = column.field.value_type.noun();
                refusal!(
                    InvalidInput,
                    "column {name:?} is {own}, where {} is needed",
                    wanted.noun()
                )
            })
        };
        fields.iter().map(select).collect()
    }
}
