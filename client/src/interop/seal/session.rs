//! Evaluating expressions under a key that only SEAL holds.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::try_join_all;
use hearth_schemes::formula::Formula;
use hearth_schemes::{Reason, System, ensure, refusal, rlwe};

use super::ciphertext::{Part, Wrapper};
use super::translate::{Translator, Value, whole};
use super::{Ciphertext, Context};
use crate::{Client, Element, Expr, Handle, Result, Scheme, SessionOptions};

/// A session for one of SEAL's keys. Each evaluation key is uploaded when it is first needed.
///
/// Nothing in SEAL's files says which secret key they belong to. Mixing two gives garbage.
#[derive(Clone, Debug)]
pub struct Session {
    context: Context,
    remote: crate::Session,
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
        let system = System::Ring(context.ring.clone());
        Ok(Self { remote: client.create_foreign_session(system, options).await?, context })
    }

    /// Evaluates an expression such as `x*y + rotate(x, 1)` on the named ciphertexts. `rotate` moves
    /// each row left as SEAL does, and `sum` leaves the total in every slot.
    pub async fn evaluate(
        &self,
        expression: &str,
        inputs: &[(&str, &Ciphertext)],
    ) -> Result<Ciphertext> {
        let formula = Formula::parse(expression)?;
        let inputs = self.select(&formula, inputs)?;
        match self.context.ring.scheme() {
            Scheme::Ckks => self.run::<f64>(&formula, inputs).await,
            _ => self.run::<i64>(&formula, inputs).await,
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
            let mut matches = given.iter().filter(|input| input.0 == name);
            let &(name, input) = matches.next().ok_or_else(|| {
                let names: Vec<_> = given.iter().map(|input| input.0).collect();
                let cause = format!("no input is named {name:?}; there are {names:?}");
                formula.refuse(Reason::InvalidInput, at, cause)
            })?;
            ensure!(matches.next().is_none(), InvalidInput, "two inputs are named {name:?}");
            ensure!(
                input.ring.parameters() == self.context.parameters(),
                InvalidInput,
                "{name:?} was read under other parameters than the session's"
            );
            if let Some(&(first_name, first)) = selected.first() {
                ensure!(
                    lengths(input) == lengths(first),
                    InvalidInput,
                    "{first_name:?} and {name:?} must be two SEAL ciphertexts, or TenSEAL vectors \
                     of equal length"
                );
            }
            if selected.iter().all(|known| known.0 != name) {
                selected.push((name, input));
            }
        }
        Ok(selected)
    }

    async fn run<T: Element>(&self, formula: &Formula, named: Inputs<'_>) -> Result<Ciphertext> {
        let (context, ring) = (&self.context, &self.context.ring);
        let &(_, first) = (named.first())
            .ok_or_else(|| refusal!(InvalidInput, "the expression names no ciphertext"))?;
        let mut inputs = HashMap::new();
        for (name, input) in named {
            let mut parts = Vec::new();
            for part in &input.parts {
                let handle = self.remote.upload_packed::<T>(part.upload_form(ring)).await;
                parts
                    .push(Expr::from(&handle.map_err(|error| error.at(format_args!("{name:?}")))?));
            }
            inputs.insert(name, Value::Parts(parts));
        }

        let (lengths, used_keys) = (lengths(first), BTreeSet::new());
        let mut translator = Translator { context, formula, inputs, lengths, used_keys };
        let (outputs, wrapper) = match translator.translate(&formula.root)? {
            Value::Parts(parts) => (parts, first.wrapper.clone()),
            Value::Total(total) => (
                vec![total],
                first.wrapper.clone().map(|given| Wrapper { lengths: vec![1], ..given }),
            ),
        };
        let keys = context.keys.0.iter().filter(|(key, _)| translator.used_keys.contains(key));
        self.remote.upload_packed_keys(keys.collect()).await?;
        // A program needs a step, even if the expression is only a name.
        let outputs: Vec<_> = outputs.iter().map(|output| output * whole::<T>(1)).collect();
        let results = self.remote.evaluate_all(&outputs).await?;

        let parts = try_join_all(results.into_iter().map(|result| self.fetch(result, &wrapper)));
        Ok(Ciphertext { ring: ring.clone(), parts: parts.await?, wrapper, minor: first.minor })
    }

    async fn fetch<T: Element>(
        &self,
        mut result: Handle<T>,
        wrapper: &Option<Wrapper>,
    ) -> Result<Part> {
        // TenSEAL's next product would take a squared scale for its usual one.
        if let Some((wrapper, scale)) = wrapper.as_ref().zip(result.description().scale)
            && let Some([_, .., last]) =
                self.context.parameters().primes.get(..result.description().primes as usize)
            && scale / *last as f64 > wrapper.scale / 2.0
        {
            result = self.remote.evaluate(result.drop_prime()).await?;
        }
        Part::downloaded(&self.context.ring, self.remote.download(&result).await?.packed)
    }
}

fn lengths(ciphertext: &Ciphertext) -> Option<&[u32]> {
    ciphertext.wrapper.as_ref().map(|wrapper| &wrapper.lengths[..])
}
