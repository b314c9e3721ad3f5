//! What the table commands say beside an answer, and advice that works when it is followed.

use crate::{assert_fails, hearth, printed};

/// What a command writes to standard error.
fn noted(arguments: &str, input: &str) -> String {
    String::from_utf8(hearth(arguments, input.as_bytes()).stderr).unwrap()
}

#[test]
fn the_note_names_each_aggregate_that_left_rows_out() {
    let table = "x,y\n1,1\n2,2\n100,\n";
    assert_eq!(
        noted("eval - mean(x*y)-mean(x)*mean(y)", table),
        "hearth: \"mean(x*y)\" leaves out 1 row with an empty cell: row 4\n\
         hearth: \"mean(y)\" leaves out 1 row with an empty cell: row 4\n"
    );
    assert_eq!(noted("eval - mean(x)", table), "");
}

#[test]
fn a_covariance_uses_the_rows_that_have_both_cells() {
    let table = "x,y\n1,1\n2,2\n100,\n,-7\n";
    let expected = "cov(x,y) = 0.25\ncov(y,-2*x) = -0.5\ncov(x,x)-var(x) = 0\n";
    assert_eq!(printed("eval - cov(x,y) cov(y,-2*x) cov(x,x)-var(x)", table.as_bytes()), expected);
    assert!(noted("eval - cov(x,y)", table).contains("2 rows with an empty cell: rows 4, 5"));
}

#[test]
fn ckks_keeps_a_tolerance() {
    let rows = (0..10).map(|row| format!("{}\n", 1_000_000_000 + row));
    let table = format!("x\n{}", rows.collect::<String>());
    let refusal = noted("eval - var(x) --scheme ckks", &table);
    assert!(refusal.contains("The scheme `exact` has no error"), "{refusal}");
    assert_eq!(printed("eval - var(x) --scheme exact", table.as_bytes()), "var(x) = 8.25\n");

    let atol = refusal.split("An atol of ").nth(1).unwrap().split(' ').next().unwrap();
    let answer = printed(&format!("eval - var(x) --scheme ckks --atol {atol}"), table.as_bytes());
    let (value, error) =
        answer.trim().strip_prefix("var(x) = ").unwrap().split_once(" ± ").unwrap();
    assert!((value.parse::<f64>().unwrap() - 8.25).abs() <= error.parse().unwrap(), "{answer}");
    assert_fails("eval - sum(x) --scheme ckks --rtol 0 --atol 1e-30", &table, 1, "tolerance");
}

#[test]
fn ckks_answers_ordinary_tables_and_vast_powers() {
    let cases = [
        ("cov(x,y)", "x,y\n1,1\n2,2\n100,\n", 0.25),
        ("var(x)", "x\n170.5\n171\n169.25\n", 13.0 / 24.0),
        ("sum(x^7)", "x\n1e25\n", 1e175),
    ];
    for (expression, table, expected) in cases {
        let answer = printed(&format!("eval - {expression} --scheme ckks"), table.as_bytes());
        let value: f64 = answer.split(' ').nth(2).unwrap().parse().unwrap();
        assert!((value / expected - 1.0).abs() < 1e-3, "{answer}");
    }
}

#[test]
fn a_plan_keeps_magnitudes_private() {
    for expression in ["sum(x)", "sum(1)"] {
        let plan = printed(&format!("eval - {expression} --explain"), b"x\n52000\n");
        assert!(plan.contains("in steps of 2^16"), "{plan}");
    }
}
