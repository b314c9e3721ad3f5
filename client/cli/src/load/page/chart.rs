//! Latency against throughput, as SVG. It holds only numbers and our own words.

use std::fmt::{self, Display, Formatter};

use super::axis::{Axis, number};
use crate::load::report::{self, Report};

const SIZE: [f64; 2] = [880.0, 480.0];
const LEFT: f64 = 64.0;
const RIGHT: f64 = SIZE[0] - 44.0;
const TOP: f64 = 56.0;
const BOTTOM: f64 = SIZE[1] - 56.0;

/// A little over the width of a label's character, and the height of its line.
const CHARACTER: [f64; 2] = [7.0, 16.0];

struct Series {
    class: &'static str,
    name: &'static str,
    latency: fn(&Report) -> f64,
}

const SERIES: [Series; 2] = [
    Series { class: "p99", name: "99th percentile", latency: |run| run.p99_ms },
    Series { class: "p50", name: "Median", latency: |run| run.p50_ms },
];

pub(super) struct Chart<'a> {
    /// Those that had any answer, from the lightest load to the heaviest.
    runs: Vec<&'a Report>,
    throughput: Axis,
    latency: Axis,
}

/// What tells a run from the others of its sweep.
fn label(run: &Report, first: &Report, last: &Report) -> String {
    match run.target_ops_per_second.filter(|_| first.clients == last.clients) {
        Some(rate) => format!("at {}/s", number(rate)),
        None => report::clients(run.clients),
    }
}

impl<'a> Chart<'a> {
    pub fn new(runs: &'a [Report]) -> Self {
        let mut runs: Vec<_> = runs.iter().filter(|run| run.ops_per_second > 0.0).collect();
        runs.sort_by_key(|run| (run.clients, run.target_ops_per_second.map(f64::to_bits)));
        let most =
            |figure: fn(&Report) -> f64| runs.iter().copied().map(figure).fold(0.0, f64::max);
        let quickest = runs.iter().map(|run| run.p50_ms).fold(f64::INFINITY, f64::min);
        let throughput = Axis::linear(most(|run| run.ops_per_second));
        Self { throughput, latency: Axis::spanning(quickest, most(|run| run.p99_ms)), runs }
    }

    fn x(&self, throughput: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * self.throughput.share(throughput)
    }

    fn y(&self, latency: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * self.latency.share(latency)
    }

    fn draw_axes(&self, svg: &mut Formatter) -> fmt::Result {
        for &tick in &self.latency.ticks {
            let (y, text) = (self.y(tick), number(tick));
            writeln!(svg, r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#)?;
            writeln!(
                svg,
                r#"<text x="{LEFT}" y="{y:.1}" dx="-8" dy="4" text-anchor="end">{text}</text>"#
            )?;
        }
        for &tick in &self.throughput.ticks {
            let (x, text) = (self.x(tick), number(tick));
            writeln!(svg, r#"<path class="grid" d="M{x:.1} {TOP}V{BOTTOM}"/>"#)?;
            writeln!(
                svg,
                r#"<text x="{x:.1}" y="{BOTTOM}" dy="20" text-anchor="middle">{text}</text>"#
            )?;
        }
        let scale = if self.latency.is_logarithmic { ", logarithmic" } else { "" };
        writeln!(
            svg,
            r#"<text class="title" x="8" y="24">Latency of a request (ms{scale})</text>"#
        )?;
        writeln!(
            svg,
            r#"<text class="title" x="{}" y="{BOTTOM}" dy="46" text-anchor="middle">Throughput (operations a second)</text>"#,
            (LEFT + RIGHT) / 2.0
        )
    }

    fn draw_series(&self, svg: &mut Formatter, series: &Series, key_at: f64) -> fmt::Result {
        let Series { class, name, latency } = series;
        writeln!(svg, r#"<g class="{class}"><path d="M{key_at} 20h28"/>"#)?;
        writeln!(svg, r#"<text x="{key_at}" y="24" dx="34">{name}</text>"#)?;
        let points = self.runs.iter().map(|run| (self.x(run.ops_per_second), self.y(latency(run))));
        let line: Vec<_> = points.clone().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        writeln!(svg, r#"<polyline points="{}"/>"#, line.join(" "))?;
        for (run, (x, y)) in self.runs.iter().zip(points) {
            let (time, rate) = (number(latency(run)), number(run.ops_per_second));
            writeln!(
                svg,
                r#"<circle cx="{x:.1}" cy="{y:.1}" r="4.5"><title>{name}: {time} ms at {rate} operations a second</title></circle>"#
            )?;
        }
        writeln!(svg, "</g>")
    }

    /// The curve bends up, so there is room below and to the right of the median. A label that
    /// would cover another is left out.
    fn draw_labels(&self, svg: &mut Formatter) -> fmt::Result {
        let Some((first, last)) = self.runs.first().zip(self.runs.last()) else { return Ok(()) };
        let mut taken: Vec<[f64; 3]> = Vec::new();
        for run in self.runs.iter().rev() {
            let text = label(run, first, last);
            let width = CHARACTER[0] * text.len() as f64;
            let (x, y) = (self.x(run.ops_per_second), self.y(run.p50_ms));
            writeln!(svg, r#"<path class="tie" d="M{x:.1} {y:.1}V{:.1}"/>"#, self.y(run.p99_ms))?;
            let (x, y) = ((x + 8.0).min(SIZE[0] - width), (y + CHARACTER[1]).min(BOTTOM - 3.0));
            let covers = |&[left, right, line]: &[f64; 3]| {
                x < right && left < x + width && (y - line).abs() < CHARACTER[1]
            };
            if !taken.iter().any(covers) {
                taken.push([x, x + width, y]);
                writeln!(svg, r#"<text class="label" x="{x:.1}" y="{y:.1}">{text}</text>"#)?;
            }
        }
        Ok(())
    }
}

impl Display for Chart<'_> {
    fn fmt(&self, svg: &mut Formatter) -> fmt::Result {
        let [width, height] = SIZE;
        writeln!(
            svg,
            r#"<svg viewBox="0 0 {width} {height}" role="img" aria-label="Latency against throughput">"#
        )?;
        self.draw_axes(svg)?;
        self.draw_labels(svg)?;
        self.draw_series(svg, &SERIES[0], RIGHT - 240.0)?;
        self.draw_series(svg, &SERIES[1], RIGHT - 84.0)?;
        write!(svg, "</svg>")
    }
}
