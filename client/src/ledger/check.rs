//! Running the ledger over a program here, as the server does there.

use hearth_proto::{Ledgered, v1};
use hearth_schemes::additive::{LedgerEntry, Plan};
use hearth_schemes::additive::{lwe, paillier};
use hearth_schemes::compile::{self, Clear, Options, in_the_clear, private_range};
use hearth_schemes::ir::Program;
use hearth_schemes::rlwe::{self, KeyName};
use hearth_schemes::{Result, System};

use super::OwnEntry;

/// What a session's programs are checked under.
#[derive(Clone)]
pub(crate) struct Rules {
    pub system: System,
    /// Whether a result that might decrypt wrongly gets a warning, in place of a refusal.
    pub warn: bool,
}

/// What the client's ledger says of a program.
pub(crate) struct Checked {
    pub outputs: Vec<OwnEntry>,
    pub keys: Vec<KeyName>,
    /// The step of each bootstrap.
    pub bootstraps: Vec<usize>,
}

impl Rules {
    pub fn check(&self, program: &Program, inputs: &[OwnEntry]) -> Result<Checked> {
        if inputs.iter().any(|input| input.is_locked) {
            return Err(private_range());
        }
        let options = Options { warn: self.warn, ..Options::default() };
        match &self.system {
            System::Ring(context) => check_ring(context, program, inputs, options),
            System::Paillier(context) => check_linear(&**context, inputs, |entries| {
                paillier::lower(context, program, entries, options)
            }),
            System::Lwe(context) => check_linear(&**context, inputs, |entries| {
                lwe::lower(context, program, entries, options)
            }),
        }
    }
}

fn entries<Context: Ledgered>(
    context: &Context,
    inputs: &[OwnEntry],
) -> Result<Vec<Context::LedgerEntry>> {
    inputs.iter().map(|input| context.decode_ledger(&input.ledger)).collect()
}

fn output(ledger: v1::Ledger, values: Option<Clear>) -> OwnEntry {
    OwnEntry { ledger, values, ..OwnEntry::default() }
}

fn check_ring(
    context: &rlwe::Context,
    program: &Program,
    inputs: &[OwnEntry],
    options: Options,
) -> Result<Checked> {
    let input_values: Vec<_> = inputs.iter().map(|input| input.values.clone()).collect();
    let values = in_the_clear(program, &input_values);
    let magnitudes: Vec<_> = values.iter().map(|step| step.as_ref().map(Clear::largest)).collect();
    let options = Options { magnitudes: &magnitudes, ..options };
    let entries = entries(context, inputs)?;
    let checked = compile::check(context, program, &Vec::from_iter(&entries), options)?;
    let outputs = checked.outputs().zip(&program.outputs).map(|(entry, source)| {
        Ok(output(context.encode_ledger(entry), source.find(&input_values, &values)?.clone()))
    });
    Ok(Checked {
        outputs: outputs.collect::<Result<_>>()?,
        keys: checked.keys(),
        bootstraps: checked.bootstraps(),
    })
}

fn check_linear<Op, Bounds>(
    context: &impl Ledgered<LedgerEntry = LedgerEntry<Bounds>>,
    inputs: &[OwnEntry],
    lower: impl FnOnce(&[&LedgerEntry<Bounds>]) -> Result<Plan<Op, Bounds>>,
) -> Result<Checked> {
    let plan = lower(&Vec::from_iter(&entries(context, inputs)?))?;
    let outputs = plan.outputs.iter().map(|(_, entry)| output(context.encode_ledger(entry), None));
    Ok(Checked { outputs: outputs.collect(), keys: Vec::new(), bootstraps: Vec::new() })
}
