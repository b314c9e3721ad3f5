//! Matching the names of columns.

use unicode_normalization::UnicodeNormalization;

use crate::{Result, refusal};

/// The most that an error lists.
const LISTED: usize = 12;

/// The name in composed form, with single spaces between its words.
fn canonical(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

/// Text that is equal for two names if [`find_name`] would take one for the other.
pub fn fold_name(name: &str) -> String {
    canonical(&name.nfkc().collect::<String>().to_uppercase().to_lowercase())
}

/// The index of `wanted`. Spaces between words, letter case and Unicode forms count only between
/// names that differ in nothing else. Spaces around a name never count.
pub fn find_name(names: &[impl AsRef<str>], wanted: &str) -> Result<usize> {
    let matching = |form: fn(&str) -> String| -> Vec<usize> {
        let wanted = form(wanted);
        (0..names.len()).filter(|&index| form(names[index].as_ref()) == wanted).collect()
    };
    let forms: [fn(&str) -> String; 3] = [|name| name.trim().into(), canonical, fold_name];
    let mut matches = Vec::new();
    for form in forms {
        matches = matching(form);
        if matches.len() == 1 {
            break;
        }
    }
    match matches[..] {
        [index] => Ok(index),
        [first, second, ..] => Err(refusal!(
            InvalidInput,
            "columns {} and {} are both named {wanted:?}; rename one",
            first + 1,
            second + 1
        )),
        [] if names.is_empty() => {
            Err(refusal!(InvalidInput, "there is no column {wanted:?}, nor any other"))
        }
        [] => {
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
    assert_eq!(find_name(&["a  b", "a b"], "a b"), Ok(1));
    assert!(find_name(&names, "B").unwrap_err().message.contains("columns 4 and 5"));
    assert!(find_name(&names, "net").unwrap_err().message.contains("no column \"net\""));
}

#[test]
fn names_match_across_normal_forms() {
    let names = ["cou\u{302}t", "größe", "ＩＤ", "\u{1100}\u{1161}", "m²", "m2"];
    let wanted = ["COÛT", "GRO\u{308}SSE", "id", "가", "m²", "m2"];
    assert_eq!(wanted.map(|name| find_name(&names, name)), [0, 1, 2, 3, 4, 5].map(Ok));
}
