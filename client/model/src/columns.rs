//! Finding the features of a model or an index among a table's columns.

use hearth_schemes::formula::{Names, are_numbered, check_numbering};
use hearth_schemes::{Result, refusal};

/// The name that `skl2onnx` gives to the input that it makes of a `column`.
fn exported(column: &str) -> String {
    let name = column.replace(|letter: char| !letter.is_alphanumeric() && letter != '+', "_");
    if name.starts_with(|letter: char| letter.is_ascii_digit()) { format!("_{name}") } else { name }
}

/// The index of each of the `columns` but those in which pandas saves a frame's row labels.
fn data_columns(columns: &[String]) -> Vec<usize> {
    let has_labels = |index: usize| match columns[index].as_str() {
        "" | "Unnamed: 0" => index == 0 && columns.len() > 1,
        name => name.starts_with("__index_level_"),
    };
    (0..columns.len()).filter(|&index| !has_labels(index)).collect()
}

/// The index among `columns` of each of the `features`, which may be named as an exporter respelled them.
///
/// All columns of data are taken in order if the features have no names. So are columns that are only
/// numbered, if there is one for each feature and no feature has such a number for its name.
pub fn find_features(columns: &[String], features: &[impl AsRef<str>]) -> Result<Vec<usize>> {
    let names = Names::new(columns);
    let inputs = Names::new(Vec::from_iter(columns.iter().map(|column| exported(column))));
    let as_a_column = |feature| match (names.matches(feature), inputs.matches(feature)) {
        (own, &[index]) if own.is_empty() || inputs[index] == feature => Ok(&columns[index][..]),
        ([], &[first, second, ..]) => Err(refusal!(
            InvalidInput,
            "{feature:?} could mean the column {:?} or {:?}; rename one",
            columns[first],
            columns[second]
        )),
        _ => Ok(feature),
    };
    let wanted: Vec<_> =
        features.iter().map(AsRef::as_ref).map(as_a_column).collect::<Result<_>>()?;
    let data = data_columns(columns);
    let labels = Vec::from_iter(data.iter().map(|&index| columns[index].clone()));
    if wanted.is_empty() {
        return check_numbering(&labels).map(|()| data);
    }
    let is_an_array = are_numbered(&labels) && labels.len() == wanted.len();
    if is_an_array && !wanted.iter().any(|name| names.has(name)) {
        return Ok(data);
    }
    names.find_each(&wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(header: &str, features: &str) -> Result<Vec<usize>> {
        let split = |names: &str| Vec::from_iter(names.split_terminator(',').map(String::from));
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
    fn saved_row_labels_are_no_feature() {
        assert_eq!(places("Unnamed: 0,x,y", ""), Ok(vec![1, 2]));
        assert_eq!(places("x,y,__index_level_0__", ""), Ok(vec![0, 1]));
        assert_eq!(places(",0,1", "x,y"), Ok(vec![1, 2]));
    }

    #[test]
    fn a_column_that_is_in_doubt_is_refused() {
        for (header, features, cause) in [
            ("x,y,x", "x,y", "columns 1 and 3 are both named \"x\""),
            ("a b,a-b", "a_b", "could mean the column \"a b\" or \"a-b\""),
            ("Dose, DOSE", "dose", "could mean \"Dose\" or \"DOSE\""),
            ("t,other", "T,t", "\"T\" and \"t\" each need a column"),
            ("0,1", "1,2", "no column \"2\""),
            (",0", "x,y", "no column \"x\""),
            (",1,0", "", "out of order"),
        ] {
            let message = places(header, features).unwrap_err().message;
            assert!(message.contains(cause), "{header} for {features}: {message}");
        }
    }
}
