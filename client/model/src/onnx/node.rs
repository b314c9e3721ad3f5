//! One node of a graph, with its operands and its attributes.

use hearth_schemes::{Result, ensure, refusal};

use super::messages::{self, Attribute};
use super::value::Value;
use crate::tensor::Tensor;

pub(super) struct Node<'a> {
    pub message: &'a messages::Node,
    /// An optional one that is left out is `None`.
    pub operands: Vec<Option<Value>>,
}

/// The refusal of an operation that would mix the examples of a batch.
pub(super) fn check_not_first(axis: usize, value: &Value) -> Result<()> {
    ensure!(
        axis > 0 || !value.is_secret(),
        Unsupported,
        "it works along the first axis, which counts examples"
    );
    Ok(())
}

/// The index that ONNX's `index` stands for, among this `count`. A negative one is counted from the end.
pub(super) fn resolve(index: i64, count: usize) -> Result<usize> {
    let resolved = if index < 0 { index.saturating_add(count as i64) } else { index };
    ensure!(
        (0..count as i64).contains(&resolved),
        InvalidInput,
        "{index} is not an index among {count}"
    );
    Ok(resolved as usize)
}

impl Node<'_> {
    pub fn optional(&self, index: usize) -> Option<&Value> {
        self.operands.get(index)?.as_ref()
    }

    pub fn operand(&self, index: usize) -> Result<&Value> {
        self.optional(index)
            .ok_or_else(|| refusal!(InvalidInput, "it lacks its input {}", index + 1))
    }

    /// An operand that must be a constant.
    pub fn constant(&self, index: usize) -> Result<&Tensor<f64>> {
        match self.operand(index)? {
            Value::Constant(constant) => Ok(&constant.tensor),
            other => Err(other.misused()),
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.message.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub fn integer(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.i)
    }

    pub fn float(&self, name: &str, default: f64) -> f64 {
        self.attribute(name).map_or(default, |attribute| attribute.f.into())
    }

    pub fn text(&self, name: &str, default: &'static str) -> &str {
        self.attribute(name).map_or(default, |attribute| &attribute.s)
    }

    pub fn integers(&self, name: &str) -> &[i64] {
        self.attribute(name).map_or(&[], |attribute| &attribute.ints)
    }

    pub fn floats(&self, name: &str) -> &[f32] {
        self.attribute(name).map_or(&[], |attribute| &attribute.floats)
    }

    pub fn texts(&self, name: &str) -> &[String] {
        self.attribute(name).map_or(&[], |attribute| &attribute.strings)
    }

    /// Integers that later opsets give as the operand at `index`, and earlier ones as an attribute.
    pub fn list(&self, index: usize, name: &str) -> Result<Vec<i64>> {
        match self.optional(index) {
            Some(_) => Ok(self.constant(index)?.values.iter().map(|&value| value as i64).collect()),
            None => Ok(self.integers(name).to_vec()),
        }
    }

    /// A number that later opsets give as the operand at `index`, and earlier ones as an attribute.
    pub fn number(&self, index: usize, name: &str, default: f64) -> Result<f64> {
        match self.optional(index) {
            Some(_) => Ok(self.constant(index)?.values.first().copied().unwrap_or(default)),
            None => Ok(self.float(name, default)),
        }
    }

    /// The axis of `value` that the attribute `axis` names.
    pub fn axis(&self, value: &Value, default: i64) -> Result<usize> {
        let axis = resolve(self.integer("axis", default), value.shape().len())?;
        check_not_first(axis, value).map(|()| axis)
    }
}
