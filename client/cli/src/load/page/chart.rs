//! Latency against throughput, as SVG. It holds only numbers and our own words.

use plotters::prelude::*;

use super::{LEAST, number};
use crate::load::report::{self, Report};

const SIZE: (u32, u32) = (880, 480);
const FONT: (&str, u32) = ("sans-serif", 15);

/// It shows on a light page and on a dark one.
const GREY: RGBColor = RGBColor(128, 128, 128);

struct Series {
    name: &'static str,
    colour: RGBColor,
    latency: fn(&Report) -> f64,
}

const SERIES: [Series; 2] = [
    Series { name: "99th percentile", colour: RGBColor(222, 110, 30), latency: |run| run.p99_ms },
    Series { name: "Median", colour: RGBColor(60, 130, 220), latency: |run| run.p50_ms },
];

/// What tells a run from the others of its sweep.
fn label(run: &Report, runs: &[&Report]) -> String {
    let has_one_size = runs.iter().all(|other| other.clients == run.clients);
    match run.target_ops_per_second.filter(|_| has_one_size) {
        Some(rate) => format!("at {}/s", number(rate)),
        None => report::clients(run.clients),
    }
}

/// The chart of the runs that had any answer. It is empty if none had.
pub(super) fn chart(runs: &[Report]) -> anyhow::Result<String> {
    let mut runs: Vec<_> = runs.iter().filter(|run| run.ops_per_second > 0.0).collect();
    runs.sort_by_key(|run| (run.clients, run.target_ops_per_second.map(f64::to_bits)));
    let mut svg = String::new();
    if !runs.is_empty() {
        draw(SVGBackend::with_string(&mut svg, SIZE), &runs)?;
    }
    Ok(svg)
}

fn draw(backend: SVGBackend, runs: &[&Report]) -> anyhow::Result<()> {
    let busiest = runs.iter().map(|run| run.ops_per_second).fold(0.0, f64::max);
    let quickest = runs.iter().map(|run| run.p50_ms.max(LEAST)).fold(f64::INFINITY, f64::min);
    let slowest = runs.iter().map(|run| run.p99_ms).fold(quickest, f64::max);
    let area = backend.into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .x_label_area_size(48)
        .y_label_area_size(68)
        .build_cartesian_2d(0.0..1.15 * busiest, (quickest / 3.0..3.0 * slowest).log_scale())?;
    chart
        .configure_mesh()
        .x_desc("Throughput (operations a second)")
        .y_desc("Latency of a request (ms, logarithmic)")
        .x_label_formatter(&|&rate| number(rate))
        .y_label_formatter(&|&time| number(time))
        .label_style(FONT)
        .axis_style(GREY)
        .bold_line_style(GREY.mix(0.25))
        .max_light_lines(0)
        .draw()?;

    for Series { name, colour, latency } in SERIES {
        let points = runs.iter().map(|run| (run.ops_per_second, latency(run).max(LEAST)));
        let style = colour.filled().stroke_width(2);
        let line = chart.draw_series(LineSeries::new(points, style).point_size(4))?;
        line.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    // The curve bends up, so there is room below and to the right of the median.
    chart.draw_series(runs.iter().map(|run| {
        EmptyElement::at((run.ops_per_second, run.p50_ms.max(LEAST)))
            + Text::new(label(run, runs), (8, 8), FONT)
    }))?;
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font(FONT).draw()?;
    Ok(area.present()?)
}
