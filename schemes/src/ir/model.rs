//! A compiled model, without its weights.
//!
//! A model is a chain of *layers*: each is a linear transform of earlier vectors, and then a function of
//! each value. All of its vectors lie from about −1 to 1.
//!
//! The examples of a batch are interleaved, so a ciphertext has [`Circuit::span`] *positions* for each. A
//! vector with fewer values repeats, and one with more takes several ciphertexts.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Interval, Published, Series};
use crate::{Result, ensure};

/// The most layers in a model.
pub const MAX_LAYERS: usize = 256;

/// The most positions in a layer.
pub const MAX_LAYER_SIZE: usize = 1 << 18;

/// The most diagonals in a model.
pub const MAX_MODEL_DIAGONALS: usize = 1 << 16;

/// The most entries in all of those diagonals.
pub const MAX_MODEL_WEIGHTS: usize = 1 << 27;

/// The largest magnitude of an entry.
pub const MAX_WEIGHT: f32 = 65_536.0;

/// The most vectors that one layer reads.
const MAX_SOURCES: usize = 32;

/// The highest degree of an activation's series. It fits between two bootstraps.
pub const MAX_ACTIVATION_DEGREE: usize = 255;

/// One version of something in the catalog, as a program reads it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Item {
    Matrix(Arc<Published>),
    Model(Arc<Model>),
}

impl Item {
    /// The item's name in the catalog.
    pub fn name(&self) -> &str {
        match self {
            Self::Matrix(matrix) => &matrix.name,
            Self::Model(model) => &model.name,
        }
    }
}

/// One version of a model in the catalog.
#[derive(Debug)]
pub struct Model {
    /// Its name in the catalog.
    pub name: String,
    /// It rises with each change.
    pub version: u64,
    /// A random number, which tells this version from any other that ever had its name and number.
    pub stamp: u64,
    /// What it computes.
    pub circuit: Circuit,
}

impl Hash for Model {
    fn hash<State: Hasher>(&self, state: &mut State) {
        (&self.name, self.stamp).hash(state);
    }
}

/// The layers of a model. Vector 0 is the input, and each layer makes the next.
#[derive(Clone, Debug, Default)]
pub struct Circuit {
    /// The slots of a ciphertext.
    pub slots: usize,
    /// The positions of the input.
    pub input_size: usize,
    /// The last one gives the result.
    pub layers: Vec<Layer>,
    /// The most error that noise is likely to give the result, by its publisher's simulation.
    pub noise: f64,
}

/// A linear transform, and a function of each of its values.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The vectors that it reads.
    pub sources: Vec<usize>,
    /// Its positions: a power of two, or else a multiple of the slots.
    pub size: usize,
    /// The diagonals of its transform that are not zero, in ascending order.
    pub diagonals: Vec<LayerDiagonal>,
    /// Where the transform's values must lie, if that takes a guard.
    pub guarded: Option<Interval>,
    /// The function.
    pub activation: Activation,
}

/// Where one diagonal of a layer's transform lies. It has [`Circuit::period`] weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LayerDiagonal {
    /// The ciphertext of the layer that it adds to.
    pub output: usize,
    /// The ciphertext that it reads, among all of the sources'. One more follows those, which holds 1.
    pub input: usize,
    /// Each position reads the one that is this many further on, counted cyclically.
    pub offset: i32,
}

/// The function that ends a layer.
#[derive(Clone, Debug)]
pub enum Activation {
    /// The value itself.
    Identity,
    /// The value's square.
    Square,
    /// The value, times `slope` if it is negative.
    Relu {
        /// From −1 up to 1.
        slope: f64,
    },
    /// The sign, to 11 bits, of magnitudes from 2^−8. That of zero is zero.
    CoarseSign,
    /// The sign, to 20 bits.
    Sign {
        /// The smallest magnitude: at least 2^−8.
        gap: f64,
    },
    /// A Chebyshev series whose largest magnitude is 1.
    Series(Arc<Series>),
}

impl Activation {
    fn check(&self) -> Result<()> {
        let is_valid = match self {
            Self::Identity | Self::Square | Self::CoarseSign => true,
            Self::Relu { slope } => (-1.0..1.0).contains(slope),
            Self::Sign { gap } => (1.0 / 256.0..=1.0).contains(gap),
            Self::Series(series) => {
                series.check()?;
                series.coefficients.len() <= MAX_ACTIVATION_DEGREE + 1
            }
        };
        ensure!(is_valid, InvalidInput, "its activation is outside its limits");
        Ok(())
    }
}

impl Circuit {
    /// The positions of the input, or of the layer before this `vector`'s number.
    pub fn size(&self, vector: usize) -> usize {
        vector.checked_sub(1).map_or(self.input_size, |layer| self.layers[layer].size)
    }

    /// The positions in one ciphertext.
    pub fn span(&self) -> usize {
        let sizes = self.layers.iter().map(|layer| layer.size);
        sizes.fold(self.input_size, usize::max).min(self.slots)
    }

    /// The examples that share their ciphertexts.
    pub fn batch(&self) -> usize {
        self.slots / self.span()
    }

    /// The ciphertexts of a `vector`.
    pub fn ciphertexts(&self, vector: usize) -> usize {
        self.size(vector).div_ceil(self.slots)
    }

    /// The positions after which a layer's diagonals repeat. If the layer has fewer, its products are
    /// folded: those that are its own size apart are added up.
    pub fn period(&self, layer: &Layer) -> usize {
        let sizes = layer.sources.iter().map(|&source| self.size(source));
        sizes.fold(layer.size, usize::max).min(self.slots)
    }

    /// The number of weights in all diagonals.
    pub fn weight_count(&self) -> usize {
        self.layers.iter().map(|layer| layer.diagonals.len() * self.period(layer)).sum()
    }

    /// Refuses a circuit that is malformed, or past a limit.
    pub fn check(&self) -> Result<()> {
        ensure!(
            (1..=MAX_LAYERS).contains(&self.layers.len()),
            LimitExceeded,
            "a model has from 1 to {MAX_LAYERS} layers, and not {}",
            self.layers.len()
        );
        ensure!(
            self.slots.is_power_of_two()
                && self.is_a_size(self.input_size)
                && (0.0..1.0).contains(&self.noise),
            InvalidInput,
            "the model's slots, input or noise are malformed"
        );
        for (index, layer) in self.layers.iter().enumerate() {
            self.check_layer(index, layer)
                .map_err(|refusal| refusal.at(format_args!("layer {}", index + 1)))?;
        }
        let diagonals = self.layers.iter().map(|layer| layer.diagonals.len()).sum();
        check_model_size(diagonals, self.weight_count())
    }

    fn is_a_size(&self, size: usize) -> bool {
        (1..=MAX_LAYER_SIZE).contains(&size)
            && (size.is_multiple_of(self.slots) || self.slots.is_multiple_of(size))
    }

    fn check_layer(&self, index: usize, layer: &Layer) -> Result<()> {
        let Layer { sources, size, diagonals, guarded, activation } = layer;
        ensure!(
            (1..=MAX_SOURCES).contains(&sources.len()) && sources.iter().all(|&x| x <= index),
            LimitExceeded,
            "it must read from 1 to {MAX_SOURCES} earlier vectors"
        );
        ensure!(self.is_a_size(*size), InvalidInput, "it cannot have {size} positions");
        let inputs: usize = sources.iter().map(|&source| self.ciphertexts(source)).sum();
        let outputs = diagonals.chunk_by(|a, b| a.output == b.output).map(|own| own[0].output);
        let fits = |diagonal: &LayerDiagonal| {
            diagonal.input <= inputs && diagonal.offset.unsigned_abs() as usize <= self.slots
        };
        ensure!(
            diagonals.is_sorted_by(|a, b| a < b)
                && diagonals.iter().all(fits)
                && outputs.eq(0..size.div_ceil(self.slots)),
            InvalidInput,
            "its diagonals are malformed"
        );
        let is_standard = |interval: Interval| {
            Interval::STANDARD.contains(interval) && interval.radius() >= 1.0 / 4.0
        };
        ensure!(guarded.is_none_or(is_standard), InvalidInput, "its guard is malformed");
        activation.check()
    }
}

/// Refuses a model with too many `diagonals`, or too many `weights` in them.
pub fn check_model_size(diagonals: usize, weights: usize) -> Result<()> {
    ensure!(
        diagonals <= MAX_MODEL_DIAGONALS && weights <= MAX_MODEL_WEIGHTS,
        LimitExceeded,
        "the model is too large: once packed, it may have {MAX_MODEL_DIAGONALS} diagonals and \
         {MAX_MODEL_WEIGHTS} entries in them"
    );
    Ok(())
}
