//! Encodings, delimiters, headers, and the rows that are not data.

use encoding_rs::{Encoding, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
use hearth_table::{Options, Table};

use crate::{assert_reads, assert_refuses, file, numbers, values};

#[test]
fn every_way_of_saving_gives_the_clean_files_numbers() {
    for text in [
        "name,coût\na,1234.5\nb,\nc,-0.25\n",
        "name;coût\r\na;1.234,50\r\nb;\r\nc;-0,25",
        "name\tcoût\ra\t1 234,5\rb\t \rc\t−,25\r",
        "name|coût\r\r\na|1234.5\r\r\nb|\r\r\nc|-0.25\r\r\n\u{1a}",
        "\"name\",\"coût\"\n\"a, \"\"the\"\"\nfirst\",\"1,234.50\"\n\"b\",\"\"\n\"c\",\"-0.25\"\n",
        "Costs; by name, 2026\n\n,\n Name , COÛT \n\na, \"1,234.5\"\n,\nb,\n  \nc, -25e-2 \n\n",
        "Coût,\nname,coût\na,1234.5\nb,\nc,-0.25\n",
        "Coût\nname;coût;\na;1234,5;\nb;;\nc;-0,25;\n",
        "Coût, by name\nYear 2026\n\nname,coût\na,1234.5\nb,\nc,-0.25\n",
        "Coût,\n,coût\n0,1234.5\n1,\n2,-0.25\n",
        "sep=:\nname:coût\na:1234.5:\nb::\nc:-0.25:\n",
        "coût\n1.234,5\n\"\"\n-0,25\n",
        "```\n| name | coût |\n|:--|---:|\n| a | 1234.5 |\n| b | |\n| c | -0.25 |\n```\n",
    ] {
        let marked = || format!("\u{feff}{text}");
        for bytes in [
            text.into(),
            marked().into(),
            text.replace('û', "u\u{302}").into(),
            marked().encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked().encode_utf16().flat_map(u16::to_le_bytes).collect(),
            WINDOWS_1252.encode(&text.replace('−', "-")).0.into_owned(),
        ] {
            let found = numbers(&bytes, "coût", Options::default()).map_err(|it| it.to_string());
            assert_eq!(found.as_deref(), Ok("1234.5 _ -0.25"), "{text}");
        }
    }
}

#[test]
fn a_header_may_be_in_a_legacy_encoding() {
    for (encoding, header, name) in [
        (WINDOWS_1251, "Имя;Зарплата", "зарплата"),
        (SHIFT_JIS, "名前,給与", "給与"),
        (encoding_rs::GBK, "姓名,工资", "工资"),
        (encoding_rs::EUC_KR, "이름,급여", "급여"),
        (WINDOWS_1252, "Name;Größe", "größe"),
        (WINDOWS_1252, "item,Amount £", "amount £"),
        (WINDOWS_1252, "Temp °C,µg", "µg"),
    ] {
        let delimiter = if header.contains(';') { ';' } else { ',' };
        let text = format!("{header}\na{delimiter}1\nb{delimiter}2\n");
        assert_eq!(numbers(&encoding.encode(&text).0, name, Options::default()).unwrap(), "1 2");
    }
}

#[test]
fn amounts_that_windows_saved_keep_their_signs_and_spaces() {
    for amount in ["£1,200.50", "1\u{a0}200,50", "1.200,50 €", "€1200.5", "¥1200.5"] {
        for (label, rows) in [("tea", 1), ("tea", 100), ("Café", 3000)] {
            let text = String::from("n;x") + &format!("\r\n{label};{amount}").repeat(rows);
            let found = numbers(&WINDOWS_1252.encode(&text).0, "x", Options::default());
            assert_eq!(found.unwrap(), vec!["1200.5"; rows].join(" "));
        }
    }
}

#[test]
fn a_wrong_guess_at_the_encoding_is_refused_until_it_is_named() {
    let pounds = String::from("n;pay") + &"\na;£12".repeat(300);
    for (label, text, name, expected) in [
        ("utf-16le", "n,pay\na,12\n", "pay", "12"),
        ("utf-16be", "n,x\na,12\n", "x", "12"),
        ("macintosh", "größe\n12\n", "größe", "12"),
        ("windows-1250", "Imię;Płaca\na;12", "płaca", "12"),
        ("windows-1250", "n;pay\na;12 zł", "pay", "12"),
        ("windows-1252", "n;pay\na;12,50\u{a0}€", "pay", "12.5"),
        ("windows-1252", &pounds, "pay", &["12"; 300].join(" ")),
    ] {
        let units = text.encode_utf16();
        let bytes: Vec<_> = match label {
            "utf-16le" => units.flat_map(u16::to_le_bytes).collect(),
            "utf-16be" => units.flat_map(u16::to_be_bytes).collect(),
            _ => Encoding::for_label(label.as_bytes()).unwrap().encode(text).0.into(),
        };
        let error = numbers(&bytes, name, Options::default()).unwrap_err();
        assert!(error.to_string().contains("use --encoding"), "{error}");
        let options = Options { encoding: label.parse().ok(), ..Options::default() };
        assert_eq!(numbers(&bytes, name, options).unwrap(), expected);
    }
    let garbled_total = encoding_rs::WINDOWS_1250.encode("n;pay\na;10\nb;20\nOgółem;30").0;
    let error = numbers(&garbled_total, "pay", Options::default()).unwrap_err();
    assert!(error.to_string().contains("--skip-row 4"), "{error}");
}

#[test]
fn titles_headers_rules_and_footnotes_are_left_out() {
    assert_reads(
        "pay",
        &[
            ("year;pay / 2017;100 / 2018;200 / ____ / Stand: 26.04.2020", "100 200"),
            ("item,pay / a,1 / b,5 / Source: survey,", "1 5"),
            ("item,pay / a,1 / b,5 / Source: survey, 2026", "1 5"),
            ("item,pay / a,1 / b,5 / Source:,survey / * estimated,", "1 5"),
            ("item,pay / a,1 / b,5 /  / Made by hand,", "1 5"),
            ("item,pay / a,1 / b,5 / (1) Revised, see below, and above", "1 5"),
            ("item,pay / ----,--- / a,1 / # checked / b,5 / ====,===", "1 5"),
            ("item,pay / ,(EUR) / a,1 / b,5", "1 5"),
            ("item,n,pay / ,-,(EUR) / a,2,1 / b,2,5", "1 5"),
            ("item,n,pay / ,-,- / a,2,1 / b,2,5", "1 5"),
            ("item,pay / a,1 / \u{feff}Item, PAY / b,5", "1 5"),
            ("Pay, 2026 / item,pay / a,1 / Pay, 2026 / item,pay / b,5", "1 5"),
            ("item,pay / a,1 / Page 1 of 2 / item,pay / b,5 / (2 rows)", "1 5"),
            ("district,pay / (1),(2) / a,1 / b,5", "1 5"),
            ("i,pay,n / ,(EUR), / (1),(2),(3)=(2)/(1) / a,1,2 / b,5,3", "1 5"),
            ("i,pay / (1),(2) / a,1 / i,pay / (1),(2) / b,5", "1 5"),
            ("item,pay / ,(£000) / a,1 / b,5", "1 5"),
            ("item,pay / ,$000 / a,1 / b,5", "1 5"),
            ("item,pay,n / ,£'000,(000) / a,1,2 / b,5,2", "1 5"),
            ("i,pay / a,1 / Source: survey, 2026 / i,pay / b,5 / Source: survey, 2026", "1 5"),
            ("item,pay / a,1 / Source: survey, 2026 / b,5", "1 5"),
            ("Report, 2025 / item,pay / a,1 / Report, 2026 / item,pay / b,5", "1 5"),
            ("Report,2025 / item,pay / a,1 / Report,2026 /  / item,pay / b,5", "1 5"),
            ("id,pay / North / 1,1 / South / 2,5", "1 5"),
            ("pay / 1 / 5 / Source: survey", "1 5"),
        ],
    );
    assert_reads("2019", &[("region,2019 / a,1 / region,2019 / c,5", "1 5")]);
    let rows = "Wages / item,pay / a,1 / item,pay / b,5 / ---- / Total,6 / Note: a / Note: b";
    let table = Table::read(file(rows), &[], Options::default()).unwrap();
    assert_eq!(
        table.notes().iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "row 1 is left out as a title",
            "row 4 is left out as a second header",
            "row 6 is left out as a rule",
            "row 7 is left out as a total",
            "rows 8-9 are left out as remarks"
        ]
    );
    assert!(table.row_numbers().eq([3, 5]));
}

#[test]
fn rows_that_only_resemble_those_are_data() {
    assert_reads(
        "pay",
        &[
            ("item,pay / a,1 / New York,", "1 _"),
            ("item,pay / Alien: Romulus,1 / Star Wars: A New Hope,", "1 _"),
            ("item,pay / a,1 / *other,5", "1 5"),
            ("item,pay / a,1 / Note: late,5 / b,7", "1 5 7"),
            ("item,pay / a,1 / b, 20", "1 20"),
            ("item,pay / Rent, $450.00  / Notes payable, $500.00 ", "450 500"),
            ("item,pay / Up, 735 / Star Wars: A New Hope, 775", "735 775"),
            ("item,pay / a, 1 / * other, 2026", "1 2026"),
            ("item,pay / a,2026 / item,pay / b,5", "2026 5"),
            ("id,pay / 1,2 / 2,5", "2 5"),
            ("item,pay / a,(1) / b,5", "-1 5"),
            ("item,pay / pay,1 / item,5", "1 5"),
            ("id,pay,note / 1,10,x / 2,20", "10 20"),
            ("id,note,pay / 1,x,10 / 2,y / 3,z,5", "10 _ 5"),
            ("pay / 1 / -- / 5", "1 _ 5"),
        ],
    );
    assert_reads("0", &[("0 / 0 / 2", "0 2"), ("0,1 / 0,1 / 2,5", "0 2")]);
    assert_reads(
        "2024",
        &[("Year,2024, / name,2023,2024 / a,1,2", "2"), ("name,2023,2024 / a,2024,7", "7")],
    );
}

#[test]
fn a_row_that_may_or_may_not_be_data_is_refused() {
    let footnote = "row 3 starts like a footnote";
    let title = "row 4 may be the title";
    let numbering = "row 2 may only number the columns";
    assert_refuses(
        numbers,
        "x",
        &[
            ("i,x / a,1 / Star Wars: A New Hope, 775", footnote, &["1", "1 775"]),
            ("i,x / a,1 / Note: late, 775 / b,5", footnote, &["1 5", "1 775 5"]),
            ("i,x / a, 1 / Source: survey, 2026 / b, 5", footnote, &["1 5", "1 2026 5"]),
            ("i,x / a,1 / Source: survey,2026 / i,x / b,5", footnote, &["1 5", "1 2026 5"]),
            ("North,2025 / i,x / a,1 / South,2026 / i,x / b,5", title, &["1 5", "1 2026 5"]),
            ("Page,1 / i,x / a,1 / Page,2 / i,x / b,5", title, &["1 5", "1 2 5"]),
            ("i,x / 1,2 / a,1 / b,5", numbering, &["1 5", "2 1 5"]),
            ("i,x / -1,-2 / a,1 / b,5", numbering, &["1 5", "-2 1 5"]),
            ("i,x / ,(1) / a,7 / b,5", numbering, &["7 5", "-1 7 5"]),
            ("i,x / ,($1000) / a,1 / b,5", "in thousands", &["1 5", "-1000 1 5"]),
            ("i,x / Unit,$000 / a,1 / b,5", "\"$000\" is not a number", &["_ 1 5", "1 5"]),
        ],
    );
}

#[test]
fn an_earlier_table_is_not_taken_for_a_title() {
    let rows = "item,pay / a,1 / b,2 / item,pay,note / c,5,x";
    assert_refuses(numbers, "pay", &[(rows, "row 5, column 3: the header has 2", &["1 2"])]);
    assert_reads("pay", &[("item,pay, / a,1, / b,2, / item,pay,note / c,5,x", "1 2 5")]);
    let error = values(&file(rows), "pay", Options::default()).unwrap_err();
    assert_eq!(error.cause, "rows 1 and 4 both look like a header");
}

#[test]
fn a_header_is_found_with_no_name_to_go_by() {
    for (rows, expected) in [
        ("x / 1,5 / 2,5", "1.5 2.5"),
        ("Report, 2026 / x;y / 1,5;a / 2,5;b / Source: survey, 2026", "1.5 2.5"),
        ("Report,2026 / x,y / 1,2 / 3,5", "1 3"),
        ("Report, by hand / x,y,z / 1,2,3", "1"),
        ("Source,survey / Rows,2 / Unit,kg /  / x,y / 1,2 / 3,5", "1 3"),
        (",Group A,,Group B / w,x,y,z / a,1,2,3", "1"),
        ("Wages /  / x / 1 / 5", "1 5"),
        ("x,2019,2020 / a,1,2", "'a'"),
        ("x,2020 / Ohio,R+7 / Utah,R+9 / Iowa,R+6", "'Ohio' 'Utah' 'Iowa'"),
        ("x|y / a|b / c|d / Note: made up", "'a' 'c'"),
        (",x / 0,7 / 1,9", "7 9"),
    ] {
        let found = values(&file(rows), "x", Options::default()).map_err(|it| it.to_string());
        assert_eq!(found.as_deref(), Ok(expected), "{rows}");
    }
    assert_refuses(values, "7", &[("a,7 / b,5 / c,1", "needs a header", &["5 1"])]);
}

#[test]
fn what_is_wrong_is_named_with_its_row_and_column() {
    assert_refuses(
        numbers,
        "x",
        &[
            ("y,x\n\n\na,1\nb,ten", "row 5, column 2 (\"x\"): \"ten\" is not", &["1 _", "1"]),
            ("y,x\r\"a\rb\",1\r\rb,ten\r", "row 5, column 2", &["1 _", "1"]),
            ("x / 1 / ten", "row 3, column 1", &["1 _", "1"]),
            ("x / 1 / #DIV/0!", "row 3, column 1", &["1 _", "1"]),
            ("y,x / ,kg / a,1", "row 2, column 2", &["_ 1", "1"]),
            ("y,x / a,1 / Source: survey,2026", "row 3 starts like a", &["1", "1 2026"]),
            ("x,y / 1,a / 1,234,b", "row 3, column 3: the header has 2 cells", &["1"]),
            ("x,y,z / 1,2, / 1,234,5,", "row 3, column 4: the header has 3 cells", &["1"]),
            ("y,x / a,1 / 2", "row 3, column 2: the header has 2 cells", &["1", "1 _"]),
            ("x,y / 1,\"a / 2,b / 3,c\n", "row 2, column 2: a quote is not closed", &[]),
            ("x,y / 1,\"a / 2,\"b / 3,c\n", "row 2, column 2: a quote is not closed", &[]),
            ("y,x / a,\"12", "row 2, column 2: a quote is not closed", &[]),
            ("x,y, / 1,234.50,7 / 20.25,8,", "row 2, column 3: a number has no column", &[]),
            ("x, EUR;n / 1,5;1 / 2,5;2", "no column \"x\" among \"x, EUR\", \"n\"", &[]),
            ("y / 1,5 / 2,5", "no column \"x\" among \"y\"", &[]),
            ("Pay, 2026 / a;b / 1;2", "no column \"x\" among \"a\", \"b\"", &[]),
            ("y    x / a  1.5 / b   20", "--delimiter space", &["1.5 20"]),
            ("x,X ,x / 1,2,3", "columns 1 and 3 are both named", &[]),
            ("x,y\n", "no rows", &[]),
            ("\n", "empty", &[]),
        ],
    );
    assert_refuses(
        numbers,
        "2019",
        &[
            ("r,2019 / a,1 / r,2020 / c,5", "row 3 looks like another", &["1 5", "1 2020 5"]),
            ("r,year / a,2019 / b,2020", "no column \"2019\"", &["2020"]),
        ],
    );
}
