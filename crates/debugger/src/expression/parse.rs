//! Text to a tree. Besides C there are gdb's `$names`, `x@count`, `x@entry` and rocgdb's `space#address`.

use std::sync::Arc;

use super::{Number, Value};
use crate::inferior::Space;
use crate::symbols::Type;
use crate::{Result, fail};

/// Of parentheses and operators together, which bounds the recursion of all that walks the tree.
const MOST_OPERATORS: usize = 200;

/// Longest first.
const SYMBOLS: [&str; 43] = [
    "<<=", ">>=", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
    "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", "=", "?", ":", "(", ")", "[", "]", ".", "@", "#", "{",
    "}",
];
/// From the loosest binding to the tightest.
const LEVELS: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];
const QUALIFIERS: [&str; 6] = ["const", "volatile", "struct", "union", "enum", "class"];

#[derive(Clone)]
pub enum Expression {
    Constant(Value),
    Name(String),
    /// A kernel argument as the host passed it.
    AtEntry(String),
    /// Without the first `$`.
    Dollar(String),
    Unary(&'static str, Box<Expression>),
    Binary(&'static str, Box<Expression>, Box<Expression>),
    Assign(Box<Expression>, Box<Expression>),
    Choice(Box<[Expression; 3]>),
    Index(Box<Expression>, Box<Expression>),
    Member(Box<Expression>, String),
    Cast(Arc<Type>, Box<Expression>),
    InSpace(Space, Box<Expression>),
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    Number(&'a str),
    Character(u8),
    Symbol(&'static str),
}

/// `type_named` knows the program's types, and gives `None` for a name that a variable hides.
pub fn parse(text: &str, type_named: &dyn Fn(&str) -> Option<Arc<Type>>) -> Result<Expression> {
    let mut parser = Parser { tokens: tokens(text)?, at: 0, operators: 0, type_named };
    let expression = parser.assignment()?;
    if parser.at < parser.tokens.len() { parser.unexpected() } else { Ok(expression) }
}

/// Each with the text from it on.
fn tokens(text: &str) -> Result<Vec<(Token<'_>, &str)>> {
    let (mut found, mut rest) = (Vec::new(), text.trim());
    while let Some(first) = rest.chars().next() {
        let is_number = rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit());
        let (token, length) = if is_number {
            let ends = |&(at, c): &(usize, char)| {
                let is_sign = "+-".contains(c) && rest[..at].ends_with(['e', 'E']) && !rest.starts_with("0x");
                !(c.is_ascii_alphanumeric() || c == '.' || is_sign)
            };
            let length = rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at);
            (Token::Number(&rest[..length]), length)
        } else if first.is_alphabetic() || "_$".contains(first) {
            let end = |from: usize| rest[from..].find(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
            let mut length = end(0).unwrap_or(rest.len());
            while rest[length..].starts_with("::") {
                length = end(length + 2).map_or(rest.len(), |more| length + 2 + more);
            }
            (Token::Word(&rest[..length]), length)
        } else if let [b'\'', byte, b'\'', ..] = rest.as_bytes() {
            (Token::Character(*byte), 3)
        } else if let Some((name, _)) = rest.strip_prefix('\'').and_then(|quoted| quoted.split_once('\'')) {
            let escape = [("\\n", b'\n'), ("\\t", b'\t'), ("\\0", 0)].into_iter().find(|(text, _)| *text == name);
            (escape.map_or(Token::Word(name), |(_, byte)| Token::Character(byte)), name.len() + 2)
        } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else {
            fail!("Invalid character '{first}' in expression.");
        };
        found.push((token, rest));
        rest = rest[length..].trim_start();
    }
    Ok(found)
}

fn number(text: &str) -> Option<Value> {
    let text = text.to_ascii_lowercase();
    let digits = text.trim_end_matches(['u', 'l']);
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ if text.contains(['.', 'e', 'f']) => {
            let ty = Type::float(if text.ends_with('f') { 4 } else { 8 });
            return Some(Number::Float(text.trim_end_matches('f').parse().ok()?).to_value(ty));
        }
        _ => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let fits = |&(size, is_signed): &(u64, bool)| {
        let is_allowed = if is_signed { !text.contains('u') } else { text.contains('u') || radix != 10 || size == 8 };
        is_allowed && (size == 8 || !text.contains('l')) && u128::from(value) >> (size * 8 - u64::from(is_signed)) == 0
    };
    let (size, is_signed) = [(4, true), (4, false), (8, true), (8, false)].into_iter().find(fits)?;
    Some(Value::of_bits(Type::integer(size, is_signed), value.into()))
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, &'a str)>,
    at: usize,
    operators: usize,
    type_named: &'a dyn Fn(&str) -> Option<Arc<Type>>,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Option<Token<'a>> {
        self.tokens.get(self.at + ahead).map(|(token, _)| *token)
    }

    fn unexpected<T>(&self) -> Result<T> {
        fail!("A syntax error in expression, near `{}'.", self.tokens.get(self.at).map_or("", |(_, rest)| rest))
    }

    fn take(&mut self, symbols: &[&str]) -> Result<Option<&'static str>> {
        let Some(Token::Symbol(symbol)) = self.peek(0) else { return Ok(None) };
        if !symbols.contains(&symbol) {
            return Ok(None);
        }
        self.advance()?;
        Ok(Some(symbol))
    }

    fn advance(&mut self) -> Result<()> {
        (self.at, self.operators) = (self.at + 1, self.operators + 1);
        if self.operators > MOST_OPERATORS {
            fail!("The expression has more than {MOST_OPERATORS} operators; split it, using $variables.");
        }
        Ok(())
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        self.take(&[symbol])?.map_or_else(|| self.unexpected(), |_| Ok(()))
    }

    fn assignment(&mut self) -> Result<Expression> {
        let left = self.binary(0)?;
        if self.take(&["?"])?.is_some() {
            let chosen = self.assignment()?;
            self.expect(":")?;
            return Ok(Expression::Choice(Box::new([left, chosen, self.assignment()?])));
        }
        let Some(symbol) = self.take(&["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="])? else {
            return Ok(left);
        };
        let right = match (&symbol[..symbol.len() - 1], self.assignment()?) {
            ("", right) => right,
            (operator, right) => Expression::Binary(operator, left.clone().into(), right.into()),
        };
        Ok(Expression::Assign(left.into(), right.into()))
    }

    fn binary(&mut self, lowest: usize) -> Result<Expression> {
        let mut left = self.unary()?;
        while let Some(Token::Symbol(symbol)) = self.peek(0)
            && let Some(level) = (lowest..LEVELS.len()).find(|&level| LEVELS[level].contains(&symbol))
        {
            self.advance()?;
            left = Expression::Binary(symbol, left.into(), self.binary(level + 1)?.into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression> {
        if let Some(symbol) = self.take(&["-", "+", "!", "~", "*", "&"])? {
            return Ok(Expression::Unary(symbol, self.unary()?.into()));
        }
        if let Some(ty) = self.enclosed_type("(", ")")? {
            return Ok(Expression::Cast(ty, self.unary()?.into()));
        }
        if let Some(ty) = self.enclosed_type("{", "}")? {
            let pointer = Expression::Cast(Type::pointer(ty, Space::Global), self.unary()?.into());
            return Ok(Expression::Unary("*", pointer.into()));
        }
        match (self.peek(0), self.peek(1)) {
            (Some(Token::Word("sizeof")), _) => {
                self.advance()?;
                Ok(match self.enclosed_type("(", ")")? {
                    Some(ty) => Expression::Constant(Value::of_bits(Type::integer(8, false), ty.size.into())),
                    None => Expression::Unary("sizeof", self.unary()?.into()),
                })
            }
            (Some(Token::Word(name)), Some(Token::Symbol("#"))) => {
                let Some(space) = Space::from_name(name) else {
                    fail!(
                        "No address space \"{name}\"; there are global, generic, local, private_lane and private_wave."
                    );
                };
                self.at += 1;
                self.advance()?;
                Ok(Expression::InSpace(space, self.unary()?.into()))
            }
            _ => self.postfix(),
        }
    }

    /// Takes nothing unless a type follows.
    fn enclosed_type(&mut self, open: &'static str, close: &str) -> Result<Option<Arc<Type>>> {
        let word = |ahead| if let Some(Token::Word(word)) = self.peek(ahead) { Some(word) } else { None };
        let words: Vec<_> = (1..).map_while(word).collect();
        let space_of = |word: &str| Space::from_name(word.trim_start_matches('_')).filter(|_| words.len() > 1);
        let name = words.iter().filter(|word| !QUALIFIERS.contains(word) && space_of(word).is_none());
        let name = name.copied().collect::<Vec<_>>().join(" ");
        if self.peek(0) != Some(Token::Symbol(open)) || name.is_empty() {
            return Ok(None);
        }
        let Some(mut ty) = Type::built_in(&name).or_else(|| (self.type_named)(&name)) else { return Ok(None) };
        let space = words.iter().find_map(|word| space_of(word)).unwrap_or(Space::Global);
        self.at += words.len() + 1;
        while self.take(&["*"])?.is_some() {
            ty = Type::pointer(ty, space);
        }
        if let (Some(Token::Symbol("[")), Some(Token::Number(count))) = (self.peek(0), self.peek(1)) {
            ty = Type::array(ty, count.parse().or_else(|_| self.unexpected())?);
            self.at += 2;
            self.expect("]")?;
        }
        self.expect(close)?;
        Ok(Some(ty))
    }

    fn postfix(&mut self) -> Result<Expression> {
        let mut left = self.primary()?;
        while let Some(symbol) = self.take(&["[", ".", "->", "("])? {
            left = match (symbol, self.peek(0)) {
                ("(", _) => fail!("Functions cannot be called; $_lane, threadIdx and blockIdx give a lane's position."),
                ("[", _) => {
                    let index = self.assignment()?;
                    self.expect("]")?;
                    Expression::Index(left.into(), index.into())
                }
                (_, Some(Token::Word(name))) => {
                    self.at += 1;
                    Expression::Member(left.into(), name.into())
                }
                _ => return self.unexpected(),
            };
        }
        Ok(left)
    }

    fn primary(&mut self) -> Result<Expression> {
        if self.take(&["("])?.is_some() {
            let inner = self.assignment()?;
            return self.expect(")").map(|()| inner);
        }
        let found = match self.peek(0) {
            Some(Token::Number(text)) => {
                Expression::Constant(number(text).ok_or_else(|| format!("Invalid number \"{text}\"."))?)
            }
            Some(Token::Character(byte)) => Expression::Constant(Value::of_bits(Type::integer(1, true), byte.into())),
            Some(Token::Word(name))
                if [self.peek(1), self.peek(2)] == [Token::Symbol("@"), Token::Word("entry")].map(Some) =>
            {
                self.at += 2;
                Expression::AtEntry(name.into())
            }
            Some(Token::Word(name)) => match name.strip_prefix('$') {
                Some(name) => Expression::Dollar(name.into()),
                None => Expression::Name(name.into()),
            },
            _ => return self.unexpected(),
        };
        self.at += 1;
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::{Memo, Scope};
    use crate::saved::Saved;

    fn printed(text: &str) -> String {
        let (inferior, memo) = (Saved::default(), Memo::default());
        let scope = Scope::new(&inferior, &memo, None, 0, 0);
        scope.value_of(text).and_then(|value| scope.show(&value, None)).unwrap_or_else(|error| error.0)
    }

    #[test]
    fn arithmetic_follows_c() {
        for (text, value) in [
            ("1 + 2 * 3 << 1", "14"),
            ("-7 / 2", "-3"),
            ("-1 < 1u", "0"),
            ("0xffffffff + 1", "0"),
            ("4294967295 + 1", "4294967296"),
            ("(unsigned char) 300", "44 ','"),
            ("1.0f / 3", "0.333333343"),
            ("0.1", "0.10000000000000001"),
            ("1e20f", "1.00000002e+20"),
            ("0 ? 1 / 0 : sizeof(long long)", "8"),
            ("(int *) local#16 + 1", "(int *) local#0x14"),
            ("1 / 0", "Division by zero"),
            ("1 +", "A syntax error in expression, near `'."),
        ] {
            assert_eq!(printed(text), value, "{text}");
        }
        assert!(printed(&"(".repeat(100_000)).contains("more than 200 operators"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_gets_a_value_or_a_message(
            text in r"([-+*/%&|^~!<>=?:()\[\].@#'é ]|\(int\*?\)|\(char\[9\]\)|local#|\$[a-z0-9]?|0x[0f]{1,16}|[0-9]|1e9){0,12}"
        ) {
            prop_assert!(!printed(&text).is_empty());
        }
    }
}
