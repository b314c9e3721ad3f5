//! Evaluating expressions under a key that only SEAL holds.

use std::sync::Arc;

use futures_util::future::try_join_all;
use hearth_schemes::formula::Formula;
use hearth_schemes::{Reason, System, ensure, refusal, rlwe};

use super::advice::{advise, is_about_room};
use super::ciphertext::{History, Part, Wrapper};
use super::job::{Ending, Job};
use super::slots::whole;
use super::value::Shape;
use super::{Ciphertext, Context, Vocabulary};
use crate::error::blocking;
use crate::{Client, Element, Expr, Result, Scheme, SessionOptions, Tolerance};

/// A session for one of SEAL's keys. Each evaluation key is uploaded when it is first needed.
///
/// Nothing in SEAL's files says which secret key they belong to. Mixing two gives garbage.
#[derive(Clone, Debug)]
pub struct Session {
    context: Context,
    remote: crate::Session,
    warns: bool,
    words: Vocabulary,
    tolerance: Tolerance,
}

type Inputs<'a> = Vec<(&'a str, &'a Ciphertext)>;

impl Session {
    /// Opens it on the server. Only the parameters are sent.
    pub async fn create(
        client: &Client,
        context: Context,
        options: SessionOptions,
    ) -> Result<Self> {
        rlwe::Context::new(context.parameters().clone(), client.allow_insecure)?;
        let warns = options.warn;
        let system = System::Ring(context.ring.clone());
        let remote = client.create_foreign_session(system, options).await?;
        Ok(Self {
            context,
            remote,
            warns,
            words: Vocabulary::RUST,
            tolerance: Tolerance::default(),
        })
    }

    /// Sets how precise a CKKS result must be. Its values are unknown here, so its range stands for
    /// their magnitude, or else 1 does if it takes a difference of products.
    pub fn with_tolerance(self, tolerance: Tolerance) -> Self {
        Self { tolerance, ..self }
    }

    /// Has refusals name a front end's options.
    #[doc(hidden)]
    pub fn with_vocabulary(self, words: Vocabulary) -> Self {
        Self { words, ..self }
    }

    /// Evaluates an expression such as `x*y + rotate(x, 1)` on the named ciphertexts. `rotate` moves
    /// each row of a SEAL ciphertext left, and a TenSEAL vector left over its own length.
    pub async fn evaluate(
        &self,
        expression: &str,
        inputs: &[(&str, &Ciphertext)],
    ) -> Result<Ciphertext> {
        let formula = Formula::parse(expression)?;
        let inputs = self.select(&formula, inputs)?;
        match self.context.ring.scheme() {
            Scheme::Ckks => self.run::<f64>(formula, inputs).await,
            _ => self.run::<i64>(formula, inputs).await,
        }
    }

    /// Frees the session and its keys.
    pub async fn close(self) -> Result<()> {
        self.remote.close().await
    }

    /// The inputs that the formula names, once they are known to go together.
    fn select<'a>(
        &self,
        formula: &Formula,
        given: &[(&'a str, &'a Ciphertext)],
    ) -> Result<Inputs<'a>> {
        let mut selected = Inputs::new();
        for (at, name) in formula.columns() {
            if selected.iter().any(|known| known.0 == name) {
                continue;
            }
            let mut matches = given.iter().filter(|input| input.0 == name);
            let &(name, input) = matches.next().ok_or_else(|| {
                let names: Vec<_> = given.iter().map(|input| input.0).collect();
                let cause = format!("no input is named {name:?}; there are {names:?}");
                formula.refuse(Reason::InvalidInput, at, cause)
            })?;
            ensure!(matches.next().is_none(), InvalidInput, "two inputs are named {name:?}");
            self.check_usable(name, input)?;
            if let Some((other, _)) = selected.iter().find(|other| !input.goes_with(other.1)) {
                return Err(refusal!(
                    InvalidInput,
                    "{other:?} and {name:?} must be two SEAL ciphertexts, or TenSEAL vectors that \
                     have equal lengths or one value"
                )
                .into());
            }
            selected.push((name, input));
        }
        Ok(selected)
    }

    fn check_usable(&self, name: &str, input: &Ciphertext) -> Result<()> {
        ensure!(
            input.ring.parameters() == self.context.parameters(),
            InvalidInput,
            "{name:?} was read under other parameters than the session's"
        );
        ensure!(
            self.warns || input.warning().is_none(),
            InvalidInput,
            "{name:?} was computed with a warning and may be wrong, so it needs {} again",
            self.words.warn_only
        );
        input.check_declared(name, &self.words)
    }

    /// The result's endings, and the warning that stands in for a refusal if the session only warns.
    async fn plan<T: Element>(&self, job: Arc<Job>) -> Result<(Vec<Ending>, Option<Arc<str>>)> {
        let Self { warns, words, .. } = *self;
        blocking(move || {
            let refusal = match job.plan::<T>(false) {
                Ok(endings) => return Ok((endings, None)),
                Err(refusal) if is_about_room(&refusal) => refusal,
                Err(refusal) => return Err(refusal.into()),
            };
            match warns.then(|| job.plan::<T>(true)) {
                Some(Ok(endings)) => Ok((endings, Some(refusal.message.into()))),
                _ => Err(advise::<T>(&job, &refusal, &words).into()),
            }
        })
        .await
    }

    async fn run<T: Element>(&self, formula: Formula, named: Inputs<'_>) -> Result<Ciphertext> {
        let Context { ring, keys } = &self.context;
        let ciphertexts = || named.iter().map(|&(_, input)| input);
        let first = ciphertexts()
            .next()
            .ok_or_else(|| refusal!(InvalidInput, "the expression names no ciphertext"))?;
        let longest = ciphertexts().find(|input| input.shape() == Shape::Vector).unwrap_or(first);
        let job = Arc::new(Job {
            ring: ring.clone(),
            keys: keys.names(),
            formula,
            inputs: named.iter().map(|(name, input)| input.as_input(name)).collect(),
            lengths: longest.wrapper.as_ref().map(|wrapper| wrapper.lengths.clone()),
            scale: ciphertexts().map(Ciphertext::usual_scale).fold(f64::INFINITY, f64::min),
            wraps: ciphertexts().any(|input| input.wraps),
            tolerance: self.tolerance,
        });
        let (endings, warning) = self.plan::<T>(job.clone()).await?;
        let warning =
            warning.or_else(|| ciphertexts().find_map(Ciphertext::warning).map(Into::into));

        let mut uploads = Vec::new();
        for part in ciphertexts().flat_map(|input| &input.parts) {
            uploads
                .push(Expr::from(&self.remote.upload_packed::<T>(part.upload_form(ring)).await?));
        }
        let (mut result, _) = job.translate(uploads.into_iter())?;
        if T::IS_EXACT && result.shape == Shape::Leading {
            result = result.map(|part| part + &random_spare_slots(ring));
        }
        let outputs: Vec<_> =
            endings.iter().zip(&result.parts).map(|(ending, part)| ending.apply(part)).collect();
        let needed = self.remote.check(&outputs).await?.keys;
        let digits = keys.0.iter().filter(|(key, _)| needed.contains(key));
        self.remote.upload_packed_keys(digits.collect()).await?;
        let handles = self.remote.evaluate_all(&outputs).await?;

        let range = (!job.wraps).then_some(result.range.min(f64::MAX));
        let mut parts = Vec::new();
        for download in
            try_join_all(handles.iter().map(|handle| self.remote.download(handle))).await?
        {
            parts.push(Part::downloaded(ring, download.packed, range, warning.clone())?);
        }
        let wrapper = job.lengths.clone().map(|lengths| Wrapper {
            lengths: if result.shape == Shape::Vector { lengths } else { vec![1] },
            scale: if T::IS_EXACT { 0.0 } else { job.scale },
        });
        Ok(Ciphertext {
            ring: ring.clone(),
            parts,
            wrapper,
            minor: first.minor,
            history: History::Tracked,
            wraps: job.wraps,
            is_repeated: result.shape == Shape::Repeated,
        })
    }
}

/// Uniform residues in all slots but the first. They hide the partial sums that a total leaves there,
/// which would give back single values.
fn random_spare_slots<T: Element>(ring: &rlwe::Context) -> Vec<T> {
    let modulus = ring.parameters().plain_moduli[0] as i64;
    let spare = (1..ring.slot_count()).map(|_| rand::random_range(0..modulus));
    [0].into_iter().chain(spare).map(whole).collect()
}
