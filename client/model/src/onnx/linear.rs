//! Dense layers, normalisation and totals.

use hearth_schemes::ir::model::MAX_LAYER_SIZE;
use hearth_schemes::{Result, ensure, refusal};

use super::Importer;
use super::arithmetic::Operator;
use super::node::{Node, check_not_first, resolve};
use super::value::{Encrypted, Value};
use crate::network::{Affine, Function};
use crate::tensor::{Tensor, count, index};

/// Two matrices in a row are kept apart if multiplying them out would take more products than this, and
/// the first has rows of more than this many terms.
const MAX_COMPOSITION: usize = 1 << 24;
const SHORT_ROW: usize = 32;

fn floats(values: &[f32]) -> Tensor<f64> {
    Tensor { shape: vec![values.len()], values: values.iter().map(|&value| value.into()).collect() }
}

impl Importer<'_> {
    /// A `value`, ready to give this many `results` that each add up this many `terms` of it.
    pub(super) fn summands(
        &mut self,
        value: &Value,
        results: usize,
        terms: usize,
    ) -> Result<Encrypted> {
        ensure!(
            results <= MAX_LAYER_SIZE,
            LimitExceeded,
            "a layer may have {MAX_LAYER_SIZE} values, and this one has {results}"
        );
        let mut x = self.encrypted(value)?;
        let values = &x.tensor.values;
        let mut length =
            values.iter().map(|x| x.terms().len()).sum::<usize>().div_ceil(values.len());
        let products = results.saturating_mul(terms);
        if length > SHORT_ROW && products.saturating_mul(length) > MAX_COMPOSITION {
            x = self.layer(&x, Function::Identity)?;
            length = 1;
        }
        self.charge(products.saturating_mul(length.max(1))).map(|()| x)
    }

    /// The products of a `value`'s last axis with this many `outputs`' weights, which `weight` gives for an
    /// input and an output.
    fn multiply(
        &mut self,
        value: &Value,
        [inputs, outputs]: [usize; 2],
        weight: impl Fn(usize, usize) -> f64,
    ) -> Result<Value> {
        let Some((&width, leading @ [_, ..])) = value.shape().split_last() else {
            return Err(refusal!(
                Unsupported,
                "it multiplies along the first axis, which counts examples"
            ));
        };
        ensure!(
            width == inputs,
            InvalidInput,
            "its weights are for {inputs} values, and it gets {width}"
        );
        let shape = [leading, &[outputs]].concat();
        let x = self.summands(value, count(&shape)?, inputs)?;
        let mut values = Vec::new();
        for (row, output) in
            x.tensor.values.chunks(inputs).flat_map(|row| (0..outputs).map(move |x| (row, x)))
        {
            let terms = row.iter().enumerate().map(|(input, x)| (weight(input, output), x));
            values.push(Affine { position: None, ..self.adder.sum(terms) });
        }
        Ok(Encrypted { tensor: Tensor { shape, values }, grid: None }.into())
    }

    pub(super) fn dense(&mut self, node: &Node) -> Result<Value> {
        ensure!(
            node.integer("transA", 0) == 0,
            Unsupported,
            "it moves the first axis, which counts examples"
        );
        let x = node.operand(0)?;
        let Tensor { shape, values } = node.constant(1)?;
        let alpha = node.float("alpha", 1.0);
        let product = match (&shape[..], node.integer("transB", 0)) {
            (&[rows, columns], 0) => {
                self.multiply(x, [rows, columns], |a, b| alpha * values[a * columns + b])?
            }
            (&[rows, columns], _) => {
                self.multiply(x, [columns, rows], |a, b| alpha * values[b * columns + a])?
            }
            (&[length], _) => {
                let product = self.multiply(x, [length, 1], |a, _| values[a])?;
                let mut product = self.encrypted(&product)?;
                product.tensor.shape.pop();
                product.into()
            }
            _ => return Err(refusal!(Unsupported, "its weights have {} axes", shape.len())),
        };
        let Some(bias) = node.optional(2) else { return Ok(product) };
        let bias =
            self.binary(Operator::Multiply, bias, &Value::scalar(node.float("beta", 1.0)))?;
        self.binary(Operator::Add, &product, &bias)
    }

    /// The scores of a linear classifier or regressor with this many `outputs`.
    pub(super) fn linear_scores(&mut self, node: &Node, outputs: usize) -> Result<Value> {
        let weights = node.floats("coefficients");
        ensure!(
            outputs > 0 && weights.len().is_multiple_of(outputs),
            InvalidInput,
            "it does not have a row of coefficients for each of its {outputs} outputs"
        );
        let inputs = weights.len() / outputs;
        let product = self
            .multiply(node.operand(0)?, [inputs, outputs], |a, b| weights[b * inputs + a].into())?;
        match node.floats("intercepts") {
            [] => Ok(product),
            intercepts => self.binary(Operator::Add, &product, &floats(intercepts).into()),
        }
    }

    pub(super) fn scale(&mut self, node: &Node) -> Result<Value> {
        let centred = self.binary(
            Operator::Subtract,
            node.operand(0)?,
            &floats(node.floats("offset")).into(),
        )?;
        self.binary(Operator::Multiply, &centred, &floats(node.floats("scale")).into())
    }

    pub(super) fn batch_normalization(&mut self, node: &Node) -> Result<Value> {
        ensure!(
            node.integer("training_mode", 0) == 0,
            Unsupported,
            "it was exported in training mode"
        );
        let x = node.operand(0)?;
        let by_channel = |tensor: Tensor<f64>| {
            let mut shape = vec![1; x.shape().len().max(2) - 1];
            shape[0] = tensor.values.len();
            Value::from(Tensor { shape, values: tensor.values })
        };
        let epsilon = node.float("epsilon", 1e-5);
        let gains = node
            .constant(1)?
            .zip(node.constant(4)?, |gain, variance| gain / (variance + epsilon).sqrt())?;
        let centred = self.binary(Operator::Subtract, x, &by_channel(node.constant(3)?.clone()))?;
        let scaled = self.binary(Operator::Multiply, &centred, &by_channel(gains))?;
        self.binary(Operator::Add, &scaled, &by_channel(node.constant(2)?.clone()))
    }

    pub(super) fn reduce(&mut self, node: &Node, name: &str) -> Result<Value> {
        let value = node.operand(0)?;
        let old = value.shape();
        let axes = match name {
            "GlobalAveragePool" => (2..old.len()).collect(),
            _ => node
                .list(1, "axes")?
                .into_iter()
                .map(|axis| resolve(axis, old.len()))
                .collect::<Result<Vec<_>>>()?,
        };
        check_not_first(axes.iter().copied().min().unwrap_or(0), value)?;
        let kept: Vec<_> =
            (0..old.len()).map(|axis| if axes.contains(&axis) { 1 } else { old[axis] }).collect();
        let terms = count(old)? / count(&kept)?.max(1);
        let x = self.summands(value, count(&kept)?, terms)?;

        let mut groups = vec![Vec::new(); count(&kept)?];
        let owners = Tensor::from_fn(old.to_vec(), |at| {
            index(&kept, at.iter().zip(&kept).map(|(at, length)| at % length))
        })?;
        owners
            .values
            .into_iter()
            .zip(&x.tensor.values)
            .for_each(|(owner, x)| groups[owner].push(x));
        let weight = if name == "ReduceSum" { 1.0 } else { 1.0 / terms as f64 };
        let total = |group: Vec<_>| Affine {
            position: None,
            ..self.adder.sum(group.into_iter().map(|x| (weight, x)))
        };
        let values = groups.into_iter().map(total).collect();
        let stays = |axis: &usize| node.integer("keepdims", 1) != 0 || !axes.contains(axis);
        let shape = (0..old.len()).filter(stays).map(|axis| kept[axis]).collect();
        Ok(Encrypted { tensor: Tensor { shape, values }, grid: None }.into())
    }
}
