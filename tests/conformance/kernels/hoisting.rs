//! The parts of a key switch against their definitions over big integers.

use std::sync::Arc;

use hearth_kernels::Device;
use hearth_kernels::ring::{BabyStep, Form, HoistedSums, Modulus};

use super::oracle::Poly;
use super::ring::{DEGREE, FORMS, Level, T, levels};
use crate::backend::Checks;

pub const CHECKS: Checks<Arc<dyn Device>> =
    crate::checks![raising_and_lowering_the_modulus, sums_of_baby_steps, giant_steps];

/// A pair whose coefficients are far past the extended modulus.
fn extended_pair(level: &mut Level) -> Vec<Poly> {
    level.random(2, level.ring.special().end)
}

fn add(a: &[Poly], b: &[Poly]) -> Vec<Poly> {
    a.iter().zip(b).map(|(a, b)| a.add(b)).collect()
}

fn raising_and_lowering_the_modulus(device: Arc<dyn Device>) {
    for mut level in levels(device) {
        let pair = level.pair();
        let a = extended_pair(&mut level);
        let b = extended_pair(&mut level);
        let Level { ring, limbs, .. } = &level;
        let extended = |polys: &[Poly]| level.extended_words(polys, *limbs);

        let operands = vec![level.words(&pair, Form::Transformed)];
        level.expect(ring.mod_up(*limbs), operands, extended(&level.digits(&pair[1])));
        for form in FORMS {
            let divided = [0, 1].map(|i| a[i].divide(&level.product(ring.special()), T));
            let expected = level.words(&divided, form);
            level.expect(ring.mod_down(*limbs, form, T), vec![extended(&a)], expected);
        }
        let operands = vec![extended(&a), extended(&b)];
        level.expect(ring.add_extended(*limbs), operands, extended(&add(&a, &b)));

        let small = a[0].centre(&T.into());
        let kernel_plan = ring.expand_extended(*limbs, Modulus::new(T).unwrap());
        level.expect(kernel_plan, vec![small.residues(T)], extended(&[small]));
    }
}

fn sums_of_baby_steps(device: Arc<dyn Device>) {
    const GALOIS: usize = 27;
    for mut level in levels(device) {
        let still = level.pair();
        let moved = level.pair();
        let diagonals = level.random(3, 1);
        let Level { ring, limbs, key_limbs, .. } = &level;
        let extended = |polys: &[Poly]| level.extended_words(polys, *limbs);

        let special = level.product(ring.special());
        let stayed: Vec<_> = still.iter().map(|poly| poly.map(|x| x * &special)).collect();
        let mut rotated = level.key_product(&moved[1].substitute(GALOIS));
        rotated[0] = rotated[0].add(&moved[0].substitute(GALOIS).map(|x| x * &special));
        let mut operands = vec![
            level.words(&still, Form::Transformed),
            level.words(&moved, Form::Transformed),
            extended(&level.digits(&moved[1])),
            level.key_words(),
        ];
        let rotation = BabyStep::Rotate { galois: GALOIS as u64, key_limbs: *key_limbs };
        let steps = vec![BabyStep::Stay, rotation];
        let plain = HoistedSums { limbs: *limbs, steps, sums: vec![0b11], is_weighted: false };
        let expected = extended(&add(&stayed, &rotated));
        level.expect(ring.hoisted_sums(&plain), operands.clone(), expected);

        let times = |pair: &[Poly], diagonal: usize| -> Vec<Poly> {
            pair.iter().map(|poly| poly.multiply(&diagonals[diagonal])).collect()
        };
        let expected = [times(&rotated, 0), add(&times(&stayed, 1), &times(&rotated, 2))];
        operands.extend(diagonals.chunks(1).map(extended));
        let weighted = HoistedSums { sums: vec![0b10, 0b11], is_weighted: true, ..plain };
        level.expect(ring.hoisted_sums(&weighted), operands, extended(&expected.concat()));
    }
}

fn giant_steps(device: Arc<dyn Device>) {
    for (mut level, galois) in levels(device).zip([3, 2 * DEGREE - 1, 2187]) {
        let far = extended_pair(&mut level);
        let near = extended_pair(&mut level);
        let extended = |polys: &[Poly]| level.extended_words(polys, level.limbs);
        let divided = far[1].substitute(galois).divide(&level.product(level.ring.special()), T);
        let mut moved = level.key_product(&divided);
        moved[0] = moved[0].add(&far[0].substitute(galois));

        let kernel_plan =
            |has_addend| level.ring.giant_step(level.switch(T), galois as u64, has_addend);
        let mut operands = vec![extended(&far), level.key_words()];
        level.expect(kernel_plan(false), operands.clone(), extended(&moved));
        operands.push(extended(&near));
        level.expect(kernel_plan(true), operands, extended(&add(&moved, &near)));
    }
}
