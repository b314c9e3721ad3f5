//! The CKKS steps on numbers that no client would send. Each program is compiled or refused.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;

use super::{Disclosure, Options, check};
use crate::Reason;
use crate::ir::{
    Axis, Function, Interval, Number, Operand, Program, Real, Series, Smooth, Source, Step,
};
use crate::rlwe::ckks::Domain;
use crate::rlwe::{Bootstrapping, Context, Encryption, Fill, LedgerEntry, Parameters, Scheme};

static CONTEXTS: LazyLock<[Context; 2]> = LazyLock::new(|| {
    [
        Parameters::bootstrapping(Bootstrapping::Standard, 4096),
        Parameters::preset(Scheme::Ckks, 16_384),
    ]
    .map(|parameters| Context::new(parameters.unwrap(), true).unwrap())
});

fn numbers() -> impl Strategy<Value = f64> + Clone {
    let extreme =
        [0.0, 5e-324, 1e-300, 1e-30, 1e-9, 1e9, 1e30, 1e300, f64::MAX, f64::INFINITY, f64::NAN];
    let magnitudes =
        prop_oneof![3 => select(&[0.01, 0.5, 1.0, 8.0][..]), 1 => select(extreme.to_vec())];
    (magnitudes, select(&[1.0, 1.0, -1.0][..])).prop_map(|(magnitude, sign)| magnitude * sign)
}

fn intervals() -> impl Strategy<Value = Interval> + Clone {
    (numbers(), numbers()).prop_map(|(a, b)| Interval { low: a.min(b), high: a.max(b) })
}

fn functions() -> impl Strategy<Value = Function> {
    use Smooth::*;
    let series = (intervals(), prop::collection::vec(numbers(), 0..10), numbers());
    prop_oneof![
        select(&[Sigmoid, Tanh, Gelu, Exp, Log, Inverse, Sqrt, InverseSqrt][..])
            .prop_map(Function::Smooth),
        series.prop_map(|(interval, coefficients, error)| {
            Function::Series(Series { interval, coefficients, error }.into())
        }),
        numbers().prop_map(|gap| Function::Sign { gap: Real(gap) }),
        select(vec![Function::Abs, Function::Relu, Function::CoarseRelu]),
    ]
}

/// Steps that read nothing yet.
fn steps() -> impl Strategy<Value = Step<()>> {
    let counts = select(&[0, 1, 2, 3, 2048, 4096, usize::MAX][..]);
    let sides = prop_oneof![
        Just(Operand::Encrypted(())),
        numbers().prop_map(|x| Operand::Scalar(Number::Complex(x.into()))),
        numbers().prop_map(|x| Operand::Plain([Number::Complex(x.into()); 2].into())),
    ];
    let binary = select(&[Step::Maximum, Step::Multiply, Step::Add][..]);
    prop_oneof![
        3 => functions().prop_map(|function| Step::Function(function, ())),
        2 => (binary, sides).prop_map(|(step, side)| step(Operand::Encrypted(()), side)),
        1 => intervals().prop_map(|interval| Step::Within((), interval)),
        1 => numbers().prop_map(|error| Step::AssumeError((), Real(error))),
        1 => (counts.clone(), counts).prop_map(|(length, stride)| Step::BroadcastSum((), Axis { length, stride })),
        2 => select(vec![Step::Bootstrap(()), Step::Largest(()), Step::Sum(()), Step::Shrink(())]),
    ]
}

fn input(
    context: &Context,
    length: usize,
    interval: Interval,
    limbs: usize,
) -> Option<LedgerEntry> {
    let fresh = context.fresh_entry(length.max(1), Some(interval.magnitude()), 1);
    let entry = LedgerEntry {
        domain: Some(Domain::Real(interval)),
        limbs: limbs.min(fresh.limbs),
        fill: if length == 0 { Fill::Repeated } else { Fill::Zeros },
        ..context.with_declared_unit(fresh)
    };
    context.admit(entry, Encryption::SecretKey, true).ok()
}

proptest! {
    #[test]
    fn no_number_makes_the_ledger_panic(
        steps in prop::collection::vec(steps(), 1..4),
        shape in (select(&[0, 1, 2, 4096][..]), intervals(), 1..40usize),
        [bootstraps, warn, hides] in any::<[bool; 3]>(),
    ) {
        let context = &CONTEXTS[usize::from(!bootstraps)];
        let (length, interval, limbs) = shape;
        let Some(entry) = input(context, length, interval, limbs) else { return Ok(()) };
        let chained = |(index, step): (usize, &Step<()>)| {
            step.try_map(|()| Ok(index.checked_sub(1).map_or(Source::Input(0), Source::Step))).unwrap()
        };
        let outputs = vec![Source::Step(steps.len() - 1)];
        let program = Program { steps: steps.iter().enumerate().map(chained).collect(), outputs };
        let disclosure = if hides { Disclosure::ValuesWithoutOperands } else { Disclosure::Everything };
        let options = Options { warn, disclosure, ..Options::default() };
        let compiled = check(context, &program, &[&entry], options).and_then(|checked| {
            checked.outputs().for_each(|output| assert_eq!(context.check_entry(output), Ok(())));
            checked.compile(context)
        });
        prop_assert_ne!(compiled.err().map(|refusal| refusal.reason), Some(Reason::Internal));
    }
}
