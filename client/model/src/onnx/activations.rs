//! Functions of each value.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use hearth_schemes::{Result, ensure};

use super::arithmetic::Operator;
use super::node::Node;
use super::value::{Encrypted, Value};
use super::{Importer, unknown_operator};
use crate::network::{Affine, Curve, Function, sigmoid};

/// Exporters write this, or infinity, for a side that is not clipped.
const UNCLIPPED: f64 = 1e38;

/// The smooth function that a node of this `name` applies.
fn curve(node: &Node, name: &str) -> Result<Curve> {
    let below_zero = |gain: f64, alpha: f64| {
        Curve::new(move |x| gain * if x > 0.0 { x } else { alpha * x.exp_m1() })
    };
    let softplus = |x: f64| x.max(0.0) + (-x.abs()).exp().ln_1p();
    Ok(match name {
        "Sigmoid" => Curve::new(sigmoid),
        "Tanh" => Curve::new(f64::tanh),
        "Erf" => Curve::new(libm::erf),
        "Exp" => Curve::new(f64::exp),
        "Log" => Curve::new(f64::ln),
        "Sqrt" => Curve::new(f64::sqrt),
        "Reciprocal" => Curve::new(f64::recip),
        "Softplus" => Curve::new(softplus),
        "Softsign" => Curve::new(|x| x / (1.0 + x.abs())),
        "Mish" => Curve::new(move |x| x * softplus(x).tanh()),
        "Elu" => below_zero(1.0, node.float("alpha", 1.0)),
        "Selu" => {
            below_zero(node.float("gamma", 1.050_700_987), node.float("alpha", 1.673_263_242))
        }
        "Gelu" if node.text("approximate", "none") == "tanh" => Curve::new(|x| {
            x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044_715 * x.powi(3))).tanh()) / 2.0
        }),
        "Gelu" => Curve::new(|x| x * (1.0 + libm::erf(x / SQRT_2)) / 2.0),
        _ => return Err(unknown_operator()),
    })
}

impl Importer<'_> {
    pub(super) fn activation(&mut self, node: &Node, name: &str) -> Result<Value> {
        match name {
            "Relu" => self.relu(node.operand(0)?, 0.0),
            "LeakyRelu" => self.relu(node.operand(0)?, node.float("alpha", 0.01)),
            "Abs" => self.relu(node.operand(0)?, -1.0),
            "Clip" => {
                let ends = [node.number(1, "min", f64::MIN)?, node.number(2, "max", f64::MAX)?];
                let x = self.encrypted(node.operand(0)?)?;
                Ok(self.clip(&x, ends)?.into())
            }
            "HardSigmoid" => self.hard_sigmoid(
                node.operand(0)?,
                node.float("alpha", 0.2),
                node.float("beta", 0.5),
            ),
            "HardSwish" => {
                let gate = self.hard_sigmoid(node.operand(0)?, 1.0 / 6.0, 0.5)?;
                self.binary(Operator::Multiply, node.operand(0)?, &gate)
            }
            "Max" => self.extreme(node, 1.0),
            "Min" => self.extreme(node, -1.0),
            _ => self.apply(curve(node, name)?, node.operand(0)?),
        }
    }

    pub(super) fn apply(&mut self, curve: Curve, value: &Value) -> Result<Value> {
        match value {
            Value::Constant(constant) => Ok(constant.tensor.map(|&x| curve.at(x)).into()),
            Value::Curved(inner) => {
                Ok(self.curved(inner.base.clone(), inner.curve.clone().then(curve)?))
            }
            Value::Encrypted(base) => Ok(self.curved(base.clone(), curve)),
            _ => Err(value.misused()),
        }
    }

    fn relu(&mut self, value: &Value, slope: f64) -> Result<Value> {
        ensure!((-1.0..1.0).contains(&slope), Unsupported, "its slope must be from -1 up to 1");
        let x = self.encrypted(value)?;
        Ok(self.layer(&x, Function::Relu { slope })?.into())
    }

    fn hard_sigmoid(&mut self, value: &Value, slope: f64, intercept: f64) -> Result<Value> {
        let line = self.encrypted(value)?.map(|x| x.times(slope).plus(intercept));
        Ok(self.clip(&line, [0.0, 1.0])?.into())
    }

    fn clip(&mut self, x: &Encrypted, [low, high]: [f64; 2]) -> Result<Encrypted> {
        let relu = Function::Relu { slope: 0.0 };
        let above = |end: f64| x.map(|x| x.plus(-end));
        Ok(match (low > -UNCLIPPED, high < UNCLIPPED) {
            (false, false) => x.clone(),
            (true, false) => self.layer(&above(low), relu)?.map(|x| x.plus(low)),
            (false, true) => self
                .layer(&above(high).map(|x| x.times(-1.0)), relu)?
                .map(|x| x.times(-1.0).plus(high)),
            (true, true) => {
                let low = low.min(high);
                let parts = self.layer_of_parts(&[above(low), above(high)], relu)?;
                self.plus(&parts[0], -1.0, &parts[1])?.map(|x| x.plus(low))
            }
        })
    }

    /// The largest of a node's operands if `sign` is 1, and the smallest if it is −1.
    fn extreme(&mut self, node: &Node, sign: f64) -> Result<Value> {
        let mut operands = Vec::new();
        for operand in node.operands.iter().flatten() {
            // The sum has every operand's axes, and refuses any that would mix examples.
            self.binary(Operator::Add, node.operand(0)?, operand)?;
            let operand = match operand {
                Value::Constant(x) => {
                    Encrypted { tensor: x.tensor.map(|&x| Affine::constant(x)), grid: None }
                }
                other => self.encrypted(other)?,
            };
            operands.push(operand.map(|x| x.times(sign)));
        }
        let mut most = operands.pop().ok_or_else(unknown_operator)?;
        while let Some(other) = operands.pop() {
            most = self.maximum(vec![most, other])?;
        }
        Ok(most.map(|x| x.times(sign)).into())
    }

    /// The largest of some `rivals`, as a tournament with one layer for each round. Of two, that is the
    /// second plus the ReLU of their difference.
    pub(super) fn maximum(&mut self, mut rivals: Vec<Encrypted>) -> Result<Encrypted> {
        while rivals.len() > 1 {
            let (pairs, unpaired) = rivals.as_chunks();
            let leads =
                pairs.iter().map(|[a, b]| self.plus(a, -1.0, b)).collect::<Result<Vec<_>>>()?;
            let leads = self.layer_of_parts(&leads, Function::Relu { slope: 0.0 })?;
            let winners = pairs.iter().zip(&leads).map(|([_, b], lead)| self.plus(b, 1.0, lead));
            rivals = winners.chain(unpaired.iter().cloned().map(Ok)).collect::<Result<_>>()?;
        }
        rivals.pop().ok_or_else(unknown_operator)
    }
}
