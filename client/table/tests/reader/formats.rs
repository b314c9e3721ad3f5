//! Workbooks, Parquet and gzip as other programs write them, and files that are served back.

use hearth_table::{Lines, Options, Verbatim};

use crate::writers::{gzip, ods_of_markup, xlsx_of_markup, zip};
use crate::{following, numbers, values};

const XLSX: &[u8] = include_bytes!("../files/wages.xlsx");
const XLS: &[u8] = include_bytes!("../files/wages.xls");
const ODS: &[u8] = include_bytes!("../files/wages.ods");
const REGIONS: &[u8] = include_bytes!("../files/regions.xlsx");
const PARQUET: &[u8] = include_bytes!("../files/types.parquet");

#[test]
fn every_workbook_gives_the_values_that_it_shows() {
    for bytes in [XLSX, XLS, ODS, &gzip(XLSX)] {
        for (name, expected) in [
            ("name", "'Zoë' 'NA' 'Bo'"),
            ("pay", "0.1 0.3 1234.567"),
            ("paid", "true false _"),
            ("day", "2026-03-04 1999-12-31 _"),
            ("code", "'007' '010' '123'"),
        ] {
            assert_eq!(values(bytes, name, Options::default()).unwrap(), expected);
        }
        let options = Options { decimal: "comma".parse().ok(), ..Options::default() };
        assert_eq!(numbers(bytes, "pay", options).unwrap(), "0.1 0.3 1234.567");
    }
}

#[test]
fn several_sheets_of_data_need_a_choice() {
    let error = numbers(REGIONS, "pay", Options::default()).unwrap_err();
    let message = r"it has 2 sheets of data; use --sheet 'North', or --sheet 'South'\''s'";
    assert_eq!(error.to_string(), message);
    let retry = |options| numbers(REGIONS, "pay", options).unwrap();
    let found: Vec<_> = following(&error, &Options::default()).into_iter().map(retry).collect();
    assert_eq!(found, ["10 1", "10 2"]);

    for (bytes, sheet, phrase) in [
        (REGIONS, "draft", "row 3, column 2 (\"pay\"): \"=(a formula with no saved value)\""),
        (REGIONS, "West", "no sheet \"West\"; use --sheet 'Sheet', or --sheet 'North'"),
        (b"pay\n1", "West", "not a workbook"),
    ] {
        let options = Options { sheet: Some(sheet.into()), ..Options::default() };
        let message = numbers(bytes, "pay", options).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}

/// An `.ods` workbook with `x` above 7 above a cell of these `attributes`.
fn ods_ending_in(attributes: &str) -> Vec<u8> {
    let row = |cell| format!("<table:table-row><table:table-cell {cell}/></table:table-row>");
    let cells =
        [r#"office:string-value="x""#, r#"table:formula="of:=7" office:value="7""#, attributes];
    ods_of_markup(&cells.map(row).concat())
}

/// An `.xlsx` workbook with `x` above 7 above this `cell`.
fn xlsx_ending_in(cell: &str) -> Vec<u8> {
    let cells = [r#"<c t="str"><v>x</v></c>"#, "<c><f>7</f><v>7</v></c>", cell];
    xlsx_of_markup(&cells.map(|cell| format!("<row>{cell}</row>")).concat())
}

#[test]
fn an_error_or_a_formula_with_no_value_is_not_an_empty_cell() {
    let unsaved = "=(a formula with no saved value)";
    for (bytes, text) in [
        (ods_ending_in(r#"table:formula="of:=1+2""#), unsaved),
        (xlsx_ending_in("<c><f>1+2</f></c>"), unsaved),
        (ods_ending_in(r##"calcext:value-type="error" office:string-value="#DIV/0!""##), "#DIV/0!"),
        (xlsx_ending_in(r#"<c t="e"><f>1/0</f><v>#DIV/0!</v></c>"#), "#DIV/0!"),
    ] {
        let error = numbers(&bytes, "x", Options::default()).unwrap_err();
        assert_eq!(error.cause, format!("row 3, column 1 (\"x\"): \"{text}\" is not a number"));
    }
}

#[test]
fn other_archives_are_refused_by_name() {
    let tar = |signature: &[u8]| [&[0; 257], signature, b"\nx\n1\n"].concat();
    for (bytes, name) in [
        (b"BZh91AY&SY\xcd\xea".into(), "bzip2"),
        (b"\xfd7zXZ\0\0\x04".into(), "xz"),
        (b"\x28\xb5\x2f\xfd\x04X!\0\0x\n1\n".into(), "Zstandard"),
        (b"7z\xbc\xaf\x27\x1c\0\x04".into(), "7z"),
        (tar(b"ustar\0"), "tar"),
        (gzip(&tar(b"ustar  \0")), "tar"),
    ] {
        let error = numbers(&bytes, "x", Options::default()).unwrap_err();
        assert_eq!(error.cause, format!("it is packed with {name}; unpack it first"));
    }
}

#[test]
fn parquet_keeps_every_type_exact() {
    for (name, expected) in [
        ("text", "'NA' _ '007'"),
        ("double", "0.1 _ 0.0000001"),
        ("single", "0.1 _ 2.5"),
        ("half", "0.5 _ -2"),
        ("signed", "-9223372036854775808 _ 9007199254740993"),
        ("unsigned", "18446744073709551615 _ 1"),
        ("decimal", "-0.05 _ 12345678901234567890.1"),
        ("boolean", "true _ false"),
        ("date", "2026-03-04 _ 1960-01-31"),
        ("midnight", "2026-03-04 _ 2026-03-04"),
        ("instant", "'2026-03-04 09:00:00' _ _"),
    ] {
        assert_eq!(values(PARQUET, name, Options::default()).unwrap(), expected);
    }
    for name in ["list", "midnight"] {
        let error = numbers(PARQUET, name, Options::default()).unwrap_err();
        assert!(error.cause.starts_with("row 2,") && error.cause.ends_with("not a number"));
    }
}

#[test]
fn a_file_that_is_cut_short_or_of_another_kind_is_refused() {
    for bytes in [XLSX, XLS, ODS, PARQUET, &gzip(b"pay\n1\n2\n")] {
        let error = numbers(&bytes[..bytes.len() / 2], "pay", Options::default()).unwrap_err();
        assert!(error.cause.contains("cut short"), "{error}");
    }
    let error = numbers(&zip(&[("a.csv", "pay\n1")]), "pay", Options::default()).unwrap_err();
    assert!(error.cause.contains("unpack it"), "{error}");
}

#[test]
fn a_table_that_is_served_back_keeps_every_row_and_cell() {
    let text = "key;value\n007; NA \n\"a\r\nb\"; \"c\"\nkey;value\n;\n---\nTotal;7";
    let table = Verbatim::read(gzip(text.as_bytes()), &["key"], &Options::default()).unwrap();
    let rows: Vec<_> = table.rows().map(|(_, cells)| Vec::from_iter(cells).join("|")).collect();
    let expected = ["key|value", "007| NA ", "a\r\nb| \"c\"", "key|value", "|", "---", "Total|7"];
    assert_eq!(rows, expected);
}

#[test]
fn what_cannot_be_served_as_it_is_is_refused() {
    let unsaved = "row 3, column 1: a formula with no saved value cannot be served";
    for (bytes, phrase) in [
        (PARQUET, "row 2, column 2: a list, a map or a struct cannot be served"),
        (&ods_ending_in(r#"table:formula="of:=1+2""#), unsaved),
        (&xlsx_ending_in("<c><f>1+2</f></c>"), unsaved),
        (b"\xef\xbb\xbfa\nb\xff", "row 2 has bytes that are not UTF-8; use --encoding"),
        (b"\xff\xfea\0\0\xd8", "row 1 has bytes that are not UTF-16LE"),
    ] {
        let as_lines = Lines::read(bytes.into(), &Options::default()).err();
        let as_cells = Verbatim::read(bytes.into(), &[], &Options::default()).err();
        for error in [as_lines.unwrap(), as_cells.unwrap()] {
            assert!(error.to_string().contains(phrase), "{error}");
        }
    }
}

#[test]
fn lines_keep_their_bytes_and_lose_their_endings() {
    let lines = |bytes: &[u8]| {
        let lines = Lines::read(bytes.into(), &Options::default()).unwrap();
        lines.to_vec().into_iter().map(Vec::from).collect::<Vec<_>>()
    };
    assert_eq!(lines(b"a\r\n\nb\r\xff\nTotal"), [&b"a"[..], b"", b"b\r\xff", b"Total"]);
    assert_eq!(lines(&gzip(b"\xef\xbb\xbfa\rb\r")), [b"a", b"b"]);
    assert_eq!(lines(b"\xff\xfe\xe9\0\n\0"), ["é".as_bytes()]);
    assert!(lines(b"").is_empty());
    let sheet = lines(XLSX);
    assert_eq!([&sheet[1], &sheet[6]], [&b""[..], b"Total,1234.967,,,"]);
    assert_eq!(sheet[3], "Zoë,0.1,TRUE,2026-03-04,007".as_bytes());
}
