//! What a model is calibrated on, and what it predicts for.

use std::borrow::Cow;

use hearth_proto::v1::model_interface::Input;
use hearth_schemes::lookup::vectors::Vectors;
use hearth_schemes::{Result, ensure, refusal};

use crate::columns::find_features;
use crate::tensor::count;

/// An array whose first axis counts examples.
#[derive(Clone, Debug)]
pub struct Examples {
    /// The shape of one example.
    shape: Vec<usize>,
    values: Vec<f64>,
    count: usize,
    /// The name of each value of an example, or none.
    pub(crate) columns: Vec<String>,
}

/// The number of features in an example that is made of these `inputs`.
pub(crate) fn feature_count(inputs: &[Input]) -> Result<usize> {
    inputs.iter().map(|input| count(&lengths(&input.shape))).sum()
}

/// The names of these `inputs`, if there are several and each is one number. Otherwise there are none.
pub(crate) fn feature_names(inputs: &[Input]) -> Vec<&str> {
    let are_numbers = inputs.len() > 1 && feature_count(inputs) == Ok(inputs.len());
    inputs.iter().filter(|_| are_numbers).map(|input| input.name.as_str()).collect()
}

/// How a message refers to the feature at this `index`: by its name if there are `names`, or else by its
/// place, from 1.
pub(crate) fn describe_feature(names: &[impl AsRef<str>], index: usize) -> String {
    match names.get(index) {
        Some(name) => format!("feature {:?}", name.as_ref()),
        None => format!("feature {}", index + 1),
    }
}

pub(crate) fn lengths(shape: &[u64]) -> Vec<usize> {
    shape.iter().map(|&length| length as usize).collect()
}

impl Examples {
    /// An array of this `shape`, with its `values` in row-major order.
    pub fn new(shape: &[usize], values: Vec<f64>) -> Result<Self> {
        let size = shape.iter().fold(1usize, |size, &length| size.saturating_mul(length));
        ensure!(
            size == values.len() && size > 0,
            InvalidInput,
            "an array of examples needs a value, and as many as its shape {shape:?} says"
        );
        let (&count, shape) = shape.split_first().unwrap_or((&1, &[]));
        Ok(Self { shape: shape.into(), values, count, columns: Vec::new() })
    }

    /// These examples, as a table whose `columns` have these names. A model that is calibrated on them finds
    /// its features in other tables by those names.
    pub fn with_columns(self, columns: Vec<String>) -> Self {
        Self { columns, ..self }
    }

    /// These examples with only the columns for the `features` of these names, in that order. If either has
    /// no names, features count by position.
    pub(crate) fn ordered_as(&self, features: &[&str]) -> Result<Cow<'_, Self>> {
        let width = self.columns.len();
        if width == 0 {
            return Ok(Cow::Borrowed(self));
        }
        let is_one_example = self.shape.is_empty() && self.count == width;
        ensure!(
            is_one_example || self.values.len() / self.count == width,
            InvalidInput,
            "each value of an example needs one name, and there are {width} names"
        );
        let order = find_features(&self.columns, features)?;
        if order.iter().copied().eq(0..width) {
            return Ok(Cow::Borrowed(self));
        }
        let rows = self.values.chunks(width);
        let shape = [rows.len(), order.len()];
        let values = rows.flat_map(|row| order.iter().map(|&place| row[place])).collect();
        let columns = order.iter().map(|&place| self.columns[place].clone()).collect();
        Ok(Cow::Owned(Self::new(&shape, values)?.with_columns(columns)))
    }

    /// The number of examples, going by the first axis.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The rows of an array of two axes, as vectors for an index. An array of one axis is one vector.
    pub fn to_vectors(&self) -> Result<Vectors> {
        let dimensions = match self.shape[..] {
            [] => self.count,
            [dimensions] => dimensions,
            _ => {
                return Err(refusal!(
                    InvalidInput,
                    "it has {} axes; give one vector to a row",
                    1 + self.shape.len()
                ));
            }
        };
        // Only directions count, and four bytes could not hold every magnitude.
        let narrowed = self.values.chunks(dimensions).flat_map(|vector| {
            let largest = vector.iter().fold(f64::MIN_POSITIVE, |largest, x| x.abs().max(largest));
            vector.iter().map(move |x| (x / largest) as f32)
        });
        Vectors::new(dimensions, narrowed.collect())?.with_columns(self.columns.clone())
    }

    /// This `count` of the examples, from the `first`. They are counted cyclically.
    pub fn some(&self, first: usize, count: usize) -> Self {
        let each = self.values.len() / self.count;
        let values = self.values.iter().cycle().skip(first % self.count * each).take(count * each);
        Self {
            shape: self.shape.clone(),
            values: values.copied().collect(),
            count,
            columns: self.columns.clone(),
        }
    }

    /// Refuses a shape that a model with these `inputs` does not take. One example may come without the axis
    /// that counts them, but a table's rows never make one together.
    pub(crate) fn check_shape(&self, inputs: &[Input]) -> Result<()> {
        let features = feature_count(inputs)?;
        let wanted = if let [input] = inputs { lengths(&input.shape) } else { vec![features] };
        let essence = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&x| x > 1));
        let fits = |shape: &[usize]| essence(shape) == essence(&wanted);
        let is_a_table = !self.columns.is_empty() && !self.shape.is_empty();
        let whole = [&[self.count], &self.shape[..]].concat();
        ensure!(
            self.shape == [features] || fits(&self.shape) || !is_a_table && fits(&whole),
            InvalidInput,
            "the model takes examples of the shape {wanted:?}, and these {} have the shape {:?}",
            self.count,
            self.shape
        );
        Ok(())
    }

    /// The features of each example, as a model with these `inputs` takes them.
    pub(crate) fn rows(&self, inputs: &[Input]) -> Result<Vec<&[f64]>> {
        self.check_shape(inputs)?;
        let features = feature_count(inputs)?;
        let is_usable = |value: &f64| value.abs() <= f64::from(f32::MAX);
        if let Some(index) = self.values.iter().position(|value| !is_usable(value)) {
            return Err(refusal!(
                InvalidInput,
                "example {}, {}: a model cannot take {}",
                index / features + 1,
                describe_feature(&self.columns, index % features),
                self.values[index]
            ));
        }
        Ok(self.values.chunks(features).collect())
    }
}

#[test]
fn examples_may_be_flat_or_alone_but_not_transposed() {
    let inputs = [Input { name: "x".into(), shape: vec![3, 1, 4] }];
    let rows = |shape: &[usize]| {
        let examples = Examples::new(shape, vec![0.0; shape.iter().product()])?;
        examples.rows(&inputs).map(|rows| rows.len())
    };
    for (shape, count) in [(&[5, 3, 1, 4][..], 5), (&[5, 12], 5), (&[5, 3, 4], 5), (&[3, 1, 4], 1)]
    {
        assert_eq!(rows(shape), Ok(count));
    }
    assert!(rows(&[5, 4, 1, 3]).unwrap_err().message.contains("[3, 1, 4]"));
    let gap = Examples::new(&[1, 12], [vec![0.0; 11], vec![f64::NAN]].concat()).unwrap();
    assert!(gap.rows(&inputs).unwrap_err().message.starts_with("example 1, feature 12"));
}

#[test]
fn a_tables_rows_never_make_one_example() {
    let inputs = [Input { name: "x".into(), shape: vec![2] }];
    let column = Examples::new(&[2, 1], vec![3.0, 4.0]).unwrap();
    assert_eq!(column.rows(&inputs), Ok(vec![&[3.0, 4.0][..]]));
    let refusal = column.with_columns(vec!["dose".into()]).rows(&inputs).unwrap_err();
    assert!(refusal.message.contains("these 2 have the shape [1]"), "{refusal}");
}

#[test]
fn a_tables_unusable_value_is_found_by_its_columns_name() {
    let inputs = [Input { name: "x".into(), shape: vec![2] }];
    let table = Examples::new(&[2, 2], vec![0.0, 0.0, 0.0, f64::INFINITY]).unwrap();
    let refusal = table.with_columns(vec!["age".into(), "dose".into()]).rows(&inputs).unwrap_err();
    assert!(refusal.message.starts_with("example 2, feature \"dose\":"), "{refusal}");
}

#[test]
fn named_columns_are_put_in_the_features_order() {
    let table = |shape: &[usize], values: &[f64]| {
        let columns = ["dose", "id", "age"].map(String::from).into();
        Examples::new(shape, values.into()).unwrap().with_columns(columns)
    };
    let ordered = |examples: Examples| {
        examples.ordered_as(&["age", "dose"]).map(|ordered| ordered.values.clone())
    };
    assert_eq!(ordered(table(&[2, 3], &[1., 2., 3., 4., 5., 6.])), Ok(vec![3., 1., 6., 4.]));
    assert_eq!(ordered(table(&[3], &[1., 2., 3.])), Ok(vec![3., 1.]));
    assert!(ordered(table(&[3, 2], &[0.; 6])).unwrap_err().message.contains("3 names"));
}
