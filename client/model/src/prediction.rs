//! From a model's scores to its outputs. A final softmax or label is worked out here, in the clear.

use hearth_proto::v1::model_interface::{self, output::Finish};
use hearth_schemes::ir::Interval;

use crate::examples::lengths;
use crate::network::sigmoid;

/// A model's outputs for some examples.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// In the order of the model's file.
    pub outputs: Vec<Output>,
    /// An estimate of the most by which any number differs from the clear model's.
    pub error: f64,
    /// The examples, counted from 0, whose two best classes are within the error of each other. The
    /// clear model may give them the other label.
    pub close_calls: Vec<usize>,
}

/// One of a model's outputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Output {
    /// Its name in the model's file.
    pub name: String,
    /// Its first axis counts examples.
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Values,
}

/// The values of an [`Output`].
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Values {
    Numbers(Vec<f64>),
    IntegerLabels(Vec<i64>),
    TextLabels(Vec<String>),
}

/// The number of labels that an `output` chooses among, or 0 if it has numbers.
pub(crate) fn label_count(output: &model_interface::Output) -> usize {
    output.integer_labels.len().max(output.text_labels.len())
}

/// How far any number among the `outputs` moves, at most, if every score moves by up to 1.
pub(crate) fn sensitivity(outputs: &[model_interface::Output]) -> f64 {
    let own = |output: &model_interface::Output| match output.finish().next_back() {
        None | Some(Finish::Unspecified) => 1.0,
        Some(Finish::Sigmoid) => 0.25,
        Some(Finish::Softmax | Finish::Normalize) => 0.5,
        Some(Finish::LogSoftmax) => 2.0,
    };
    outputs
        .iter()
        .filter(|output| label_count(output) == 0)
        .map(own)
        .reduce(f64::max)
        .unwrap_or(1.0)
}

fn apply(step: Finish, run: &mut [f64]) {
    let change = |run: &mut [f64], function: &dyn Fn(f64) -> f64| {
        run.iter_mut().for_each(|value| *value = function(*value));
    };
    match step {
        Finish::Unspecified => {}
        Finish::Sigmoid => change(run, &sigmoid),
        Finish::Normalize => {
            let total: f64 = run.iter().sum();
            change(run, &|x| x / total.max(f64::MIN_POSITIVE));
        }
        Finish::LogSoftmax => {
            let highest = Interval::around(run.iter().copied()).high;
            let total: f64 = run.iter().map(|x| (x - highest).exp()).sum();
            change(run, &|x| x - highest - total.ln());
        }
        Finish::Softmax => {
            apply(Finish::LogSoftmax, run);
            change(run, &f64::exp);
        }
    }
}

/// The index of each score that is within `margin` of the highest in its `run`.
fn leaders(run: &[f64], margin: f64) -> impl Iterator<Item = usize> {
    let highest = Interval::around(run.iter().copied()).high;
    (0..run.len()).filter(move |&class| run[class] >= highest - margin)
}

/// The `outputs` for these `scores`, which may be off by `error`. If the model `has_ties`, as votes do,
/// scores that are that close are taken to be equal, and the first class wins.
pub(crate) fn finish(
    outputs: &[model_interface::Output],
    scores: &[Vec<f64>],
    error: f64,
    has_ties: bool,
) -> Prediction {
    let mut close_calls = Vec::new();
    let finished = |output: &model_interface::Output| {
        let own = |scores: &Vec<f64>| {
            Vec::from_iter(output.positions.iter().map(|&x| scores[x as usize]))
        };
        let mut numbers: Vec<_> = scores.iter().flat_map(own).collect();
        let classes = output.classes as usize;
        let shape = [vec![scores.len()], lengths(&output.shape)].concat();
        let name = output.name.clone();
        if label_count(output) == 0 {
            for run in numbers.chunks_mut(classes) {
                output.finish().for_each(|step| apply(step, run));
            }
            return Output { name, shape, values: Values::Numbers(numbers) };
        }
        let runs = numbers.chunks(classes);
        let close =
            runs.clone().enumerate().filter(|(_, run)| leaders(run, 2.0 * error).count() > 1);
        close_calls.extend(close.map(|(run, _)| run * classes / output.positions.len()));
        let best =
            runs.map(|run| leaders(run, if has_ties { error } else { 0.0 }).next().unwrap_or(0));
        let values = match output.text_labels.is_empty() {
            true => Values::IntegerLabels(best.map(|class| output.integer_labels[class]).collect()),
            false => {
                Values::TextLabels(best.map(|class| output.text_labels[class].clone()).collect())
            }
        };
        Output { name, shape, values }
    };
    let error = error * sensitivity(outputs);
    let outputs = outputs.iter().map(finished).collect();
    close_calls.sort_unstable();
    close_calls.dedup();
    Prediction { outputs, error, close_calls }
}

impl Prediction {
    fn numbers(&self) -> impl Iterator<Item = f64> {
        self.outputs
            .iter()
            .flat_map(|output| match &output.values {
                Values::Numbers(numbers) => numbers.as_slice(),
                _ => &[],
            })
            .copied()
    }

    /// The largest magnitude among the numbers, or 1 if there are only labels.
    pub(crate) fn largest(&self) -> f64 {
        self.numbers().map(f64::abs).reduce(f64::max).unwrap_or(1.0)
    }

    /// The largest difference from the numbers of an `other` prediction of the same model.
    pub fn distance(&self, other: &Self) -> f64 {
        self.numbers().zip(other.numbers()).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
    }

    /// Each example's class, by the first output that has a label or a row of scores for it.
    pub(crate) fn classes(&self) -> Option<Vec<String>> {
        self.outputs.iter().find_map(|output| match (&output.values, &output.shape[..]) {
            (Values::IntegerLabels(labels), [_] | [_, 1]) => {
                Some(labels.iter().map(i64::to_string).collect())
            }
            (Values::TextLabels(labels), [_] | [_, 1]) => Some(labels.clone()),
            (Values::Numbers(scores), &[_, classes @ (2..)]) => {
                let best = |run| leaders(run, 0.0).next().unwrap_or(0).to_string();
                Some(scores.chunks(classes).map(best).collect())
            }
            _ => None,
        })
    }
}

#[test]
fn a_near_tie_is_a_close_call_and_only_votes_give_it_to_the_first_class() {
    let scores =
        model_interface::Output { positions: vec![0, 1], classes: 2, ..Default::default() };
    let label = model_interface::Output { integer_labels: vec![7, 9], ..scores.clone() };
    let chances = model_interface::Output { finish: vec![Finish::Softmax.into()], ..scores };
    let outputs = [label, chances];
    let scores = [vec![0.0, 3f64.ln()], vec![0.5, 0.5001]];
    for (has_ties, labels) in [(false, [9, 9]), (true, [9, 7])] {
        let prediction = finish(&outputs, &scores, 1e-3, has_ties);
        assert_eq!(prediction.outputs[0].values, Values::IntegerLabels(labels.into()));
        assert_eq!((prediction.error, &prediction.close_calls[..]), (5e-4, &[1][..]));
        assert!((prediction.largest() - 0.75).abs() < 1e-15);
    }
}
