//! Expressions as a few kinds of gate, with what they share computed once.

use std::collections::HashMap;

use hearth_schemes::formula::{Formula, Kind, Rational, Term, find_name};
use hearth_schemes::{Reason, ensure};
use num_traits::{One, Zero};

use super::column::check_columns;
use super::{Column, Combine, Mask, Refusable};
use crate::expr::algebra::{Statistics, power};

const MAX_EXPRESSIONS: usize = 256;

/// A gate's index. Its operands come before it.
pub(super) type Wire = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Gate {
    Column(usize),
    Constant(Rational),
    /// The number of rows that are complete in these columns.
    Count(Mask),
    /// One over that.
    InverseCount(Mask),
    Add(Wire, Wire),
    Multiply(Wire, Wire),
    Rotate(Wire, i64),
    /// Over the rows that are complete in the operand's columns.
    Sum(Wire),
}

/// A call that reduces rows to one value.
#[derive(Clone)]
pub(super) struct Aggregate {
    /// The index of the formula that it is in.
    pub formula: usize,
    /// The call as it was typed.
    pub text: String,
    /// It leaves out the rows that have an empty cell in any of these.
    pub columns: Mask,
}

#[derive(Clone, Default)]
pub(super) struct Circuit {
    pub formulas: Vec<Formula>,
    pub columns: Vec<Column>,
    pub combine: Combine,
    pub gates: Vec<Gate>,
    /// For each gate, the columns that it reads row by row. A single value has none.
    pub masks: Vec<Mask>,
    /// One for each formula.
    pub roots: Vec<Wire>,
    pub aggregates: Vec<Aggregate>,
    known: HashMap<Gate, Wire>,
}

impl Circuit {
    pub fn new(
        expressions: &[impl AsRef<str>],
        columns: &[Column],
        combine: Combine,
    ) -> Refusable<Self> {
        ensure!(
            (1..=MAX_EXPRESSIONS).contains(&expressions.len()),
            LimitExceeded,
            "there must be from 1 to {MAX_EXPRESSIONS} expressions"
        );
        check_columns(columns)?;
        let mut circuit = Self { columns: columns.into(), combine, ..Self::default() };
        for expression in expressions {
            let formula = Formula::parse(expression.as_ref())?;
            let root = circuit.term(&formula, &formula.root)?;
            circuit.roots.push(root);
            circuit.formulas.push(formula);
        }
        Ok(circuit)
    }

    /// The same gates over columns that are encoded differently.
    pub fn with_columns(&self, change: impl Fn(&Column) -> Column) -> Self {
        Self { columns: self.columns.iter().map(change).collect(), ..self.clone() }
    }

    /// The sets of columns whose complete rows are summed or returned.
    pub fn row_sets(&self) -> impl Iterator<Item = Mask> {
        self.roots.iter().flat_map(|&root| self.row_sets_of(root))
    }

    fn row_sets_of(&self, root: Wire) -> impl Iterator<Item = Mask> {
        let summed =
            self.cone(root, |_| true).into_iter().filter_map(|wire| match self.gates[wire] {
                Gate::Sum(operand) => Some(operand),
                _ => None,
            });
        summed.chain([root]).map(|wire| self.masks[wire]).filter(|&mask| mask != 0)
    }

    /// The gates that `root` is computed from, and itself.
    fn cone(&self, root: Wire, mut enters: impl FnMut(&Gate) -> bool) -> Vec<Wire> {
        let mut is_needed = vec![false; root + 1];
        is_needed[root] = true;
        for wire in (0..=root).rev() {
            match self.gates[wire] {
                ref gate if !is_needed[wire] || !enters(gate) => {}
                Gate::Add(a, b) | Gate::Multiply(a, b) => {
                    is_needed[a] = true;
                    is_needed[b] = true;
                }
                Gate::Rotate(a, _) | Gate::Sum(a) => is_needed[a] = true,
                _ => {}
            }
        }
        (0..=root).filter(|&wire| is_needed[wire]).collect()
    }

    /// The gates that can be read without summing over rows again.
    pub fn outer_cone(&self, root: Wire) -> Vec<Wire> {
        self.cone(root, |gate| !matches!(gate, Gate::Sum(_)))
    }

    fn push(&mut self, gate: Gate) -> Wire {
        *self.known.entry(gate).or_insert_with_key(|gate| {
            self.masks.push(match *gate {
                Gate::Column(index) => 1 << index,
                Gate::Add(a, b) | Gate::Multiply(a, b) => self.masks[a] | self.masks[b],
                Gate::Rotate(a, _) => self.masks[a],
                _ => 0,
            });
            self.gates.push(gate.clone());
            self.gates.len() - 1
        })
    }

    fn term(&mut self, formula: &Formula, term: &Term) -> Refusable<Wire> {
        let mut operands = [0; 2];
        for (wire, operand) in operands.iter_mut().zip(term.operands()) {
            *wire = self.term(formula, operand)?;
        }
        let [a, b] = operands;
        if let Kind::Sum(_)
        | Kind::Mean(_)
        | Kind::Variance(_)
        | Kind::Covariance(_)
        | Kind::Dot(_) = term.kind
        {
            let read = &operands[..term.operands().len()];
            self.aggregates.push(Aggregate {
                formula: self.formulas.len(),
                text: formula.call_text(term.at),
                columns: read.iter().fold(0, |columns, &wire| columns | self.masks[wire]),
            });
        }
        Ok(match &term.kind {
            Kind::Column(name) => {
                let names: Vec<_> = self.columns.iter().map(|column| &column.name).collect();
                let unknown = |refusal| formula.refuse(Reason::InvalidInput, term.at, refusal);
                self.push(Gate::Column(find_name(&names, name).map_err(unknown)?))
            }
            Kind::Constant(value) => self.push(Gate::Constant(value.clone())),
            Kind::Negate(_) => self.scale(a, &-Rational::one()),
            Kind::Add(_) => self.push(Gate::Add(a, b)),
            Kind::Subtract(_) => {
                let negated = self.scale(b, &-Rational::one());
                self.push(Gate::Add(a, negated))
            }
            Kind::Multiply(_) => self.product(a, b),
            &Kind::Power(_, exponent) => power(&a, exponent, |a, b| self.multiply(a, b))?,
            Kind::Rotate(..) if self.masks[a] == 0 => a,
            &Kind::Rotate(_, steps) => self.push(Gate::Rotate(a, steps)),
            Kind::Sum(_) => self.sum(a),
            Kind::Mean(_) => self.mean(&a, &Rational::one())?,
            Kind::Dot(_) => {
                let product = self.product(a, b);
                self.sum(product)
            }
            Kind::Variance(_) => self.covariance(&a, &a, &Rational::one())?,
            Kind::Covariance(_) => self.covariance(&a, &b, &Rational::one())?,
        })
    }

    fn product(&mut self, a: Wire, b: Wire) -> Wire {
        self.push(Gate::Multiply(a.min(b), a.max(b)))
    }

    fn scale(&mut self, a: Wire, weight: &Rational) -> Wire {
        if weight.is_one() {
            return a;
        }
        let constant = self.push(Gate::Constant(weight.clone()));
        self.product(constant, a)
    }

    fn sum(&mut self, a: Wire) -> Wire {
        if self.masks[a] != 0 {
            return self.push(Gate::Sum(a));
        }
        let rows = self.push(Gate::Count(0));
        self.product(a, rows)
    }
}

impl Statistics for Circuit {
    type Value = Wire;

    fn add(&mut self, &a: &Wire, &b: &Wire) -> Refusable<Wire> {
        Ok(self.push(Gate::Add(a, b)))
    }

    fn multiply(&mut self, &a: &Wire, &b: &Wire) -> Refusable<Wire> {
        Ok(self.product(a, b))
    }

    fn mean_beside(&mut self, a: &Wire, &beside: &Wire, weight: &Rational) -> Refusable<Wire> {
        let mut mean = *a;
        if self.masks[beside] & !self.masks[mean] != 0 {
            let nothing = self.scale(beside, &Rational::zero());
            mean = self.push(Gate::Add(mean, nothing));
        }
        if self.masks[mean] != 0 {
            let sum = self.sum(mean);
            let inverse_count = self.push(Gate::InverseCount(self.masks[mean]));
            mean = self.product(sum, inverse_count);
        }
        Ok(self.scale(mean, weight))
    }
}
