//! Choosing a model's parameters, and estimating its error.

use std::fmt;
use std::sync::Arc;

use hearth_proto::v1::{self, model_interface};
use hearth_schemes::circuits::LayerNoise;
use hearth_schemes::compile::{Options, check};
use hearth_schemes::formula::{are_numbered, check_distinct};
use hearth_schemes::ir::model::{Activation, Circuit};
use hearth_schemes::ir::{Interval, Model, Program, Source, Step};
use hearth_schemes::rlwe::ckks::{Domain, OUTPUT_NOISE};
use hearth_schemes::rlwe::{Bootstrapping, Context, Encryption, LedgerEntry, Parameters};
use hearth_schemes::{Reason, Result, ensure};

use crate::examples::feature_names;
use crate::features::accepted_intervals;
use crate::fit::Fitted;
use crate::prediction::{finish, sensitivity};
use crate::simulate::{Scores, largest_difference};
use crate::{Examples, Interface, Network, Prediction};

/// The degrees that are tried without bootstrapping, and the one with it.
const SHALLOW_DEGREES: [usize; 4] = [4096, 8192, 16_384, 32_768];
const DEEP_DEGREE: usize = 65_536;

/// The bits of the first prime beyond the scale: for the result alone, and for a guard.
const RESULT_ROOM: u32 = 5;
const GUARD_ROOM: u32 = 10;

/// Parameters will do if their noise is within this share of the largest output, or within what the
/// polynomials cost anyway.
const TOLERANCE: f64 = 1e-3;

/// Noise is simulated on this many examples.
const NOISY_EXAMPLES: usize = 128;

/// Fewer calibration examples than this are blended, until there are this many to find errors on.
const LEAST_EXAMPLES: usize = 256;

/// The error that is reported, over the largest that a simulation saw: from noise, whose deviations are
/// already those of the worst slot, and from the polynomials.
const NOISE_MARGIN: f64 = 2.0;
const APPROXIMATION_MARGIN: f64 = 3.0;

/// The share of the largest score by which a runtime's 32-bit floats may move any score.
const FLOAT_ERROR: f64 = 1.0 / (1 << 20) as f64;

/// A model that is ready to be published.
pub struct Compiled {
    /// What its users are told.
    pub interface: Interface,
    /// What the server is told.
    pub circuit: Circuit,
    /// The weights of the circuit's diagonals.
    pub weights: Vec<f32>,
    /// How it compares with the clear model.
    pub agreement: Agreement,
}

/// How a simulation of an encrypted model compares with the clear one, on the calibration data.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Agreement {
    /// The number of examples.
    pub examples: usize,
    /// The number that get the same class from both, if the model has classes.
    pub same_class: Option<usize>,
    /// The largest difference in any output.
    pub largest_difference: f64,
}

impl fmt::Display for Agreement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { examples, same_class, largest_difference } = self;
        write!(out, "simulated on {examples} calibration examples, ")?;
        if let Some(count) = same_class {
            write!(out, "it has the clear model's label or largest output for {count}, and ")?;
        }
        write!(out, "no output differs by more than {largest_difference:.1e}")
    }
}

/// What the clear model does on the calibration data.
struct Calibration<'a> {
    network: &'a Network,
    /// The number of the user's own examples, which come first.
    examples: usize,
    columns: &'a [String],
    rows: Vec<&'a [f64]>,
    scores: Scores,
    accepted: Vec<Interval>,
    ranges: Vec<Interval>,
}

/// A model's polynomials, and the scores that they give.
struct Approximation {
    fitted: Fitted,
    scores: Scores,
    error: f64,
}

/// One choice of parameters, with what the ledger says of it.
struct Candidate {
    context: Context,
    circuit: Circuit,
    /// The scores of the first examples, with noise.
    noisy: Scores,
}

/// Points between pairs of `rows`, as many as bring them to [`LEAST_EXAMPLES`].
fn blends(rows: &[&[f64]]) -> Vec<Vec<f64>> {
    let blend = |index: usize| {
        let first = rows[index % rows.len()];
        let second = rows[(index + index / rows.len()) % rows.len()];
        let share = (index as f64 * std::f64::consts::SQRT_2).fract();
        first.iter().zip(second).map(|(a, b)| a + share * (b - a)).collect()
    };
    (rows.len()..LEAST_EXAMPLES).map(blend).collect()
}

/// The ledger entry of a batch that has just been encrypted.
fn fresh_batch(context: &Context, circuit: &Circuit) -> Result<LedgerEntry> {
    let entry = context.fresh_entry(circuit.ciphertexts(0) * circuit.slots, Some(1.0), 1);
    let domain = Some(Domain::Real(Interval::STANDARD));
    context.admit(LedgerEntry { domain, ..entry }, Encryption::SecretKey, false)
}

impl Network {
    /// Fits the network to its `calibration` data, under the smallest parameters that are precise enough.
    pub fn compile(&self, calibration: &Examples) -> Result<Compiled> {
        self.compile_among(calibration, &SHALLOW_DEGREES, DEEP_DEGREE)
    }

    /// Fits the network under parameters of this `degree` that bootstrap. They are insecure below 65536.
    pub fn compile_bootstrapped(&self, calibration: &Examples, degree: usize) -> Result<Compiled> {
        self.compile_among(calibration, &[], degree)
    }

    /// The names of the model's inputs, if each is one number. A table's columns can then be found by them.
    pub fn feature_names(&self) -> Vec<&str> {
        feature_names(&self.inputs)
    }

    /// What the model gives in the clear.
    pub fn predict(&self, examples: &Examples) -> Result<Prediction> {
        let examples = examples.ordered_as(&self.feature_names())?;
        Ok(finish(&self.outputs, &self.calibrate(&examples.rows(&self.inputs)?).0, 0.0, false))
    }

    fn compile_among(
        &self,
        examples: &Examples,
        shallow: &[usize],
        deep: usize,
    ) -> Result<Compiled> {
        let ordered = examples.ordered_as(&self.feature_names())?;
        let mut rows = ordered.rows(&self.inputs)?;
        let columns = if are_numbered(&ordered.columns) { &[] } else { &ordered.columns[..] };
        check_distinct(columns)?;
        let examples = rows.len();
        ensure!(
            examples > 1,
            InvalidInput,
            "calibration takes at least two examples, and hundreds are better"
        );
        let blends = blends(&rows);
        rows.extend(blends.iter().map(Vec::as_slice));
        let (scores, ranges) = self.calibrate(&rows);
        let accepted = accepted_intervals(&rows);
        let calibration =
            Calibration { network: self, examples, columns, rows, scores, accepted, ranges };
        if let Some(compiled) = calibration.without_bootstrapping(shallow)? {
            return Ok(compiled);
        }
        let approximation = calibration.approximate(calibration.fit(true)?);
        let parameters = Parameters::bootstrapping(Bootstrapping::Standard, deep)?;
        calibration.complete(&approximation, calibration.candidate(&approximation, parameters)?)
    }
}

impl Calibration<'_> {
    fn fit(&self, bootstraps: bool) -> Result<Fitted> {
        Fitted::new(self.network, &self.accepted, &self.ranges, bootstraps)
    }

    fn approximate(&self, fitted: Fitted) -> Approximation {
        let circuit = self.network.outline(&fitted, DEEP_DEGREE / 2);
        let silence = vec![LayerNoise::default(); circuit.layers.len()];
        let scores = self.network.simulate(&self.rows, &fitted, &circuit, &silence);
        let largest = Interval::around(self.scores.iter().flatten().copied()).magnitude();
        let error = APPROXIMATION_MARGIN * largest_difference(&scores, &self.scores)
            + FLOAT_ERROR * largest;
        Approximation { fitted, scores, error }
    }

    /// The model at the first of these `degrees` that is precise enough, or else at the last that it fits.
    fn without_bootstrapping(&self, degrees: &[usize]) -> Result<Option<Compiled>> {
        let fitted = self.fit(false)?;
        let outline = self.network.outline(&fitted, DEEP_DEGREE / 2);
        let is_guarded = outline.layers.iter().any(|layer| layer.guarded.is_some());
        let room = if is_guarded { GUARD_ROOM } else { RESULT_ROOM };
        let fitting = |&degree: &usize| Parameters::for_depth(degree, outline.depth(), room);
        let choices: Vec<_> = degrees.iter().filter_map(fitting).collect();
        if choices.is_empty() {
            return Ok(None);
        }
        let approximation = self.approximate(fitted);
        let clear = finish(&self.network.outputs, &self.scores, 0.0, false);
        let tolerance = TOLERANCE * clear.largest() / sensitivity(&self.network.outputs);
        let last = choices.len() - 1;
        for (index, parameters) in choices.into_iter().enumerate() {
            let candidate = self.candidate(&approximation, parameters)?;
            let noise = candidate.noise_error(&approximation.fitted);
            if noise > tolerance.max(approximation.error) && index < last {
                continue;
            }
            // The ledger may still find a small scale too noisy for a comparison or a guard.
            match self.complete(&approximation, candidate) {
                Err(refusal) if refusal.reason == Reason::NoiseExhausted => {}
                outcome => return outcome.map(Some),
            }
        }
        Ok(None)
    }

    fn candidate(
        &self,
        approximation: &Approximation,
        parameters: Parameters,
    ) -> Result<Candidate> {
        let Approximation { fitted, scores, .. } = approximation;
        let context = Context::new(parameters, true)?;
        let mut circuit = self.network.outline(fitted, context.slot_count());
        let rows = &self.rows[..NOISY_EXAMPLES];
        let noisy = self.network.simulate(rows, fitted, &circuit, &circuit.noise(&context)?);
        circuit.noise = NOISE_MARGIN * largest_difference(&noisy, scores) / fitted.output_radius();
        Ok(Candidate { context, circuit, noisy })
    }

    /// Packs a `candidate`, and has the ledger check it as a server will.
    fn complete(&self, approximation: &Approximation, candidate: Candidate) -> Result<Compiled> {
        let fitted = &approximation.fitted;
        let error = approximation.error + candidate.noise_error(fitted);
        ensure!(
            error < fitted.output_radius() / 4.0,
            NoiseExhausted,
            "the model amplifies errors too much: its scores may be off by {error:.1e}"
        );
        let Candidate { context, mut circuit, noisy } = candidate;
        let weights = self.network.pack(fitted, &mut circuit)?;
        circuit.check()?;
        let model = Model { name: String::new(), version: 0, stamp: 0, circuit: circuit.clone() };
        let steps = vec![Step::Model(Arc::new(model), Source::Input(0))];
        let program = Program { steps, outputs: vec![Source::Step(0)] };
        let input = fresh_batch(&context, &circuit)?;
        let plan = check(&context, &program, &[&input], Options::default())?.compile(&context)?;
        let keys = context.widest_keys(plan.keys()).into_iter().map(|key| context.key_bytes(key));

        let message = v1::ModelInterface {
            parameters: Some(context.parameters().into()),
            error,
            layers: self.summaries(&context, &circuit)?,
            key_bytes: keys.sum::<Result<usize>>()? as u64,
            device_bytes: plan.device_bytes(&context)? as u64,
            ..self.layout(fitted, &circuit)
        };
        let simulated = noisy.iter().chain(&approximation.scores[noisy.len()..]);
        let agreement =
            self.agreement(&Vec::from_iter(simulated.take(self.examples).cloned()), error);
        Ok(Compiled { interface: Interface::new(message)?, circuit, weights, agreement })
    }

    /// The part of the interface that says where examples and scores lie.
    fn layout(&self, fitted: &Fitted, circuit: &Circuit) -> v1::ModelInterface {
        let network = self.network;
        let position = |column: usize| network.positions[column] as u32;
        let mut outputs = network.outputs.clone();
        for score in outputs.iter_mut().flat_map(|output| &mut output.positions) {
            *score = position(network.scores().start + *score as usize);
        }
        let scaled = self.accepted.iter().filter(|_| !network.takes_digits);
        v1::ModelInterface {
            inputs: network.inputs.clone(),
            columns: self.columns.into(),
            outputs,
            batch: circuit.batch() as u32,
            input_size: circuit.input_size as u32,
            positions: (0..network.input_values).map(position).collect(),
            centres: scaled.clone().map(|interval| interval.centre()).collect(),
            radii: scaled.map(|interval| interval.radius()).collect(),
            output_radius: fitted.output_radius(),
            ..v1::ModelInterface::default()
        }
    }

    fn summaries(
        &self,
        context: &Context,
        circuit: &Circuit,
    ) -> Result<Vec<model_interface::Layer>> {
        let plans = circuit.plan(context)?;
        let summary = |index: usize| {
            let layer = &circuit.layers[index];
            let activation = match &layer.activation {
                Activation::Identity => "none".into(),
                Activation::Square => "square".into(),
                Activation::Relu { .. } => "relu".into(),
                Activation::CoarseSign | Activation::Sign { .. } => "comparison".into(),
                Activation::Series(series) => format!("degree {}", series.coefficients.len() - 1),
            };
            // Two ciphertexts of real values share a bootstrap.
            let pairs = circuit.ciphertexts(index + 1).div_ceil(2) as u32;
            model_interface::Layer {
                activation,
                values: self.network.layers[index].sums.len() as u64,
                levels: 1 + layer.activation.depth() as u32,
                bootstraps: if plans[index].bootstraps { pairs } else { 0 },
                guarded: layer.guarded.is_some(),
            }
        };
        Ok((0..plans.len()).map(summary).collect())
    }

    fn agreement(&self, simulated: &[Vec<f64>], error: f64) -> Agreement {
        let Network { outputs, takes_digits, .. } = self.network;
        let predict = |scores| finish(outputs, scores, error, *takes_digits);
        let clear = predict(&self.scores[..self.examples]);
        let encrypted = predict(simulated);
        let classes = clear.classes().zip(encrypted.classes());
        Agreement {
            examples: self.examples,
            same_class: classes.map(|(a, b)| a.iter().zip(&b).filter(|(a, b)| a == b).count()),
            largest_difference: clear.distance(&encrypted),
        }
    }
}

impl Fitted {
    fn output_radius(&self) -> f64 {
        self.layers.last().map_or(1.0, |layer| layer.gain)
    }
}

impl Candidate {
    /// The error that noise gives a score, with what decryption adds.
    fn noise_error(&self, fitted: &Fitted) -> f64 {
        self.circuit.noise * (1.0 + OUTPUT_NOISE) * fitted.output_radius()
    }
}
