//! The body of a SEAL `Ciphertext`, which is also each digit of a key.

use bytes::Bytes;
use hearth_kernels::ring::Form;
use hearth_schemes::rlwe::Context;
use hearth_schemes::{Result, ensure};

use super::frame::{self, Minor, Reader, damaged};
use super::parameters::{check_level, level_id, primes};
use super::seed;

pub(super) struct Polynomials {
    pub limbs: usize,
    pub form: Form,
    pub scale: f64,
    pub correction: u64,
    /// Only the secret key makes seeded ciphertexts.
    pub was_seeded: bool,
    /// Reduced, and ordered by polynomial, prime and position.
    pub words: Vec<u64>,
}

impl Polynomials {
    /// The most bytes that a body can have, with room to notice a third polynomial.
    pub fn max_bytes(context: &Context) -> usize {
        3 * primes(context).count() * context.degree() * 8 + 256
    }

    pub fn read(context: &Context, mut reader: Reader) -> Result<Self> {
        let id = reader.array()?;
        let flag = reader.byte()?;
        let count = reader.count()?;
        let degree = reader.count()?;
        let limbs = reader.count()?;
        let scale = f64::from_bits(reader.word()?);
        let correction = reader.word()?;
        check_level(context, id, limbs)?;
        ensure!(
            count == 2,
            Unsupported,
            "it has {count} polynomials; relinearize it to 2 before saving it"
        );
        if degree != context.degree() || flag > 1 {
            return Err(damaged("its shape is not that of its parameters"));
        }

        let primes = primes(context).take(limbs).collect::<Vec<_>>();
        let size = limbs * degree;
        let mut array = reader.nested()?;
        let stored = array.count()?;
        if stored != size && stored != 2 * size {
            return Err(damaged(format_args!("it has {stored} residues, not {}", 2 * size)));
        }
        let bytes = array.take(8 * stored)?.as_chunks().0;
        let mut words: Vec<_> = bytes.iter().map(|&word| u64::from_le_bytes(word)).collect();
        array.finish()?;
        let mut pairs = words.chunks_exact(degree).zip(primes.iter().cycle());
        if let Some((_, prime)) = pairs.find(|(limb, prime)| limb.iter().any(|word| word >= prime))
        {
            return Err(damaged(format_args!("a residue is not below its prime {prime}")));
        }
        let was_seeded = stored == size;
        if was_seeded {
            words.extend(seed::expand(reader.nested()?, &primes, degree)?);
        }
        reader.finish()?;
        let form = if flag == 1 { Form::Transformed } else { Form::Coefficients };
        Ok(Self { limbs, form, scale, correction, was_seeded, words })
    }

    pub fn convert(mut self, context: &Context, form: Form) -> Result<Self> {
        if self.form != form {
            let transforms = context.ring()?.transforms()[..self.limbs].iter().cycle();
            for (limb, transform) in self.words.chunks_exact_mut(context.degree()).zip(transforms) {
                match form {
                    Form::Transformed => transform.forward(limb),
                    Form::Coefficients => transform.inverse(limb),
                }
            }
        }
        Ok(Self { form, ..self })
    }

    /// In the form that the server takes.
    pub fn pack(&self, context: &Context) -> Result<Bytes> {
        let mut bytes = Vec::new();
        context.ciphertext_format(self.limbs, false)?.pack(&self.words, &mut bytes);
        Ok(bytes.into())
    }

    /// A whole file.
    pub fn write(&self, context: &Context, minor: Minor) -> Vec<u8> {
        let count = self.words.len() as u64;
        let words = self.words.iter().copied();
        let array: Vec<_> = [count].into_iter().chain(words).flat_map(u64::to_le_bytes).collect();
        let shape = [2, context.degree() as u64, self.limbs as u64];
        let mut body = level_id(context, self.limbs).to_vec();
        body.push((self.form == Form::Transformed).into());
        let fields = shape.into_iter().chain([self.scale.to_bits(), self.correction]);
        body.extend(fields.flat_map(u64::to_le_bytes));
        body.extend(frame::write(minor, &array));
        frame::write(minor, &body)
    }
}
