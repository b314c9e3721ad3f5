//! Files at each limit, and past it.

use std::process::Command;

use hearth_schemes::Reason;
use hearth_table::{Limits, Lines, Options};

use crate::numbers;
use crate::writers::{Cell, gzip, ods, ods_of_markup, parquet, xlsx, xlsx_of_markup};

#[track_caller]
fn assert_past(bytes: &[u8], limits: Limits, phrase: &str) {
    let error = numbers(bytes, "x", Options { limits, ..Options::default() }).unwrap_err();
    assert!(error.reason == Reason::LimitExceeded && error.cause.contains(phrase), "{error}");
}

#[test]
fn every_format_keeps_to_each_limit() {
    let label = "a".repeat(900);
    let text = String::from("n,x\n") + &format!("{label},7\n").repeat(99);
    let mut page = vec![vec![Cell::Text(label), Cell::Number(7.0)]; 100];
    page[0] = vec![Cell::Text("n".into()), Cell::Text("x".into())];
    let files = [
        gzip(text.as_bytes()),
        text.into(),
        xlsx(&page),
        ods(&page),
        parquet(&["n", "x"], &page[1..]),
    ];
    let limits = Limits { rows: 100, columns: 2, cells: 200, cell_bytes: 900, bytes: 120_000 };
    for bytes in files {
        let found = numbers(&bytes, "x", Options { limits, ..Options::default() }).unwrap();
        assert_eq!(found, ["7"; 99].join(" "));
        assert_past(&bytes, Limits { rows: 99, ..limits }, "99 rows");
        assert_past(&bytes, Limits { columns: 1, ..limits }, "1 columns");
        assert_past(&bytes, Limits { cells: 199, ..limits }, "199 cells");
        assert_past(&bytes, Limits { cell_bytes: 899, ..limits }, "899 bytes in one cell");
        assert_past(&bytes, Limits { bytes: 80_000, ..limits }, "80000 bytes");
    }
    assert!(limits.load(std::io::repeat(b'a')).unwrap_err().to_string().contains("120000"));
}

#[test]
fn a_small_file_cannot_stand_for_a_vast_one() {
    let limits = Limits::default();
    assert_past(&gzip(&[b'\n'; 1 << 20]).repeat(9000), limits, "rows");
    assert_past(&gzip(&b"a,".repeat(1 << 19)), limits, "columns");
    assert_past(&gzip(&[0; 1 << 20]).repeat(9000), limits, "in one line");

    let repeated = |rows: u32, columns: u32, text: &str| {
        ods_of_markup(&format!(
            r#"<table:table-row table:number-rows-repeated="{rows}"><table:table-cell
            table:number-columns-repeated="{columns}" office:string-value="{text}"/></table:table-row>"#
        ))
    };
    assert_past(&repeated(1_000_000, 90, "a"), limits, "cells");
    assert_past(&repeated(1_000_000, 1, &"a".repeat(9000)), limits, "bytes");

    // Two cells far apart span a vast rectangle, which is not filled in.
    let corners = r#"<row r="1"><c r="A1" t="str"><v>x</v></c></row><row r="2"><c r="A2"><v>7</v></c>
        </row><row r="1048576"><c r="A1048576"><v>1</v></c><c r="XFD1048576"><v>1</v></c></row>"#;
    assert_eq!(numbers(&xlsx_of_markup(corners), "x", Options::default()).unwrap(), "7 1");
}

#[test]
fn cells_are_counted_before_an_archive_is_expanded() {
    let line = ",".repeat(99_999) + "\n";
    let limits = Limits { cells: 1_000_000, ..Limits::default() };
    // The archive's damaged end is never reached.
    let archive = [gzip(line.as_bytes()).repeat(20), b"damage".into()].concat();
    assert_past(&archive, limits, "1000000 cells");
}

#[test]
fn a_stray_cell_does_not_pad_every_row_that_is_served() {
    let stray = r#"<row r="1"><c r="XFD1"><v>1</v></c></row>"#;
    let sheet = xlsx_of_markup(&(stray.to_owned() + &"<row><c><v>1</v></c></row>".repeat(4000)));
    let error = Lines::read(sheet, &Options::default()).err().unwrap();
    assert_eq!(error.cause, "it is past the limit of 50000000 cells");
}

#[test]
fn rows_of_bare_delimiters_take_no_room() {
    let blank_row = gzip((",".repeat(99_999) + "\n").as_bytes());
    let error = numbers(&blank_row.repeat(50), "x", Options::default()).unwrap_err();
    assert_eq!(error.cause, "it is empty");
    let table = [gzip(b"n,x\na,7\n"), blank_row.repeat(2000)].concat();
    assert_eq!(numbers(&table, "x", Options::default()).unwrap(), "7");
    assert_past(&[b','; 200_000], Limits::default(), "columns");
}

#[test]
fn the_vast_files_above_need_less_than_a_gibibyte() {
    let tests = [
        "limits::a_small_file_cannot_stand_for_a_vast_one",
        "limits::a_stray_cell_does_not_pad_every_row_that_is_served",
        "limits::rows_of_bare_delimiters_take_no_room",
    ];
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -v 1048576 && exec "$@""#, "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--test-threads=1", "--exact"])
        .args(tests)
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 3 passed"), "{output:?}");
}
