//! Float arithmetic. Sprig does it in decimal, which is why `addf 0.1 0.2` is exactly `0.3`.

use go_template::Param::Any;
use go_template::{Budget, Error, Function, Value, strconv};
use num_bigint::{BigInt, Sign};

use crate::Outcome;
use crate::convert::to_float;

/// The places that a quotient keeps.
const DIVISION_PLACES: i64 = 16;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("add1f", &[Any], |ev, args| fold(&args[0], &[Value::Int(1)], Decimal::add, ev.budget())),
    Function::variadic("addf", &[], Any, |ev, args| fold(&Value::Int(0), &args, Decimal::add, ev.budget())),
    Function::variadic("subf", &[Any], Any, |ev, args| fold(&args[0], &args[1..], Decimal::subtract, ev.budget())),
    Function::variadic("mulf", &[Any], Any, |ev, args| fold(&args[0], &args[1..], Decimal::multiply, ev.budget())),
    Function::variadic("divf", &[Any], Any, |ev, args| fold(&args[0], &args[1..], Decimal::divide, ev.budget())),
];

type Operation = fn(Decimal, Decimal) -> Result<Decimal, Error>;

fn fold(first: &Value, rest: &[Value], operation: Operation, budget: &Budget) -> Outcome {
    let mut result = Decimal::from_float(to_float(first))?;
    for operand in rest {
        result = operation(result, Decimal::from_float(to_float(operand))?)?;
        let words = (result.coefficient.bits() / 64) as usize;
        budget.spend(30 + words * (4 + words / 16))?;
    }
    Ok(result.to_float().into())
}

/// `coefficient` times ten to the power of `exponent`.
struct Decimal {
    coefficient: BigInt,
    exponent: i64,
}

impl Decimal {
    /// The shortest decimal that reads back as `number`.
    fn from_float(number: f64) -> Result<Decimal, Error> {
        let text = strconv::format_float(number, b'e', None);
        let parsed = text.split_once('e').and_then(|(digits, exponent)| {
            let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64);
            Some(Decimal {
                coefficient: digits.replace('.', "").parse().ok()?,
                exponent: exponent.parse::<i64>().ok()? - places,
            })
        });
        parsed.ok_or_else(|| Error::new(format!("Cannot create a Decimal from {text}")))
    }

    fn to_float(&self) -> f64 {
        format!("{}e{}", self.coefficient, self.exponent).parse().expect("digits with an exponent are a float")
    }

    /// The coefficient that gives the same number with a smaller exponent.
    fn coefficient_at(self, exponent: i64) -> BigInt {
        self.coefficient * BigInt::from(10).pow((self.exponent - exponent) as u32)
    }

    fn add(self, other: Decimal) -> Result<Decimal, Error> {
        let exponent = self.exponent.min(other.exponent);
        Ok(Decimal { coefficient: self.coefficient_at(exponent) + other.coefficient_at(exponent), exponent })
    }

    fn subtract(self, other: Decimal) -> Result<Decimal, Error> {
        self.add(Decimal { coefficient: -other.coefficient, ..other })
    }

    fn multiply(self, other: Decimal) -> Result<Decimal, Error> {
        Ok(Decimal { coefficient: self.coefficient * other.coefficient, exponent: self.exponent + other.exponent })
    }

    /// Rounds a half away from zero.
    fn divide(self, divisor: Decimal) -> Result<Decimal, Error> {
        if divisor.coefficient.sign() == Sign::NoSign {
            return Err(Error::new("decimal division by 0"));
        }
        let dividend = Decimal { exponent: self.exponent + DIVISION_PLACES, ..self };
        let exponent = dividend.exponent.min(divisor.exponent);
        let (dividend, divisor) = (dividend.coefficient_at(exponent), divisor.coefficient_at(exponent));
        let magnitude = (dividend.magnitude() * 2_u8 + divisor.magnitude()) / (divisor.magnitude() * 2_u8);
        Ok(Decimal {
            coefficient: BigInt::from_biguint(dividend.sign() * divisor.sign(), magnitude),
            exponent: -DIVISION_PLACES,
        })
    }
}
