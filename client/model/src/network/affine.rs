//! Affine functions of a network's values. Composing them is how batch normalisation, scaling, pooling
//! and reshapes come to cost nothing.

use std::sync::Arc;

/// A weighted sum of values. All of a network's vectors are numbered in one run of *columns*.
#[derive(Debug, Default)]
pub(crate) struct Row {
    pub columns: Vec<u32>,
    pub weights: Vec<f64>,
}

/// `gain` times a row, plus `shift`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Affine {
    pub row: Arc<Row>,
    pub gain: f64,
    pub shift: f64,
    /// Where it should lie if it becomes a layer's value, if it is a pixel.
    pub position: Option<usize>,
}

impl Affine {
    pub fn constant(shift: f64) -> Self {
        Self { shift, ..Self::default() }
    }

    /// The value in one `column`.
    pub fn column(column: usize, position: Option<usize>) -> Self {
        let row = Row { columns: vec![column as u32], weights: vec![1.0] };
        Self { row: row.into(), gain: 1.0, shift: 0.0, position }
    }

    pub fn times(&self, factor: f64) -> Self {
        Self { gain: self.gain * factor, shift: self.shift * factor, ..self.clone() }
    }

    pub fn plus(&self, addend: f64) -> Self {
        Self { shift: self.shift + addend, ..self.clone() }
    }

    /// Each column that it reads, with its weight.
    pub fn terms(&self) -> impl ExactSizeIterator<Item = (usize, f64)> {
        let terms = self.row.columns.iter().zip(&self.row.weights);
        terms.map(|(&column, weight)| (column as usize, self.gain * weight))
    }
}

/// Scratch space for adding up affine functions.
#[derive(Default)]
pub(crate) struct Adder {
    /// For each column that the sum so far has, one more than its index there. It is 0 for the others.
    places: Vec<u32>,
    sum: Row,
}

impl Adder {
    /// The weighted sum of these `terms`. It takes the position of the first that has one.
    pub fn sum<'a>(&mut self, terms: impl IntoIterator<Item = (f64, &'a Affine)>) -> Affine {
        let mut shift = 0.0;
        let mut position = None;
        for (factor, term) in terms {
            shift += factor * term.shift;
            position = position.or(term.position);
            if factor != 0.0 {
                term.terms().for_each(|(column, weight)| self.add(column, factor * weight));
            }
        }
        let Row { columns, weights } = &mut self.sum;
        columns.iter().for_each(|&column| self.places[column as usize] = 0);
        let row = Row { columns: std::mem::take(columns), weights: std::mem::take(weights) };
        Affine { row: row.into(), gain: 1.0, shift, position }
    }

    fn add(&mut self, column: usize, weight: f64) {
        if column >= self.places.len() {
            self.places.resize(column + 1, 0);
        }
        match self.places[column].checked_sub(1) {
            Some(place) => self.sum.weights[place as usize] += weight,
            None => {
                self.sum.columns.push(column as u32);
                self.sum.weights.push(weight);
                self.places[column] = self.sum.columns.len() as u32;
            }
        }
    }
}
