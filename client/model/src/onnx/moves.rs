//! Operators that only make constants, or move values about.

use std::path::Path;

use hearth_schemes::ir::model::MAX_LAYER_SIZE;
use hearth_schemes::{Result, ensure, refusal};

use super::Importer;
use super::file::decode_tensor;
use super::messages::data_type;
use super::node::{Node, check_not_first, resolve};
use super::value::{Constant, Encrypted, Finished, Value};
use crate::network::Affine;
use crate::prediction::label_count;
use crate::tensor::{Picks, Tensor, count, index};

fn list(values: Vec<f64>, is_integer: bool) -> Value {
    Constant { tensor: Tensor { shape: vec![values.len()], values }, is_integer }.into()
}

pub(super) fn constant(node: &Node, folder: Option<&Path>) -> Result<Value> {
    let attribute =
        node.message.attribute.first().ok_or_else(|| refusal!(InvalidInput, "it has no value"))?;
    Ok(match (attribute.name.as_str(), &attribute.t) {
        (_, Some(tensor)) => decode_tensor(tensor, folder)?,
        ("value_float", _) => Value::scalar(attribute.f.into()),
        ("value_int", _) => Constant {
            tensor: Tensor::new(Vec::new(), vec![attribute.i as f64])?,
            is_integer: true,
        }
        .into(),
        ("value_floats", _) => {
            list(attribute.floats.iter().map(|&value| value.into()).collect(), false)
        }
        ("value_ints", _) => list(attribute.ints.iter().map(|&value| value as f64).collect(), true),
        _ => return Err(refusal!(Unsupported, "its value is neither a tensor nor numbers")),
    })
}

pub(super) fn filled(node: &Node, folder: Option<&Path>) -> Result<Value> {
    let value = if node.attribute("value").is_some() {
        constant(node, folder)?
    } else {
        Value::scalar(0.0)
    };
    ensure!(
        matches!(&value, Value::Constant(x) if x.tensor.values.len() == 1),
        InvalidInput,
        "it needs one number"
    );
    let shape = node.list(0, "")?.into_iter().map(|length| length as usize).collect();
    value.select(&Picks::from_fn(shape, |_| 0)?)
}

pub(super) fn shape(node: &Node) -> Result<Value> {
    let shape = node.operand(0)?.shape();
    let rank = shape.len() as i64;
    let end = |name, default| match node.integer(name, default) {
        index @ ..0 => index.saturating_add(rank).max(0) as usize,
        index => index.min(rank) as usize,
    };
    let lengths = shape.get(end("start", 0)..end("end", rank)).unwrap_or_default();
    Ok(list(lengths.iter().map(|&length| length as f64).collect(), true))
}

pub(super) fn cast(node: &Node) -> Result<Value> {
    if let label @ Value::Finished(finished) = node.operand(0)?
        && label_count(&finished.output) > 0
    {
        return Ok(label.clone());
    }
    let is_integer = match node.optional(1) {
        Some(Value::Constant(like)) => like.is_integer,
        Some(_) => false,
        None => match node.integer("to", 0) as i32 {
            data_type::FLOAT | data_type::DOUBLE => false,
            kind if data_type::INTEGERS.contains(&kind) => true,
            _ => {
                return Err(refusal!(
                    Unsupported,
                    "it casts to neither a full float nor an integer"
                ));
            }
        },
    };
    Ok(match node.operand(0)? {
        Value::Constant(x) => Constant {
            tensor: x.tensor.map(|&x| if is_integer { x.trunc() } else { x }),
            is_integer,
        }
        .into(),
        value => {
            ensure!(
                !is_integer,
                Unsupported,
                "it rounds the example's values, which no polynomial can do"
            );
            value.clone()
        }
    })
}

/// The lengths that a Reshape node asks for, of a tensor that has this `shape`.
fn wanted_shape(mut wanted: Vec<i64>, shape: &[usize]) -> Result<Vec<usize>> {
    for (length, &old) in wanted.iter_mut().zip(shape).filter(|(length, _)| **length == 0) {
        *length = old as i64;
    }
    let known: Vec<_> =
        wanted.iter().filter(|&&length| length != -1).map(|&length| length as usize).collect();
    let inferred = count(shape)? / count(&known)?.max(1);
    Ok(wanted
        .into_iter()
        .map(|length| if length == -1 { inferred } else { length as usize })
        .collect())
}

/// The indices that a slice takes from an axis of this `length`.
fn sliced(length: usize, [start, end, step]: [i64; 3]) -> Result<Vec<usize>> {
    ensure!(step != 0, InvalidInput, "a slice cannot have a step of 0");
    let length = length as i64;
    let from_start = |index: i64| if index < 0 { index.saturating_add(length) } else { index };
    let stride = step.unsigned_abs() as usize;
    let indices: Vec<_> = match step > 0 {
        true => (from_start(start).max(0)..from_start(end).min(length)).step_by(stride).collect(),
        false => {
            let first = from_start(start).max(0).min(length - 1);
            (from_start(end).clamp(-1, length) + 1..=first).rev().step_by(stride).collect()
        }
    };
    Ok(indices.into_iter().map(|index| index as usize).collect())
}

impl Importer<'_> {
    /// A `value` in a new `shape`. Each of its values is the one at the index that `source` gives.
    fn rearrange(
        &mut self,
        value: &Value,
        shape: Vec<usize>,
        source: impl FnMut(&[usize]) -> usize,
    ) -> Result<Value> {
        ensure!(
            !value.is_secret() || count(&shape)? <= 4 * MAX_LAYER_SIZE,
            LimitExceeded,
            "a layer may have {MAX_LAYER_SIZE} values"
        );
        self.settled(value)?.select(&Picks::from_fn(shape, source)?)
    }

    pub(super) fn reshape(&mut self, node: &Node, name: &str) -> Result<Value> {
        let value = node.operand(0)?;
        let old = value.shape();
        let mut listed = node.list(1, "axes")?;
        let shape = match name {
            "Reshape" => {
                if value.is_secret() && listed.first().copied() == self.fixed_batch {
                    listed.iter_mut().take(1).for_each(|first| *first = 1);
                }
                wanted_shape(listed, old)?
            }
            "Flatten" => {
                let axis = node.integer("axis", 1);
                let (before, after) = old.split_at(if axis == old.len() as i64 {
                    old.len()
                } else {
                    node.axis(value, 1)?
                });
                vec![count(before)?, count(after)?]
            }
            "Squeeze" => {
                let axes = listed
                    .iter()
                    .map(|&axis| resolve(axis, old.len()))
                    .collect::<Result<Vec<_>>>()?;
                axes.iter().try_for_each(|&axis| check_not_first(axis, value))?;
                let goes = |axis: usize| match axes.is_empty() {
                    true => old[axis] == 1 && check_not_first(axis, value).is_ok(),
                    false => axes.contains(&axis),
                };
                (0..old.len()).filter(|&axis| !goes(axis)).map(|axis| old[axis]).collect()
            }
            _ => {
                let rank = old.len() + listed.len();
                count(&vec![1; rank])?;
                let axes =
                    listed.iter().map(|&axis| resolve(axis, rank)).collect::<Result<Vec<_>>>()?;
                axes.iter().try_for_each(|&axis| check_not_first(axis, value))?;
                let mut lengths = old.iter().copied();
                (0..rank)
                    .map(|axis| if axes.contains(&axis) { 1 } else { lengths.next().unwrap_or(0) })
                    .collect()
            }
        };
        ensure!(
            count(&shape)? == count(old)?,
            InvalidInput,
            "the shape {old:?} cannot become {shape:?}"
        );
        match value {
            Value::Finished(finished) => {
                Ok(Value::Finished(Finished { shape, ..finished.clone() }))
            }
            Value::Curved(curved) => {
                let tensor = Tensor { shape, values: curved.base.tensor.values.clone() };
                let base = Encrypted { tensor, grid: curved.base.grid };
                Ok(self.curved(base, curved.curve.clone()))
            }
            _ => self.rearrange(value, shape.clone(), |at| index(&shape, at.iter().copied())),
        }
    }

    pub(super) fn transpose(&mut self, node: &Node) -> Result<Value> {
        let value = node.operand(0)?;
        let old = value.shape();
        let mut order: Vec<_> = node.integers("perm").iter().map(|&axis| axis as usize).collect();
        if order.is_empty() {
            order.extend((0..old.len()).rev());
        }
        let place = |axis| order.iter().position(|&other| other == axis);
        let places: Option<Vec<_>> = (0..old.len()).map(place).collect();
        let places = places.filter(|_| order.len() == old.len());
        let places = places
            .ok_or_else(|| refusal!(InvalidInput, "its order does not name each axis once"))?;
        ensure!(
            !value.is_secret() || order[0] == 0,
            Unsupported,
            "it moves the first axis, which counts examples"
        );
        let shape = order.iter().map(|&axis| old[axis]).collect();
        self.rearrange(value, shape, |at| index(old, places.iter().map(|&place| at[place])))
    }

    pub(super) fn slice(&mut self, node: &Node) -> Result<Value> {
        let value = node.operand(0)?;
        let old = value.shape();
        let axes = node.list(3, "axes")?;
        let steps = node.list(4, "")?;
        let mut taken: Vec<Vec<_>> = old.iter().map(|&length| (0..length).collect()).collect();
        let ends = node.list(1, "starts")?.into_iter().zip(node.list(2, "ends")?);
        for (place, (start, end)) in ends.take(old.len()).enumerate() {
            let axis = resolve(axes.get(place).copied().unwrap_or(place as i64), old.len())?;
            let step = steps.get(place).copied().unwrap_or(1);
            // Exporters write a whole axis as a slice from 0 to the largest integer.
            if (start, step) != (0, 1) || end < i32::MAX.into() {
                check_not_first(axis, value)?;
            }
            taken[axis] = sliced(old[axis], [start, end, step])?;
        }
        let shape = taken.iter().map(Vec::len).collect();
        self.rearrange(value, shape, |at| {
            index(old, at.iter().zip(&taken).map(|(&at, own)| own[at]))
        })
    }

    pub(super) fn gather(&mut self, node: &Node) -> Result<Value> {
        let value = node.operand(0)?;
        self.take(value, node.axis(value, 0)?, node.constant(1)?)
    }

    /// Either some of the last axis, or the labels that some chosen classes have.
    pub(super) fn extract(&mut self, node: &Node) -> Result<Value> {
        let value = node.operand(0)?;
        if let Value::Finished(chosen) = node.operand(1)? {
            return chosen.relabelled(value);
        }
        let axis = resolve(-1, value.shape().len())?;
        check_not_first(axis, value)?;
        let indices = node.constant(1)?.values.clone();
        self.take(value, axis, &Tensor { shape: vec![indices.len()], values: indices })
    }

    fn take(&mut self, value: &Value, axis: usize, indices: &Tensor<f64>) -> Result<Value> {
        let old = value.shape();
        let chosen = indices.values.iter().map(|&index| resolve(index as i64, old[axis]));
        let chosen = chosen.collect::<Result<Vec<_>>>()?;
        let after = axis + indices.shape.len();
        let shape = [&old[..axis], &indices.shape, &old[axis + 1..]].concat();
        self.rearrange(value, shape, |at| {
            let own = chosen[index(&indices.shape, at[axis..after].iter().copied())];
            index(old, at[..axis].iter().copied().chain([own]).chain(at[after..].iter().copied()))
        })
    }

    /// All of the values of these `parts` in turn, on one axis.
    fn joined(&mut self, parts: &[&Value]) -> Result<Value> {
        fn flat<T>(values: Vec<T>) -> Tensor<T> {
            Tensor { shape: vec![values.len()], values }
        }
        let mut numbers = Vec::new();
        let mut features = Vec::new();
        let mut affines = Vec::new();
        let mut grid = None;
        for part in parts {
            match self.settled(part)? {
                Value::Constant(x) if !parts.iter().any(|part| part.is_secret()) => {
                    numbers.extend(&x.tensor.values)
                }
                Value::Features(x) => features.extend(x.values),
                Value::Constant(x) => {
                    affines.extend(x.tensor.values.iter().copied().map(Affine::constant))
                }
                Value::Encrypted(x) => {
                    affines.extend(x.tensor.values);
                    grid = grid.or(x.grid);
                }
                other => return Err(other.misused()),
            }
        }
        let is_integer = matches!(parts[0], Value::Constant(first) if first.is_integer);
        match (features.is_empty(), affines.is_empty()) {
            (true, true) => Ok(list(numbers, is_integer)),
            (true, false) => Ok(Encrypted { tensor: flat(affines), grid }.into()),
            (false, true) => Ok(Value::Features(flat(features))),
            (false, false) => Err(Value::Features(flat(features)).misused()),
        }
    }

    pub(super) fn concatenate(&mut self, node: &Node) -> Result<Value> {
        let parts: Vec<_> = node.operands.iter().flatten().collect();
        let first = node.operand(0)?;
        let axis = node.axis(first, 0)?;
        let mut shape = first.shape().to_vec();
        // For each index along the axis: its part, where that part starts, and its index there.
        let mut owners = Vec::new();
        let mut start = 0;
        for part in &parts {
            check_not_first(axis, part)?;
            let own = part.shape();
            let fits = |other: usize| other == axis || own[other] == shape[other];
            ensure!(
                own.len() == shape.len() && (0..own.len()).all(fits),
                InvalidInput,
                "the shapes {shape:?} and {own:?} cannot be joined"
            );
            count(&[owners.len() + own[axis]])?;
            owners.extend((0..own[axis]).map(|within| (own, start, within)));
            start += count(own)?;
        }
        shape[axis] = owners.len();
        if let Some(chances) = Finished::of_complements(&parts, &shape) {
            return Ok(chances);
        }
        let all = self.joined(&parts)?;
        self.rearrange(&all, shape, |at| {
            let (own, start, within) = owners[at[axis]];
            start
                + index(
                    own,
                    (0..at.len()).map(|other| if other == axis { within } else { at[other] }),
                )
        })
    }

    pub(super) fn pad(&mut self, node: &Node) -> Result<Value> {
        let value = node.operand(0)?;
        let old = value.shape();
        ensure!(
            node.text("mode", "constant") == "constant",
            Unsupported,
            "it pads with something but a constant"
        );
        let pads = node.list(1, "pads")?;
        let mut axes = node.list(3, "")?;
        if axes.is_empty() {
            axes.extend(0..old.len() as i64);
        }
        ensure!(pads.len() == 2 * axes.len(), InvalidInput, "it needs two pads for each axis");
        let mut before = vec![0; old.len()];
        let mut shape = old.to_vec();
        for (place, &axis) in axes.iter().enumerate() {
            let axis = resolve(axis, old.len())?;
            before[axis] = pads[place];
            shape[axis] = (old[axis] as i64)
                .saturating_add(pads[place])
                .saturating_add(pads[axes.len() + place]) as usize;
        }
        let filler = count(old)?;
        let all = self.joined(&[value, &Value::scalar(node.number(2, "value", 0.0)?)])?;
        self.rearrange(&all, shape, |at| {
            let own = at
                .iter()
                .zip(&before)
                .map(|(&at, &before)| (at as i64).saturating_sub(before) as usize);
            if own.clone().zip(old).all(|(at, &length)| at < length) {
                index(old, own)
            } else {
                filler
            }
        })
    }
}
