//! A query over many contributors' tables. Each filters and totals its own rows into a vector of one
//! fixed shape, and the sum of those vectors gives the answer.

mod axis;
mod disclosure;
mod schema;

use std::borrow::Cow;

use hearth_schemes::{Refusal, Result, ensure, refusal};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, ToPrimitive};
use prost::Message;

use self::axis::Axis;
pub use self::schema::Declarations;
use self::schema::Schema;
use crate::{Answer, Branch, Column, Domain, Error, Expr, Field, Frame, Groups, Measure, Query};
use crate::{Rational, Statement, Summary, Tally, Value};

/// The most cells in a contribution.
const MAX_CELLS: usize = 1 << 20;

/// No true count comes near this, and a tally of such counts cannot overflow.
const MAX_COUNT: i128 = 1 << 40;

/// A query, with the shape of the vector that each contributor fills in.
///
/// The vector has a run of cells for each possible group, in the order of their keys. In a run, a sum
/// takes one cell, and a summary one for each value or bucket that it counts.
#[derive(Clone, Debug)]
pub struct Pooling {
    schema: Schema,
    spelled_fields: Vec<Field>,
    query: Query,
    keys: Vec<Axis>,
    /// For each of the query's measures, its cells.
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    /// A sum, in whole multiples of one over its `denominator`.
    Sum {
        branches: Vec<Branch>,
        denominator: BigInt,
    },
    Tally {
        conditions: Vec<Expr>,
        axis: Box<Axis>,
        summary: Summary,
    },
}

impl Part {
    fn new(measure: &Measure, schema: &Schema) -> crate::Result<Self> {
        Ok(match measure.clone() {
            Measure::Sum(branches) => {
                let terms = branches.iter().flat_map(|branch| &branch.terms);
                let units = terms.map(|(monomial, coefficient)| {
                    let decimals = monomial.iter().map(|&column| schema.columns[column].decimals);
                    coefficient / BigInt::from(10).pow(decimals.sum())
                });
                let denominator = units.fold(BigInt::one(), |lcm, unit| lcm.lcm(unit.denom()));
                Self::Sum { branches, denominator }
            }
            Measure::Summary { conditions, of, summary } => Self::Tally {
                conditions,
                axis: Axis::of_summary(&of, &summary, schema)?.into(),
                summary,
            },
        })
    }

    fn cell_count(&self) -> usize {
        if let Self::Tally { axis, .. } = self { axis.values.len() } else { 1 }
    }

    /// The measure that a group's `cells` hold.
    fn value(&self, cells: &[i128]) -> Value {
        match self {
            Self::Sum { denominator, .. } => {
                Rational::new(cells[0].into(), denominator.clone()).into()
            }
            Self::Tally { axis, summary, .. } => {
                let counts = cells.iter().map(|&count| count.clamp(0, MAX_COUNT) as u64);
                let tally = Tally::from_iter(axis.values.iter().cloned().zip(counts));
                summary.of(&tally, axis.expr.value_type)
            }
        }
    }
}

/// A contributor's table, with its columns in the schema's order.
struct Rows<'a> {
    frame: &'a Frame,
    columns: Vec<Cow<'a, Column>>,
}

impl Rows<'_> {
    fn all_hold<'e>(&self, row: usize, conditions: impl IntoIterator<Item = &'e Expr>) -> bool {
        conditions.into_iter().all(|condition| self.value(row, condition).truth() == Some(true))
    }

    fn value(&self, row: usize, expr: &Expr) -> Value {
        expr.value_with(&|column| self.columns[column].value(row))
    }

    fn refuse(&self, row: usize, cause: String) -> Refusal {
        refusal!(InvalidInput, "row {}: {cause}", self.frame.row_number(row))
    }

    /// The sum of an expression with these `branches` over the rows that are `members` of a group.
    fn sum(&self, members: &[usize], branches: &[Branch]) -> Rational {
        let mut total = Rational::default();
        for Branch { conditions, terms } in branches {
            let rows =
                Vec::from_iter(members.iter().filter(|&&row| self.all_hold(row, conditions)));
            for (monomial, coefficient) in terms {
                let columns = || monomial.iter().map(|&column| &self.columns[column]);
                let product = |&&row: &&usize| {
                    columns().map(|column| column.codes()[row].unwrap_or(0)).product::<BigInt>()
                };
                let unit =
                    columns().filter_map(|column| column.domain().value(1).number().cloned());
                total += unit.product::<Rational>()
                    * coefficient
                    * rows.iter().map(product).sum::<BigInt>();
            }
        }
        total
    }
}

impl Pooling {
    /// The largest magnitude of a contribution's cell. The sum of 256 of them fits 126 bits.
    pub const LARGEST_CELL: i128 = 1 << 116;

    /// Plans a query. What is not declared about its columns is taken from the `sample`, if there is one.
    pub fn new(text: &str, declarations: &Declarations, sample: Option<&Frame>) -> Result<Self> {
        Self::of_schema(Schema::new(&Statement::parse(text)?, declarations, sample)?)
    }

    fn of_schema(schema: Schema) -> Result<Self> {
        let statement = Statement::parse(&schema.query)?;
        let query = statement.bind(&schema.fields())?;
        let spelled_fields = schema.spelled_fields(&statement)?;
        let keys = query.keys.iter().map(|key| Axis::of_key(key, &schema));
        let keys = keys.collect::<crate::Result<_>>().map_err(|error| query.refuse(error))?;
        let parts = query.measures.iter().map(|measure| Part::new(measure, &schema));
        let parts = parts.collect::<crate::Result<_>>().map_err(|error| query.refuse(error))?;
        let pooling = Self { schema, spelled_fields, query, keys, parts };
        if pooling.cell_count() > MAX_CELLS {
            let cause = format!(
                "a contribution would have more than {MAX_CELLS} totals; use fewer groups, or wider \
                 buckets"
            );
            let at = pooling.query.keys.first().map_or(0, |key| key.at);
            return Err(pooling.query.refuse(Error::limit(at, cause)));
        }
        Ok(pooling)
    }

    /// The query and its columns, for every contributor to read.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.schema.encode_to_vec()
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let schema = Schema::decode(bytes).ok().filter(Schema::is_sound);
        Self::of_schema(schema.ok_or_else(|| refusal!(InvalidInput, "its query is malformed"))?)
    }

    /// The query, as it was typed.
    pub fn text(&self) -> &str {
        &self.schema.query
    }

    /// The columns that every contributor's table must have.
    pub fn fields(&self) -> Vec<Field> {
        self.schema.fields()
    }

    /// The [fields](Self::fields) under each name that the query has for them. Reading all of those shows
    /// whether a table has two columns, such as `T` and `t`, where the query has one.
    pub fn spelled_fields(&self) -> &[Field] {
        &self.spelled_fields
    }

    /// A contributor's `table`, in the types of the query's columns.
    #[cfg(feature = "files")]
    pub fn read(&self, table: &hearth_table::Table) -> hearth_table::Result<Frame> {
        Frame::read_as(table, &self.spelled_fields).map_err(|mut error| {
            if error.fixes.iter().any(|fix| matches!(fix, hearth_table::Fix::Na(_))) {
                error.cause +=
                    " (if the whole column is of another type, the key must be made with --like)";
            }
            error
        })
    }

    fn group_count(&self) -> usize {
        self.keys.iter().map(|key| key.values.len()).fold(1, usize::saturating_mul)
    }

    fn cells_in_a_group(&self) -> usize {
        self.parts.iter().map(Part::cell_count).sum()
    }

    /// The length of each contributor's vector.
    pub fn cell_count(&self) -> usize {
        self.group_count().saturating_mul(self.cells_in_a_group())
    }

    /// One contributor's vector.
    pub fn totals(&self, frame: &Frame) -> Result<Vec<i128>> {
        let rows = Rows { frame, columns: frame.select(&self.fields())? };
        self.check_decimals(&rows)?;
        let mut groups = vec![Vec::new(); self.group_count()];
        for row in (0..frame.rows()).filter(|&row| rows.all_hold(row, &self.query.filter)) {
            let mut group = 0;
            for key in &self.keys {
                group = group * key.values.len() + self.place(&rows, row, key)?;
            }
            groups[group].push(row);
        }
        let mut cells = Vec::with_capacity(self.cell_count());
        for members in &groups {
            for part in &self.parts {
                cells.extend(self.cells(&rows, members, part)?);
            }
        }
        Ok(cells)
    }

    /// Refuses a column that is summed, and has more decimals than its totals do.
    fn check_decimals(&self, rows: &Rows) -> Result<()> {
        let branches = self.parts.iter().flat_map(|part| match part {
            Part::Sum { branches, .. } => &branches[..],
            Part::Tally { .. } => &[],
        });
        for &index in branches.flat_map(|branch| branch.terms.keys()).flatten() {
            let column = &rows.columns[index];
            let allowed = self.schema.columns[index].decimals;
            let Domain::Grid { decimals, .. } = *column.domain() else { continue };
            ensure!(
                decimals <= allowed,
                InvalidInput,
                "column {:?} has {decimals} decimals, and the key allows {allowed}; round it to those, \
                 as --round {allowed} does",
                column.field().name
            );
        }
        Ok(())
    }

    /// The index along an `axis` of a row's value.
    fn place(&self, rows: &Rows, row: usize, axis: &Axis) -> Result<usize> {
        let value = rows.value(row, &axis.expr);
        axis.place(&value).ok_or_else(|| rows.refuse(row, axis.absence(&value, &self.schema)))
    }

    /// One part's cells, for the rows that are `members` of a group.
    fn cells(&self, rows: &Rows, members: &[usize], part: &Part) -> Result<Vec<i128>> {
        match part {
            Part::Sum { .. } if members.is_empty() => Ok(vec![0]),
            Part::Sum { branches, denominator } => {
                let cell = (rows.sum(members, branches) * denominator).to_integer().to_i128();
                let cell = cell.filter(|cell| cell.unsigned_abs() <= Self::LARGEST_CELL as u128);
                Ok(vec![cell.ok_or_else(|| {
                    refusal!(
                        RangeExceeded,
                        "a total takes more than 116 bits; the key needs fewer decimals for its columns"
                    )
                })?])
            }
            Part::Tally { conditions, axis, .. } => {
                let mut counts = vec![0; axis.values.len()];
                for &row in members {
                    if rows.all_hold(row, conditions) && rows.value(row, &axis.expr) != Value::Null
                    {
                        counts[self.place(rows, row, axis)?] += 1;
                    }
                }
                Ok(counts)
            }
        }
    }

    /// The answer, from the sum of the contributors' vectors.
    pub fn finish(&self, sums: &[i128]) -> Result<Answer> {
        ensure!(sums.len() == self.cell_count(), InvalidInput, "the totals are not this query's");
        let mut groups = Groups::new();
        for (mut group, mut cells) in sums.chunks(self.cells_in_a_group()).enumerate() {
            let mut keys = Vec::new();
            for key in self.keys.iter().rev() {
                keys.insert(0, key.values[group % key.values.len()].clone());
                group /= key.values.len();
            }
            let measure =
                |part: &Part| part.value(cells.split_off(..part.cell_count()).unwrap_or(&[0]));
            groups.insert(keys, self.parts.iter().map(measure).collect());
        }
        Ok(self.query.finish(groups))
    }
}
