//! A model in the clear, as layers that are each one sparse matrix and one function.

mod affine;
mod curve;

use std::collections::HashSet;
use std::ops::Range;

use hearth_proto::v1::model_interface::{Input, Output};
use hearth_schemes::ir::model::{MAX_LAYER_SIZE, MAX_LAYERS};
use hearth_schemes::{Result, ensure};

pub(crate) use self::affine::{Adder, Affine};
pub(crate) use self::curve::{Curve, sigmoid};

/// Rounding may leave this much of a zero whose sign is taken.
const NEARLY_ZERO: f64 = 1e-9;

/// What a layer does to each of its sums.
#[derive(Clone)]
pub(crate) enum Function {
    Identity,
    Square,
    Relu {
        slope: f64,
    },
    /// The sign of whole multiples of 1/255, from −1 to 1.
    CoarseSign,
    /// The sign of magnitudes from `gap` to 1.
    Sign {
        gap: f64,
    },
    Smooth(Curve),
}

impl Function {
    pub fn at(&self, x: f64) -> f64 {
        match self {
            Self::Identity => x,
            Self::Square => x * x,
            Self::Relu { slope } => x.max(slope * x),
            Self::CoarseSign | Self::Sign { .. } if x.abs() < NEARLY_ZERO => 0.0,
            Self::CoarseSign | Self::Sign { .. } => x.signum(),
            Self::Smooth(curve) => curve.at(x),
        }
    }
}

pub(crate) struct Layer {
    /// The node that it came from, for refusals.
    pub origin: String,
    pub sums: Vec<Affine>,
    pub function: Function,
    /// The columns that hold its values.
    pub columns: Range<usize>,
}

/// A model that has been imported. Its last layer gives the scores of all of its outputs.
#[derive(Default)]
pub struct Network {
    pub(crate) inputs: Vec<Input>,
    /// Each one's `positions` count among the scores.
    pub(crate) outputs: Vec<Output>,
    /// Whether its input vector has the digits of each feature, as trees need.
    pub(crate) takes_digits: bool,
    /// The number of values in its input vector, which take the first columns.
    pub(crate) input_values: usize,
    pub(crate) layers: Vec<Layer>,
    /// The position of each column within its own vector.
    pub(crate) positions: Vec<usize>,
}

/// Whether `positions` can be those of one vector.
pub(crate) fn are_usable(positions: &[usize]) -> bool {
    let mut seen = HashSet::new();
    positions.iter().all(|&position| position < MAX_LAYER_SIZE && seen.insert(position))
}

impl Network {
    /// Adds a layer, and returns its values. They lie where its `sums` ask to, if they can.
    pub(crate) fn push(
        &mut self,
        origin: String,
        sums: Vec<Affine>,
        function: Function,
    ) -> Result<Vec<Affine>> {
        ensure!(
            self.layers.len() < MAX_LAYERS,
            LimitExceeded,
            "a model may have {MAX_LAYERS} layers"
        );
        ensure!(
            (1..=MAX_LAYER_SIZE).contains(&sums.len()),
            LimitExceeded,
            "a layer has from 1 to {MAX_LAYER_SIZE} values, and this one {}",
            sums.len()
        );
        let wished: Option<Vec<_>> = sums.iter().map(|sum| sum.position).collect();
        let wished = wished.filter(|positions| are_usable(positions));
        let columns = self.positions.len()..self.positions.len() + sums.len();
        let position = |index: usize| wished.as_ref().map(|positions| positions[index]);
        self.positions.extend((0..sums.len()).map(|index| position(index).unwrap_or(index)));
        let value = |(index, column)| Affine::column(column, position(index));
        let values = columns.clone().enumerate().map(value).collect();
        self.layers.push(Layer { origin, sums, function, columns });
        Ok(values)
    }

    /// The columns of the input, and then those of each layer.
    pub(crate) fn vectors(&self) -> impl Iterator<Item = Range<usize>> {
        let layers = self.layers.iter().map(|layer| layer.columns.clone());
        std::iter::once(0..self.input_values).chain(layers)
    }

    /// The columns of the scores.
    pub(crate) fn scores(&self) -> Range<usize> {
        self.vectors().last().unwrap_or_default()
    }

    /// The positions that a vector with these `columns` reaches up to.
    pub(crate) fn extent(&self, columns: Range<usize>) -> usize {
        self.positions[columns].iter().max().map_or(1, |last| last + 1)
    }
}
