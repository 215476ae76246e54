//! Works out one expression, in LaTeX or plain notation, with a fixed value for each variable.

use rtin_core::Digest;

use super::value::Value;
use crate::reading::patterns;

const MOST_TOKENS: usize = 400;
const MOST_NESTING: usize = 24;
/// The work that one expression may take, in squares of the operands' sizes.
const MOST_WORK: u64 = 1 << 31;

type Function = fn(f64) -> f64;
const FUNCTIONS: [(&str, Function); 12] = [
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("cot", |x| 1.0 / x.tan()),
    ("sec", |x| 1.0 / x.cos()),
    ("csc", |x| 1.0 / x.sin()),
    ("arcsin", f64::asin),
    ("arccos", f64::acos),
    ("arctan", f64::atan),
    ("ln", f64::ln),
    ("log", f64::log10),
    ("exp", f64::exp),
];
const GREEK: [&str; 10] = ["alpha", "beta", "gamma", "delta", "theta", "lambda", "mu", "sigma", "phi", "omega"];

patterns! {
    TOKEN = r"[0-9]+\.[0-9]+|\.?[0-9]+|\\[a-zA-Z]+|sqrt|(?:arc)?(?:sin|cos|tan)|cot|sec|csc|ln|log|exp|pi|\S";
    /// So many letters are a word, and no product.
    WORD = r"(?:^|[^\\a-zA-Z])([a-zA-Z]{4,})";
}

struct Parser<'a> {
    /// The next is last.
    tokens: Vec<&'a str>,
    /// Which set of values the variables take.
    point: u8,
    depth: usize,
    work: u64,
    is_within_bars: bool,
}

/// `None` for text that is no expression, or is too large to work out.
pub fn evaluate(text: &str, point: u8) -> Option<Value> {
    if WORD.captures_iter(text).any(|found| TOKEN.find_iter(&found[1]).count() >= 4) {
        return None;
    }
    let mut tokens: Vec<_> = TOKEN.find_iter(text).map(|token| token.as_str().trim_start_matches('\\')).collect();
    tokens.reverse();
    let mut parser = Parser { tokens, point, depth: 0, work: 0, is_within_bars: false };
    (parser.tokens.len() <= MOST_TOKENS).then(|| parser.sum()).flatten().filter(|_| parser.tokens.is_empty())
}

fn is_number(token: &str) -> bool {
    token.ends_with(|c: char| c.is_ascii_digit())
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        self.tokens.last().copied().unwrap_or("")
    }

    fn take(&mut self, token: &str) -> bool {
        self.tokens.pop_if(|next| *next == token).is_some()
    }

    fn charge(&mut self, value: Option<Value>) -> Option<Value> {
        self.work += value.as_ref()?.bits().pow(2);
        value.filter(|_| self.work <= MOST_WORK)
    }

    fn sum(&mut self) -> Option<Value> {
        let mut total = self.product()?;
        while let sign @ ("+" | "-") = self.peek() {
            self.tokens.pop();
            let term = self.product()?;
            total = self.charge(total.apply(if sign == "+" { '+' } else { '-' }, &term))?;
        }
        Some(total)
    }

    fn product(&mut self) -> Option<Value> {
        let mut total = self.signed()?;
        loop {
            let operator = match self.peek() {
                "" | "+" | "-" | ")" | "}" | "]" => return Some(total),
                "|" if self.is_within_bars => return Some(total),
                _ if self.take("/") => '/',
                _ if self.take("*") => '*',
                // Two numbers side by side are no product.
                next if is_number(next) => return None,
                _ => '*',
            };
            let factor = self.signed()?;
            total = self.charge(total.apply(operator, &factor))?;
        }
    }

    fn signed(&mut self) -> Option<Value> {
        let is_negative = !self.take("+") && self.take("-");
        self.depth += 1;
        let mut value = (self.depth <= MOST_NESTING).then(|| self.atom())??;
        if self.take("!") {
            value = self.charge(value.factorial().filter(|_| self.peek() != "!"))?;
        }
        if self.take("^") {
            let exponent = if self.peek() == "{" { self.atom() } else { self.signed() }?;
            value = self.charge(value.power(&exponent))?;
        }
        self.depth -= 1;
        Some(if is_negative { value.negated() } else { value })
    }

    fn enclosed(&mut self, close: &str) -> Option<Value> {
        self.sum().filter(|_| self.take(close))
    }

    /// Of a command. Without braces it is one digit, as in `\frac34`.
    fn argument(&mut self) -> Option<Value> {
        let next = self.peek();
        if next.len() > 1 && is_number(next) {
            self.tokens.pop();
            self.tokens.extend([&next[1..], &next[..1]]);
        }
        self.atom()
    }

    fn atom(&mut self) -> Option<Value> {
        let token = self.tokens.pop()?;
        match token {
            "(" => self.enclosed(")"),
            "{" => self.enclosed("}"),
            "[" => self.enclosed("]"),
            "|" => {
                self.is_within_bars = true;
                let inner = self.enclosed("|");
                self.is_within_bars = false;
                inner?.absolute()
            }
            "frac" => self.argument()?.apply('/', &self.argument()?),
            "binom" => {
                let (all, chosen) = (self.argument()?, self.argument()?);
                let ways = all.factorial()?.apply('/', &chosen.factorial()?)?;
                self.charge(Some(ways))?.apply('/', &all.apply('-', &chosen)?.factorial()?)
            }
            "sqrt" => {
                let degree = if self.take("[") { self.enclosed("]")? } else { Value::fraction(2, 1) };
                let root = self.atom()?.power(&Value::fraction(1, 1).apply('/', &degree)?);
                self.charge(root)
            }
            _ if is_number(token) => Value::decimal(token),
            _ => match FUNCTIONS.iter().find(|(name, _)| *name == token) {
                Some((_, function)) => self.call(*function),
                None => Value::constant(token).or_else(|| self.variable(token)),
            },
        }
    }

    fn call(&mut self, function: Function) -> Option<Value> {
        let base = if self.take("_") { Some(self.argument()?) } else { None };
        let exponent = if self.take("^") { Some(self.argument()?) } else { None };
        let mut argument = if self.peek() == "(" { self.atom() } else { self.signed() }?;
        // As in `\sin 2x`.
        if self.peek().len() == 1 && self.peek().starts_with(char::is_alphabetic) {
            argument = argument.apply('*', &self.signed()?)?;
        }
        let mut value = argument.by_float(function)?;
        if let Some(base) = base {
            value = value.apply('/', &base.by_float(function)?)?;
        }
        exponent.map_or(Some(value.clone()), |exponent| value.power(&exponent))
    }

    /// A value between 1 and 3 that depends on the name. At point 1, `x` is negative, which tells `|x|` from `x`.
    fn variable(&mut self, token: &str) -> Option<Value> {
        let mut name = (GREEK.contains(&token) || (token.len() == 1 && token.starts_with(char::is_alphabetic)))
            .then(|| token.to_owned())?;
        if self.take("_") {
            name += &self.argument()?.spelling();
        }
        let numerator = 100_003 + (Digest::of_parts([name.as_bytes(), &[self.point]]).seed() % 200_000) as i64;
        Some(Value::fraction(if self.point == 1 && name == "x" { -numerator } else { numerator }, 100_003))
    }
}
