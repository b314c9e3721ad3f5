//! The negacyclic Fourier transform, with its outputs in the order of the number-theoretic one. Its
//! branches and addresses do not depend on the data.

use hearth_kernels::ring::bit_reverse;
use num_complex::Complex64;

pub(crate) struct Fourier {
    /// ζ^bit_reverse(i) at i, for ζ = e^(πi/N).
    roots: Vec<Complex64>,
}

impl Fourier {
    pub fn new(degree: usize) -> Self {
        let angle = |index| {
            std::f64::consts::PI * bit_reverse(index, degree.ilog2()) as f64 / degree as f64
        };
        Self { roots: (0..degree).map(|index| Complex64::cis(angle(index))).collect() }
    }

    /// Coefficients to values. Points are arrays so that callers can wipe them.
    pub fn forward(&self, points: &mut [[f64; 2]]) {
        for stage in 0..points.len().ilog2() {
            self.for_each_pair(points, stage, |x, y, root| [x + y * root, x - y * root]);
        }
    }

    /// Values to coefficients.
    pub fn inverse(&self, points: &mut [[f64; 2]]) {
        for stage in (0..points.len().ilog2()).rev() {
            self.for_each_pair(points, stage, |x, y, root| {
                [(x + y) * 0.5, (x - y) * root.conj() * 0.5]
            });
        }
    }

    fn for_each_pair(
        &self,
        points: &mut [[f64; 2]],
        stage: u32,
        butterfly: impl Fn(Complex64, Complex64, Complex64) -> [Complex64; 2],
    ) {
        let half = points.len() >> (stage + 1);
        for (block, &root) in points.chunks_exact_mut(2 * half).zip(&self.roots[1 << stage..]) {
            let (low, high) = block.split_at_mut(half);
            for (x, y) in low.iter_mut().zip(high) {
                let results =
                    butterfly(Complex64::new(x[0], x[1]), Complex64::new(y[0], y[1]), root);
                [*x, *y] = results.map(|z| [z.re, z.im]);
            }
        }
    }
}

#[test]
fn values_are_those_of_the_polynomial_at_odd_powers() {
    let coefficients: Vec<f64> = (0..64).map(|i| f64::from(i * i % 17) - 8.0).collect();
    let mut points: Vec<_> = coefficients.iter().map(|&re| [re, 0.0]).collect();
    let fourier = Fourier::new(64);
    fourier.forward(&mut points);
    for (index, &[re, im]) in points.iter().enumerate() {
        let root =
            Complex64::cis(std::f64::consts::PI * (2 * bit_reverse(index, 6) + 1) as f64 / 64.0);
        let value = coefficients.iter().rfold(Complex64::ZERO, |sum, c| sum * root + c);
        assert!((value - Complex64::new(re, im)).norm() < 1e-10);
    }
    fourier.inverse(&mut points);
    assert!(points.iter().zip(coefficients).all(|(point, c)| (point[0] - c).abs() < 1e-12));
}
