//! Functions, to and from their messages.

use hearth_schemes::ir::{Function, Real, Series, Smooth};
use hearth_schemes::{Refusal, Result, refusal};

use crate::required;
use crate::v1::step::function::{self, Function as Message, Name};

impl From<&Series> for function::Series {
    fn from(series: &Series) -> Self {
        let Series { interval, coefficients, error } = series.clone();
        Self { interval: Some(interval.into()), coefficients, error }
    }
}

impl TryFrom<function::Series> for Series {
    type Error = Refusal;

    fn try_from(
        function::Series { interval, coefficients, error }: function::Series,
    ) -> Result<Self> {
        Ok(Self {
            interval: required(interval, "the series' interval")?.into(),
            coefficients,
            error,
        })
    }
}

pub(super) fn encode(function: &Function) -> Message {
    let name = match function {
        Function::Smooth(Smooth::Sigmoid) => Name::Sigmoid,
        Function::Smooth(Smooth::Tanh) => Name::Tanh,
        Function::Smooth(Smooth::Gelu) => Name::Gelu,
        Function::Smooth(Smooth::Exp) => Name::Exp,
        Function::Smooth(Smooth::Log) => Name::Log,
        Function::Smooth(Smooth::Inverse) => Name::Inverse,
        Function::Smooth(Smooth::Sqrt) => Name::Sqrt,
        Function::Smooth(Smooth::InverseSqrt) => Name::InverseSqrt,
        Function::Abs => Name::Abs,
        Function::Relu => Name::Relu,
        Function::CoarseRelu => Name::CoarseRelu,
        Function::Sign { gap } => return Message::SignGap(gap.0),
        Function::Series(series) => return Message::Series((&**series).into()),
    };
    Message::Name(name.into())
}

pub(super) fn decode(message: Message) -> Result<Function> {
    Ok(match message {
        Message::Name(number) => named(number)?,
        Message::SignGap(gap) => Function::Sign { gap: Real(gap) },
        Message::Series(series) => Function::Series(Series::try_from(series)?.into()),
    })
}

fn named(number: i32) -> Result<Function> {
    Ok(match Name::try_from(number).unwrap_or_default() {
        Name::Sigmoid => Function::Smooth(Smooth::Sigmoid),
        Name::Tanh => Function::Smooth(Smooth::Tanh),
        Name::Gelu => Function::Smooth(Smooth::Gelu),
        Name::Exp => Function::Smooth(Smooth::Exp),
        Name::Log => Function::Smooth(Smooth::Log),
        Name::Inverse => Function::Smooth(Smooth::Inverse),
        Name::Sqrt => Function::Smooth(Smooth::Sqrt),
        Name::InverseSqrt => Function::Smooth(Smooth::InverseSqrt),
        Name::Abs => Function::Abs,
        Name::Relu => Function::Relu,
        Name::CoarseRelu => Function::CoarseRelu,
        Name::Unspecified => return Err(refusal!(InvalidInput, "{number} names no function")),
    })
}

#[test]
fn every_name_survives_its_message() {
    let functions = (1..).map_while(|number| Some((number, named(number).ok()?)));
    let checked = functions.inspect(|(number, function)| {
        assert_eq!(encode(function), Message::Name(*number));
    });
    assert_eq!(checked.count(), Name::CoarseRelu as usize);
}
