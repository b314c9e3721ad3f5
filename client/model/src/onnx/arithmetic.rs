//! Operators on pairs of values.

use std::cell::OnceCell;
use std::sync::Arc;

use hearth_schemes::ir::model::MAX_LAYER_SIZE;
use hearth_schemes::{Result, ensure, refusal};

use super::Importer;
use super::node::Node;
use super::value::{Constant, Curved, Encrypted, Feature, Value};
use crate::network::{Affine, Curve, Function};
use crate::tensor::{Tensor, broadcast_shape, count};

/// The most steps between a feature and a tree.
const MAX_FEATURE_STEPS: usize = 16;

/// Two factors that differ by less than this share differ only by rounding.
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
}

impl Operator {
    pub fn function(self) -> fn(f64, f64) -> f64 {
        match self {
            Self::Add => |a, b| a + b,
            Self::Subtract => |a, b| a - b,
            Self::Multiply => |a, b| a * b,
            Self::Divide => |a, b| a / b,
            Self::Power => f64::powf,
        }
    }
}

impl Feature {
    /// What the steps make of a feature that is `x`.
    pub fn at(&self, x: f32) -> f32 {
        self.steps
            .iter()
            .fold(x, |x, &(operator, y)| operator.function()(x.into(), y.into()) as f32)
    }
}

/// The function that takes each value of `base` to its counterpart in `other`, if one line does so.
fn line_between(base: &Encrypted, other: &Encrypted) -> Option<Curve> {
    let line = |(x, y): (&Affine, &Affine)| {
        Arc::ptr_eq(&x.row, &y.row).then(|| [y.gain / x.gain, y.shift - y.gain / x.gain * x.shift])
    };
    let mut lines = base.tensor.values.iter().zip(&other.tensor.values).map(line);
    let [slope, intercept] = lines.next()??;
    let is_near = |a: f64, b: f64| (a - b).abs() <= ROUNDING * (1.0 + b.abs());
    let is_same = |line: Option<[f64; 2]>| {
        line.is_some_and(|[a, b]| is_near(a, slope) && is_near(b, intercept))
    };
    (base.tensor.shape == other.tensor.shape && slope.is_finite() && lines.all(is_same))
        .then(|| Curve::new(move |x| slope * x + intercept))
}

/// A `value` as one function of each value of `base`, if it is that.
fn curve_of(value: &Value, base: &Encrypted) -> Result<Option<Curve>> {
    Ok(match value {
        Value::Constant(constant) => {
            let Tensor { shape, values } = &constant.tensor;
            let fits = broadcast_shape(shape, &base.tensor.shape)? == base.tensor.shape;
            let only =
                values.first().filter(|&first| fits && values.iter().all(|value| value == first));
            only.map(|&only| Curve::new(move |_| only))
        }
        Value::Encrypted(other) => line_between(base, other),
        Value::Curved(other) => line_between(base, &other.base)
            .map(|line| line.then(other.curve.clone()))
            .transpose()?,
        _ => None,
    })
}

/// These `parts` as one vector. Each part's pixels keep their layout, in a block of their own.
fn stack(parts: &[Encrypted]) -> Encrypted {
    let values = parts.iter().flat_map(|part| &part.tensor.values);
    let block = values
        .filter_map(|value| value.position)
        .max()
        .map_or(0, |last| (last + 1).next_power_of_two());
    let moved = |(index, part): (usize, &Encrypted)| {
        part.map(|x| Affine { position: x.position.map(|at| at + index * block), ..x.clone() })
            .tensor
            .values
    };
    let values: Vec<_> = parts.iter().enumerate().flat_map(moved).collect();
    Encrypted { tensor: Tensor { shape: vec![1, values.len()], values }, grid: None }
}

impl Importer<'_> {
    pub(super) fn curved(&self, base: Encrypted, curve: Curve) -> Value {
        Value::Curved(
            Curved { base, curve, origin: self.origin.clone(), layer: OnceCell::new() }.into(),
        )
    }

    /// A `value` with any curve made into a layer.
    pub(super) fn settled(&mut self, value: &Value) -> Result<Value> {
        let Value::Curved(curved) = value else { return Ok(value.clone()) };
        if let Some(layer) = curved.layer.get() {
            return Ok(layer.clone().into());
        }
        let reader = std::mem::replace(&mut self.origin, curved.origin.clone());
        let layer = match curved.curve.as_parabola() {
            Some([a, h, k]) => self
                .layer(&curved.base.map(|x| x.plus(-h)), Function::Square)?
                .map(|x| x.times(a).plus(k)),
            None => self.layer(&curved.base, Function::Smooth(curved.curve.clone()))?,
        };
        self.origin = reader;
        Ok(curved.layer.get_or_init(|| layer).clone().into())
    }

    /// A `value` that depends on the example, as affine functions.
    pub(super) fn encrypted(&mut self, value: &Value) -> Result<Encrypted> {
        match self.settled(value)? {
            Value::Encrypted(encrypted) => Ok(encrypted),
            other => Err(other.misused()),
        }
    }

    /// Applies one `function` to several `parts`, which have one shape, in a single layer.
    pub(super) fn layer_of_parts(
        &mut self,
        parts: &[Encrypted],
        function: Function,
    ) -> Result<Vec<Encrypted>> {
        let values = self.layer(&stack(parts), function)?.tensor.values;
        let part = |(like, values): (&Encrypted, &[Affine])| {
            let placed =
                |(x, old): (&Affine, &Affine)| Affine { position: old.position, ..x.clone() };
            let values = values.iter().zip(&like.tensor.values).map(placed).collect();
            Encrypted {
                tensor: Tensor { shape: like.tensor.shape.clone(), values },
                grid: like.grid,
            }
        };
        Ok(parts.iter().zip(values.chunks(values.len() / parts.len())).map(part).collect())
    }

    /// `a` + `factor`·`b`, once both are broadcast.
    pub(super) fn plus(&mut self, a: &Encrypted, factor: f64, b: &Encrypted) -> Result<Encrypted> {
        let terms = a.tensor.zip(&b.tensor, |x, y| x.terms().len() + y.terms().len())?;
        self.charge(terms.values.iter().sum())?;
        // The longer row has come through a convolution, whose layout suits the next one.
        let sum = |x: &Affine, y: &Affine| {
            let [longer, other] = if y.terms().len() > x.terms().len() { [y, x] } else { [x, y] };
            let position = longer.position.or(other.position);
            Affine { position, ..self.adder.sum([(1.0, x), (factor, y)]) }
        };
        let tensor = a.tensor.zip(&b.tensor, sum)?;
        let length = |x: &Encrypted| x.tensor.values.iter().map(|x| x.terms().len()).max();
        Ok(Encrypted {
            tensor,
            grid: if length(b) > length(a) { b.grid.or(a.grid) } else { a.grid.or(b.grid) },
        })
    }

    /// Applies an `operator` to a node's operands, from the left.
    pub(super) fn fold(&mut self, node: &Node, operator: Operator) -> Result<Value> {
        let mut others = node.operands.iter().skip(1).flatten();
        others.try_fold(node.operand(0)?.clone(), |a, b| self.binary(operator, &a, b))
    }

    pub(super) fn binary(&mut self, operator: Operator, a: &Value, b: &Value) -> Result<Value> {
        let shape = broadcast_shape(a.shape(), b.shape())?;
        let is_secret = a.is_secret() || b.is_secret();
        self.charge(count(&shape)?)?;
        let has_integers =
            [a, b].iter().any(|side| matches!(side, Value::Constant(x) if x.is_integer));
        ensure!(
            !(is_secret && has_integers && matches!(operator, Operator::Divide)),
            Unsupported,
            "it divides integers, and no polynomial can round as that does"
        );
        ensure!(
            !is_secret || count(&shape)? <= MAX_LAYER_SIZE,
            LimitExceeded,
            "a layer may have {MAX_LAYER_SIZE} values"
        );
        ensure!(
            [a, b].iter().all(|side| !side.is_secret() || side.shape().len() == shape.len()),
            Unsupported,
            "it broadcasts the first axis, which counts examples"
        );
        let is_linear = match operator {
            Operator::Add | Operator::Subtract => true,
            Operator::Multiply => !(a.is_secret() && b.is_secret()),
            Operator::Divide => !b.is_secret(),
            Operator::Power => false,
        };
        let base = [a, b].into_iter().find_map(|side| match side {
            Value::Curved(curved) => Some(&curved.base),
            _ => None,
        });
        let base = base.or([a, b].into_iter().find_map(|side| match side {
            Value::Encrypted(encrypted) if !is_linear => Some(encrypted),
            _ => None,
        }));
        if let Some(base) = base
            && let Some((first, second)) = curve_of(a, base)?.zip(curve_of(b, base)?)
        {
            return Ok(self.curved(base.clone(), first.with(second, operator.function())?));
        }
        let a = self.settled(a)?;
        let b = self.settled(b)?;
        self.binary_of_settled(operator, &a, &b)
    }

    fn binary_of_settled(&mut self, operator: Operator, a: &Value, b: &Value) -> Result<Value> {
        use Operator::{Add, Divide, Multiply, Power, Subtract};
        let with_constant = |x: &Encrypted, y: &Constant, change: fn(&Affine, f64) -> Affine| {
            Ok(Encrypted { tensor: x.tensor.zip(&y.tensor, |x, &y| change(x, y))?, grid: x.grid }
                .into())
        };
        match (a, operator, b) {
            (Value::Constant(x), _, Value::Constant(y)) => {
                let round = if x.is_integer { f64::trunc } else { std::convert::identity };
                let tensor = x.tensor.zip(&y.tensor, |&x, &y| round(operator.function()(x, y)))?;
                Ok(Constant { tensor, is_integer: x.is_integer }.into())
            }
            (Value::Constant(_), Add | Multiply, _) => self.binary_of_settled(operator, b, a),
            (Value::Constant(_), Subtract, _) => {
                let negated = self.binary_of_settled(Multiply, b, &Value::scalar(-1.0))?;
                self.binary_of_settled(Add, &negated, a)
            }
            (Value::Encrypted(x), Add, Value::Constant(y)) => with_constant(x, y, Affine::plus),
            (Value::Encrypted(x), Subtract, Value::Constant(y)) => {
                with_constant(x, y, |x, y| x.plus(-y))
            }
            (Value::Encrypted(x), Multiply, Value::Constant(y)) => {
                with_constant(x, y, Affine::times)
            }
            (Value::Encrypted(x), Divide, Value::Constant(y)) => {
                with_constant(x, y, |x, y| x.times(y.recip()))
            }
            (Value::Encrypted(x), Add, Value::Encrypted(y)) => Ok(self.plus(x, 1.0, y)?.into()),
            (Value::Encrypted(x), Subtract, Value::Encrypted(y)) => {
                Ok(self.plus(x, -1.0, y)?.into())
            }
            (Value::Encrypted(x), Multiply, Value::Encrypted(y)) => Ok(self.product(x, y)?.into()),
            (Value::Features(x), Add | Subtract | Multiply | Divide, Value::Constant(y)) => {
                let stepped = x.zip(&y.tensor, |x, &y| Feature {
                    index: x.index,
                    steps: [&x.steps[..], &[(operator, y as f32)]].concat(),
                })?;
                let is_short = stepped.values.iter().all(|x| x.steps.len() <= MAX_FEATURE_STEPS);
                ensure!(
                    is_short,
                    LimitExceeded,
                    "a feature may take {MAX_FEATURE_STEPS} steps on its way to a tree"
                );
                Ok(Value::Features(stepped))
            }
            (
                Value::Encrypted(_) | Value::Constant(_),
                Divide | Power,
                Value::Encrypted(_) | Value::Constant(_),
            ) => Err(refusal!(
                Unsupported,
                "it divides by the example's values, or has several exponents"
            )),
            (Value::Encrypted(_) | Value::Constant(_), _, other) | (other, _, _) => {
                Err(other.misused())
            }
        }
    }

    /// x·y is a quarter of (x + y)² − (x − y)², and so takes one layer of squares.
    fn product(&mut self, x: &Encrypted, y: &Encrypted) -> Result<Encrypted> {
        let parts = [self.plus(x, 1.0, y)?, self.plus(x, -1.0, y)?];
        let squares = self.layer_of_parts(&parts, Function::Square)?;
        Ok(self.plus(&squares[0], -1.0, &squares[1])?.map(|x| x.times(0.25)))
    }
}
