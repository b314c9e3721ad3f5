//! Fitting parameters to a circuit, so that neither they nor the program show what is private.

use hearth_proto::collection::places;
use hearth_proto::files::Layout;
use hearth_proto::{encode_steps, v1};
use hearth_schemes::Reason;
use hearth_schemes::rlwe::Encryption;

use super::circuit::Circuit;
use super::column::Unit;
use super::program::{Program, locate, placeholders};
use super::{Choice, Column, Refusable};
use crate::Expr;
use crate::expr::Compiler;
use crate::expr::search::{Fit, Input, Search};

/// The circuit as it must be run, and the smallest parameters that it fits.
pub(super) fn fit(
    circuit: Circuit,
    layouts: &[Layout],
    is_shared: bool,
    choice: Choice,
) -> Refusable<(Circuit, Fit)> {
    let job = Job { layouts, is_shared, choice };
    if choice == Choice::Ckks { job.fit::<f64>(circuit) } else { job.fit::<i128>(circuit) }
}

struct Job<'a> {
    layouts: &'a [Layout],
    is_shared: bool,
    choice: Choice,
}

impl Job<'_> {
    fn fit<T: Unit>(&self, circuit: Circuit) -> Refusable<(Circuit, Fit)> {
        // The weights that align columns and constants would show their decimals.
        let padded = circuit.with_columns(Column::padded);
        let hides_decimals = padded.columns == circuit.columns
            || self.steps::<T>(&padded)? == self.steps::<T>(&circuit)?;
        let circuit = if hides_decimals { circuit } else { padded };
        let fit = self.search::<T>(&circuit)?;
        Ok((circuit, fit))
    }

    fn program<T: Unit>(&self, circuit: &Circuit) -> Refusable<Program<T>> {
        Program::new(circuit, &placeholders(self.layouts), self.is_shared)
    }

    fn steps<T: Unit>(&self, circuit: &Circuit) -> Refusable<Vec<v1::Step>> {
        let exprs = self.program::<T>(circuit)?.exprs(circuit);
        let handles = Vec::from_iter(
            (0..self.inputs::<T>(circuit).len()).map(|input| input.to_string().into()),
        );
        Ok(encode_steps(&Compiler::compile(&exprs)?.ir.steps, &handles))
    }

    fn inputs<T: Unit>(&self, circuit: &Circuit) -> Vec<Input> {
        let inputs = self.layouts.iter().flat_map(|layout| {
            places(layout).map(|(block, column)| Input {
                length: layout.blocks[block].rows as usize,
                range: circuit.columns[column].range::<T>(),
            })
        });
        inputs.collect()
    }

    /// The largest magnitude of any value, and the formula whose results come nearest to it. An
    /// upload must fit even if nothing reads it.
    fn widest<T: Unit>(&self, circuit: &Circuit, program: &Program<T>) -> (f64, usize) {
        let widest = program.encrypted().max_by(|a, b| a.1.range.total_cmp(&b.1.range));
        let (range, formula) =
            widest.map_or((1.0, 0), |(output, encrypted)| (encrypted.range, output.formula));
        (
            self.inputs::<T>(circuit).iter().fold(range, |range, input| range.max(input.range)),
            formula,
        )
    }

    fn search<T: Unit>(&self, circuit: &Circuit) -> Refusable<Fit> {
        let program = self.program::<T>(circuit)?;
        let (range, formula) = self.widest(circuit, &program);
        let coarse = circuit.with_columns(Column::coarse);
        let (coarse_range, _) = self.widest(&coarse, &self.program::<T>(&coarse)?);
        let mut inputs = self.inputs::<T>(circuit);
        let mut exprs = program.exprs(circuit);
        // Constants alone still get parameters, so that nothing later is a special case.
        if exprs.is_empty() {
            exprs.push(-Expr::placeholder(inputs.len()));
            inputs.push(Input { length: 1, range: 1.0 });
        }
        let encryption = if self.is_shared { Encryption::PublicKey } else { Encryption::SecretKey };
        let search = Search::new(&exprs, inputs, range, coarse_range, encryption)?;
        search.best(self.choice).map_err(|refusal| match refusal.reason {
            Reason::RangeExceeded if refusal.fault.is_none() => locate(circuit, formula)(refusal),
            _ => refusal,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::KeyParameters;
    use crate::planner::{Plan, Size};

    /// The parameters and the program that the server gets, for these columns of one row.
    fn servers_view<T: Unit>(
        columns: [Column; 2],
        choice: Choice,
    ) -> (KeyParameters, Vec<v1::Step>) {
        let cells = [vec![Some(1)], vec![Some(1)]];
        let plan =
            Plan::new(&["sum((x + y + 1) * x)"], &columns, Size::Table(&cells), choice).unwrap();
        let job = Job { layouts: &plan.layouts, is_shared: false, choice };
        (plan.parameters().clone(), job.steps::<T>(&plan.circuit).unwrap())
    }

    #[test]
    fn private_columns_show_only_in_coarse_steps() {
        // Both have from three to seven decimals, and are from 2^16 to 2^32 once padded to seven.
        let tables = [[(3, 70), (7, 4_000_000_000)], [(6, 400_000_000), (4, 70)]];
        for (column, are_told_apart) in
            [(Column::new as fn(_, _, _) -> _, true), (Column::private, false)]
        {
            let columns = |table: usize| {
                let [x, y] = tables[table];
                [column("x", x.0, x.1), column("y", y.0, y.1)]
            };
            let exact = [0, 1].map(|table| servers_view::<i128>(columns(table), Choice::Exact));
            let approximate = [0, 1].map(|table| servers_view::<f64>(columns(table), Choice::Ckks));
            assert_eq!(
                [exact[0] != exact[1], approximate[0] != approximate[1]],
                [are_told_apart; 2]
            );
        }
    }
}
