//! What contributors agree on about their columns: by declaration, from a sample, or from the query.

use hearth_schemes::formula::{Names, fold_name, to_text};
use hearth_schemes::{Result, ensure, refusal};

use super::axis::MAX_VALUES;
use crate::calendar::{Part, SECONDS_IN_A_DAY};
use crate::syntax::{Form, Statement, Syntax};
use crate::{Column, Decimal, Domain, Error, Expr, Field, Frame, Measure, Rational, Type, Value};

/// The decimals that a column of numbers may have, unless it declares its own or its sample has more.
const DEFAULT_DECIMALS: u32 = 6;

/// How far dates may lie outside those of their sample.
const SPARE_DAYS: i128 = 3653;

/// What the key's maker says about the query's columns.
#[derive(Clone, Debug, Default)]
pub struct Declarations(Vec<(String, Declaration)>);

#[derive(Clone, Debug)]
enum Declaration {
    Numbers { decimals: u32, largest: u128 },
    Categories(Vec<String>),
    Bucket(Decimal),
}

impl Declarations {
    /// Declares a column of numbers. `largest` is their greatest magnitude, without its point.
    pub fn numbers(&mut self, column: &str, decimals: u32, largest: u128) -> &mut Self {
        self.declare(column, Declaration::Numbers { decimals, largest })
    }

    /// Declares all the values that a column may have.
    pub fn categories(&mut self, column: &str, values: &[impl AsRef<str>]) -> &mut Self {
        let values = values.iter().map(|value| value.as_ref().trim().into()).collect();
        self.declare(column, Declaration::Categories(values))
    }

    /// Declares the width of the buckets that a column's quantiles answer by. For dates it is in days.
    pub fn bucket(&mut self, column: &str, width: Decimal) -> &mut Self {
        self.declare(column, Declaration::Bucket(width))
    }

    fn declare(&mut self, column: &str, declaration: Declaration) -> &mut Self {
        self.0.push((column.into(), declaration));
        self
    }
}

/// A query and its columns. Contributors' files hold it in this form.
#[derive(Clone, prost::Message)]
pub struct Schema {
    #[prost(string, tag = "1")]
    pub query: String,
    #[prost(message, repeated, tag = "2")]
    pub columns: Vec<Declared>,
}

/// What is agreed about one column. Values are written as text.
#[derive(Clone, prost::Message)]
pub struct Declared {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "Type", tag = "2")]
    value_type: i32,
    #[prost(uint32, tag = "3")]
    pub decimals: u32,
    /// The least and the greatest code, or nothing if the range is open.
    #[prost(string, repeated, tag = "4")]
    codes: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub categories: Vec<String>,
    /// Whether the categories were listed on purpose, and not taken from a sample.
    #[prost(bool, tag = "6")]
    pub has_declared_categories: bool,
    #[prost(string, optional, tag = "7")]
    bucket: Option<String>,
}

impl Declared {
    fn new(name: &str, value_type: Type) -> Self {
        let decimals = if value_type == Type::Number { DEFAULT_DECIMALS } else { 0 };
        Self { name: name.into(), value_type: value_type.into(), decimals, ..Self::default() }
    }

    /// A column like this `sample`, with room to spare.
    fn like(sample: &Column) -> Self {
        let Field { name, value_type } = sample.field();
        let mut declared = Self::new(name, *value_type);
        if let Some(codes) = sample.distinct_codes(MAX_VALUES) {
            let print = |code| value_type.print(&sample.domain().value(code));
            declared.categories = codes.into_iter().filter_map(print).collect();
        }
        match (value_type, sample.domain()) {
            (Type::Date, Domain::Grid { codes, .. }) => {
                declared.set_range(codes.start() - SPARE_DAYS, codes.end() + SPARE_DAYS)
            }
            (Type::Timestamp, Domain::Grid { codes, decimals }) => {
                let seconds = |code: &i128| code / 10i128.pow(*decimals);
                let spare = SPARE_DAYS * SECONDS_IN_A_DAY;
                declared.set_range(seconds(codes.start()) - spare, seconds(codes.end()) + spare)
            }
            (Type::Number, Domain::Grid { codes, decimals }) => {
                declared.decimals = declared.decimals.max(*decimals);
                let twice = 2 * codes.start().unsigned_abs().max(codes.end().unsigned_abs());
                let digits = twice.max(1).ilog10() + 1 + declared.decimals - decimals;
                let largest = 10i128.pow(digits.min(Decimal::MAX_PLACES - 1));
                declared.set_range(-largest, largest);
            }
            _ => {}
        }
        declared
    }

    fn set_range(&mut self, least: i128, greatest: i128) {
        self.codes = vec![least.to_string(), greatest.to_string()];
    }

    fn apply(&mut self, declaration: &Declaration) -> Result<()> {
        let name = &self.name;
        match declaration {
            &Declaration::Numbers { decimals, largest } => {
                ensure!(
                    decimals <= Decimal::MAX_PLACES && largest < Domain::CODE_LIMIT as u128,
                    LimitExceeded,
                    "column {name:?} has more than 38 digits"
                );
                self.set_value_type(Type::Number);
                self.decimals = decimals;
                self.set_range(-(largest as i128), largest as i128);
            }
            Declaration::Categories(values) => {
                ensure!(
                    (1..=MAX_VALUES).contains(&values.len()),
                    LimitExceeded,
                    "column {name:?} may have from 1 to {MAX_VALUES} categories"
                );
                self.categories = values.clone();
                self.has_declared_categories = true;
            }
            &Declaration::Bucket(width) => {
                ensure!(
                    width.units > 0,
                    InvalidInput,
                    "the buckets of {name:?} need a width above 0"
                );
                self.bucket = Some(to_text(&width.into()));
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let name = &self.name;
        let value_type = self.value_type();
        if let Some(text) = self.categories.iter().find(|text| value_type.parse(text).is_none()) {
            let wanted = value_type.noun();
            return Err(refusal!(
                InvalidInput,
                "the category {text:?} of {name:?} is not {wanted}"
            ));
        }
        ensure!(
            self.bucket.is_none() || matches!(value_type, Type::Number | Type::Date),
            InvalidInput,
            "column {name:?} is {}, and only numbers and dates have buckets",
            value_type.noun()
        );
        Ok(())
    }

    /// The column's categories, if they are known.
    pub fn category_values(&self) -> Option<Vec<Value>> {
        match (&self.categories[..], self.value_type()) {
            ([], Type::Boolean) => Some(vec![false.into(), true.into()]),
            ([], _) => None,
            (categories, value_type) => {
                categories.iter().map(|text| value_type.parse(text)).collect()
            }
        }
    }

    /// The column's numbers or dates, if their range is known.
    pub fn grid(&self) -> Option<Domain> {
        let [least, greatest] = &self.codes[..] else { return None };
        let parse = |code: &String| {
            code.parse().ok().filter(|code: &i128| code.unsigned_abs() < Domain::CODE_LIMIT as u128)
        };
        let codes = parse(least)?..=parse(greatest)?;
        (!codes.is_empty()).then_some(Domain::Grid { codes, decimals: self.decimals })
    }

    /// The least value and the greatest, which the expression at character `at` needs.
    pub fn range(&self, at: usize) -> crate::Result<[Rational; 2]> {
        let ends = self.grid().and_then(|grid| {
            let end = |code: &i128| grid.value(*code).number().cloned();
            Some([end(grid.codes().start())?, end(grid.codes().end())?])
        });
        ends.ok_or_else(|| {
            let cause = format!(
                "buckets need a range; declare it, as in --column {}:2:1000000, or name a sample with --like",
                self.name
            );
            Error::unsupported(at, cause)
        })
    }

    pub fn bucket_width(&self) -> Option<Rational> {
        Decimal::parse(self.bucket.as_ref()?).filter(|width| width.units > 0).map(Into::into)
    }
}

impl Schema {
    pub fn new(
        statement: &Statement,
        declarations: &Declarations,
        sample: Option<&Frame>,
    ) -> Result<Self> {
        let mut columns = Vec::<Declared>::new();
        for name in statement.columns() {
            if columns.iter().all(|known| fold_name(&known.name) != fold_name(name)) {
                columns.push(column(statement, name, declarations, sample)?);
            }
        }
        let names = Names::new(Vec::from_iter(columns.iter().map(|column| column.name.clone())));
        for (name, declaration) in &declarations.0 {
            let index = names.find(name).map_err(|refusal| refusal.at("in the query"))?;
            columns[index].apply(declaration)?;
        }
        columns.iter().try_for_each(Declared::check)?;
        let mut schema = Self { query: statement.text().into(), columns };
        schema.forget_unused_values(statement)?;
        Ok(schema)
    }

    /// Leaves out the sample's values for each column that is neither grouped by nor tallied, since every
    /// contributor will read the rest.
    fn forget_unused_values(&mut self, statement: &Statement) -> Result<()> {
        let query = statement.bind(&self.fields())?;
        let tallied = query.measures.iter().filter_map(|measure| match measure {
            Measure::Summary { of, .. } => Some(&**of),
            Measure::Sum(_) => None,
        });
        let tallied = Vec::from_iter(tallied.flat_map(Expr::columns));
        for (index, column) in self.columns.iter_mut().enumerate() {
            let is_text = column.value_type() == Type::Text;
            let cuts =
                |key: &Expr| column.grid().and_then(|grid| grid.cuts(key, index, MAX_VALUES));
            let needs_list = |key: &Expr| key.column() == Some(index) || cuts(key).is_none();
            let mut keys = query.keys.iter().filter(|key| key.columns().contains(&index));
            let is_needed = is_text && tallied.contains(&index) || keys.any(needs_list);
            if !is_needed && !column.has_declared_categories {
                column.categories.clear();
            }
        }
        Ok(())
    }

    /// Whether a schema that was read from a file is within the limits of one that was made here.
    pub fn is_sound(&self) -> bool {
        self.columns.iter().all(|column| {
            column.decimals <= Decimal::MAX_PLACES
                && column.categories.len() <= MAX_VALUES
                && column.check().is_ok()
        })
    }

    pub fn fields(&self) -> Vec<Field> {
        let field = |column: &Declared| Field {
            name: column.name.clone(),
            value_type: column.value_type(),
        };
        self.columns.iter().map(field).collect()
    }

    /// A field for each name by which the `statement` reads a column.
    pub fn spelled_fields(&self, statement: &Statement) -> Result<Vec<Field>> {
        let names = Names::new(Vec::from_iter(self.columns.iter().map(|column| &column.name)));
        let field = |name: &str| {
            let value_type = self.columns[names.find(name)?].value_type();
            Ok(Field { name: name.into(), value_type })
        };
        statement.columns().into_iter().map(field).collect()
    }

    /// The names of the columns that `expr` reads, in quotes.
    pub fn describe(&self, expr: &Expr) -> String {
        let names =
            expr.columns().into_iter().map(|column| format!("{:?}", self.columns[column].name));
        Vec::from_iter(names).join(" and ")
    }
}

/// The column of this `name`, before its declarations are applied.
fn column(
    statement: &Statement,
    name: &str,
    declarations: &Declarations,
    sample: Option<&Frame>,
) -> Result<Declared> {
    let sampled = sample.map(|sample| sample.column(name)).transpose()?;
    if let Some(column) = sampled.filter(|column| column.field().value_type != Type::Null) {
        return Ok(Declared::like(column));
    }
    let categories = declarations.0.iter().find_map(|(column, declaration)| match declaration {
        Declaration::Categories(values) if fold_name(column) == fold_name(name) => Some(values),
        _ => None,
    });
    // A number such as 007 is a code, as it is in a file.
    let is_number = |text: &String| {
        Type::Number.parse(text).and_then(|x| Type::Number.print(&x)).as_ref() == Some(text)
    };
    let listed = categories
        .map(|values| if values.iter().all(is_number) { Type::Number } else { Type::Text });
    Ok(Declared::new(
        name,
        listed.or_else(|| implied_type(statement, name)).unwrap_or(Type::Number),
    ))
}

/// The type that the query's use of a column suggests, unless that is a number. One that is only counted may
/// have any type.
fn implied_type(statement: &Statement, name: &str) -> Option<Type> {
    let is_column =
        |syntax: &Syntax| syntax.name().is_some_and(|own| fold_name(own) == fold_name(name));
    let parts = || statement.expressions().flat_map(|(syntax, _)| syntax.parts());
    let only_counts = |part: &&Syntax| match &part.form {
        Form::Call(call, operands) => call == "is null" && is_column(&operands[0]),
        Form::Aggregate(call) => {
            call.name == "count" && !call.is_distinct && call.arguments.iter().any(is_column)
        }
        _ => false,
    };
    if parts().filter(only_counts).count() == parts().filter(|part| is_column(part)).count() {
        return Some(Type::Null);
    }
    parts().find_map(|part| {
        let Form::Call(call, operands) = &part.form else { return None };
        operands.iter().find(|operand| is_column(operand))?;
        match &call[..] {
            "like" | "ilike" | "lower" | "upper" | "length" => Some(Type::Text),
            "date_part" | "date_trunc" | "add interval" => Some(Type::Date),
            "=" | "<>" | "<" | "<=" | ">" | ">=" | "between" | "in" => {
                operands.iter().flat_map(|operand| operand.parts()).find_map(quoted_type)
            }
            call => Part::named(call).map(|_| Type::Date),
        }
    })
}

/// The type that a file's cell would have with this text, if `syntax` is text in quotes.
fn quoted_type(syntax: &Syntax) -> Option<Type> {
    let Form::Literal(Value::Text(text), _) = &syntax.form else { return None };
    Some(match &text.to_lowercase()[..] {
        "yes" | "no" | "true" | "false" => Type::Boolean,
        _ if Type::Date.parse_decimal(text).is_some() => Type::Date,
        _ if Type::Timestamp.parse_decimal(text).is_some() => Type::Timestamp,
        _ => Type::Text,
    })
}
