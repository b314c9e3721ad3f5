use super::*;

fn value(text: &str) -> String {
    let Kind::Constant(value) = Formula::parse(text).unwrap().root.kind else { panic!("{text}") };
    to_text(&value)
}

#[test]
fn operators_bind_as_in_arithmetic() {
    for (text, expected) in [
        ("-2^2", "-4"),
        ("(-2)^2", "4"),
        ("2^3^2", "512"),
        ("1 - 2 - 3", "-4"),
        ("12 / 2 / 3 + 2 * -.25", "1.5"),
        ("0^0", "1"),
        ("1.50e-3 * 1E+2", "0.15"),
    ] {
        assert_eq!(value(text), expected, "{text}");
    }
}

#[test]
fn fractions_are_exact_or_have_twenty_digits() {
    for (text, expected) in [
        ("1 / 2^30", "0.000000000931322574615478515625"),
        ("-2 / 3", "-0.66666666666666666667"),
        ("100 / 3", "33.333333333333333333"),
        ("1 / 7000", "0.00014285714285714285714"),
        ("10^25 / 3", "3333333333333333333300000"),
        ("1 - 1 / (3 * 10^25)", "1"),
    ] {
        assert_eq!(value(text), expected, "{text}");
    }
}

#[test]
fn names_may_be_quoted() {
    let formula = Formula::parse(r#"SUM("net ""pay""" * größe_2.a) - sum"#).unwrap();
    assert_eq!(formula.columns(), [(4, r#"net "pay""#), (20, "größe_2.a"), (33, "sum")]);
}

#[test]
fn an_error_points_at_its_character() {
    let long = "x".repeat(2001);
    let deep = "(".repeat(1000);
    for (text, at, phrase) in [
        ("", 1, "a column"),
        ("é + * 2", 5, "a column"),
        ("net pay", 5, "double quotes"),
        ("sum(x", 6, "closing parenthesis"),
        ("x)", 2, "closes nothing"),
        ("x / y", 3, "only a constant"),
        ("x / (1 - 1)", 3, "by zero"),
        ("x ^ 0.5", 5, "whole number"),
        ("x ^ 65", 5, "0 to 64"),
        ("2x", 1, "not a decimal number"),
        ("1 + max(x)", 5, "the functions are"),
        ("dot(x)", 1, "two arguments"),
        ("rotate(x, y)", 11, "whole constant"),
        ("1 + \"x", 5, "never closed"),
        ("(9^64)^64", 7, "too long"),
        (&long, 2001, "2000 characters"),
        (&deep, 65, "64 deep"),
        (&["x"; 300].join("+"), 514, "256 operations"),
    ] {
        let message = Formula::parse(text).unwrap_err().to_string();
        assert!(message.contains(phrase) && message.contains(&format!(" {at}:\n")), "{message}");
    }
    assert!(Formula::parse("a +* b").unwrap_err().to_string().ends_with("\n  a +* b\n     ^"));
}

#[test]
fn names_may_be_bare_in_any_script() {
    for name in ["मूल्य", "ค่าจ้าง", "cou\u{302}t", "給与", "வருமானம்", "هزینه\u{200c}ها", "_a"]
    {
        assert_eq!(Formula::parse(&format!("sum({name})")).unwrap().columns(), [(4, name)]);
    }
}

#[test]
fn rounding_takes_a_half_to_the_even_neighbour() {
    for (text, places, expected) in [
        ("0.125", 2, "0.12"),
        ("-0.135", 2, "-0.14"),
        ("0.12501", 2, "0.13"),
        ("9.996", 2, "10"),
        (".6", 0, "1"),
        ("6e-2", 0, "0"),
        ("1.5e-300", 9, "0"),
        ("1250e-3", 1, "1.2"),
        ("12e3", 0, "12000"),
        ("0.1000000000000000055511151231257827021181583404541015625", 17, "0.10000000000000001"),
    ] {
        assert_eq!(Decimal::parse_rounded(text, places), Decimal::parse(expected), "{text}");
    }
    assert_eq!(Decimal::parse_rounded("0.1234x", 1), None);
}
