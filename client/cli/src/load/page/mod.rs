//! A load test's report, as one HTML file that loads nothing and runs no script.

mod chart;

use std::fmt::{self, Display, Formatter};

use hearth_schemes::units::grouped;

use self::chart::chart;
use super::report::Report;

/// The least figure that is told from zero.
const LEAST: f64 = 1e-3;

/// A heading, and each run's figure if it has one.
type Column = (&'static str, fn(&Report) -> Option<f64>);

const COLUMNS: [Column; 11] = [
    ("Clients", |run| Some(run.clients as f64)),
    ("Target/s", |run| run.target_ops_per_second),
    ("Operations/s", |run| Some(run.ops_per_second)),
    ("MB/s", |run| Some(run.bytes_per_second? / 1e6)),
    ("p50 (ms)", |run| Some(run.p50_ms)),
    ("p99 (ms)", |run| Some(run.p99_ms)),
    ("Mean batch", |run| Some(run.mean_batch_size)),
    ("Unsent", |run| Some(run.unsent? as f64)),
    ("Errors", |run| Some(run.errors as f64)),
    ("Checked", |run| Some(run.checked as f64)),
    ("Wrong", |run| Some(run.wrong as f64)),
];

pub(super) struct Page<'a> {
    /// The flags that say what was run.
    pub command: &'a str,
    pub runs: &'a [Report],
}

/// Three significant digits or all whole ones, in groups of three.
fn number(value: f64) -> String {
    let decimals = (2.0 - value.max(LEAST).log10().floor()).max(0.0) as usize;
    if decimals == 0 {
        return grouped(value.round() as u64);
    }
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').into()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Page<'_> {
    fn write_summary(&self, html: &mut Formatter, best: &Report) -> fmt::Result {
        let name = escape(&best.device_name);
        let device = escape(&best.device);
        let [rate, p50, p99] = [best.ops_per_second, best.p50_ms, best.p99_ms].map(number);
        writeln!(
            html,
            "<p>On {name} ({device}), the most was <b>{rate} operations a second</b>. Half of those \
             requests took up to {p50} ms, and 99% up to {p99} ms.</p>"
        )?;
        let total = |count: fn(&Report) -> u64| self.runs.iter().map(count).sum::<u64>();
        for (count, problem) in [
            (total(|run| run.wrong as u64), "Results that were checked and are wrong"),
            (total(|run| run.errors), "Requests that failed, and have no latency here"),
            (
                total(|run| run.unsent.unwrap_or(0)),
                "Requests never sent, since the server fell behind",
            ),
        ] {
            if count > 0 {
                writeln!(html, r#"<p class="problem">{problem}: {}.</p>"#, number(count as f64))?;
            }
        }
        Ok(())
    }

    fn write_table(&self, html: &mut Formatter, any: &Report) -> fmt::Result {
        let columns = COLUMNS.iter().filter(|(_, figure)| figure(any).is_some());
        let headings: String = columns.map(|(heading, _)| format!("<th>{heading}")).collect();
        writeln!(html, "<table>\n<tr>{headings}")?;
        for run in self.runs {
            let figures = COLUMNS.iter().filter_map(|(_, figure)| figure(run));
            let cells: String = figures.map(|figure| format!("<td>{}", number(figure))).collect();
            writeln!(html, "<tr>{cells}")?;
        }
        writeln!(html, "</table>")
    }
}

impl Display for Page<'_> {
    fn fmt(&self, html: &mut Formatter) -> fmt::Result {
        writeln!(html, "{}<pre>{}</pre>", include_str!("head.html"), escape(self.command))?;
        let best = self.runs.iter().max_by(|a, b| a.ops_per_second.total_cmp(&b.ops_per_second));
        let Some(best) = best else { return writeln!(html, "<p>No run finished.</p>") };
        self.write_summary(html, best)?;
        writeln!(html, "{}", chart(self.runs).map_err(|_| fmt::Error)?)?;
        self.write_table(html, best)?;
        let note = match best.target_ops_per_second {
            Some(_) => "Requests fell due at a fixed rate, and latency counts from then.",
            None => {
                "Each client sent its next request when one was answered, so a slow server was asked less."
            }
        };
        writeln!(html, "<footer>{note}</footer>")
    }
}

#[test]
fn a_servers_words_stay_text_and_a_run_without_answers_is_not_drawn() {
    let run = Report {
        workload: super::Workload::Add,
        device: "<i>".into(),
        device_name: "<script>&".into(),
        clients: 1,
        target_ops_per_second: None,
        ops_per_second: 0.0,
        bytes_per_second: None,
        p50_ms: 0.0,
        p99_ms: 0.0,
        mean_batch_size: 0.0,
        errors: 7,
        unsent: None,
        checked: 0,
        wrong: 0,
        publication: None,
        update_ms: Vec::new(),
    };
    let answered = Report { ops_per_second: 1234.0, p50_ms: 2.0, p99_ms: 9.0, ..run.clone() };
    let drawn = Page { command: "", runs: &[answered] }.to_string();
    assert_eq!(drawn.matches("<circle").count(), 2);
    assert!(drawn.contains("1 client") && drawn.contains("1,234 operations a second"));

    let html = Page { command: "<u>", runs: &[run] }.to_string();
    assert!(
        html.contains("&lt;script&gt;&amp; (&lt;i&gt;)") && html.contains("no latency here: 7.")
    );
    for absent in ["<script", "<i>", "<u>", "<circle", "NaN", "inf"] {
        assert!(!html.contains(absent), "{absent}");
    }
}
