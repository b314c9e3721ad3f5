//! Looking a statement's names up among a table's columns, and among its own items.

use hearth_schemes::formula::Names;
use num_traits::One;

use crate::aggregates::Measures;
use crate::calendar::SECONDS_IN_A_DAY;
use crate::functions::{Builder, convert};
use crate::parser::NO_ROWS;
use crate::syntax::{Aggregate, Form, Item, Sort, Statement, Syntax};
use crate::{Branch, Error, Expr, Field, Measure, Op, Query, Rational, Result, Type};

struct Binder<'a> {
    statement: &'a Statement,
    fields: &'a [Field],
    names: Names<Vec<&'a str>>,
    keys: Vec<Expr>,
    measures: Measures,
    /// The items so far, over a group's row.
    outputs: Vec<Expr>,
}

impl Statement {
    /// The query over a table that has these columns.
    pub fn bind(&self, fields: &[Field]) -> hearth_schemes::Result<Query> {
        let measures = Measures { key_count: self.keys.len(), ..Measures::default() };
        let names = Names::new(Vec::from_iter(fields.iter().map(|field| field.name.as_str())));
        let binder = Binder {
            statement: self,
            fields,
            names,
            keys: Vec::new(),
            measures,
            outputs: Vec::new(),
        };
        binder.query().map_err(|error| error.in_text(&self.text))
    }
}

impl Binder<'_> {
    fn query(mut self) -> Result<Query> {
        let statement = self.statement;
        let condition = |expr: Expr| convert(&expr, Type::Boolean);
        let filter = statement.filter.as_ref().map(|filter| condition(self.of_row(filter)?));
        let filter = filter.transpose()?;
        self.keys = statement.keys.iter().map(|key| self.key(key)).collect::<Result<_>>()?;
        // The first measure counts a group's rows, since a group without any does not exist.
        let rows = Measure::Sum(vec![Branch::constant(Rational::one(), &[])]);
        self.measures.cell(filter.as_ref().map_or(0, |filter| filter.at), rows, Type::Number);

        let mut columns = Vec::new();
        for item in &statement.items {
            let output = self.of_group(&item.syntax)?;
            columns.push(Field { name: self.heading(item), value_type: output.value_type });
            self.outputs.push(output);
        }
        let having = statement.having.as_ref().map(|having| condition(self.of_group(having)?));
        let having = having.transpose()?;
        self.check_aggregates(statement.items[0].syntax.at)?;
        let order = statement.order.iter().map(|sort| self.sort(sort)).collect::<Result<_>>()?;
        Ok(Query {
            filter,
            keys: self.keys,
            measures: self.measures.list,
            places: self.measures.places,
            statement: statement.clone(),
            columns,
            outputs: self.outputs,
            having,
            order,
        })
    }

    /// Refuses the item at character `at` if the query has neither an aggregate nor a key.
    fn check_aggregates(&self, at: usize) -> Result<()> {
        let mut aggregates =
            self.statement.expressions().flat_map(|(syntax, _)| syntax.aggregates());
        match self.keys.is_empty() && aggregates.next().is_none() {
            true => Err(Error::unsupported(at, NO_ROWS)),
            false => Ok(()),
        }
    }

    fn column(&self, at: usize, name: &str) -> Result<Expr> {
        let index = self.names.find(name).map_err(|refusal| {
            Error::invalid(at, format_args!("{refusal}{}", self.statement.hint(at)))
        })?;
        let cell = Expr::cell(at, index, self.fields[index].value_type);
        if cell.value_type != Type::Timestamp {
            return Ok(cell);
        }
        let day = Expr::literal(at, SECONDS_IN_A_DAY, Type::Number);
        Expr::new(at, Op::Divide, [cell, day], Type::Date)
    }

    /// The name of an item's column in the answer.
    fn heading(&self, item: &Item) -> String {
        let column =
            item.syntax.name().and_then(|name| self.column(0, name).ok()?.columns().pop_first());
        let own_name = column.map_or(&item.text, |column| &self.fields[column].name);
        item.alias.as_ref().unwrap_or(own_name).clone()
    }

    /// The index of the item that `syntax` names: by its place, counted from 1, or by its alias.
    fn named_item(&self, syntax: &Syntax) -> Result<Option<usize>> {
        let items = &self.statement.items;
        match (syntax.whole_number(), syntax.name()) {
            (Some(place), _) if (1..=items.len()).contains(&place) => Ok(Some(place - 1)),
            (Some(place), _) => {
                Err(Error::invalid(syntax.at, format_args!("SELECT has no item {place}")))
            }
            (_, name) => {
                Ok(name.and_then(|name| items.iter().rposition(|item| item.is_called(name))))
            }
        }
    }

    /// A key of `GROUP BY`, where a column's name comes before an alias.
    fn key(&self, syntax: &Syntax) -> Result<Expr> {
        let is_column = syntax.name().is_some_and(|name| self.column(0, name).is_ok());
        match self.named_item(syntax)? {
            Some(item) if !is_column => self.of_row(&self.statement.items[item].syntax),
            _ => self.of_row(syntax),
        }
    }

    /// A term of `ORDER BY`, where an alias comes before a column's name.
    fn sort(&mut self, sort: &Sort<Syntax>) -> Result<Sort<Expr>> {
        let key = match self.named_item(&sort.key)? {
            Some(item) => self.outputs[item].clone(),
            None => self.of_group(&sort.key)?,
        };
        Ok(Sort { key, is_descending: sort.is_descending, has_nulls_first: sort.has_nulls_first })
    }

    /// An expression over one row of the table.
    fn of_row(&self, syntax: &Syntax) -> Result<Expr> {
        let at = syntax.at;
        match &syntax.form {
            Form::Name(name) => self.column(at, name),
            Form::Literal(value, value_type) => Ok(Expr::literal(at, value.clone(), *value_type)),
            Form::Call(name, operands) => Builder { at }.call(name, &self.of_rows(operands)?),
            Form::Aggregate(_) => Err(Error::invalid(
                at,
                "an aggregate cannot stand in WHERE, in GROUP BY or in another; test it in HAVING",
            )),
        }
    }

    fn of_rows(&self, list: &[Syntax]) -> Result<Vec<Expr>> {
        list.iter().map(|syntax| self.of_row(syntax)).collect()
    }

    /// An expression over a group's keys and measures.
    fn of_group(&mut self, syntax: &Syntax) -> Result<Expr> {
        let at = syntax.at;
        if let Ok(expr) = self.of_row(syntax) {
            if expr.constant().is_some() {
                return Ok(expr);
            }
            if let Some(key) = self.keys.iter().position(|key| key.is_like(&expr)) {
                return Ok(Expr::cell(at, key, expr.value_type));
            }
        }
        match &syntax.form {
            Form::Literal(..) => self.of_row(syntax),
            Form::Name(name) => self.aliased(at, name),
            Form::Call(name, operands) => {
                // An unknown function may be an aggregate elsewhere, so it is named before its operands are.
                if let Ok(of_rows) = self.of_rows(operands) {
                    Builder { at }.call(name, &of_rows)?;
                }
                let operands = operands.iter().map(|operand| self.of_group(operand));
                let call = Builder { at }.call(name, &operands.collect::<Result<Vec<_>>>()?)?;
                // Unlike a column of dates, a mean or a median may have a time of day, which the cast drops.
                if name == "as date" {
                    Expr::new(at, Op::Floor, [call], Type::Date)
                } else {
                    Ok(call)
                }
            }
            Form::Aggregate(call) => {
                let call = Aggregate {
                    name: call.name.clone(),
                    arguments: self.of_rows(&call.arguments)?,
                    is_distinct: call.is_distinct,
                    is_descending: call.is_descending,
                    filter: call.filter.as_ref().map(|filter| self.of_row(filter)).transpose()?,
                };
                self.measures.aggregate(at, call)
            }
        }
    }

    /// The earlier item that has this alias. Any other name that is not a key is a mistake.
    fn aliased(&self, at: usize, name: &str) -> Result<Expr> {
        let mut earlier = self.statement.items.iter().zip(&self.outputs);
        if let Some((_, output)) = earlier.rfind(|(item, _)| item.is_called(name)) {
            return Ok(output.clone());
        }
        self.column(at, name)?;
        self.check_aggregates(at)?;
        let cause = format!("{name:?} is not in GROUP BY; add it there, or put it in an aggregate");
        Err(Error::invalid(at, cause))
    }
}
