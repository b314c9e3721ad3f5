//! What a name in a graph stands for. The graph is run once, on one symbolic example, so the first axis of
//! whatever depends on it has a length of 1.

use std::cell::OnceCell;
use std::rc::Rc;

use hearth_proto::v1::model_interface::Output;
use hearth_schemes::{Refusal, Result, refusal};

use super::arithmetic::Operator;
use crate::grid::Grid;
use crate::network::{Affine, Curve};
use crate::tensor::{Picks, Tensor};

#[derive(Clone)]
pub(super) enum Value {
    Constant(Rc<Constant>),
    /// A list of labels.
    Text(Rc<[String]>),
    Encrypted(Encrypted),
    Curved(Rc<Curved>),
    /// The inputs of a model that has trees.
    Features(Tensor<Feature>),
    Finished(Finished),
}

pub(super) struct Constant {
    pub tensor: Tensor<f64>,
    pub is_integer: bool,
}

/// Affine functions of the network's values so far.
#[derive(Clone)]
pub(super) struct Encrypted {
    pub tensor: Tensor<Affine>,
    /// The layout of the images that it was made from, if it was.
    pub grid: Option<Grid>,
}

/// A smooth function of each value, which later nodes may still add to.
pub(super) struct Curved {
    pub base: Encrypted,
    pub curve: Curve,
    /// The node that last added to it.
    pub origin: String,
    /// Its values, once it has become a layer.
    pub layer: OnceCell<Encrypted>,
}

/// One feature, and what has been done to it. A tree's thresholds are moved back through these steps in
/// 32-bit arithmetic, so that each comparison is exactly the runtime's.
#[derive(Clone)]
pub(super) struct Feature {
    pub index: usize,
    pub steps: Vec<(Operator, f32)>,
}

/// Scores that the client finishes, with a softmax or a label.
#[derive(Clone)]
pub(super) struct Finished {
    pub scores: Vec<Affine>,
    pub shape: Vec<usize>,
    /// It has no name, shape or positions yet.
    pub output: Output,
}

impl From<Constant> for Value {
    fn from(constant: Constant) -> Self {
        Self::Constant(constant.into())
    }
}

impl From<Encrypted> for Value {
    fn from(encrypted: Encrypted) -> Self {
        Self::Encrypted(encrypted)
    }
}

impl From<Tensor<f64>> for Value {
    fn from(tensor: Tensor<f64>) -> Self {
        Constant { tensor, is_integer: false }.into()
    }
}

impl Encrypted {
    pub fn map(&self, change: impl FnMut(&Affine) -> Affine) -> Self {
        Self { tensor: self.tensor.map(change), grid: self.grid }
    }
}

impl Value {
    /// A constant of one value.
    pub fn scalar(value: f64) -> Self {
        Tensor { shape: Vec::new(), values: vec![value] }.into()
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Constant(constant) => &constant.tensor.shape,
            Self::Text(_) => &[],
            Self::Encrypted(encrypted) => &encrypted.tensor.shape,
            Self::Curved(curved) => &curved.base.tensor.shape,
            Self::Features(features) => &features.shape,
            Self::Finished(finished) => &finished.shape,
        }
    }

    /// Whether it depends on the example.
    pub fn is_secret(&self) -> bool {
        !matches!(self, Self::Constant(_) | Self::Text(_))
    }

    /// The refusal of an operation that cannot take this kind of value.
    pub fn misused(&self) -> Refusal {
        let cause = match self {
            Self::Constant(_) => "it has a constant where the example's values belong",
            Self::Text(_) => "it computes with text",
            Self::Encrypted(_) | Self::Curved(_) => {
                "it needs a constant where it has the example's values"
            }
            Self::Features(_) => {
                "in a model with trees, the inputs may only be selected, scaled and given to trees"
            }
            Self::Finished(_) => "it follows a softmax or a label, which must come last",
        };
        refusal!(Unsupported, "{cause}")
    }

    /// The values at these `picks`. A curve must have become a layer first.
    pub fn select(&self, picks: &Picks) -> Result<Self> {
        Ok(match self {
            Self::Constant(constant) => {
                Constant { tensor: constant.tensor.select(picks), ..**constant }.into()
            }
            Self::Encrypted(x) => Encrypted { tensor: x.tensor.select(picks), grid: x.grid }.into(),
            Self::Features(features) => Self::Features(features.select(picks)),
            _ => return Err(self.misused()),
        })
    }
}
