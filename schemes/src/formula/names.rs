//! Matching the names of columns.

use crate::{Result, refusal};

/// The most that an error lists.
const LISTED: usize = 12;

fn words(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The index of `wanted`. Stray spaces never count, and letter case only between names that differ
/// in nothing else.
pub fn find_name(names: &[impl AsRef<str>], wanted: &str) -> Result<usize> {
    let matching = |form: fn(&str) -> String| -> Vec<usize> {
        let wanted = form(wanted);
        (0..names.len()).filter(|&index| form(names[index].as_ref()) == wanted).collect()
    };
    match (&matching(words)[..], &matching(|name| words(name).to_lowercase())[..]) {
        (&[index], _) | (_, &[index]) => Ok(index),
        (_, &[first, second, ..]) => Err(refusal!(
            InvalidInput,
            "columns {} and {} are both named {wanted:?}; rename one",
            first + 1,
            second + 1
        )),
        (_, []) => {
            let quoted = |name: &str| format!("{:?}", name.chars().take(40).collect::<String>());
            let listed: Vec<_> =
                names.iter().take(LISTED).map(|name| quoted(name.as_ref())).collect();
            let more = if names.len() > LISTED { " and more" } else { "" };
            let listed = listed.join(", ");
            Err(refusal!(InvalidInput, "there is no column {wanted:?} among {listed}{more}"))
        }
    }
}

#[test]
fn case_counts_only_where_it_tells_names_apart() {
    let names = [" Net\u{a0} Pay ", "a", "A", "b", "b "];
    assert_eq!(["net pay", "a", "A"].map(|name| find_name(&names, name)), [Ok(0), Ok(1), Ok(2)]);
    assert!(find_name(&names, "B").unwrap_err().message.contains("columns 4 and 5"));
    assert!(find_name(&names, "net").unwrap_err().message.contains("no column \"net\""));
}
