//! What to tell someone whose program was refused. Parameters are named only once the ledger has
//! admitted the program under them.

use super::check::{Checker, Needs};
use super::{Allowance, AvailableKeys, Lowering, Options};
use crate::ir::Program;
use crate::rlwe::{Bootstrapping, Context, Encryption, LedgerEntry, Parameters, Scheme};
use crate::{Reason, Refusal, Result};

/// Deeper than any parameters allow.
const MAX_DEPTH: u32 = 128;

const WITHOUT_DOMAIN: &str = "A vector can be bootstrapped only if its bound is not private, so declare \
    one when encrypting, or assert one with within";

const AFTER_BOOTSTRAPS: &str = "A bootstrap restores levels and never precision, so narrow wide ranges \
    with within. A loop that corrects its own errors can bound them with assume_error";

pub(super) fn explain(
    context: &Context,
    trial: (&Program, Options),
    inputs: &[&LedgerEntry],
    refusal: Refusal,
    needs: Needs,
) -> Refusal {
    if !matches!(refusal.reason, Reason::NoiseExhausted | Reason::RangeExceeded) {
        return refusal;
    }
    if context.bootstraps() {
        let advice = match inputs.iter().all(|input| input.domain.is_some()) {
            _ if refusal.reason == Reason::RangeExceeded => return refusal,
            true => AFTER_BOOTSTRAPS,
            false => WITHOUT_DOMAIN,
        };
        return refusal.reworded(|fault| fault.advice = Some(advice.into()));
    }
    // Under CKKS only a function's domain can be exceeded, and other parameters would not change that.
    if context.scheme() == Scheme::Ckks && refusal.reason == Reason::RangeExceeded {
        return refusal;
    }
    let is_too_deep = refusal.reason == Reason::NoiseExhausted && needs.depth > context.depth();
    let is_allowed = || trial.1.allowance.allow(0).is_ok();
    let fitting = candidates(context, needs.range)
        .take_while(|_| is_allowed())
        .find(|parameters| fits(context, parameters, trial, inputs) == Ok(true));
    let advice = match fitting {
        Some(parameters) => format!("{} would fit", describe(&parameters)),
        None if !is_allowed() => return refusal,
        None if context.scheme() == Scheme::Yashe => "The bfv presets go further".into(),
        None => "No preset fits it, so shorten the computation or declare tighter ranges".into(),
    };
    refusal.reworded(|fault| {
        if is_too_deep {
            fault.cause += &format!(
                ". The program needs multiplicative depth {}, and these parameters allow {}",
                needs.depth,
                context.depth()
            );
        }
        fault.advice = Some(advice);
    })
}

/// Presets from the current degree up, whose plaintext moduli hold as much as the current ones and
/// also `range`. BFV follows BGV, since it holds more, and bootstrapping follows CKKS.
fn candidates(context: &Context, range: f64) -> impl Iterator<Item = Parameters> {
    let current = context.parameters();
    let held: f64 = current.plain_moduli.iter().map(|&modulus| (modulus as f64).log2()).sum();
    let needed = (range + 1.0).log2() + 1.0;
    let schemes = match current.scheme {
        Scheme::Bgv => vec![Scheme::Bgv, Scheme::Bfv],
        Scheme::Yashe => Vec::new(),
        scheme => vec![scheme],
    };
    let candidate = move |scheme, degree| {
        let preset = Parameters::preset(scheme, degree).ok()?;
        let count = current.plain_moduli.len();
        match current.plain_moduli.iter().max() {
            None => Some(preset),
            _ if needed > held => {
                preset.with_plain_bits((needed + 0.5).ceil().max(22.0) as u32).ok()
            }
            Some(&largest) if count == 1 && largest <= preset.plain_moduli[0] => Some(preset),
            Some(&largest) => preset.with_plain_moduli(count, (largest.ilog2() + 1).max(22)).ok(),
        }
    };
    let bootstrapping = |_| Parameters::bootstrapping(Bootstrapping::Standard, 1 << 16);
    let degrees = (current.degree.ilog2()..=16).map(|log| 1 << log);
    schemes
        .into_iter()
        .flat_map(move |scheme| degrees.clone().filter_map(move |degree| candidate(scheme, degree)))
        .filter(move |parameters| parameters != current)
        .chain(
            std::iter::once(current.scheme).filter(|&x| x == Scheme::Ckks).flat_map(bootstrapping),
        )
}

fn describe(parameters: &Parameters) -> String {
    let Parameters { scheme, degree, plain_moduli, .. } = parameters;
    let preset = format!("The {scheme} preset of degree {degree}");
    match plain_moduli[..] {
        _ if parameters.bootstrapping.is_some() => "The standard bootstrapping preset".into(),
        _ if Parameters::preset(*scheme, *degree).as_ref() == Ok(parameters) => preset,
        [only] => format!("{preset}, with 1 plaintext modulus of {} bits,", only.ilog2() + 1),
        [first, ..] => {
            let count = plain_moduli.len();
            format!("{preset}, with {count} plaintext moduli of {} bits,", first.ilog2() + 1)
        }
        [] => preset,
    }
}

/// Runs the ledger under other parameters. An input that was itself computed stands as the repeated
/// square that uses as much of the budget.
fn fits(
    current: &Context,
    parameters: &Parameters,
    (program, options): (&Program, Options),
    inputs: &[&LedgerEntry],
) -> Result<bool> {
    let context = Context::new(parameters.clone(), false)?;
    let budgets: Vec<_> = current
        .squares(Encryption::PublicKey)
        .map(|square| current.noise_budget(&square))
        .collect();
    let squares: Vec<_> = context.squares(Encryption::PublicKey).collect();
    let mut stand_ins = Vec::new();
    for &input in inputs {
        let LedgerEntry { length, fill, range, domain, unit, .. } = *input;
        let left = current.noise_budget(&LedgerEntry { range: Some(unit), ..input.clone() });
        let depth = budgets.iter().take_while(|&&budget| budget > left + 1.0).count();
        let Some(square) = squares.get(depth) else { return Ok(false) };
        let scale = square.scale / unit;
        let estimate = square.estimate.times(unit);
        stand_ins.push(LedgerEntry {
            length,
            fill,
            range,
            domain,
            scale,
            unit,
            estimate,
            ..square.clone()
        });
    }
    let options = Options { keys: AvailableKeys::default(), ..options };
    let (checker, outcome) =
        Checker::run_best(&context, program, &Vec::from_iter(&stand_ins), options)?;
    Ok(outcome.is_ok() && checker.violation.is_none())
}

impl Context {
    /// The entries of x, x², x⁴ and so on for an encryption of magnitude 1, while they
    /// are admitted.
    fn squares(&self, encryption: Encryption) -> impl Iterator<Item = LedgerEntry> {
        let square = |entry: &LedgerEntry| {
            let mut lowering = Lowering::new(self, Options::default());
            let value = lowering.input(0, entry).ok()?;
            let square = lowering.multiply(&value, &value).ok()?;
            (lowering.violation.is_none() && entry.depth < MAX_DEPTH).then_some(square.entry)
        };
        let fresh = self.fresh_entry(1, Some(1.0), self.all_moduli());
        std::iter::successors(self.admit(fresh, encryption, false).ok(), square)
    }

    /// The longest chain of ciphertext products that the ledger admits.
    pub fn depth(&self) -> u32 {
        self.squares(Encryption::SecretKey).last().map_or(0, |entry| entry.depth)
    }
}
