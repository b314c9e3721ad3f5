//! The table reader, on files as people save them.

#![allow(clippy::unwrap_used)]

mod cells;
mod dress;
mod formats;
mod layout;
mod limits;
mod totals;
mod writers;

use hearth_schemes::formula::to_text;
use hearth_table::{Error, Options, Result, Table, Values};

/// A slash between spaces separates the rows of a test's file.
fn file(rows: &str) -> Vec<u8> {
    rows.replace(" / ", "\n").into()
}

/// A column's values with spaces between them, and `_` for a missing one.
fn show(values: Values) -> String {
    fn joined<T>(cells: Vec<Option<T>>, text: impl Fn(T) -> String) -> String {
        let cells = cells.into_iter().map(|cell| cell.map_or("_".into(), &text));
        cells.collect::<Vec<_>>().join(" ")
    }
    match values {
        Values::Numbers(cells) => joined(cells, |number| to_text(&number.into())),
        Values::Booleans(cells) => joined(cells, |truth| truth.to_string()),
        Values::Dates(cells) => joined(cells, |date| date.to_string()),
        Values::Text(cells) => joined(cells, |text| format!("'{text}'")),
    }
}

fn numbers(bytes: &[u8], name: &str, options: Options) -> Result<String> {
    let table = Table::read(bytes.into(), &[name], options)?;
    Ok(show(Values::Numbers(table.numbers(table.find(name)?)?)))
}

/// A column in the type that it shows, with no name to help find the header.
fn values(bytes: &[u8], name: &str, options: Options) -> Result<String> {
    let table = Table::read(bytes.into(), &[], options)?;
    Ok(show(table.values(table.find(name)?)?))
}

/// Checks the numbers in column `name` of each file.
#[track_caller]
fn assert_reads(name: &str, cases: &[(&str, &str)]) {
    let check = |&(rows, expected): &(&str, &str)| {
        let found = numbers(&file(rows), name, Options::default());
        let found = found.unwrap_or_else(|error| error.to_string());
        (found != expected).then(|| format!("{rows:?} gives {found:?}, not {expected:?}"))
    };
    let faults: Vec<_> = cases.iter().filter_map(check).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The options that follow each piece of a refusal's advice.
fn following(error: &Error, options: &Options) -> Vec<Options> {
    let follow = |fix: &hearth_table::Fix| {
        let mut options = options.clone();
        fix.apply(&mut options);
        options
    };
    error.fixes.iter().map(follow).collect()
}

type Reader = fn(&[u8], &str, Options) -> Result<String>;

/// Checks that each file is refused with a phrase, and what each piece of the advice then gives.
#[track_caller]
fn assert_refuses(read: Reader, name: &str, cases: &[(&str, &str, &[&str])]) {
    let check = |&(rows, phrase, expected): &(&str, &str, &[&str])| {
        let error = match read(&file(rows), name, Options::default()) {
            Ok(found) => return Some(format!("{rows:?} gives {found:?}")),
            Err(error) => error,
        };
        let retry = |options| read(&file(rows), name, options).unwrap_or_else(|it| it.to_string());
        let found: Vec<_> = following(&error, &Options::default()).into_iter().map(retry).collect();
        (!error.to_string().contains(phrase) || found != expected)
            .then(|| format!("{rows:?}: {error}, and then {found:?}"))
    };
    let faults: Vec<_> = cases.iter().filter_map(check).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
