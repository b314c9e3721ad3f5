//! A plan in words.

use std::fmt::{self, Formatter};

use hearth_schemes::formula::to_text;
use num_bigint::BigInt;

use super::{Combine, Plan, members};
use crate::KeyParameters;

fn megabytes(bytes: usize) -> String {
    format!("{:.2} MB", bytes as f64 / 1e6)
}

fn bits(moduli: &[u64]) -> f64 {
    moduli.iter().map(|&modulus| (modulus as f64).log2()).sum()
}

impl Plan {
    fn write_scheme(&self, out: &mut Formatter) -> fmt::Result {
        match self.parameters() {
            KeyParameters::Ring(ring) => {
                let data = &ring.primes;
                let special = &ring.special_primes;
                let count = data.len() + special.len();
                let total = bits(data) + bits(special);
                write!(
                    out,
                    "{} at degree {}, with {count} primes of {total:.0} bits in all",
                    ring.scheme, ring.degree
                )?;
                match ring.plain_moduli.len() {
                    0 => {
                        write!(out, "\nvalues    approximate, at a scale of 2^{}", ring.scale_bits)
                    }
                    count => write!(
                        out,
                        "\nvalues    exact up to {:.0} bits, over {count} plaintext {}",
                        bits(&ring.plain_moduli),
                        if count == 1 { "modulus" } else { "moduli" }
                    ),
                }
            }
            KeyParameters::Paillier(key) => write!(
                out,
                "paillier with a modulus of {} bits\nvalues    exact up to {} bits, {} to a ciphertext",
                key.bits, key.slot_bits, key.slots
            ),
            other => write!(out, "{other:?}"),
        }
    }

    fn write_columns(&self, out: &mut Formatter) -> fmt::Result {
        let used = self
            .layouts
            .iter()
            .flat_map(|layout| &layout.blocks)
            .fold(0, |used, block| used | block.columns);
        for column in members(used).map(|index| &self.circuit.columns[index]) {
            let largest = to_text(&(column.unit() * BigInt::from(column.largest)));
            writeln!(
                out,
                "column    {:?}, within ±{largest}, with {} decimals",
                column.name, column.decimals
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "scheme    ")?;
        self.write_scheme(out)?;
        writeln!(out, "\nsecurity  128 bits")?;
        self.write_columns(out)?;
        let at_most = if self.is_shared { "at most " } else { "" };
        match self.circuit.combine {
            Combine::Stack => writeln!(out, "rows      {at_most}{}", self.rows)?,
            _ => writeln!(out, "rows      {} from each contributor", self.rows)?,
        }
        writeln!(
            out,
            "keys      {}, of {} in all",
            self.keys().len(),
            megabytes(self.key_bytes())
        )?;
        writeln!(out, "upload    {at_most}{}", megabytes(self.fit.upload_bytes))?;
        let columns = match self.circuit.columns.iter().all(|column| column.is_private) {
            true => "each column's magnitude and decimals in steps of 2^16",
            false => "each column's declared range and decimals",
        };
        write!(
            out,
            "The server learns the operations, the constants inside products, {columns}, and how \
             many rows are complete. It learns no cell and no result."
        )?;
        if self.is_shared {
            write!(
                out,
                "\nIt also learns the contributions' names, and the expressions as they are typed. \
                 The key's owner can decrypt every contribution."
            )?;
        }
        Ok(())
    }
}
