//! What to tell someone whose program was refused: the depth it needs, and a preset that fits.

use super::lower::{Pass, Violation};
use super::{Graph, Program};
use crate::rlwe::{Context, Encryption, Entry, Parameters, Scheme};
use crate::{Reason, Refusal, Result};

/// Deeper than any parameters allow.
const MAX_DEPTH: u32 = 128;

pub(super) fn explain(
    context: &Context,
    program: &Program,
    inputs: &[&Entry],
    violation: Violation,
    needed: u32,
) -> Refusal {
    let Violation { refusal, depth } = violation;
    if refusal.reason != Reason::NoiseExhausted {
        return refusal;
    }
    let (scheme, available) = (context.scheme(), context.depth());
    let degrees = std::iter::successors(Some(context.degree()), |degree| Some(2 * degree)).skip(1);
    let fitting = degrees
        .take_while(|&degree| degree <= 1 << 16)
        .find(|&degree| fits(context, degree, program, inputs) == Ok(true));
    let fix = match fitting {
        Some(degree) => format!("The {scheme} preset of degree {degree} would fit"),
        None if scheme == Scheme::Yashe => "The bfv presets go deeper".into(),
        None => {
            "No larger preset would fit, so shorten the computation or use smaller values".into()
        }
    };
    let needed = needed.max(depth);
    let message = format!(
        "{refusal}. The program needs multiplicative depth {needed}; these parameters allow \
         {available}, less what sums and plaintext products use. {fix}"
    );
    Refusal::new(refusal.reason, message)
}

/// Runs the ledger under a preset. Inputs that were themselves computed stand as repeated squares.
fn fits(current: &Context, degree: usize, program: &Program, inputs: &[&Entry]) -> Result<bool> {
    let mut preset = Parameters::preset(current.scheme(), degree)?;
    let plain_moduli = &current.parameters().plain_moduli;
    if let Some(largest) = plain_moduli
        .iter()
        .max()
        .filter(|&largest| plain_moduli.len() > 1 || *largest > preset.plain_moduli[0])
    {
        preset = preset.with_plain_moduli(plain_moduli.len(), (largest.ilog2() + 1).max(22))?;
    }
    let context = Context::new(preset, false)?;
    let mut stand_ins = Vec::new();
    for &&Entry { length, fill, moduli, depth, range, .. } in inputs {
        let Some(squared) = context.squares().nth(depth as usize) else { return Ok(false) };
        stand_ins.push(Entry { length, fill, moduli, range, ..squared });
    }
    let mut pass = Pass::new(&context, &stand_ins.iter().collect::<Vec<_>>())?;
    Ok(pass.run(program).is_ok() && pass.violation.is_none())
}

impl Context {
    /// The entries of x, x², x⁴ and so on for a secret-key encryption of magnitude 1, while they
    /// are admitted.
    fn squares(&self) -> impl Iterator<Item = Entry> {
        let square = |entry: &Entry| {
            let mut graph = Graph::new(self);
            let value = graph.input(0, entry).ok()?;
            let square = graph.multiply(&value, &value).ok()?;
            (graph.violation.is_none() && entry.depth < MAX_DEPTH).then_some(square.entry)
        };
        let fresh = self.fresh_entry(1, Some(1.0), self.all_moduli());
        std::iter::successors(self.admit(fresh, Encryption::SecretKey, false).ok(), square)
    }

    /// The longest chain of ciphertext products that the ledger admits.
    pub fn depth(&self) -> u32 {
        self.squares().last().map_or(0, |entry| entry.depth)
    }
}
