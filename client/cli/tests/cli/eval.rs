//! `hearth eval`, against arithmetic on plain fractions.

use hearth_schemes::formula::{Decimal, Rational, to_text};
use serde_json::{Value, json};

use crate::{assert_fails, printed};

const TABLE: &str = "x,y,gap\n1.5,2,1\n-0.25,3,\n10,-4,2\n7.75,0,6\n";

fn results(arguments: &str, table: &str) -> Vec<Value> {
    let mut reply: Value =
        serde_json::from_str(&printed(&format!("eval - --json {arguments}"), table.as_bytes()))
            .unwrap();
    serde_json::from_value(reply["results"].take()).unwrap()
}

fn values(arguments: &str, table: &str) -> Value {
    let value = |result: &Value| result.get("value").unwrap_or(&result["values"]).clone();
    results(arguments, table).iter().map(value).collect()
}

fn number(text: &Value) -> Rational {
    Decimal::parse(text.as_str().unwrap()).unwrap().into()
}

fn cents(count: i128) -> Rational {
    Decimal { units: count, places: 2 }.into()
}

#[test]
fn a_hundred_thousand_salaries_are_exact_with_few_keys() {
    let amounts: Vec<_> =
        (0..100_000i128).map(|row| row * row * 7919 % 40_000_001 - 15_000_000).collect();
    let table: String = ["pay\n".into()]
        .into_iter()
        .chain(amounts.iter().map(|&amount| to_text(&cents(amount)) + "\n"))
        .collect();
    let (count, sum) = (amounts.len() as i128, amounts.iter().sum::<i128>());
    let deviations: i128 = amounts.iter().map(|amount| (amount * count - sum).pow(2)).sum();
    let variance = Rational::new(deviations.into(), (count.pow(3) * 10_000).into());
    let expected =
        [cents(sum), cents(sum) / cents(100 * count), variance].map(|value| to_text(&value));
    assert_eq!(values("sum(pay) mean(pay) var(pay)", &table), json!(expected));

    let plan: Value =
        serde_json::from_str(&printed("eval - var(pay) --explain --json", table.as_bytes()))
            .unwrap();
    assert!(plan["key_bytes"].as_u64().unwrap() < 30_000_000, "{plan}");
    assert!(plan["plan"].as_str().unwrap().contains("The server learns"));
}

#[test]
fn a_column_with_no_weight_still_sets_the_rows() {
    for scheme in ["bgv", "paillier"] {
        let expressions = "sum(y*0+sum(x)) mean(0*gap+mean(x)) y*0+sum(x) sum(y^0*mean(x)-x)";
        assert_eq!(
            values(&format!("{expressions} --scheme {scheme}"), TABLE),
            json!(["76", "4.75", ["19", "19", "19", "19"], "0"])
        );
    }
}

#[test]
fn a_model_may_have_the_most_columns() {
    let names: Vec<_> = (0..64).map(|index| format!("c{index}")).collect();
    let table = format!("{}\n{}\n", names.join(","), ["3"; 64].join(","));
    assert_eq!(values(&format!("2*{}+1", names.join("+2*")), &table), json!([["385"]]));
    assert_eq!(values(&["c0"; 257].join("-"), &table), json!([["-765"]]));
}

#[test]
fn every_exact_scheme_gives_the_same_answers() {
    for scheme in ["bgv", "bfv", "paillier"] {
        assert_eq!(
            values(&format!("sum(x) mean(x)/3 x/2-y x-mean(x)+2 --scheme {scheme}"), TABLE),
            json!([
                "19",
                "1.5833333333333333333",
                ["-1.25", "-3.125", "9", "3.875"],
                ["-1.25", "-3", "7.25", "5"]
            ])
        );
    }
    for scheme in ["bgv", "bfv"] {
        assert_eq!(
            values(
                &format!("-y^2 dot(x,y) var(y) rotate(x*y,1) rotate(y,-5) --scheme {scheme}"),
                TABLE
            ),
            json!([
                ["-4", "-9", "-16", "0"],
                "-37.75",
                "7.1875",
                ["-0.75", "-40", "0", "3"],
                ["0", "2", "3", "-4"]
            ])
        );
    }
}

#[test]
fn expressions_that_need_no_arithmetic_still_work() {
    assert_eq!(
        values("y x*0+1 sum(0*x) y-y", TABLE),
        json!([["2", "3", "-4", "0"], ["1", "1", "1", "1"], "0", ["0", "0", "0", "0"]])
    );
    assert_eq!(values("1/3 sum(1)", TABLE), json!(["0.33333333333333333333", "4"]));
}

#[test]
fn empty_cells_are_left_out_and_counted() {
    let found = results("mean(gap) mean(x) sum(x*gap) x+gap y-mean(gap)", TABLE);
    let left_out: Vec<_> = found.iter().map(|result| &result["rows_left_out"]).collect();
    assert_eq!(left_out, [1, 0, 1, 1, 1]);
    assert_eq!([0, 1, 2].map(|index| &found[index]["value"]), ["3", "4.75", "68"]);
    assert_eq!(found[3]["values"], json!(["2.5", null, "12", "13.75"]));
    assert_eq!(found[4]["values"], json!(["-1", "0", "-7", "-3"]));
    assert_eq!(
        printed("eval - sum(gap) gap*2", TABLE.as_bytes()),
        "sum(gap) = 9\ngap*2 =\n2\n\n4\n12\n"
    );
}

#[test]
fn ckks_stays_within_a_useful_bound_of_the_exact_answer() {
    let expressions = "var(x) sum((x-mean(x))^2*y) x*y+0.1 rotate(x,1)";
    for (exact, rough) in results(expressions, TABLE)
        .iter()
        .zip(results(&format!("{expressions} --scheme ckks"), TABLE))
    {
        let listed = |result: &Value| {
            result
                .get("values")
                .map_or(vec![result["value"].clone()], |values| values.as_array().unwrap().clone())
        };
        let bound = number(&rough["error_bound"]);
        assert!(bound < cents(1000), "{rough}");
        let bound = bound.min(cents(1) / cents(1000));
        for (exact, rough) in listed(exact).iter().zip(listed(&rough)) {
            assert!(
                (-&bound..=bound.clone()).contains(&(number(exact) - number(&rough))),
                "{exact} {rough}"
            );
        }
    }
}

#[test]
fn rows_span_ciphertexts() {
    let table: String =
        ["x\n".into()].into_iter().chain((0..9000).map(|row| format!("{row}\n"))).collect();
    let expected: Vec<_> = (0..9000).map(|row| ((row + 4100) % 9000 * row).to_string()).collect();
    assert_eq!(values("rotate(x,4100)*x", &table), json!([expected]));
}

#[test]
fn refusals_name_the_cause_and_the_fix() {
    let cases = [
        ("x+z", "no column \"z\" among \"x\", \"y\", \"gap\", at character 3:\n  x+z\n    ^"),
        ("sum(x", "at character 6"),
        ("x/y", "at character 2"),
        ("x^20", "or the scheme ckks"),
        ("x^8 --scheme bgv", "the scheme bfv"),
        ("var(x) --scheme paillier", "use bgv or bfv"),
        ("rotate(gap,1)", "a value in every row"),
    ];
    for (arguments, phrase) in cases {
        assert_fails(&format!("eval - {arguments}"), TABLE, 1, phrase);
    }
    assert_fails("eval - mean(x)", "x,y\n,1\n", 1, "no row has a value");
    assert_fails("eval - sum(x)", "x\n1\nten\n", 1, "row 3, column 1");
    assert_fails("eval - x --scheme rsa", TABLE, 2, "the schemes are");
    assert_fails("eval - x --jsn", TABLE, 2, "--json");
}

#[test]
fn what_the_server_has_no_room_for_is_refused_before_it_is_sent() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("table"), "x\n2\n3\n").unwrap();
    let cases = [
        ("HEARTHD_MEMORY", "64 MiB", "eval table sum(x^64)", "`memory`"),
        ("HEARTHD_TENANT_BYTES", "64 KiB", "eval table sum(x*x)", "`tenant_bytes`"),
        (
            "HEARTHD_TENANT_BYTES",
            "64 KiB",
            "keygen k var(x) --column x:0:9 --rows 9",
            "`tenant_bytes`",
        ),
    ];
    for (variable, limit, arguments, setting) in cases {
        let mut command = crate::command(arguments);
        command.current_dir(&folder).env(variable, limit).env("HEARTHD_STORE", "store");
        let message = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert!(message.contains("nothing was sent") && message.contains(setting), "{message}");
    }
}
