//! The end of a model: the scores that the server gives, and what the client then does to them.

use std::sync::Arc;

use hearth_proto::v1::model_interface::Output;
use hearth_proto::v1::model_interface::output::Finish;
use hearth_schemes::{Result, ensure, refusal};

use super::node::Node;
use super::value::{Finished, Value};
use super::{Importer, quoted};
use crate::network::{Affine, Curve, Function, sigmoid};
use crate::prediction::label_count;

/// The most outputs of a model.
const MAX_OUTPUTS: usize = 64;

/// The labels of a classifier's node, whose integer ones are in the attribute of this `name`.
pub(super) fn labels(node: &Node, name: &str) -> Result<Output> {
    let integer_labels = node.integers(name).to_vec();
    let text_labels = node.texts("classlabels_strings").to_vec();
    ensure!(
        integer_labels.is_empty() != text_labels.is_empty(),
        InvalidInput,
        "it needs one list of labels"
    );
    Ok(Output { integer_labels, text_labels, ..Output::default() })
}

pub(super) fn normalize(node: &Node) -> Result<Value> {
    let chances = [Finish::Sigmoid, Finish::Softmax, Finish::Normalize].map(Some);
    match node.operand(0)?.clone() {
        Value::Finished(mut finished)
            if node.text("norm", "MAX") == "L1"
                && chances.contains(&finished.output.finish().next_back()) =>
        {
            finished.output.push_finish(Finish::Normalize);
            Ok(Value::Finished(finished))
        }
        _ => Err(refusal!(Unsupported, "it may only bring probabilities to a total of 1")),
    }
}

impl Finished {
    /// These `scores`, in runs along the last axis of this `shape`, to which the client applies a `step`.
    fn new(scores: Vec<Affine>, shape: &[usize], step: Option<Finish>) -> Self {
        let classes = shape.last().copied().unwrap_or(1) as u32;
        let finish = step.into_iter().map(Into::into).collect();
        Self {
            scores,
            shape: shape.into(),
            output: Output { classes, finish, ..Output::default() },
        }
    }

    /// The sigmoid of a `value`, if that is all that is left to do to it.
    fn of_sigmoid(value: &Value) -> Option<Self> {
        let Value::Curved(curved) = value else { return None };
        let tensor = &curved.base.tensor;
        curved
            .curve
            .is(sigmoid)
            .then(|| Self::new(tensor.values.clone(), &tensor.shape, Some(Finish::Sigmoid)))
    }

    /// The chances of two classes, if these `parts` are 1 − p and p for one sigmoid p.
    pub fn of_complements(parts: &[&Value], shape: &[usize]) -> Option<Value> {
        let ([Value::Curved(first), second], [1, 2]) = (parts, shape) else { return None };
        let [score] = &Self::of_sigmoid(second)?.scores[..] else { return None };
        let other = first.base.tensor.values.first()?;
        let is_same = Arc::ptr_eq(&score.row, &other.row)
            && (score.gain, score.shift) == (other.gain, other.shift);
        (is_same && first.curve.is(|x| sigmoid(-x))).then(|| {
            Value::Finished(Self::new(
                vec![score.times(-1.0), score.clone()],
                shape,
                Some(Finish::Sigmoid),
            ))
        })
    }

    /// The labels from this `list` of the classes that these chosen indices stand for.
    pub fn relabelled(&self, list: &Value) -> Result<Value> {
        let mut output = Output { classes: self.output.classes, ..Output::default() };
        match list {
            Value::Text(labels) => output.text_labels = labels.to_vec(),
            Value::Constant(x) if x.tensor.values.iter().all(|label| label.fract() == 0.0) => {
                output.integer_labels = x.tensor.values.iter().map(|&label| label as i64).collect();
            }
            _ => return Err(refusal!(Unsupported, "its labels must be integers or text")),
        }
        let indices = 0..i64::from(output.classes);
        ensure!(
            label_count(&output) == output.classes as usize
                && indices.eq(self.output.integer_labels.iter().copied()),
            Unsupported,
            "it may only give each class its label"
        );
        Ok(Value::Finished(Self { output, ..self.clone() }))
    }

    /// Whether it has the very same scores as an `other`.
    fn shares_scores(&self, other: &Self) -> bool {
        let is_same = |(a, b): (&Affine, &Affine)| {
            Arc::ptr_eq(&a.row, &b.row) && (a.gain, a.shift) == (b.gain, b.shift)
        };
        self.scores.len() == other.scores.len()
            && self.scores.iter().zip(&other.scores).all(is_same)
    }
}

impl Importer<'_> {
    /// A `value` as the client gets it.
    fn finished(&mut self, value: &Value) -> Result<Finished> {
        match (value, Finished::of_sigmoid(value)) {
            (Value::Finished(finished), _) => Ok(finished.clone()),
            (_, Some(finished)) => Ok(finished),
            _ => Ok(Finished::new(self.encrypted(value)?.tensor.values, value.shape(), None)),
        }
    }

    fn check_last_axis(node: &Node, default: i64) -> Result<()> {
        let value = node.operand(0)?;
        let is_last = node.axis(value, default)? + 1 == value.shape().len();
        ensure!(is_last, Unsupported, "it may only work along the last axis");
        Ok(())
    }

    pub(super) fn softmax(&mut self, node: &Node, name: &str) -> Result<Value> {
        Self::check_last_axis(node, if self.opset < 13 { 1 } else { -1 })?;
        let tensor = self.encrypted(node.operand(0)?)?.tensor;
        let step = if name == "Softmax" { Finish::Softmax } else { Finish::LogSoftmax };
        Ok(Value::Finished(Finished::new(tensor.values, &tensor.shape, Some(step))))
    }

    /// Whatever the client would do to the scores keeps their order, so it is left out.
    pub(super) fn arg_max(&mut self, node: &Node) -> Result<Value> {
        Self::check_last_axis(node, 0)?;
        let Finished { scores, mut shape, output } = self.finished(node.operand(0)?)?;
        ensure!(
            label_count(&output) == 0 && shape.pop() == Some(output.classes as usize),
            Unsupported,
            "it may only choose among the scores of classes"
        );
        shape.extend((node.integer("keepdims", 1) != 0).then_some(1));
        let integer_labels = (0..output.classes.into()).collect();
        let output = Output { classes: output.classes, integer_labels, ..Output::default() };
        Ok(Value::Finished(Finished { scores, shape, output }))
    }

    /// These `scores` after the transform that a classifier's or a regressor's node names.
    pub(super) fn transformed(&mut self, node: &Node, scores: &Value) -> Result<Value> {
        match node.text("post_transform", "NONE") {
            "NONE" => Ok(scores.clone()),
            "LOGISTIC" => {
                let chances = self.apply(Curve::new(sigmoid), scores)?;
                Ok(Value::Finished(self.finished(&chances)?))
            }
            "SOFTMAX" => {
                let tensor = self.encrypted(scores)?.tensor;
                Ok(Value::Finished(Finished::new(
                    tensor.values,
                    &tensor.shape,
                    Some(Finish::Softmax),
                )))
            }
            other => {
                Err(refusal!(Unsupported, "Hearth does not have the transform {}", quoted(other)))
            }
        }
    }

    /// A classifier's two results, from its `scores`: one of its `labels`, and a number for each.
    pub(super) fn classified(
        &mut self,
        node: &Node,
        scores: &Value,
        labels: Output,
    ) -> Result<[Value; 2]> {
        let classes = label_count(&labels);
        ensure!(
            scores.shape() == [1, classes],
            InvalidInput,
            "it does not have a score for each label"
        );
        let output = Output { classes: classes as u32, ..labels };
        let label =
            Finished { scores: self.encrypted(scores)?.tensor.values, shape: vec![1], output };
        Ok([Value::Finished(label), self.transformed(node, scores)?])
    }

    pub(super) fn linear_classifier(&mut self, node: &Node) -> Result<[Value; 2]> {
        let labels = labels(node, "classlabels_ints")?;
        let scores = self.linear_scores(node, label_count(&labels))?;
        self.classified(node, &scores, labels)
    }

    pub(super) fn linear_regressor(&mut self, node: &Node) -> Result<Value> {
        let scores = self.linear_scores(node, node.integer("targets", 1) as usize)?;
        self.transformed(node, &scores)
    }

    /// Ends the network with a layer that has the scores of all of these `outputs`.
    pub(super) fn finish(&mut self, outputs: &[(&str, &Value)]) -> Result<()> {
        ensure!(
            (1..=MAX_OUTPUTS).contains(&outputs.len()),
            LimitExceeded,
            "a model has from 1 to {MAX_OUTPUTS} outputs"
        );
        let mut scores = Vec::new();
        let mut placed = Vec::<(Finished, u32)>::new();
        for &(name, value) in outputs {
            let place = || format!("the output {}", quoted(name));
            let finished = self.finished(value).map_err(|refusal| refusal.at(place()))?;
            let earlier = placed.iter().find(|(other, _)| other.shares_scores(&finished));
            let first = earlier.map_or(scores.len() as u32, |&(_, first)| first);
            if earlier.is_none() {
                scores.extend(finished.scores.iter().cloned());
            }
            self.network.outputs.push(Output {
                name: name.into(),
                shape: finished.shape[1..].iter().map(|&length| length as u64).collect(),
                positions: (first..).take(finished.scores.len()).collect(),
                ..finished.output.clone()
            });
            placed.push((finished, first));
        }
        self.network.push("the last layer".into(), scores, Function::Identity).map(drop)
    }
}
