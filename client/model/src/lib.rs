//! From an ONNX file to a model that a server can run, and from examples to its predictions.
//!
//! | Step | Module | Gives |
//! |---|---|---|
//! | Import | `onnx` | A [`Network`]: layers that are each one sparse matrix and one function. |
//! | Calibrate and fit | `fit` | Each layer's range, and a polynomial for its function. |
//! | Simulate | `simulate` | The error under some parameters, and so the smallest that will do. |
//! | Pack | `pack` | Each matrix as diagonals. |
//!
//! The result is [`Compiled`]. Its users get only its [`Interface`]. This crate is internal to Hearth, and
//! calls no server.

#![forbid(unsafe_code)]

mod columns;
mod compile;
mod examples;
mod explain;
mod features;
mod fit;
mod grid;
mod interface;
mod network;
pub mod onnx;
mod pack;
mod prediction;
mod simulate;
mod tensor;

pub use columns::find_features;
pub use compile::{Agreement, Compiled};
pub use examples::Examples;
pub use interface::Interface;
pub use network::Network;
pub use prediction::{Output, Prediction, Values};
