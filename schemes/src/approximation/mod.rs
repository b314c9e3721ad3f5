//! Polynomials that stand for other functions. This is plain arithmetic on floats.

pub(crate) mod chebyshev;
mod minimax;
mod series;
mod sign;
mod smooth;

pub(crate) use minimax::{Sample, minimax};
pub(crate) use sign::SignChain;
