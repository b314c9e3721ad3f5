//! A prediction as JSON, or as a table.

use std::io::Write;

use hearth_client::model::{Output, Prediction, Values};
use serde_json::{Map, Value, json};

/// A number is printed to this many digits beyond its error.
const SPARE_DIGITS: i32 = 2;

fn cells(output: &Output, error: f64) -> Vec<Value> {
    let decimals = (SPARE_DIGITS - error.log10().floor() as i32).clamp(0, 60) as usize;
    let rounded = |number: &f64| format!("{number:.decimals$}").parse().unwrap_or(*number) + 0.0;
    match &output.values {
        Values::Numbers(numbers) => numbers.iter().map(rounded).map(Value::from).collect(),
        Values::IntegerLabels(labels) => labels.iter().copied().map(Value::from).collect(),
        Values::TextLabels(labels) => labels.iter().cloned().map(Value::from).collect(),
    }
}

fn nested(cells: &[Value], shape: &[usize]) -> Value {
    match shape {
        [] => cells[0].clone(),
        [length, inner @ ..] => {
            cells.chunks(cells.len() / length).map(|part| nested(part, inner)).collect()
        }
    }
}

pub fn json(prediction: &Prediction, out: &mut impl Write) -> std::io::Result<()> {
    let Prediction { outputs, error, close_calls, .. } = prediction;
    let entry =
        |output: &Output| (output.name.clone(), nested(&cells(output, *error), &output.shape));
    let outputs: Map<_, _> = outputs.iter().map(entry).collect();
    writeln!(out, "{}", json!({ "outputs": outputs, "error": error, "close_calls": close_calls }))
}

/// One line for each example, with tabs between its values.
pub fn table(prediction: &Prediction, out: &mut impl Write) -> std::io::Result<()> {
    let mut lines =
        vec![Vec::new(); 1 + prediction.outputs.first().map_or(0, |output| output.shape[0])];
    for output in &prediction.outputs {
        let cells = cells(output, prediction.error);
        let width = cells.len() / output.shape[0];
        let name = |column| {
            if width == 1 { output.name.clone() } else { format!("{}[{column}]", output.name) }
        };
        lines[0].extend((0..width).map(name).map(|name| text(&name)));
        for (line, cells) in lines[1..].iter_mut().zip(cells.chunks(width)) {
            line.extend(
                cells.iter().map(|cell| cell.as_str().map_or_else(|| cell.to_string(), text)),
            );
        }
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", line.join("\t")))
}

/// A name or a label, which a stranger may have chosen. One that is not plainly a word gets an apostrophe
/// and escapes, so that neither a terminal nor a spreadsheet acts on it.
fn text(text: &str) -> String {
    let guard = if text.starts_with(char::is_alphanumeric) { "" } else { "'" };
    format!("{guard}{}", text.escape_debug())
}
