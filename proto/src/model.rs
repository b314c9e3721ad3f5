//! A compiled model, to and from its messages.

use std::sync::Arc;

use hearth_schemes::ir::Series;
use hearth_schemes::ir::model::{Activation, Circuit, Layer, LayerDiagonal};
use hearth_schemes::{Refusal, Result, refusal};

use crate::v1::model_circuit::layer::{self, Name};
use crate::{required, v1};

impl From<&Activation> for layer::Activation {
    fn from(activation: &Activation) -> Self {
        match *activation {
            Activation::Identity => Self::Name(Name::Identity.into()),
            Activation::Square => Self::Name(Name::Square.into()),
            Activation::CoarseSign => Self::Name(Name::CoarseSign.into()),
            Activation::Relu { slope } => Self::ReluSlope(slope),
            Activation::Sign { gap } => Self::SignGap(gap),
            Activation::Series(ref series) => Self::Series((&**series).into()),
        }
    }
}

impl TryFrom<layer::Activation> for Activation {
    type Error = Refusal;

    fn try_from(activation: layer::Activation) -> Result<Self> {
        Ok(match activation {
            layer::Activation::Name(name) => match Name::try_from(name) {
                Ok(Name::Identity) => Self::Identity,
                Ok(Name::Square) => Self::Square,
                Ok(Name::CoarseSign) => Self::CoarseSign,
                Err(_) => return Err(refusal!(Unsupported, "activation {name} is unknown")),
            },
            layer::Activation::ReluSlope(slope) => Self::Relu { slope },
            layer::Activation::SignGap(gap) => Self::Sign { gap },
            layer::Activation::Series(series) => Self::Series(Arc::new(Series::try_from(series)?)),
        })
    }
}

impl From<&Circuit> for v1::ModelCircuit {
    fn from(circuit: &Circuit) -> Self {
        let numbers = |x: &LayerDiagonal| [x.output as i32, x.input as i32, x.offset];
        let layer = |layer: &Layer| v1::model_circuit::Layer {
            sources: layer.sources.iter().map(|&source| source as u32).collect(),
            size: layer.size as u32,
            diagonals: layer.diagonals.iter().flat_map(numbers).collect(),
            guarded: layer.guarded.map(Into::into),
            activation: Some((&layer.activation).into()),
        };
        Self {
            slots: circuit.slots as u32,
            input_size: circuit.input_size as u32,
            layers: circuit.layers.iter().map(layer).collect(),
            noise: circuit.noise,
        }
    }
}

impl TryFrom<&v1::ModelCircuit> for Circuit {
    type Error = Refusal;

    fn try_from(message: &v1::ModelCircuit) -> Result<Self> {
        let diagonal = |&[output, input, offset]: &[i32; 3]| LayerDiagonal {
            output: output as usize,
            input: input as usize,
            offset,
        };
        let layer = |layer: &v1::model_circuit::Layer| {
            Ok(Layer {
                sources: layer.sources.iter().map(|&source| source as usize).collect(),
                size: layer.size as usize,
                diagonals: layer.diagonals.as_chunks().0.iter().map(diagonal).collect(),
                guarded: layer.guarded.map(Into::into),
                activation: required(layer.activation.clone(), "an activation")?.try_into()?,
            })
        };
        let circuit = Self {
            slots: message.slots as usize,
            input_size: message.input_size as usize,
            layers: message.layers.iter().map(layer).collect::<Result<_>>()?,
            noise: message.noise,
        };
        circuit.check().map(|()| circuit)
    }
}
