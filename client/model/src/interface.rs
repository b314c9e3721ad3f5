//! What a model's users are told: how to encrypt examples, and how to read the scores that come back.

use std::borrow::Cow;

use hearth_proto::required;
use hearth_proto::v1::{self, model_interface::Output};
use hearth_schemes::ir::model::MAX_LAYER_SIZE;
use hearth_schemes::rlwe::{Parameters, Scheme};
use hearth_schemes::{Refusal, Result, ensure, refusal};

use crate::examples::{describe_feature, feature_count, feature_names, lengths};
use crate::features::{DIGITS, MAX_DIGIT, digits};
use crate::prediction::{finish, label_count, sensitivity};
use crate::tensor::count;
use crate::{Examples, Prediction};

/// A refusal names this many examples at most.
const MAX_NAMED: usize = 8;

/// A model without its weights. It prints as an explanation.
#[derive(Clone, Debug)]
pub struct Interface {
    pub(crate) message: v1::ModelInterface,
    parameters: Parameters,
}

/// The most steps that the client takes after the scores.
const MAX_FINISH_STEPS: usize = 8;

fn is_well_formed(output: &Output) -> bool {
    let scores = output.positions.len();
    let classes = output.classes as usize;
    let has_labels = label_count(output) > 0;
    let labels = output.integer_labels.len() + output.text_labels.len();
    let values = count(&lengths(&output.shape)).unwrap_or(0);
    scores > 0
        && output.finish.len() <= MAX_FINISH_STEPS
        && scores.is_multiple_of(classes)
        && [0, classes].contains(&labels)
        && labels == label_count(output)
        && scores == values * if has_labels { classes } else { 1 }
        && output.positions.iter().all(|&position| (position as usize) < MAX_LAYER_SIZE)
}

impl Interface {
    /// Checks an interface, which may have come from anyone.
    pub fn new(message: v1::ModelInterface) -> Result<Self> {
        let parameters: Parameters =
            required(message.parameters.clone(), "the model's parameters")?.try_into()?;
        let features = feature_count(&message.inputs)?;
        let values = if message.radii.is_empty() { DIGITS * features } else { features };
        let size = message.input_size as usize;
        let slots = parameters.degree / 2;
        let widths = message.radii.iter().chain([&message.error, &message.output_radius]);
        let has_widths = widths.into_iter().all(|width| width.is_finite() && *width > 0.0);
        ensure!(
            parameters.scheme == Scheme::Ckks
                && (1..=MAX_LAYER_SIZE).contains(&size)
                && (1..=1 << 15).contains(&slots)
                && message.batch.is_power_of_two()
                && message.batch as usize * size.min(slots) <= slots
                && features > 0
                && message.positions.len() == values
                && message.positions.iter().all(|&position| position < message.input_size)
                && [0, features].contains(&message.radii.len())
                && message.centres.len() == message.radii.len()
                && [0, features].contains(&message.columns.len())
                && has_widths
                && message.outputs.iter().all(is_well_formed),
            InvalidInput,
            "the model's interface is malformed"
        );
        Ok(Self { message, parameters })
    }

    /// The message that it was made from.
    pub fn message(&self) -> &v1::ModelInterface {
        &self.message
    }

    /// The parameters that a user's key must have.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The names by which a table's columns are found: those of the calibration table, or else those of
    /// the model's inputs, if each is one number. With none, columns count by position.
    pub fn feature_names(&self) -> Vec<&str> {
        match &self.message.columns[..] {
            [] => feature_names(&self.message.inputs),
            columns => columns.iter().map(String::as_str).collect(),
        }
    }

    /// The number of examples that share their ciphertexts.
    pub fn batch(&self) -> usize {
        self.message.batch as usize
    }

    /// An estimate of the most by which any output differs from the clear model's.
    pub fn error(&self) -> f64 {
        self.message.error * sensitivity(&self.message.outputs)
    }

    pub(crate) fn takes_digits(&self) -> bool {
        self.message.radii.is_empty()
    }

    /// These `examples` with their features in the model's order, unless their names or shape do not suit it.
    /// Their values play no part.
    pub fn conform<'a>(&self, examples: &'a Examples) -> Result<Cow<'a, Examples>> {
        let ordered = examples.ordered_as(&self.feature_names())?;
        ordered.check_shape(&self.message.inputs)?;
        Ok(ordered)
    }

    /// The features of each of these `examples`, which [conform](Self::conform) to the model.
    pub fn rows<'a>(&self, examples: &'a Examples) -> Result<Vec<&'a [f64]>> {
        examples.rows(&self.message.inputs)
    }

    /// The values that stand for one example's `features`. They are from −1 to 1 if it is in range.
    fn values(&self, features: &[f64]) -> Vec<f64> {
        let v1::ModelInterface { centres, radii, .. } = &self.message;
        match self.takes_digits() {
            true => digits(features).map(|digit| digit / MAX_DIGIT).collect(),
            false => (0..features.len()).map(|x| (features[x] - centres[x]) / radii[x]).collect(),
        }
    }

    /// The slots to encrypt for up to a batch of `rows`, which are repeated to fill it. A feature that is
    /// out of range is sent as 0, so that the server cannot tell that it will be refused.
    pub fn encode(&self, rows: &[&[f64]]) -> Vec<f64> {
        let batch = self.batch();
        let period = self.message.input_size as usize * batch;
        let mut slots = vec![0.0; period];
        for (example, row) in rows.iter().cycle().take(batch).enumerate() {
            for (value, &position) in self.values(row).into_iter().zip(&self.message.positions) {
                slots[position as usize * batch + example] =
                    if value.abs() <= 1.0 { value } else { 0.0 };
            }
        }
        slots.repeat((self.parameters.degree / 2).div_ceil(period))
    }

    /// The scores of the first `count` examples of a batch, from its decrypted `slots`. They are in the
    /// order of the outputs' positions.
    pub fn decode(&self, slots: &[f64], count: usize) -> Result<Vec<Vec<f64>>> {
        let positions = self.message.outputs.iter().flat_map(|output| &output.positions);
        let scores = |example: usize| {
            let slot = |&position: &u32| slots.get(position as usize * self.batch() + example);
            let score =
                |position| Ok(required(slot(position), "a score")? * self.message.output_radius);
            positions.clone().map(score).collect()
        };
        (0..count).map(scores).collect()
    }

    /// The prediction for these `rows`, from the [decoded](Self::decode) scores of each. It is refused if
    /// any is out of range, or has none because its batch failed its guard.
    pub fn predict(&self, rows: &[&[f64]], scores: Vec<Option<Vec<f64>>>) -> Result<Prediction> {
        let is_within =
            |values: &[f64], radius: f64| values.iter().all(|value| value.abs() <= radius);
        let stray_feature =
            |row: &&[f64]| self.values(row).iter().position(|x| !is_within(&[*x], 1.0));
        let strays: Vec<_> =
            (0..rows.len()).filter(|&x| stray_feature(&rows[x]).is_some()).collect();
        if let Some((&first, feature)) =
            strays.first().and_then(|x| Some((x, stray_feature(&rows[*x])?)))
        {
            let cause = format!(
                "{} of example {} is {:?}",
                describe_feature(&self.feature_names(), feature),
                first + 1,
                rows[first][feature]
            );
            return Err(out_of_range(&strays, &cause));
        }
        let radius = self.message.output_radius;
        let is_stray = |&x: &usize| scores[x].as_ref().is_some_and(|own| !is_within(own, radius));
        let strays: Vec<_> = (0..scores.len()).filter(is_stray).collect();
        if !strays.is_empty() {
            return Err(out_of_range(&strays, "a score is too large"));
        }
        let failed: Vec<_> = (0..scores.len()).filter(|&x| scores[x].is_none()).collect();
        if !failed.is_empty() {
            let cause =
                "at least one of these drives a layer past its guard, or the result was damaged";
            return Err(out_of_range(&failed, cause));
        }
        let mut outputs = self.message.outputs.clone();
        let positions = outputs.iter_mut().flat_map(|output| &mut output.positions);
        positions.zip(0..).for_each(|(position, index)| *position = index);
        let scores: Vec<_> = scores.into_iter().flatten().collect();
        Ok(finish(&outputs, &scores, self.message.error, self.takes_digits()))
    }
}

/// The refusal of these `examples`, which ascend and are counted from 0.
fn out_of_range(examples: &[usize], cause: &str) -> Refusal {
    let name = |run: &[usize]| match run {
        [first, .., last] => format!("{} to {}", first + 1, last + 1),
        _ => (run[0] + 1).to_string(),
    };
    let runs = examples.chunk_by(|a, b| a + 1 == *b);
    let names: Vec<_> = runs.clone().take(MAX_NAMED).map(name).collect();
    let more = if runs.count() > MAX_NAMED { " and more" } else { "" };
    let noun = if examples.len() == 1 { "example" } else { "examples" };
    refusal!(
        RangeExceeded,
        "{noun} {}{more}: outside the range that the model was calibrated for ({cause}). Check the scale \
         and the order of the features, or have the model published again with more calibration data. Do \
         not tell the server of this refusal, since that reveals something about your examples",
        names.join(", ")
    )
}
