//! The plan that turns a program's decrypted results into answers.
//!
//! A stored run carries its plan, so the order and the units of a program's results are free to
//! change. The plan comes back from the server, and is checked as it is followed.

use std::collections::{BTreeMap, HashMap};

use hearth_proto::files::{
    Finishing, FinishingNode, Layout, NodeKind, Operands, Segment, Segments,
};
use hearth_proto::v1;
use hearth_schemes::formula::Rational;
use hearth_schemes::{Refusal, refusal};
use num_bigint::BigInt;
use num_traits::{Signed, Zero};
use rayon::prelude::*;

use super::Refusable;
use super::circuit::{Circuit, Gate, Wire};
use super::column::Unit;
use super::layout::count_rows;
use super::program::{Output, Program, inverse_count, locate};
use crate::expr::fraction::{MAX_BITS, check_size};

/// A result's values, and the ledger entry that they were checked against.
pub(super) type Decrypted<T> = (Vec<T>, v1::Ledger);

/// One value, or one for each row. Each true value is within `error` of its own here.
#[derive(Clone, Default)]
pub(super) struct Estimate {
    pub values: Vec<Rational>,
    pub error: Rational,
}

pub(super) fn mismatch() -> Refusal {
    refusal!(InvalidInput, "the results do not match their expressions")
}

impl Estimate {
    pub fn single(&self) -> Refusable<&Rational> {
        if let [value] = &self.values[..] { Ok(value) } else { Err(mismatch()) }
    }

    fn of(value: Rational, error: Rational) -> Refusable<Self> {
        check_size(&value)?;
        check_size(&error)?;
        Ok(Self { values: vec![value], error })
    }

    fn plus(&self, other: &Self) -> Refusable<Self> {
        Self::of(self.single()? + other.single()?, &self.error + &other.error)
    }

    fn times(&self, other: &Self) -> Refusable<Self> {
        let left = self.single()?;
        let right = other.single()?;
        let error = (left.abs() + &self.error) * &other.error + right.abs() * &self.error;
        Self::of(left * right, error)
    }
}

fn segment<T: Unit>(Output { value, length, .. }: &Output<T>) -> Segment {
    Segment {
        unit: value.encrypted.as_ref().map(|_| value.factor.to_string()),
        offset: value.offset.to_string(),
        length: *length as u32,
        is_single: value.is_single(),
    }
}

impl<T: Unit> Program<T> {
    /// The plan that finishes this program, which was made from `circuit` for these `layouts`.
    pub fn finishing(&self, circuit: &Circuit, layouts: &[Layout]) -> Refusable<Finishing> {
        // Each gate that is needed, with the first formula that needs it.
        let mut needed = BTreeMap::new();
        for (formula, &root) in circuit.roots.iter().enumerate().rev() {
            let wires =
                if circuit.masks[root] == 0 { circuit.outer_cone(root) } else { vec![root] };
            needed.extend(wires.into_iter().map(|wire| (wire, formula)));
        }
        let numbers: HashMap<Wire, u32> = needed.keys().copied().zip(0..).collect();
        let operands = |a, b| Operands { left: numbers[a], right: numbers[b] };
        let constant = |value: Rational| NodeKind::Constant(value.to_string());
        let kind = |wire: &Wire| {
            if let Some(outputs) = self.outputs.get(wire) {
                let segments = outputs.iter().map(segment).collect();
                return Ok(NodeKind::Segments(Segments { segments }));
            }
            let count = |&set| count_rows(circuit, layouts, set);
            Ok(match &circuit.gates[*wire] {
                Gate::Constant(value) => constant(value.clone()),
                Gate::Count(set) => constant(BigInt::from(count(set)?).into()),
                Gate::InverseCount(set) => constant(inverse_count(count(set)?)?),
                Gate::Add(a, b) => NodeKind::Add(operands(a, b)),
                Gate::Multiply(a, b) => NodeKind::Multiply(operands(a, b)),
                Gate::Column(_) | Gate::Rotate(..) | Gate::Sum(_) => return Err(mismatch()),
            })
        };
        let node = |(wire, &formula)| {
            Ok(FinishingNode { kind: Some(kind(wire).map_err(locate(circuit, formula))?) })
        };
        Ok(Finishing {
            nodes: needed.iter().map(node).collect::<Refusable<_>>()?,
            answers: circuit.roots.iter().map(|root| numbers[root]).collect(),
        })
    }
}

fn parse(fraction: &str) -> Refusable<Rational> {
    let text = Some(fraction).filter(|text| text.len() as u64 <= MAX_BITS);
    text.and_then(|text| text.parse().ok()).ok_or_else(mismatch)
}

fn segments(finishing: &Finishing) -> impl Iterator<Item = &[Segment]> {
    finishing.nodes.iter().filter_map(|node| match &node.kind {
        Some(NodeKind::Segments(list)) => Some(&list.segments[..]),
        _ => None,
    })
}

/// Follows the plan, and gives each formula's answer or refusal. No answer has more than `rows` values.
pub(super) fn follow<T: Unit>(
    finishing: &Finishing,
    results: Vec<Decrypted<T>>,
    rows: u64,
) -> Refusable<Vec<Refusable<Estimate>>> {
    let encrypted = segments(finishing).flatten().filter(|segment| segment.unit.is_some());
    let length = |list: &[Segment]| list.iter().map(|x| u64::from(x.length)).sum::<u64>();
    let long_lists = segments(finishing).map(length).filter(|&length| length > 1);
    let long_lists: Vec<_> = long_lists.collect();
    if encrypted.count() != results.len()
        || long_lists.len() > finishing.answers.len()
        || long_lists.iter().any(|&length| length > rows)
    {
        return Err(mismatch());
    }
    let mut results = results.into_iter();
    let mut known = Vec::<Refusable<Estimate>>::new();
    for node in &finishing.nodes {
        let earlier = |number| lookup(&known, number);
        let estimate = match node.kind.as_ref().ok_or_else(mismatch)? {
            NodeKind::Constant(value) => Estimate::of(parse(value)?, Rational::zero()),
            NodeKind::Add(x) => earlier(x.left).and_then(|left| left.plus(earlier(x.right)?)),
            NodeKind::Multiply(x) => earlier(x.left).and_then(|left| left.times(earlier(x.right)?)),
            NodeKind::Segments(list) => Ok(join(&list.segments, &mut results)?),
        };
        known.push(estimate);
    }
    Ok(finishing.answers.iter().map(|&number| lookup(&known, number).cloned()).collect())
}

fn lookup(known: &[Refusable<Estimate>], number: u32) -> Refusable<&Estimate> {
    known.get(number as usize).ok_or_else(mismatch)?.as_ref().map_err(Refusal::clone)
}

/// The values of these `segments` in order. Each that is encrypted takes the next of the `results`.
fn join<T: Unit>(
    segments: &[Segment],
    results: &mut impl Iterator<Item = Decrypted<T>>,
) -> Refusable<Estimate> {
    let mut joined = Estimate::default();
    for segment in segments {
        let length = segment.length as usize;
        let offset = parse(&segment.offset)?;
        let Some(unit) = segment.unit.as_deref().map(parse).transpose()? else {
            joined.values.extend(vec![offset; length]);
            continue;
        };
        let sound = results.next().filter(|(_, ledger)| ledger.warning.is_empty());
        let (numerators, ledger) = sound.ok_or_else(mismatch)?;
        let values = numerators.par_iter().map(|x| Some(x.to_rational()? * &unit + &offset));
        let values: Vec<_> = values.collect::<Option<_>>().ok_or_else(mismatch)?;
        match &values[..] {
            [value] if segment.is_single => joined.values.extend(vec![value.clone(); length]),
            _ if values.len() == length => joined.values.extend(values),
            _ => return Err(mismatch()),
        }
        let error = ledger.error_estimate.map_or(Some(Rational::zero()), f64::to_rational);
        joined.error = joined.error.max(error.ok_or_else(mismatch)? * unit.abs());
    }
    Ok(joined)
}

#[test]
fn a_stored_plan_is_followed_whatever_the_order_of_its_results() {
    let sum = |unit: &str| {
        let segment =
            Segment { unit: Some(unit.into()), offset: "0".into(), length: 1, is_single: true };
        NodeKind::Segments(Segments { segments: vec![segment] })
    };
    let plan = |kinds: [NodeKind; 3]| Finishing {
        nodes: kinds.map(|kind| FinishingNode { kind: Some(kind) }).into(),
        answers: vec![2],
    };
    let answer = |plan: &Finishing, results: &[i128]| {
        let results = results.iter().map(|&value| (vec![value], v1::Ledger::default())).collect();
        Refusable::Ok(follow(plan, results, 1)?.remove(0)?.single()?.to_string())
    };
    let add = |right| NodeKind::Add(Operands { left: 0, right });
    assert_eq!(answer(&plan([sum("1/3"), sum("-2"), add(1)]), &[1, 5]), Ok("-29/3".into()));
    assert_eq!(answer(&plan([sum("-2"), sum("1/3"), add(1)]), &[5, 1]), Ok("-29/3".into()));
    assert_eq!(answer(&plan([sum("1"), sum("1"), add(1)]), &[5]), Err(mismatch()));
    assert_eq!(answer(&plan([sum("1"), sum("1"), add(2)]), &[5, 1]), Err(mismatch()));
    assert_eq!(answer(&plan([sum("1/0"), sum("1"), add(1)]), &[5, 1]), Err(mismatch()));
}
