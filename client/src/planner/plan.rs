//! A plan, and carrying it out on one table.

use hearth_proto::files::Layout;
use hearth_schemes::rlwe::Encryption;
use hearth_schemes::{Reason, ensure};

use super::circuit::Circuit;
use super::column::Unit;
use super::finish::finish;
use super::layout::{Part, check_rows, lay_out, places, plaintext, whole_layout};
use super::program::{Program, imagine, locate};
use super::search::{Fit, Input, Search};
use super::{Cells, Choice, Column, Combine, Outcome, Refusable};
use crate::element::Prepared;
use crate::error::blocking;
use crate::{Ciphertext, Client, EvaluationKey, Expr, Handle, KeyParameters, Result};
use crate::{Scheme, SecretKey, Session, Tolerance};

const MAX_CONTRIBUTORS: usize = 256;

/// How much data to plan for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Size<'a> {
    /// This table, which its owner encrypts.
    Table(&'a Cells),
    /// Contributions to a [`Collection`](super::Collection).
    Contributions {
        /// The most in all of them if they are stacked, and otherwise the number in each.
        rows: usize,
        /// The most, up to 256.
        contributors: usize,
        /// How they make one table.
        combine: Combine,
    },
}

/// The scheme, parameters and keys for some expressions. It prints as an explanation.
pub struct Plan {
    pub(super) circuit: Circuit,
    pub(super) layouts: Vec<Layout>,
    pub(super) rows: usize,
    pub(super) is_shared: bool,
    pub(super) fit: Fit,
    pub(super) tolerance: Tolerance,
}

/// Whether keys of these parameters encrypt `f64`, and not `i128`.
pub(super) fn is_approximate(parameters: &KeyParameters) -> bool {
    matches!(parameters, KeyParameters::Ring(parameters) if parameters.scheme == Scheme::Ckks)
}

impl Plan {
    /// Runs the ledger here, with no server, under ever larger parameters until they fit.
    pub fn new(
        expressions: &[impl AsRef<str>],
        columns: &[Column],
        size: Size,
        choice: Choice,
    ) -> Result<Self> {
        let combine =
            if let Size::Contributions { combine, .. } = size { combine } else { Combine::Stack };
        let circuit = Circuit::new(expressions, columns, combine)?;
        let (layouts, rows, is_shared) = match size {
            Size::Table(cells) => {
                let layout = lay_out(&circuit, cells, circuit.row_sets())?;
                (vec![layout.clone()], layout.rows as usize, false)
            }
            Size::Contributions { rows, contributors, .. } => {
                (worst_layouts(&circuit, rows, contributors)?, rows, true)
            }
        };
        let search = if choice == Choice::Ckks { search::<f64> } else { search::<i128> };
        let fit = search(&circuit, &layouts, is_shared, choice)?;
        Ok(Self { circuit, layouts, rows, is_shared, fit, tolerance: Tolerance::default() })
    }

    /// Sets how precise the answers must be under CKKS.
    pub fn with_tolerance(self, tolerance: Tolerance) -> Self {
        Self { tolerance, ..self }
    }

    /// The parameters of the key to make.
    pub fn parameters(&self) -> &KeyParameters {
        &self.fit.parameters
    }

    /// The evaluation keys that the server needs.
    pub fn keys(&self) -> &[EvaluationKey] {
        &self.fit.keys
    }

    /// The bytes that those take on the wire.
    pub fn key_bytes(&self) -> usize {
        self.fit.key_bytes
    }

    /// Makes a key and a session, encrypts the table, evaluates, decrypts, and closes the session.
    pub async fn evaluate(&self, client: &Client, cells: &Cells) -> Result<Vec<Outcome>> {
        let layout = lay_out(&self.circuit, cells, self.circuit.row_sets())?;
        let key = self.generate_key().await?;
        let session = client.create_session(&key).await?;
        let outcomes = match is_approximate(self.parameters()) {
            true => self.evaluate_in::<f64>(&session, key, layout, cells).await,
            false => self.evaluate_in::<i128>(&session, key, layout, cells).await,
        };
        // The session expires anyway, so the answers outweigh a failure to close it.
        let _ = session.close().await;
        outcomes
    }

    pub(super) async fn generate_key(&self) -> Result<SecretKey> {
        let parameters = self.parameters().clone();
        blocking(move || SecretKey::generate(parameters)).await
    }

    pub(super) async fn upload_keys(&self, session: &Session) -> Result<()> {
        if self.keys().is_empty() { Ok(()) } else { session.upload_keys(self.keys()).await }
    }

    async fn evaluate_in<T: Unit>(
        &self,
        session: &Session,
        key: SecretKey,
        layout: Layout,
        cells: &Cells,
    ) -> Result<Vec<Outcome>> {
        self.upload_keys(session).await?;
        let encrypt = move |prepared| key.encrypt_prepared(prepared);
        let vectors = upload::<T>(session, (&self.circuit, &layout), cells, encrypt).await?;
        let results =
            run(session, &self.circuit, vec![Part { layout: layout.clone(), vectors }]).await?;
        finish(session, (&self.circuit, &[layout]), &results, Some(cells)).await
    }
}

pub(super) async fn upload<T: Unit>(
    session: &Session,
    (circuit, layout): (&Circuit, &Layout),
    cells: &Cells,
    encrypt: impl Fn(Prepared) -> Refusable<Ciphertext<T>> + Clone + Send + 'static,
) -> Result<Vec<Handle<T>>> {
    let mut vectors = Vec::new();
    for (block, column) in Vec::from_iter(places(layout)) {
        let (prepared, encrypt) =
            (plaintext::<T>(circuit, cells, &layout.blocks[block], column)?, encrypt.clone());
        vectors.push(session.upload(&blocking(move || Ok(encrypt(prepared)?)).await?).await?);
    }
    Ok(vectors)
}

pub(super) async fn run<T: Unit>(
    session: &Session,
    circuit: &Circuit,
    parts: Vec<Part<Handle<T>>>,
) -> Result<Vec<Handle<T>>> {
    let as_exprs = |Part { layout, vectors }: Part<Handle<T>>| Part {
        layout,
        vectors: vectors.iter().map(Expr::from).collect(),
    };
    let parts: Vec<_> = parts.into_iter().map(as_exprs).collect();
    let exprs = Program::new(circuit, &parts, false)?.exprs();
    if exprs.is_empty() { Ok(Vec::new()) } else { session.evaluate_all(&exprs).await }
}

/// In a stack, one contribution with all of the rows and the others with one each have the most
/// ciphertexts.
fn worst_layouts(circuit: &Circuit, rows: usize, contributors: usize) -> Refusable<Vec<Layout>> {
    ensure!(rows > 0, InvalidInput, "there must be room for at least one row");
    ensure!(
        (1..=MAX_CONTRIBUTORS).contains(&contributors),
        LimitExceeded,
        "there must be from 1 to {MAX_CONTRIBUTORS} contributors"
    );
    let (first, is_stacked) = (check_rows(rows)?, circuit.combine == Combine::Stack);
    let others = if is_stacked {
        [1].repeat(contributors.min(rows) - 1)
    } else {
        [first].repeat(contributors - 1)
    };
    Ok([first].into_iter().chain(others).map(|rows| whole_layout(circuit, rows)).collect())
}

fn search<T: Unit>(
    circuit: &Circuit,
    layouts: &[Layout],
    is_shared: bool,
    choice: Choice,
) -> Refusable<Fit> {
    let program = Program::<T>::new(circuit, &imagine(layouts), is_shared)?;
    let inputs = layouts.iter().flat_map(|layout| {
        places(layout).map(|(block, column)| Input {
            length: layout.blocks[block].rows as usize,
            range: circuit.columns[column].range::<T>(),
        })
    });
    let (mut inputs, mut exprs): (Vec<_>, _) = (inputs.collect(), program.exprs());
    // Constants alone still get parameters, so that nothing later is a special case.
    if exprs.is_empty() {
        exprs.push(-Expr::imagined(inputs.len()));
        inputs.push(Input { length: 1, range: 1.0 });
    }
    let widest = program.hidden().max_by(|a, b| a.1.range.total_cmp(&b.1.range));
    let (formula, range) =
        widest.map_or((0, 1.0), |(output, hidden)| (output.formula, hidden.range));
    let encryption = if is_shared { Encryption::PublicKey } else { Encryption::SecretKey };
    Search::new(&exprs, inputs, range, encryption)?.best(choice).map_err(|refusal| {
        match refusal.reason {
            Reason::RangeExceeded => locate(circuit, formula)(refusal),
            _ => refusal,
        }
    })
}
