//! Matching the names of columns.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::OnceLock;

use unicode_normalization::UnicodeNormalization;

use crate::{Refusal, Result, ensure, refusal};

/// The most names that an error lists.
const LISTED: usize = 12;

/// The forms that names are compared in, from the strictest to the loosest.
const FORMS: [fn(&str) -> String; 3] = [|name| name.trim().into(), canonical, fold_name];

/// The name in composed form, with single spaces between its words.
fn canonical(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

/// Text that is equal for two names if [`find_name`] would take one for the other.
pub fn fold_name(name: &str) -> String {
    canonical(&name.nfkc().collect::<String>().to_uppercase().to_lowercase())
}

/// As much of a name as an error lists.
fn shorten(name: &str) -> String {
    name.chars().take(40).collect()
}

/// The index of `wanted`. Spaces between words, letter case and Unicode forms count only between
/// names that differ in nothing else. Spaces around a name never count.
pub fn find_name(names: &[impl AsRef<str>], wanted: &str) -> Result<usize> {
    Names::new(names).find(wanted)
}

/// Refuses `names` of which two are the same, since no later table could be matched with them.
pub fn check_distinct(names: &[impl AsRef<str>]) -> Result<()> {
    Names::new(names).find_each(names).map(drop)
}

/// Whether `names` only number their columns from 0, as pandas does for an array's.
pub fn are_numbered(names: &[impl AsRef<str>]) -> bool {
    names.iter().enumerate().all(|(index, name)| name.as_ref() == index.to_string())
}

/// Refuses `names` that are the numbers from 0 in another order. Nothing would say whether they match what has
/// no names by number or by position.
pub fn check_numbering(names: &[String]) -> Result<()> {
    let distinct = HashSet::<_>::from_iter(names);
    let has_each_number = (0..names.len()).all(|index| distinct.contains(&index.to_string()));
    ensure!(
        !has_each_number || are_numbered(names),
        InvalidInput,
        "the columns are numbered from 0, but out of order; sort them, or give them names"
    );
    Ok(())
}

/// A list of columns' names, among which many can be found in linear time.
pub struct Names<List> {
    names: List,
    /// For each of the [`FORMS`], the indices of the names by their text in that form.
    indices: [OnceLock<HashMap<String, Vec<usize>>>; FORMS.len()],
}

impl<List: Deref> Deref for Names<List> {
    type Target = List::Target;

    fn deref(&self) -> &Self::Target {
        &self.names
    }
}

impl<S: AsRef<str>, List: Deref<Target = [S]>> Names<List> {
    /// The `names`, which are indexed when one is first sought.
    pub fn new(names: List) -> Self {
        Self { names, indices: Default::default() }
    }

    /// The index of `wanted`, by the rules of [`find_name`].
    pub fn find(&self, wanted: &str) -> Result<usize> {
        match *self.matches(wanted) {
            [] => Err(self.absence(wanted)),
            [index] => Ok(index),
            [first, second, ..] => Err(self.ambiguity(wanted, [first, second])),
        }
    }

    /// The index of each of the `wanted` names. No column stands for two of them, as `t` otherwise would for
    /// both `T` and `t`.
    pub fn find_each(&self, wanted: &[impl AsRef<str>]) -> Result<Vec<usize>> {
        let mut taken_by = HashMap::new();
        let take = |name| {
            let index = self.find(name)?;
            match taken_by.insert(index, name) {
                None => Ok(index),
                Some(earlier) => Err(refusal!(
                    InvalidInput,
                    "{earlier:?} and {name:?} each need a column, and there is only {:?}",
                    self.names[index].as_ref()
                )),
            }
        };
        wanted.iter().map(AsRef::as_ref).map(take).collect()
    }

    /// Whether [`Self::find`] would succeed. This spends no time on the wording of a refusal.
    pub fn has(&self, wanted: &str) -> bool {
        self.matches(wanted).len() == 1
    }

    /// The indices of the names that equal `wanted`, in the strictest form in which any does.
    pub fn matches(&self, wanted: &str) -> &[usize] {
        let mut forms = FORMS.into_iter().zip(&self.indices);
        let found = forms.find_map(|(form, indices)| {
            indices.get_or_init(|| self.indices_by(form)).get(&form(wanted))
        });
        found.map_or(&[], Vec::as_slice)
    }

    fn indices_by(&self, form: fn(&str) -> String) -> HashMap<String, Vec<usize>> {
        let mut indices = HashMap::<_, Vec<_>>::new();
        for (index, name) in self.names.iter().enumerate() {
            indices.entry(form(name.as_ref())).or_default().push(index);
        }
        indices
    }

    /// The refusal of a `wanted` name that the columns at both `indices` answer to.
    fn ambiguity(&self, wanted: &str, indices: [usize; 2]) -> Refusal {
        let columns = format!("columns {} and {}", indices[0] + 1, indices[1] + 1);
        match indices.map(|index| self.names[index].as_ref().trim()) {
            [first, second] if first == second => {
                refusal!(InvalidInput, "{columns} are both named {wanted:?}; rename one")
            }
            [first, second] => refusal!(
                InvalidInput,
                "{wanted:?} could mean {first:?} or {second:?}, which are {columns}; write it as one of them"
            ),
        }
    }

    /// The refusal of a `wanted` name that is not among these. Of many, it lists the most like it.
    fn absence(&self, wanted: &str) -> Refusal {
        if self.names.is_empty() {
            return refusal!(InvalidInput, "there is no column {wanted:?}, nor any other");
        }
        let mut listed = Vec::from_iter(self.names.iter().map(|name| shorten(name.as_ref())));
        let mut more = "";
        if listed.len() > LISTED {
            let folded = fold_name(&shorten(wanted));
            listed.sort_by_cached_key(|name| strsim::osa_distance(&fold_name(name), &folded));
            listed.truncate(LISTED);
            more = " and more";
        }
        let listed = Vec::from_iter(listed.iter().map(|name| format!("{name:?}"))).join(", ");
        refusal!(InvalidInput, "there is no column {wanted:?} among {listed}{more}")
    }
}

#[test]
fn case_counts_only_where_it_tells_names_apart() {
    let names = [" Net\u{a0} Pay ", "a", "A", "b", "b "];
    assert_eq!(["net pay", "a", "A"].map(|name| find_name(&names, name)), [Ok(0), Ok(1), Ok(2)]);
    assert_eq!(find_name(&["a  b", "a b"], "a b"), Ok(1));
    assert!(find_name(&names, "B").unwrap_err().message.contains("columns 4 and 5"));
    assert!(find_name(&["Rate", "RATE"], "rate").unwrap_err().message.contains("\"Rate\" or"));
    assert!(find_name(&names, "net").unwrap_err().message.contains("no column \"net\""));
}

#[test]
fn one_column_never_stands_for_two_names() {
    let find_each = |names: &[&str]| Names::new(names).find_each(&["T", "t"]);
    assert_eq!(find_each(&["t", "id", "T"]), Ok(vec![2, 0]));
    let message = find_each(&["id", "t"]).unwrap_err().message;
    assert_eq!(message, "\"T\" and \"t\" each need a column, and there is only \"t\"");
    assert_eq!(check_distinct(&["T", "t"]), Ok(()));
    assert!(check_distinct(&["t", "id", "t "]).unwrap_err().message.contains("columns 1 and 3"));
}

#[test]
fn names_match_across_normal_forms() {
    let names = ["cou\u{302}t", "größe", "ＩＤ", "\u{1100}\u{1161}", "m²", "m2"];
    let wanted = ["COÛT", "GRO\u{308}SSE", "id", "가", "m²", "m2"];
    assert_eq!(wanted.map(|name| find_name(&names, name)), [0, 1, 2, 3, 4, 5].map(Ok));
}

#[test]
fn a_wide_table_lists_the_nearest_names_first() {
    let mut names = Vec::from_iter((0..100).map(|number| format!("dose {number}")));
    names.push("Salary".into());
    let message = find_name(&names, "salray").unwrap_err().message;
    assert!(message.contains("among \"Salary\", \"dose 0\", "), "{message}");
    assert!(message.ends_with("\"dose 10\" and more"), "{message}");
}
