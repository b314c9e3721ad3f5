//! Programs.

use foldhash::HashMap;
use hearth_schemes::program::{
    MAX_PLAIN_VALUES, MAX_STEPS, Matrix, Operand, Program, Source, Step,
};
use hearth_schemes::rlwe::Number;
use hearth_schemes::{Result, ensure, refusal};
use num_complex::Complex64;

use crate::required;
use crate::v1::{self, operand::Kind, step::Operation};

/// The name of an object within its session.
pub type Handle = u128;

/// Checks a handle's length.
pub fn decode_handle(bytes: &[u8]) -> Result<Handle> {
    let wrong = |_| refusal!(InvalidInput, "a handle has 16 bytes, not {}", bytes.len());
    bytes.try_into().map(Handle::from_be_bytes).map_err(wrong)
}

/// A program, and the handle of each of its inputs.
pub fn decode_program(steps: Vec<v1::Step>, outputs: &[u32]) -> Result<(Program, Vec<Handle>)> {
    let count = outputs.len();
    ensure!(
        count <= MAX_STEPS,
        LimitExceeded,
        "the program has {count} outputs; the limit is {MAX_STEPS}"
    );
    let (mut decoder, mut decoded) = (Decoder::default(), Vec::with_capacity(steps.len()));
    for (index, step) in steps.into_iter().enumerate() {
        decoded
            .push(decoder.step(step).map_err(|refusal| refusal.at(format_args!("step {index}")))?);
    }
    let outputs = outputs.iter().map(|&step| Source::Step(step as usize)).collect();
    Ok((Program { steps: decoded, outputs }, decoder.handles))
}

#[derive(Default)]
struct Decoder {
    handles: Vec<Handle>,
    inputs: HashMap<Handle, usize>,
    plain_values: usize,
}

impl Decoder {
    fn step(&mut self, step: v1::Step) -> Result<Step> {
        Ok(match required(step.operation, "the operation")? {
            Operation::Add(sides) => self.binary(sides, Step::Add)?,
            Operation::Subtract(sides) => self.binary(sides, Step::Subtract)?,
            Operation::Multiply(sides) => self.binary(sides, Step::Multiply)?,
            Operation::Dot(sides) => self.binary(sides, Step::Dot)?,
            Operation::Negate(operand) => Step::Negate(self.source(Some(operand))?),
            Operation::SwapRows(operand) => Step::SwapRows(self.source(Some(operand))?),
            Operation::DropPrime(operand) => Step::DropPrime(self.source(Some(operand))?),
            Operation::Shrink(operand) => Step::Shrink(self.source(Some(operand))?),
            Operation::Sum(operand) => Step::Sum(self.source(Some(operand))?),
            Operation::Rotate(rotation) => {
                Step::Rotate(self.source(rotation.operand)?, rotation.steps)
            }
            Operation::RotateRows(rotation) => {
                Step::RotateRows(self.source(rotation.operand)?, rotation.steps)
            }
            Operation::MatrixProduct(product) => {
                let columns = usize::try_from(product.columns).unwrap_or(usize::MAX);
                let entries = self.numbers(required(product.entries, "the matrix")?)?;
                Step::MatrixProduct(Matrix { columns, entries }, self.source(product.operand)?)
            }
            Operation::Polynomial(polynomial) => {
                let coefficients =
                    self.numbers(required(polynomial.coefficients, "the polynomial")?)?;
                Step::Polynomial(coefficients, self.source(polynomial.operand)?)
            }
            Operation::Rescale(rescale) => {
                Step::Rescale(self.source(rescale.operand)?, rescale.scale)
            }
        })
    }

    fn binary(
        &mut self,
        sides: v1::step::Binary,
        step: fn(Operand, Operand) -> Step,
    ) -> Result<Step> {
        Ok(step(self.operand(sides.left)?, self.operand(sides.right)?))
    }

    fn source(&mut self, operand: Option<v1::Operand>) -> Result<Source> {
        match self.operand(operand)? {
            Operand::Encrypted(source) => Ok(source),
            _ => Err(refusal!(InvalidInput, "the operand must be encrypted")),
        }
    }

    fn operand(&mut self, operand: Option<v1::Operand>) -> Result<Operand> {
        Ok(match required(operand.and_then(|operand| operand.kind), "an operand")? {
            Kind::Handle(bytes) => {
                let input =
                    *self.inputs.entry(decode_handle(&bytes)?).or_insert_with_key(|&handle| {
                        self.handles.push(handle);
                        self.handles.len() - 1
                    });
                Operand::Encrypted(Source::Input(input))
            }
            Kind::Step(index) => Operand::Encrypted(Source::Step(index as usize)),
            Kind::Plain(plain) => Operand::Plain(self.numbers(plain)?),
            Kind::Integer(value) => Operand::Scalar(Number::Integer(value.into())),
            Kind::WideInteger(bytes) => Operand::Scalar(wide_integer(&bytes)?),
            Kind::Real(value) => Operand::Scalar(Number::Complex(value.into())),
        })
    }

    fn numbers(&mut self, plain: v1::Plain) -> Result<Vec<Number>> {
        let v1::Plain { integers, reals, imaginary, wide_integers } = plain;
        let wide = wide_integers.chunks(size_of::<i128>());
        let counts = [integers.len(), wide.len(), reals.len()];
        ensure!(
            counts.iter().filter(|&&count| count > 0).count() == 1,
            InvalidInput,
            "a plaintext needs either integers or reals"
        );
        ensure!(
            imaginary.is_empty() || imaginary.len() == reals.len(),
            InvalidInput,
            "there are {} reals but {} imaginary parts",
            reals.len(),
            imaginary.len()
        );
        self.plain_values += counts.iter().sum::<usize>();
        ensure!(
            self.plain_values <= MAX_PLAIN_VALUES,
            LimitExceeded,
            "the program has more than {MAX_PLAIN_VALUES} plaintext values"
        );
        let imaginary = imaginary.into_iter().chain(std::iter::repeat(0.0));
        let complex = reals
            .into_iter()
            .zip(imaginary)
            .map(|(re, im)| Number::Complex(Complex64::new(re, im)));
        let narrow = integers.into_iter().map(|value| Number::Integer(value.into()));
        narrow.chain(complex).map(Ok).chain(wide.map(wide_integer)).collect()
    }
}

fn wide_integer(bytes: &[u8]) -> Result<Number> {
    let bytes =
        bytes.try_into().map_err(|_| refusal!(InvalidInput, "a wide integer has 16 bytes"))?;
    Ok(Number::Integer(i128::from_be_bytes(bytes)))
}

impl From<Kind> for v1::Operand {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl From<Operation> for v1::Step {
    fn from(operation: Operation) -> Self {
        Self { operation: Some(operation) }
    }
}
