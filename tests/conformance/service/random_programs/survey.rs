//! Many random programs, of which only the last step is checked. One that is refused runs again in a
//! session that only warns, to see whether it would have decrypted rightly.

use std::collections::BTreeMap;
use std::sync::Arc;

use chacha20::ChaCha8Rng;
use futures_util::{StreamExt, stream};
use hearth_client::{Complex64, Parameters, Reason, Scheme, SecretKey, Session, SessionOptions};
use num_bigint::BigInt;
use rand::SeedableRng;
use serde_json::{Value, json};
use tokio::runtime::{Handle, Runtime};

use super::generator::{Family, Inputs, Known, Plain};
use super::is_the_ledgers;
use crate::backend::{Backend, Checks};
use crate::service::{Rig, preset, program_count};

pub const CHECKS: Checks<Backend> = crate::checks![each_is_right_or_refused];

/// The programs that share a pair of inputs.
const PROGRAMS_FOR_EACH_PAIR: u64 = 10;

/// The pairs of inputs that are under way at once, for each core.
const PAIRS_FOR_EACH_CORE: usize = 4;

/// Keys are replaced, and the counts are printed, after this many programs.
const ROUND_PROGRAMS: u64 = 30_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Right,
    /// It was refused, and could not run or came out wrong.
    RightlyRefused,
    /// It was refused for this reason, and came out right.
    NeedlesslyRefused(String),
}

impl Outcome {
    fn name(&self) -> String {
        match self {
            Self::Right => "right".into(),
            Self::RightlyRefused => "rightly refused".into(),
            Self::NeedlesslyRefused(reason) => format!("needlessly refused as {reason}"),
        }
    }
}

/// One key's programs.
struct Survey<P: Plain> {
    family: Family<P>,
    key: SecretKey,
    refusing: Session,
    warning: Session,
}

/// Whether the values that were `found` are exact, or for CKKS within the default tolerance.
fn is_right<P: Plain>(known: &Known<P>, found: &[P::Element], inputs: &Inputs<P>) -> bool {
    let largest = known.values.iter().map(P::magnitude).fold(0.0, f64::max);
    known.matches(found, inputs.modulus.as_ref(), 1e-6 + 1e-3 * largest)
}

impl<P: Plain> Survey<P> {
    async fn new(rig: &Rig, family: Family<P>) -> Self {
        let (key, refusing) = rig.keyed(family.parameters.clone(), false).await;
        let options = SessionOptions::default().warn_instead_of_refusing(true);
        let warning = rig.client.create_session_with(&key, options).await.unwrap();
        Self { family, key, refusing, warning }
    }

    fn last_step(&self, inputs: &[Known<P>], seed: u64) -> Known<P> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        self.family.program(inputs, &mut rng).pop().unwrap()
    }

    /// What a program decrypts to when the ledger only warns, if it can run at all.
    async fn force(&self, known: &Known<P>) -> Option<Vec<P::Element>> {
        let result = match self.warning.evaluate(known.expr.clone()).await {
            Err(error) if is_the_ledgers(&error) => return None,
            outcome => outcome.unwrap(),
        };
        self.key.decrypt_raw(&self.warning.download(&result).await.unwrap()).ok()
    }

    /// The outcomes of the programs on the pair of inputs that has this number.
    async fn run(self: Arc<Self>, pair: u64) -> Vec<Outcome> {
        let inputs = Inputs::random(&self.key, &mut ChaCha8Rng::seed_from_u64(!pair));
        let refusing = inputs.upload(&self.refusing).await;
        let warning = inputs.upload(&self.warning).await;
        let mut outcomes = Vec::new();
        for seed in pair * PROGRAMS_FOR_EACH_PAIR..(pair + 1) * PROGRAMS_FOR_EACH_PAIR {
            let known = self.last_step(&refusing, seed);
            let decrypted = async {
                self.refusing.decrypt(&self.refusing.evaluate(known.expr.clone()).await?).await
            };
            let error = match decrypted.await {
                Ok(found) => {
                    assert!(is_right(&known, &found, &inputs), "seed {seed} is wrong");
                    outcomes.push(Outcome::Right);
                    continue;
                }
                Err(error) => error,
            };
            let reason = error.reason();
            assert!(
                is_the_ledgers(&error) || reason == Some(Reason::Imprecise),
                "seed {seed}: {error}"
            );
            let known = self.last_step(&warning, seed);
            outcomes.push(match self.force(&known).await {
                Some(found) if is_right(&known, &found, &inputs) => {
                    Outcome::NeedlesslyRefused(format!("{:?}", reason.unwrap()))
                }
                _ => Outcome::RightlyRefused,
            });
        }
        outcomes
    }
}

/// How many programs had each outcome, for each preset.
struct Tally {
    counts: BTreeMap<String, BTreeMap<Outcome, u64>>,
    /// The number of the next pair of inputs. Each pair has seeds of its own.
    next_pair: u64,
}

impl Tally {
    /// Runs about `count` more programs of a family, under a new key.
    async fn run<P: Plain>(&mut self, rig: &Rig, family: Family<P>, count: u64) {
        let Parameters { scheme, degree, .. } = family.parameters;
        let survey = Arc::new(Survey::new(rig, family).await);
        let pairs = self.next_pair..self.next_pair + count.div_ceil(PROGRAMS_FOR_EACH_PAIR);
        self.next_pair = pairs.end;
        let runs = stream::iter(pairs).map(|pair| tokio::spawn(survey.clone().run(pair)));
        let at_once = PAIRS_FOR_EACH_CORE * Handle::current().metrics().num_workers();
        let counts = self.counts.entry(format!("{scheme}-{degree}")).or_default();
        for outcome in runs.buffer_unordered(at_once).map(Result::unwrap).concat().await {
            *counts.entry(outcome).or_default() += 1;
        }
        survey.refusing.clone().close().await.unwrap();
        survey.warning.clone().close().await.unwrap();
    }

    fn next_seed(&self) -> u64 {
        self.next_pair * PROGRAMS_FOR_EACH_PAIR
    }

    fn count(&self, outcome: &Outcome) -> u64 {
        self.counts.values().filter_map(|counts| counts.get(outcome)).sum()
    }

    /// A line of JSON with the counts so far, from the `first_seed` on.
    fn line(&self, first_seed: u64) -> Value {
        let mut line = json!({ "first_seed": first_seed, "next_seed": self.next_seed() });
        for (preset, counts) in &self.counts {
            line[preset] = counts.iter().map(|(outcome, &count)| (outcome.name(), count)).collect();
        }
        line
    }
}

/// The survey has a thread for each core, since it encrypts and decrypts much.
fn each_is_right_or_refused(backend: Backend) {
    Runtime::new().unwrap().block_on(survey(backend));
}

async fn survey(backend: Backend) {
    let rig = Rig::start(backend, |_| {}).await;
    let total = program_count(150);
    let round = total.min(ROUND_PROGRAMS);
    let first = std::env::var("HEARTH_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut tally = Tally { counts: BTreeMap::new(), next_pair: first / PROGRAMS_FOR_EACH_PAIR };
    while tally.next_seed() < first + total {
        // Larger rings take far longer, so they get a smaller share.
        for (degree, most_steps, per_mille) in [(4096, 3, 945), (8192, 9, 50), (16_384, 16, 5)] {
            let count = round * per_mille / 1000 / 3;
            for scheme in [Scheme::Bgv, Scheme::Bfv] {
                tally
                    .run(&rig, Family::<BigInt>::new(preset(scheme, degree), most_steps), count)
                    .await;
            }
            let family = Family::<Complex64>::new(preset(Scheme::Ckks, degree), most_steps);
            tally.run(&rig, family, count).await;
        }
        println!("{}", tally.line(first));
    }
    assert!(2 * tally.count(&Outcome::Right) > total && tally.count(&Outcome::RightlyRefused) > 0);
}
