//! Python literals, such as `[(1, 'a'), None]`, read without running Python.

const MOST_NESTING: usize = 64;

/// Two are equal when Python finds them so.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Literal {
    None,
    /// In one spelling. `True` is 1.
    Number(String),
    Text(String),
    Bytes(String),
    List(Vec<Literal>),
    Tuple(Vec<Literal>),
    /// These two are sorted.
    Set(Vec<Literal>),
    Dict(Vec<(Literal, Literal)>),
}

struct Parser<'a> {
    rest: &'a str,
}

impl Literal {
    pub fn parse(text: &str) -> Option<Self> {
        // A tuple needs no brackets.
        let bracketed = format!("({text})");
        let mut parser = Parser { rest: &bracketed };
        parser.value(0).filter(|_| parser.rest.is_empty() && !text.trim().is_empty())
    }
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// Reads items up to `close`. Returns whether any comma stood among them.
    fn items(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<bool> {
        let mut has_comma = false;
        while !self.take(close) {
            item(self)?;
            if !self.take(",") {
                return self.take(close).then_some(has_comma);
            }
            has_comma = true;
        }
        Some(has_comma)
    }

    fn value(&mut self, depth: usize) -> Option<Literal> {
        let (mut items, mut values) = (Vec::new(), Vec::new());
        let mut item = |parser: &mut Self| {
            items.push(parser.value(depth + 1)?);
            Some(())
        };
        if depth > MOST_NESTING {
            None
        } else if self.take("[") {
            self.items("]", item).map(|_| Literal::List(items))
        } else if self.take("(") {
            let has_comma = self.items(")", item)?;
            if items.len() == 1 && !has_comma { items.pop() } else { Some(Literal::Tuple(items)) }
        } else if self.take("{") {
            self.items("}", |parser| {
                item(parser)?;
                if parser.take(":") {
                    values.push(parser.value(depth + 1)?);
                }
                Some(())
            })?;
            if values.len() == items.len() {
                let entries: std::collections::BTreeMap<_, _> = items.into_iter().zip(values).collect();
                return Some(Literal::Dict(entries.into_iter().collect()));
            }
            items.sort();
            items.dedup();
            values.is_empty().then_some(Literal::Set(items))
        } else {
            self.scalar()
        }
    }

    fn scalar(&mut self) -> Option<Literal> {
        patterns! { NUMBER = r"^[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"; }
        let words = [
            ("None", Literal::None),
            ("True", Literal::Number("1".into())),
            ("False", Literal::Number("0".into())),
            ("set()", Literal::Set(Vec::new())),
        ];
        if let Some((_, value)) = words.into_iter().find(|(word, _)| self.take(word)) {
            return Some(value);
        }
        self.rest = self.rest.trim_start();
        let Some(number) = NUMBER.find(self.rest) else {
            return if self.take("b") { self.string().map(Literal::Bytes) } else { self.string().map(Literal::Text) };
        };
        self.rest = &self.rest[number.end()..];
        let number = number.as_str().trim_start_matches('+');
        let is_float = number.contains(['.', 'e', 'E']);
        Some(Literal::Number(if is_float {
            (number.parse::<f64>().ok()? + 0.0).to_string()
        } else {
            number.to_owned()
        }))
    }

    fn string(&mut self) -> Option<String> {
        let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| self.rest.starts_with(quote))?;
        let (mut characters, mut text) = (self.rest[quote.len()..].chars(), String::new());
        while !characters.as_str().starts_with(quote) {
            let character = characters.next().filter(|character| *character != '\n' || quote.len() == 3)?;
            if character != '\\' {
                text.push(character);
                continue;
            }
            match characters.next()? {
                escape @ ('x' | 'u' | 'U') => {
                    let length =
                        [('x', 2), ('u', 4)].iter().find(|(name, _)| *name == escape).map_or(8, |(_, length)| *length);
                    let digits: String = characters.by_ref().take(length).collect();
                    text.push(char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?);
                }
                escape => match "nrt0abfv\\'\"".find(escape) {
                    Some(position) => text.extend("\n\r\t\0\x07\x08\x0c\x0b\\'\"".chars().nth(position)),
                    None => text.extend(['\\', escape]),
                },
            }
        }
        self.rest = &characters.as_str()[quote.len()..];
        Some(text)
    }
}
