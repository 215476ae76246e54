//! Complex numbers that are exact fractions where they can be, and precise to a known number of digits otherwise.

use num_bigint::BigInt;
use num_complex::Complex;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

/// Arithmetic stops at numbers of this size, which bounds its time.
const MOST_BITS: u64 = 16_384;
const ROOT_DIGITS: u32 = 120;
/// Digits that rounding on the way may have spoiled.
const GUARD_DIGITS: u32 = 15;
const FLOAT_DIGITS: u32 = 12;
const MOST_ROOT: u32 = 24;
const PI: &str =
    "3.1415926535897932384626433832795028841971693993751058209749445923078164062862089986280348253421170679";
const E: &str =
    "2.7182818284590452353602874713526624977572470936999595749669676277240766303535475945713821785251664274";

#[derive(Clone, Debug)]
pub struct Value {
    number: Complex<BigRational>,
    /// How many digits can be trusted. `None` for an exact value.
    digits: Option<u32>,
}

fn ten_to(power: u32) -> BigRational {
    BigInt::from(10).pow(power).into()
}

impl Value {
    fn real(number: BigRational, digits: Option<u32>) -> Self {
        Self { number: number.into(), digits }
    }

    pub fn fraction(numerator: i64, denominator: u32) -> Self {
        Self::real(BigRational::new(numerator.into(), denominator.max(1).into()), None)
    }

    /// Digits, perhaps with a point.
    pub fn decimal(text: &str) -> Option<Self> {
        let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
        let digits: BigInt = format!("{whole}{decimals}").parse().ok()?;
        Some(Self::real(BigRational::from(digits) / ten_to(decimals.len() as u32), None))
    }

    pub fn constant(name: &str) -> Option<Self> {
        match name {
            "i" => Some(Self { number: Complex::i(), digits: None }),
            "pi" | "e" => {
                Some(Self { digits: Some(100 - GUARD_DIGITS), ..Self::decimal(if name == "e" { E } else { PI })? })
            }
            _ => None,
        }
    }

    pub fn bits(&self) -> u64 {
        [&self.number.re, &self.number.im].iter().map(|part| part.numer().bits().max(part.denom().bits())).sum()
    }

    fn as_real(&self) -> Option<&BigRational> {
        self.number.im.is_zero().then_some(&self.number.re)
    }

    fn as_count(&self) -> Option<u32> {
        self.as_real().filter(|real| real.is_integer())?.to_u32()
    }

    /// `None` for a division by zero, or a result past the bound. `operator` is one of `+-*/`.
    pub fn apply(&self, operator: char, other: &Self) -> Option<Self> {
        let (a, b) = (&self.number, &other.number);
        let number = match (operator, self.as_real().zip(other.as_real())) {
            _ if self.bits() + other.bits() > 2 * MOST_BITS => return None,
            ('+', _) => a + b,
            ('-', _) => a - b,
            ('*', Some((a, b))) => (a * b).into(),
            ('*', None) => a * b,
            _ if b.is_zero() => return None,
            (_, Some((a, b))) => (a / b).into(),
            (_, None) => a / b,
        };
        Some(Self { number, digits: self.digits.into_iter().chain(other.digits).min() })
    }

    pub fn negated(&self) -> Self {
        Self { number: -&self.number, digits: self.digits }
    }

    /// For what has no exact form here, such as a logarithm.
    pub fn by_float(&self, function: impl Fn(f64) -> f64) -> Option<Self> {
        Some(Self::real(BigRational::from_float(function(self.as_real()?.to_f64()?))?, Some(FLOAT_DIGITS)))
    }

    pub fn absolute(&self) -> Option<Self> {
        Self::real(self.number.norm_sqr(), self.digits).root(2)
    }

    fn root(&self, degree: u32) -> Option<Self> {
        let real = self.as_real()?;
        if real.is_negative() {
            let root = self.negated().root(degree)?;
            return if degree == 2 {
                root.apply('*', &Self::constant("i")?)
            } else {
                (degree % 2 == 1).then(|| root.negated())
            };
        }
        let exact = BigRational::new(real.numer().nth_root(degree), real.denom().nth_root(degree));
        if exact.pow(degree as i32) == *real {
            return Some(Self::real(exact, self.digits));
        }
        let places = ROOT_DIGITS + (real.denom().bits().saturating_sub(real.numer().bits()) / 3) as u32 / degree;
        let scaled = (real * ten_to(places * degree)).to_integer().nth_root(degree);
        Some(Self::real(
            BigRational::from(scaled) / ten_to(places),
            Some(self.digits.unwrap_or(u32::MAX).min(ROOT_DIGITS - GUARD_DIGITS)),
        ))
    }

    pub fn power(&self, exponent: &Self) -> Option<Self> {
        let exponent = exponent.as_real().map(|real| (real, exponent.digits))?;
        let degree = exponent.0.denom().to_u32().filter(|degree| *degree <= MOST_ROOT && exponent.1.is_none());
        let Some(degree) = degree else {
            let exponent = exponent.0.to_f64()?;
            return self.by_float(|base| base.powf(exponent));
        };
        let (base, times) =
            (if degree == 1 { self.clone() } else { self.root(degree)? }, exponent.0.numer().abs().to_u32()?);
        let is_unit = base.number.norm_sqr() == ten_to(0) && base.bits() <= 2;
        if !is_unit && (base.bits() - 1).saturating_mul(times.into()) > MOST_BITS {
            return None;
        }
        let number = base.as_real().map_or_else(|| base.number.powu(times), |real| real.pow(times as i32).into());
        let raised = Self { number, digits: base.digits };
        if exponent.0.is_negative() { Self::fraction(1, 1).apply('/', &raised) } else { Some(raised) }
    }

    pub fn factorial(&self) -> Option<Self> {
        let count = self.as_count().filter(|count| *count <= 1500)?;
        Some(Self::real((1..=count).map(BigInt::from).product::<BigInt>().into(), None))
    }

    pub fn equals(&self, other: &Self) -> bool {
        let Some(digits) = self.digits.into_iter().chain(other.digits).min() else {
            return self.number == other.number;
        };
        let size = if self.number.is_zero() || other.number.is_zero() { ten_to(0) } else { self.number.l1_norm() };
        (&self.number - &other.number).l1_norm() * ten_to(digits) <= size
    }

    /// The same for equal values.
    pub fn spelling(&self) -> String {
        let rounded = |part: &BigRational| format!("{:.10e}", part.to_f64().unwrap_or(f64::NAN));
        match self.as_real() {
            Some(real) if self.digits.is_none() && self.bits() > 36 => real.to_string(),
            _ => format!("{} {}", rounded(&self.number.re), rounded(&self.number.im)),
        }
    }
}
