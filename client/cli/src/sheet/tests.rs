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
    let sheet = Sheet::open(b"x;y\n1.234;0,5", &["x"]).unwrap();
    assert_eq!(sheet.numbers(&[0, 1], None).unwrap().columns[0], [Decimal::parse("1234")]);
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
        ("x,y\n1,a\n1,234,b", "row 3, column 3: the row has 3 cells"),
        ("x,y,z\n1,2,\n1,234,5,", "row 3, column 4: the row has 4 cells"),
        ("y,x\na,1\n2", "row 3, column 2: the row has 1 cells"),
        ("x,y\n1,\"a\n2,b\n3,c\n", "row 2, column 2: a quote is not closed"),
        ("x,y\n1,\"a\n2,\"b\n3,c\n", "row 2, column 2: a quote is not closed"),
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
