//! Tables as people save them, through the commands. A slash between spaces separates rows.

use crate::{assert_fails, hearth, printed};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../table/tests/files");

fn file(rows: &str) -> String {
    rows.replace(" / ", "\n")
}

/// The text with CRLF endings, as Notepad and PowerShell save it: in UTF-8 with and without a
/// byte-order mark, and in UTF-16.
pub fn saved_on_windows(text: &str) -> [Vec<u8>; 3] {
    let text = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into(), marked.into(), utf16]
}

/// Checks the one answer of `eval`, and a phrase among its notes. An empty `note` means that no
/// row is left out.
#[track_caller]
fn assert_answers(bytes: &[u8], arguments: &str, expected: &str, note: &str) {
    let output = hearth(&format!("eval - {arguments}"), bytes);
    let answer = String::from_utf8_lossy(&output.stdout);
    let notes = String::from_utf8_lossy(&output.stderr);
    let is_noted = match note {
        "" => !notes.contains("left out") && !notes.contains("leaves out"),
        phrase => notes.contains(phrase),
    };
    assert!(
        answer.ends_with(&format!(" = {expected}\n")) && is_noted,
        "{}\n{answer}{notes}",
        String::from_utf8_lossy(bytes)
    );
}

#[test]
fn rows_that_are_not_data_are_left_out_and_named() {
    let total = "row 5 is left out as a total";
    for (rows, expected, note) in [
        ("item,x / a,10 / b,20 / c,5 / Total,35", "35", total),
        ("item,x / a,10 / b,20 / c,5 / Total payments,35", "35", total),
        ("item,x / a,10 / b,20 / c,5 / Total,35 / Source: survey,", "35", total),
        ("item,x / a,10 / b,20 / c,5 / Gesamt,35", "35", total),
        ("item,x / a,10 / b,20 / Subtotal,30 / c,1 / d,4 / Subtotal,5", "35", "rows 4,7 are"),
        ("item,x / a,10 / b,20 / Total Energies,7", "37", ""),
        ("Jahr;x / 2017;100 / 2018;200 / ____ / Stand: 26.04.2020", "300", "row 5 is left out"),
        ("id,x,note / 1,10,x / 2,20", "30", ""),
    ] {
        assert_answers(file(rows).as_bytes(), "sum(x)", expected, note);
    }
    let rows = file("region,2019 / a,1 / region,2019 / c,5");
    assert_answers(rows.as_bytes(), "sum(\"2019\")", "6", "row 3 is left out as a second header");
}

#[test]
fn cells_are_read_as_a_spreadsheet_reads_them() {
    for (rows, expression, expected, note) in [
        ("x / \"$1,200.50\" / $99.50", "sum(x)", "1300", ""),
        ("i;x / a;1.200,50 €", "sum(x)", "1200.5", ""),
        ("i,x / a,(200.50) / b, $-   ", "mean(x)", "-100.25", ""),
        ("x / 12.5% / 7.5%", "mean(x)", "0.1", ""),
        ("x / NA / N/A / NaN / NULL / #N/A / -- / 4", "mean(x)", "4", "leaves out 6 rows"),
        ("x / True / FALSE", "mean(x)", "0.5", ""),
        ("i,x / a,4 / b,-", "sum(x)", "4", "leaves out 1 row"),
        ("a|b / 1|2", "sum(b)", "2", ""),
    ] {
        assert_answers(file(rows).as_bytes(), expression, expected, note);
    }
    assert_fails("eval - sum(x)", &file("x / $5 / 6 €"), 1, "two currencies");
}

#[test]
fn names_match_in_any_script_and_encoding() {
    for (bytes, name) in [
        (&b"\xc8\xec\xff;\xc7\xe0\xf0\xef\xeb\xe0\xf2\xe0\na;7"[..], "Зарплата"),
        (b"\x96\xbc\x91\x4f,\x8b\x8b\x97\x5e\na,7", "給与"),
        ("cou\u{302}t\n7".as_bytes(), "coût"),
        ("वेतन,मूल्य\n1,7".as_bytes(), "मूल्य"),
        ("เงินเดือน\n7".as_bytes(), "เงินเดือน"),
    ] {
        assert_answers(bytes, &format!("sum({name})"), "7", "");
    }
}

#[test]
fn a_refusal_names_the_flag_that_settles_it() {
    let unlabelled = "item,x / a,10 / b,20 / c,5 / ,35";
    for (rows, expression, flag, expected) in [
        (unlabelled, "sum(x)", "--skip-row 5", "35"),
        (unlabelled, "sum(x)", "--keep-row 5", "70"),
        ("Pos;x / 1.1;1.234 / 1.2;12.500 / 2.1;987", "sum(x)", "--decimal comma", "14721"),
        ("i,x / a,4 / b,-", "mean(x)", "--dash zero", "2"),
        ("y  x / a  5", "sum(x)", "--delimiter space", "5"),
    ] {
        assert_fails(&format!("eval - {expression}"), &file(rows), 1, flag);
        assert_answers(file(rows).as_bytes(), &format!("{expression} {flag}"), expected, "");
    }
    assert_fails("eval - sum(x+1)", "i,x\na,4\nb,-", 1, "--dash empty");
    assert_answers(b"i,x\na,4\nb,-", "sum(x+1) --dash empty", "5", "leaves out 1 row");
    let unmarked_utf16 = "x\0\n\x001\x002\0";
    assert_fails("eval - sum(x)", unmarked_utf16, 1, "use --encoding");
    assert_answers(unmarked_utf16.as_bytes(), "sum(x) --encoding utf-16le", "12", "");
    assert_answers(b"x\n-999\n4\n?", "-mean(x) --na -999 --na ?", "-4", "leaves out 2 rows");
    assert_answers(b"x\n9\nx\n4", "sum(x) --header-row 3", "4", "rows 1-2 are left out");
    assert_fails("eval - x --skip-row 0", "", 2, "rows count from 1");
}

#[test]
fn floats_of_seventeen_digits_are_answered_with_the_rounding_that_is_named() {
    let floats = [0.1 + 0.2, 1e5 / 3.0, 2f64.sqrt() / 1000.0, -1e4 / 7.0];
    let table = floats.iter().fold("x".to_owned(), |text, float| format!("{text}\n{float}"));
    let message = String::from_utf8(hearth("eval - var(x)", table.as_bytes()).stderr).unwrap();
    let places = message.split_once("--round ").unwrap().1.split(',').next().unwrap();
    let answer = printed(&format!("eval - var(x) --round {places}"), table.as_bytes());
    let answer: f64 = answer.trim().strip_prefix("var(x) = ").unwrap().parse().unwrap();
    let mean = floats.iter().sum::<f64>() / 4.0;
    let variance = floats.iter().map(|float| (float - mean).powi(2)).sum::<f64>() / 4.0;
    assert!((answer / variance - 1.0).abs() < 1e-9, "{answer}");
}

#[test]
fn workbooks_and_parquet_are_read_from_a_file_or_standard_input() {
    let read = |name: &str| std::fs::read(format!("{FILES}/{name}")).unwrap();
    for name in ["wages.xlsx", "wages.xls", "wages.ods"] {
        assert_answers(&read(name), "sum(pay)", "1234.967", "row 7 is left out as a total");
    }
    assert_answers(&read("types.parquet"), "sum(single)", "2.6", "leaves out 1 row");
    assert_answers(&read("regions.xlsx"), "sum(pay) --sheet North", "11", "");
    assert_fails(&format!("eval {FILES}/regions.xlsx pay"), "", 1, "--sheet 'North', or --sheet");
}

#[test]
fn pir_serves_every_row_as_it_is() {
    let fetch = |index: u32, bytes: &[u8]| {
        printed(&format!("pir - --index {index} --key-bits 512 --allow-insecure"), bytes)
    };
    let text = file("Title / i,x / a, NA  / b,2 / Total,2");
    let lines = [0, 2, 4].map(|index| fetch(index, text.as_bytes()));
    assert_eq!(lines, ["Title\n", "a, NA \n", "Total,2\n"]);
    let workbook = std::fs::read(format!("{FILES}/wages.xlsx")).unwrap();
    assert_eq!(fetch(6, &workbook), "Total,1234.967,,,\n");
}

#[test]
fn pir_and_matvec_read_what_windows_saves() {
    let pir = "pir - --index 1 --key-bits 512 --allow-insecure";
    for bytes in saved_on_windows("name\nZoë\nBo\n") {
        assert_eq!(printed(pir, &bytes), "Zoë\n");
    }
    let western = b"name\r\nZo\xeb\r\n";
    assert_eq!(hearth(pir, western).stdout, b"Zo\xeb\n");
    assert_eq!(printed(&format!("{pir} --encoding windows-1252"), western), "Zoë\n");

    let problem =
        "{\n\"moduli\": [7, 11],\n\"matrix\": [[1, 2], [30, 40]],\n\"vector\": [5, 6]\n}\n";
    for bytes in saved_on_windows(problem) {
        assert_eq!(printed("matvec -", &bytes), "0x11\n0x5\n");
    }
}
