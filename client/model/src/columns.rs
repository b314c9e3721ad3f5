//! Finding the features of a model or an index among a table's columns.

use hearth_schemes::Result;
use hearth_schemes::formula::{Names, are_numbered};

/// The name that `skl2onnx` gives to the input that it makes of a `column`.
fn exported(column: &str) -> String {
    let name = column.replace(|letter: char| !letter.is_alphanumeric() && letter != '+', "_");
    if name.starts_with(|letter: char| letter.is_ascii_digit()) { format!("_{name}") } else { name }
}

/// The index among `columns` of each of the `features`. Columns that are only numbered are an array's,
/// and are all taken in order, unless features have those numbers for names.
pub fn find_features(columns: &[String], features: &[impl AsRef<str>]) -> Result<Vec<usize>> {
    let names = Names::new(columns);
    let inputs = Names::new(Vec::from_iter(columns.iter().map(|column| exported(column))));
    let as_a_column = |feature| {
        let is_best = |&index: &usize| inputs[index] == feature || !names.has(feature);
        inputs.position(feature).filter(is_best).map_or(feature, |index| &columns[index])
    };
    let features = Vec::from_iter(features.iter().map(AsRef::as_ref).map(as_a_column));
    if are_numbered(columns) && !features.iter().any(|feature| names.has(feature)) {
        return Ok((0..columns.len()).collect());
    }
    names.find_each(&features)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(header: &str, features: &str) -> Result<Vec<usize>> {
        let split = |names: &str| Vec::from_iter(names.split(',').map(String::from));
        find_features(&split(header), &split(features))
    }

    #[test]
    fn features_are_found_as_they_are_typed_or_exported() {
        assert_eq!(places("Dose,name, age", "age,dose"), Ok(vec![2, 0]));
        assert_eq!(
            places("2020 pay,Na+ (g),age (y)", "age__y_,Na+__g_,_2020_pay"),
            Ok(vec![2, 1, 0])
        );
        assert_eq!(places("id,AGE (Y)", "age__y_"), Ok(vec![1]));
        assert_eq!(places("a b,a_b", "a_b"), Ok(vec![1]));
        assert_eq!(places("A_B,a b", "a_b"), Ok(vec![1]));
        assert_eq!(places("dose, Dose", "Dose"), Ok(vec![1]));
    }

    #[test]
    fn numbered_columns_count_by_position_unless_features_are_numbered_too() {
        assert_eq!(places("0,1", "y,x"), Ok(vec![0, 1]));
        assert_eq!(places("0,1,2", "2,0"), Ok(vec![2, 0]));
        assert_eq!(places("0,1", "_1,_0"), Ok(vec![1, 0]));
    }

    #[test]
    fn a_column_that_is_in_doubt_is_refused() {
        for (header, features, cause) in [
            ("x,y,x", "x,y", "columns 1 and 3 are both named \"x\""),
            ("a b,a-b", "a_b", "no column \"a_b\""),
            ("t,other", "T,t", "\"T\" and \"t\" each need a column"),
            ("0,1", "1,2", "no column \"2\""),
        ] {
            let message = places(header, features).unwrap_err().message;
            assert!(message.contains(cause), "{header} for {features}: {message}");
        }
    }
}
