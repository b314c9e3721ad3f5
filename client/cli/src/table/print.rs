//! Plans, runs and answers, as text or as JSON.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use hearth_client::SessionStatus;
use hearth_client::planner::{Omission, Outcome, Plan, Report, Value};
use serde::Serialize;
use serde_json::json;

#[derive(Serialize)]
struct Answer<'a> {
    expression: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<&'a [Option<String>]>,
    rows_left_out: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_bound: Option<&'a str>,
}

#[derive(Serialize)]
struct Answers<'a> {
    results: Vec<Answer<'a>>,
    #[serde(flatten)]
    run: Option<serde_json::Value>,
}

impl<'a> From<&'a Outcome> for Answer<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        let (value, values) = match &outcome.value {
            Value::Single(value) => (Some(&value[..]), None),
            Value::Rows(values) => (None, Some(&values[..])),
        };
        let expression = &outcome.expression;
        let error_bound = outcome.error_bound.as_deref();
        Self { expression, value, values, rows_left_out: outcome.rows_left_out, error_bound }
    }
}

fn run_json(report: &Report) -> serde_json::Value {
    let contributions =
        report.contributions.iter().map(|(name, rows)| json!({ "name": name, "rows": rows }));
    json!({ "run": report.run, "contributions": contributions.collect::<Vec<_>>() })
}

fn write_json(value: &impl Serialize, output: &mut impl Write) -> anyhow::Result<()> {
    serde_json::to_writer(&mut *output, value).map_err(std::io::Error::from)?;
    Ok(writeln!(output)?)
}

pub fn plan(plan: &Plan, json: bool, output: &mut impl Write) -> anyhow::Result<()> {
    match json {
        true => {
            write_json(&json!({ "plan": plan.to_string(), "key_bytes": plan.key_bytes() }), output)
        }
        false => Ok(writeln!(output, "{plan}")?),
    }
}

pub fn report(report: &Report, json: bool, output: &mut impl Write) -> anyhow::Result<()> {
    if json {
        return write_json(&run_json(report), output);
    }
    writeln!(output, "run {} used:", report.run)?;
    for (name, rows) in &report.contributions {
        writeln!(output, "  {name}: {rows} {}", if *rows == 1 { "row" } else { "rows" })?;
    }
    Ok(())
}

/// Notes when a collection's contributions and results are deleted.
pub fn expiry(time: SystemTime) {
    eprintln!("hearth: the collection expires at {}", humantime::format_rfc3339_seconds(time));
}

/// Warns of a collection that has no owner. `public` is its file.
pub fn missing_owner(status: &SessionStatus, public: &Path) {
    if !status.has_owner {
        let public = public.display();
        eprintln!(
            "hearth: warning: anyone who has {public} may be able to delete the collection; prevent \
             that with `hearth manage {public} claim`"
        );
    }
}

/// Notes which parts of the expressions left which rows out. `row_numbers` has the number that each
/// of the table's rows has in its file.
pub fn omissions(outcomes: &[Outcome], row_numbers: &[u64]) {
    const MOST_LISTED: usize = 10;
    let mut noted = HashSet::new();
    let omissions = outcomes.iter().flat_map(|outcome| &outcome.omissions);
    for Omission { part, count, rows, .. } in omissions.filter(|found| noted.insert(&found.part)) {
        let noun = if *count == 1 { "row" } else { "rows" };
        let numbers = rows.iter().take(MOST_LISTED).filter_map(|&row| row_numbers.get(row));
        let numbers = numbers.map(u64::to_string).collect::<Vec<_>>().join(", ");
        let listed = match rows.len() {
            0 => String::new(),
            1..=MOST_LISTED => format!(": {noun} {numbers}"),
            _ => format!(": {noun} {numbers} and others"),
        };
        eprintln!("hearth: {part:?} leaves out {count} {noun} with an empty cell{listed}");
    }
}

pub fn outcomes(
    outcomes: &[Outcome],
    run: Option<&Report>,
    json: bool,
    output: &mut impl Write,
) -> anyhow::Result<()> {
    if json {
        let results = outcomes.iter().map(Answer::from).collect();
        return write_json(&Answers { results, run: run.map(run_json) }, output);
    }
    run.map(|run| report(run, false, &mut std::io::stderr())).transpose()?;
    for Outcome { expression, value, error_bound, .. } in outcomes {
        let error = error_bound.as_ref().map_or(String::new(), |bound| format!(" ± {bound}"));
        let expression = expression.replace(char::is_control, " ");
        match value {
            Value::Single(value) => writeln!(output, "{expression} = {value}{error}")?,
            Value::Rows(values) => {
                writeln!(output, "{expression}{error} =")?;
                values.iter().try_for_each(|value| {
                    writeln!(output, "{}", value.as_deref().unwrap_or_default())
                })?;
            }
        }
    }
    Ok(())
}
