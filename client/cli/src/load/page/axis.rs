//! Axes that end on round numbers.

/// Values that span more than this ratio get a logarithmic axis.
const WIDEST_LINEAR: f64 = 20.0;

/// Keeps an axis finite when every value is zero.
const LEAST: f64 = 1e-3;

pub(super) struct Axis {
    /// In order. The first and last are the axis's ends.
    pub ticks: Vec<f64>,
    pub is_logarithmic: bool,
}

/// Each factor times each power of ten, from far below [`LEAST`].
fn round_numbers(factors: &[f64]) -> impl Iterator<Item = f64> + Clone {
    (-5..20).flat_map(move |power| factors.iter().map(move |factor| factor * 10f64.powi(power)))
}

impl Axis {
    /// From zero to just past `most`.
    pub fn linear(most: f64) -> Self {
        let most = most.max(LEAST);
        let step = round_numbers(&[1.0, 2.0, 5.0]).find(|step| 7.0 * step > most).unwrap_or(most);
        let ticks = (0..=(most / step) as u32 + 1).map(|index| f64::from(index) * step);
        Self { ticks: ticks.collect(), is_logarithmic: false }
    }

    /// Logarithmic if a linear axis would flatten the smaller values.
    pub fn spanning(least: f64, most: f64) -> Self {
        let least = least.max(LEAST);
        let factors: &[f64] = match most / least {
            ..=WIDEST_LINEAR => return Self::linear(most),
            ..=500.0 => &[1.0, 2.0, 5.0],
            _ => &[1.0],
        };
        let round = round_numbers(factors);
        let first = round.clone().take_while(|&tick| tick < least).last().unwrap_or(least);
        let last = round.clone().find(|&tick| tick > most).unwrap_or(most);
        Self {
            ticks: round.filter(|tick| (first..=last).contains(tick)).collect(),
            is_logarithmic: true,
        }
    }

    /// How far along the axis a value is, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_logarithmic { value.max(LEAST).ln() } else { value };
        let (first, last) = (scaled(self.ticks[0]), scaled(self.ticks[self.ticks.len() - 1]));
        (scaled(value) - first) / (last - first)
    }
}

/// Three significant digits or all whole ones, in groups of three.
pub(super) fn number(value: f64) -> String {
    let decimals = (2.0 - value.max(LEAST).log10().floor()).max(0.0) as usize;
    let mut text = format!("{value:.decimals$}");
    if decimals > 0 {
        return text.trim_end_matches('0').trim_end_matches('.').into();
    }
    (1..text.len()).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
    text
}

#[test]
fn axes_cover_their_values_with_round_ticks() {
    let labels = |axis: Axis| axis.ticks.into_iter().map(number).collect::<Vec<_>>().join(" ");
    assert_eq!(labels(Axis::linear(1_418_000.0)), "0 500,000 1,000,000 1,500,000");
    assert_eq!(labels(Axis::spanning(0.2, 0.33)), "0 0.05 0.1 0.15 0.2 0.25 0.3 0.35");
    assert_eq!(labels(Axis::spanning(0.7, 30.0)), "0.5 1 2 5 10 20 50");
    assert_eq!(labels(Axis::spanning(0.7, 3000.0)), "0.1 1 10 100 1,000 10,000");
    assert!((Axis::spanning(0.7, 30.0).share(5.0) - 0.5).abs() < 1e-9);
    assert_eq!(Axis::spanning(0.0, 0.0).share(0.0), 0.0);
}
