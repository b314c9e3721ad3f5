//! BFV. A ciphertext's phase is (Q/t)·(m + v), and it decrypts while the invariant noise v stays
//! below 1/2. Keys do not involve t, so one set serves several plaintext moduli.

use crate::Result;
use crate::program::{Aligned, Graph, Rules, SlotRules, Value};
use crate::rlwe::{Bound, Context, Encryption, Entry, Op};

pub(crate) struct Bfv;

/// Noise on the phase, as invariant noise.
fn invariant(context: &Context, entry: &Entry, noise: impl Into<Bound>) -> Bound {
    noise.into() * context.largest_plain_modulus(entry) / context.modulus(entry.limbs)
}

impl Bfv {
    fn at_one_level(&self, graph: &mut Graph, a: &Value, b: &Value) -> Result<[Value; 2]> {
        let limbs = a.entry.limbs.min(b.entry.limbs);
        Ok([self.drop_to(graph, a, limbs)?, self.drop_to(graph, b, limbs)?])
    }
}

impl Rules for Bfv {
    fn fresh_noise(&self, context: &Context, entry: &Entry, encryption: Encryption) -> Bound {
        invariant(context, entry, context.noise.encryption(encryption))
            + self.plaintext_noise(context, entry, 0.0)
    }

    fn budget(&self, _: &Context, entry: &Entry) -> f64 {
        -1.0 - entry.noise.bits()
    }

    fn multiply(&self, graph: &mut Graph, a: &Value, b: &Value) -> Result<Value> {
        let [a, b] = self.at_one_level(graph, a, b)?;
        let (context, entry, limbs) = (graph.context, &a.entry, a.entry.limbs);
        let growth = context.largest_plain_modulus(entry) * context.noise.rounding();
        let rounding =
            context.noise.rounding() + context.noise.uniform * context.noise.secret.powi(2);
        let noise = (entry.noise + b.entry.noise) * growth
            + entry.noise * b.entry.noise
            + invariant(context, entry, context.noise.key_switch(limbs) + rounding);
        let plain_moduli = &context.parameters().plain_moduli;
        graph.product([&a, &b], Entry { noise, ..entry.clone() }, |modulus| Op::MultiplyScaled {
            limbs,
            plain_modulus: plain_moduli[modulus],
        })
    }

    fn slots(&self) -> Option<&dyn SlotRules> {
        Some(self)
    }
}

impl SlotRules for Bfv {
    fn align(&self, graph: &mut Graph, a: &Value, b: &Value) -> Result<Aligned> {
        Ok(Aligned::new(self.at_one_level(graph, a, b)?, [1, 1]))
    }

    fn dropped(&self, context: &Context, entry: &Entry) -> Entry {
        let entry = Entry { limbs: entry.limbs - 1, ..entry.clone() };
        Entry { noise: entry.noise + invariant(context, &entry, context.noise.rounding()), ..entry }
    }

    fn rotation_noise(&self, context: &Context, entry: &Entry) -> Bound {
        invariant(context, entry, context.noise.key_switch(entry.limbs))
    }

    fn plaintext_noise(&self, context: &Context, entry: &Entry, _: f64) -> Bound {
        invariant(context, entry, context.noise.degree / 2.0)
    }
}
