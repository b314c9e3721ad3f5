//! Rows that repeat the sum of others.

use chacha20::ChaCha20Rng;
use hearth_table::{Options, Table};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::{assert_reads, assert_refuses, file, numbers, values};

#[test]
fn a_labelled_total_that_adds_up_is_left_out() {
    let labels = "Total|TOTAL:|Total payments|Grand total (EUR)|Gesamt|Итого|合計|All items|Sum|\
        The total for 2019|Gesamtkosten|合計金額|Tot.";
    for label in labels.split('|') {
        let forms = [
            format!("item,pay / a,10 / b,20 / c,5 / {label},35"),
            format!("item,pay / a,10 / b,20 / c,5 /  / {label},35 / Source: survey,"),
            format!("item,pay / {label},35 / a,10 / b,20 / c,5"),
            format!("item,pay / a,10 / b,20 / {label},35 / c,5"),
            format!("id,pay,rate / 1,10,4 / 2,20,6 / 3,5,5 / {label},35,5"),
        ];
        assert_reads("pay", &forms.each_ref().map(|rows| (&rows[..], "10 20 5")));
    }
    let groups = "10 20 1 4";
    assert_reads(
        "pay",
        &[
            ("item,pay / a,10 / b,20 / Subtotal,30 / c,1 / d,4 / Subtotal,5", groups),
            ("item,pay / a,10 / b,20 / N total,30 / c,1 / d,4 / S total,5 / Total,35", groups),
            ("item,pay / Total,35 / Total N,30 / a,10 / b,20 / Total S,5 / c,1 / d,4", groups),
            ("i,pay / a,10 / Total,10 / b,20 / Total,20 / Total,30 / c,1 / d,4 / Total,5", groups),
            ("item,pay / a,10 / b,20 / Subtotal,30 / tax,3 / Total,33", "10 20 3"),
            ("item;pay / a;1.000,33 € / b;(0,33 €) / c;NA / Summe;1.000,01 €", "1000.33 -0.33 _"),
            ("item,pay / a,0.1 / b,0.2 / Total,0.30000000000000004", "0.1 0.2"),
            ("item,pay / a,5 / b,-5 / Total,0", "5 -5"),
            ("item,pay / a,5 / b,7 / Total,", "5 7"),
        ],
    );
}

#[test]
fn a_label_or_a_sum_that_chance_explains_is_data() {
    assert_reads(
        "pay",
        &[
            ("item,pay / a,10 / b,20 / Total Energies,7", "10 20 7"),
            ("item,pay / a,10 / Total Energies,7 / b,7", "10 7 7"),
            ("item,pay / a,10 / b,20 / Total Energies,30 / Total,60", "10 20 30"),
            ("item,pay / a,10 / b,20 / Total Energies,30 / c,4 / Total payments,64", "10 20 30 4"),
            ("pay / 1 / 2 / 3", "1 2 3"),
            ("pay / 25000 / 50000 / 75000", "25000 50000 75000"),
            ("pay,y,z,w / 1,10,100,2 / 2,20,200,4 / 3,30,300,6", "1 2 3"),
            ("pay / 1 / 2 / 4 / 8 / 16 / 32 / 64 / 128 / 256 / 512 / 1024", &powers_of_two()),
            ("sex,item,pay / Total,a,4 / Total,b,9", "4 9"),
            ("place,pay / Seine,9 / Somme,4 / Tarn,2", "9 4 2"),
            ("why,pay / a,0 / b,0 / all in,0 / c,0 / d,0 / win all,0 / e,7", "0 0 0 0 0 0 7"),
            ("item,year,pay / a,2010,9 / b,2014,1 / head count,2014,2", "9 1 2"),
            ("item,pay / Good,9 / Poor,1 / Average,2", "9 1 2"),
            ("group,pay / a,1 / ,2 / b,4 / ,7", "1 2 4 7"),
        ],
    );
}

#[test]
fn one_agreeing_column_does_not_decide() {
    let regions =
        "item,qty,pay / a,1,10 / b,2,20 / North total,,30 / c,3,1 / d,4,4 / South total,,5";
    for (rows, expected) in [
        ("rank,firm,pay / 1,Shell,380 / 2,BP,240 / 3,Total Energies,260", "380 240 260"),
        (
            "firm,rank,pay / Shell,1,380 / BP,2,240 / Total Energies,3,260 / Eni,4,9",
            "380 240 260 9",
        ),
        (&format!("{regions} / Total,10,35"), "10 20 1 4"),
        (&format!("{regions} / Total,10,"), "10 20 1 4"),
        ("i,pay / a,10 / Total Oil,7 / North total,17 / c,1 / d,4 / South total,5", "10 7 1 4"),
    ] {
        assert_reads("pay", &[(rows, expected)]);
        assert_eq!(values(&file(rows), "pay", Options::default()).unwrap(), expected, "{rows}");
    }
    assert_reads(
        "pay",
        &[(
            "i,n,pay / a,1,4 / b,2,5 / N total,3,9 / All Saints,6, / c,6,7 / S total,12,7",
            "4 5 _ 7",
        )],
    );
    let by_chance = "firm,pay,n / Total Energies,307,37 / BP,257,25 / Eni,113,12";
    assert_reads("pay", &[(&format!("{by_chance} / Total,677,74"), "307 257 113")]);
    assert_refuses(values, "pay", &[(by_chance, "row 2 is the sum", &["257 113", "307 257 113"])]);
    let by_label = "row 4 is labelled as a total";
    let readings = &["380 240", "380 240 260"][..];
    assert_refuses(
        numbers,
        "pay",
        &[
            ("rank,firm,pay / 1,Shell,380 / 2,BP,240 / 3,Total,260", by_label, readings),
            ("firm,n,pay / Shell,4,380 / BP,2,240 / Total,6,260", by_label, readings),
            ("firm,n,pay / Shell,4,380 / BP,2,240 / Total Energies,6,260", by_label, readings),
        ],
    );
}

#[test]
fn a_subtotal_that_is_rounded_or_out_of_date_is_never_counted_unasked() {
    let regions = |north: &str, south: &str| {
        format!(
            "i,pay / a,10.2 / b,20.3 / North total,{north} / c,1.1 / d,4.2 / South total,{south}"
        )
    };
    for (north, south) in
        [("30.6", "5.3"), ("30.5", "5.4"), ("30.4", "5.2"), ("28", "5.3"), ("30.5", "7")]
    {
        let bytes = file(&regions(north, south));
        let mut options = Options::default();
        for _ in 0..2 {
            if let Err(error) = numbers(&bytes, "pay", options.clone()) {
                error.fixes[0].apply(&mut options);
            }
        }
        assert_eq!(
            numbers(&bytes, "pay", options).unwrap(),
            "10.2 20.3 1.1 4.2",
            "{north} {south}"
        );
    }
    assert_reads("pay", &[("i,n,pay / a,7,10.2 / b,5,20.3 / Total,12,30.6", "10.2 20.3")]);
}

#[test]
fn firms_named_like_totals_do_not_hide_a_subtotal() {
    let north = "i,pay / All Saints,11 / Total Oil,20 / North total,31";
    let rows = format!("{north} / Total Gas,2 / All Stars,7 / Total Air,4 / South total,13");
    assert_reads("pay", &[(&format!("{rows} / Total,44"), "11 20 2 7 4")]);
    let readings = &["11 20 2 7 4", "11 20 31 2 7 4 13"];
    assert_refuses(numbers, "pay", &[(&rows, "--skip-row 4,8", readings)]);
}

#[test]
fn a_subtotal_vouches_only_for_the_rows_that_it_adds_up() {
    let rows = "i,pay / a,11 / b,20 / c,6 / North total,37 / d,9 / South total,50 / e,3 / f,4 / East total,7";
    let readings = &["11 20 6 9 3 4", "11 20 6 9 50 3 4"];
    assert_refuses(numbers, "pay", &[(rows, "row 7 is labelled as a total", readings)]);
}

#[test]
fn a_sum_by_chance_does_not_hide_the_subtotal_below_it() {
    let north = "i,pay,n / a,11,9 / ,20,4 / ,6,1 / North total,37,14";
    let rows = format!("{north} / d,8,12 / e,34,2 / ,45,14 / South total,87,28");
    assert_reads("pay", &[(&rows, "11 20 6 8 34 45")]);
}

#[test]
fn a_lone_subtotal_that_several_columns_show_is_refused() {
    let rows = "i,pay,n / a,795,787 / b,494,31 / c,1235,1230 / d,786,419 / South,2021,1649 / e,9,5";
    let readings = &["795 494 1235 786 9", "795 494 1235 786 2021 9"];
    assert_refuses(numbers, "pay", &[(rows, "row 6 is the sum of other rows", readings)]);
}

fn powers_of_two() -> String {
    (0..11).map(|power| (1 << power).to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_total_that_only_its_label_or_only_its_sum_shows_is_refused() {
    let by_sum = "is the sum of other rows";
    let by_label = "is labelled as a total";
    assert_refuses(
        numbers,
        "pay",
        &[
            ("i,pay / a,10 / b,20 / c,5 / ,35", "row 5 is the sum", &["10 20 5", "10 20 5 35"]),
            ("id,pay / 1,10 / 2,20 / 3,5 / ,35", by_sum, &["10 20 5", "10 20 5 35"]),
            ("id,pay / 2017,10 / 2019,20 / Iomlán,30", by_sum, &["10 20", "10 20 30"]),
            ("i,pay / a,1 / b,2 / ,3 / c,1 / d,4 / ,5", "4,7", &["1 2 1 4", "1 2 3 1 4 5"]),
            ("pay / 12.34 / 56.78 / 69.12", by_sum, &["12.34 56.78", "12.34 56.78 69.12"]),
            (
                "i,pay / World,101 / a,12 / b,7 / c,13 / d,25 / e,18 / f,9 / g,17",
                "row 2 is the sum",
                &["12 7 13 25 18 9 17", "101 12 7 13 25 18 9 17"],
            ),
            (
                "i,pay / a,113 / b,204 / North,317 / c,51 / d,48 / e,7 / South,106",
                "--skip-row 4,8",
                &["113 204 51 48 7", "113 204 317 51 48 7 106"],
            ),
            (
                "firm,year,pay / Shell,2020,5 / Total,2020,7 / BP,2020,4",
                by_label,
                &["5 4", "5 7 4"],
            ),
            ("i,pay / a,10 / b,20 / Total,31", by_label, &["10 20", "10 20 31"]),
            ("i,pay / a,50 / b,20 / c,30 / Total pay,101", by_label, &["50 20 30", "50 20 30 101"]),
            ("i,pay / a,1 / b,4 / Total,5 / Average,2.5", "summary", &["1 4", "1 4 2.5"]),
            ("i,pay / a,1 / b,4 / Mean,2.5", "summary", &["1 4", "1 4 2.5"]),
        ],
    );
}

#[test]
fn a_total_is_still_one_when_the_user_skips_or_keeps_rows() {
    let rows = file("item,pay / a,10 / b,900 / c,5 / Total payments,915");
    let skipping = Options { skip_rows: 3.into(), ..Options::default() };
    assert_eq!(numbers(&rows, "pay", skipping).unwrap(), "10 5");
    let keeping = Options { keep_rows: "1-9".parse().unwrap(), ..Options::default() };
    assert_eq!(numbers(&rows, "pay", keeping).unwrap(), "10 900 5 915");

    let north = "i,pay / a,2 / b,6 / North total,8";
    let rows = file(&format!("{north} / c,3 / d,4 / All Saints,7 / e,1 / South total,15"));
    let both = Options { skip_rows: 4.into(), keep_rows: 7.into(), ..Options::default() };
    assert_eq!(numbers(&rows, "pay", both).unwrap(), "2 6 3 4 7 1");
}

/// Labels of plain rows. Some are near to the words for a total or a mean.
const LABELS: [&str; 10] =
    ["tea", "Zoë", "New York", "Summer", "Alloy", "Meanwood", "Minsk", "a/b", "NA", "Tottenham"];

/// The share of random tables that lose a row or are refused.
fn false_total_rate(range: std::ops::RangeInclusive<i32>, columns: usize, tables: u32) -> f64 {
    let mut rng = ChaCha20Rng::seed_from_u64(1);
    let mut faults = 0;
    for _ in 0..tables {
        // Short tables are the hard case, since few rows add up to another most easily.
        let most_rows = if rng.random() { 4 } else { 12 };
        let rows = rng.random_range(3..=most_rows);
        let has_serial = rng.random();
        let mut text = String::from(if has_serial { "rank,item" } else { "item" });
        text += &",x".repeat(columns);
        for rank in 1..=rows {
            text += &if has_serial { format!("\n{rank},") } else { "\n".into() };
            text += LABELS.choose(&mut rng).unwrap();
            (0..columns).for_each(|_| text += &format!(",{}", rng.random_range(range.clone())));
        }
        let options = Options { delimiter: ",".parse().ok(), ..Options::default() };
        let table = Table::read(text.into(), &[], options);
        faults += u32::from(!table.is_ok_and(|table| table.row_numbers().len() == rows));
    }
    f64::from(faults) / f64::from(tables)
}

#[test]
fn plain_tables_of_small_integers_are_refused_less_than_once_in_a_thousand() {
    let tables = std::env::var("HEARTH_TABLES").map_or(10_000, |count| count.parse().unwrap());
    for range in [0..=1, 0..=5, 1..=10, 1..=20, 0..=100, 1..=500, 1..=1000, -9..=9] {
        for columns in [1, 2, 4] {
            let rate = false_total_rate(range.clone(), columns, tables);
            println!("{range:?}, {columns} columns: {rate}");
            assert!(rate < 0.001, "{range:?}, {columns} columns: {rate}");
        }
    }
}
