use hearth_schemes::formula::{find_name, to_text};

use super::*;

fn read(bytes: impl AsRef<[u8]>, wanted: &str, mark: Option<Mark>) -> Result<String, String> {
    let attempt = || {
        let sheet = Sheet::open(bytes.as_ref(), &[wanted])?;
        let cells = sheet.numbers(&[find_name(&sheet.names, wanted)?], mark)?.columns.remove(0);
        let text = |cell: Option<Decimal>| cell.map_or("_".into(), |cell| to_text(&cell.into()));
        anyhow::Ok(cells.into_iter().map(text).collect::<Vec<_>>().join(" "))
    };
    attempt().map_err(|error| format!("{error:#}"))
}

#[test]
fn every_way_of_saving_gives_the_clean_files_numbers() {
    let files = [
        "name,coût\na,1234.5\nb,\nc,-0.25\n",
        "name;coût\r\na;1.234,50\r\nb;\r\nc;-0,25",
        "name\tcoût\ra\t1 234,5\rb\t \rc\t−,25\r",
        "\"name\",\"coût\"\n\"a, \"\"the\"\"\nfirst\",\"1,234.50\"\n\"b\",\"\"\n\"c\",\"-0.25\"\n",
        "Costs; by name, 2026\n\n,\n Name , COÛT \n\na, \"1234.5\"\n,\nb,\n  \nc, -25e-2 \n\n",
        "Coût,\nname,coût\na,1234.5\nb,\nc,-0.25\n",
        "Coût\nname;coût;\na;1234,5;\nb;;\nc;-0,25;\n",
        "Coût, by name\nYear 2026\n\nname,coût\na,1234.5\nb,\nc,-0.25\n",
        "Coût,\n,coût\n0,1234.5\n1,\n2,-0.25\n",
        "sep=|\nname|coût\na|1234.5|\nb||\nc|-0.25|\n",
        "coût\n1.234,5\n\"\"\n-0,25\n",
    ];
    for text in files {
        let units = || text.encode_utf16();
        let mut forms = vec![
            text.as_bytes().to_vec(),
            format!("\u{feff}{text}").into_bytes(),
            [0xfeff].into_iter().chain(units()).flat_map(u16::to_be_bytes).collect(),
            units().flat_map(u16::to_le_bytes).collect(),
        ];
        forms.push(encoding_rs::WINDOWS_1252.encode(&text.replace('−', "-")).0.into());
        for bytes in forms {
            assert_eq!(read(bytes, "coût", None).as_deref(), Ok("1234.5 _ -0.25"), "{text}");
        }
    }
}

#[test]
fn three_digits_after_a_mark_need_evidence() {
    assert_eq!(read("x,y\n1.234,a", "x", None).unwrap(), "1.234");
    assert_eq!(read("x;y\n1.234;a\n2,5;b", "x", None).unwrap(), "1234 2.5");
    assert_eq!(read("x\n1,234\n1,000,000", "x", None).unwrap(), "1234 1000000");
    assert_eq!(read("x\n1,234", "x", Some(Mark::Comma)).unwrap(), "1.234");
    assert_eq!(read("x\ty\n1.234\t0,5", "x", None).unwrap(), "1234");
    assert_eq!(read("x\ty\n1.234\t0,5\n2\tz", "x", None).unwrap(), "1.234 2");
}

#[test]
fn a_name_may_be_a_number() {
    assert_eq!(read("0\n0\n2", "0", None).unwrap(), "0 2");
    assert_eq!(read("Year,2024,\nname,2023,2024\na,1,2", "2024", None).unwrap(), "2");
    assert_eq!(read("name,2023,2024\na,2024,7", "2024", None).unwrap(), "7");
}

#[test]
fn rows_are_counted_with_no_name_to_go_by() {
    for text in ["x\n1,5\n2,5\nTotal", "Report,2026\nx,y\n1,2\n3,4\nSum:,6"] {
        let numbers = Sheet::open(text.as_bytes(), &[]).unwrap().numbers(&[], None).unwrap();
        assert_eq!((numbers.rows.len(), numbers.totals_row), (3, numbers.rows.last().copied()));
    }
}

#[test]
fn what_is_wrong_is_named_with_its_row_and_column() {
    let cases = [
        ("y,x\n\n\na,1\nb,n/a", "row 5, column 2 (\"x\"): \"n/a\" is not a number"),
        ("x\n7\n1,234", "row 3, column 1 (\"x\"): \"1,234\" may have decimals"),
        ("x;y\n1.234;a", "row 2, column 1 (\"x\"): \"1.234\" may have decimals"),
        (
            "x;y\n1.5;a\n2,5;b",
            "row 3, column 1 (\"x\"): \"2,5\" is not a number with a decimal point",
        ),
        ("x,y\n1,a\n1,234,b", "row 3, column 3: the header has 2 cells, and this row 3"),
        ("x,y,z\n1,2,\n1,234,5,", "row 3, column 4: the header has 3 cells, and this row 4"),
        ("y,x\na,1\n2", "row 3, column 2: the header has 2 cells, and this row 1"),
        ("x,y\n1,\"a\n2,b\n3,c\n", "row 2, column 2: a quote is not closed"),
        ("x,y\n1,\"a\n2,\"b\n3,c\n", "row 2, column 2: a quote is not closed"),
        ("y,x\na,\"12", "row 2, column 2: a quote is not closed"),
        ("x,y,\n1,234.50,7\n20.25,8,", "row 2, column 3: a number has no column"),
        ("x, EUR;n\n1,5;1\n2,5;2", "no column \"x\" among \"x, EUR\", \"n\""),
        ("y\n1,5\n2,5", "no column \"x\" among \"y\""),
        ("Pay, 2026\na;b\n1;2", "no column \"x\" among \"a\", \"b\""),
        ("sep=;\nx\n1.234", "may have decimals"),
        ("x\ty\tz\n1.234\t0,5\t0.5", "may have decimals"),
        ("x,X ,x\n1,2,3", "columns 1 and 2 are both named"),
        ("Title\na;b\n1;2", "no column \"x\" among \"a\", \"b\""),
        ("x,y\n", "no rows"),
        ("\n", "empty"),
        ("PK\x03\x04", "save the sheet as CSV"),
    ];
    for (text, phrase) in cases {
        let message = read(text, "x", None).unwrap_err();
        assert!(message.contains(phrase), "{message}");
    }
    assert!(read("x\n1.5", "x", Some(Mark::Comma)).unwrap_err().contains("--decimal asks"));
}
