//! Text to a tree. Besides C there are gdb's `$names`, `x@count`, `x@entry` and rocgdb's `space#address`.

use std::sync::Arc;

use super::tokens::{Token, integer, number, tokens, unescaped};
use crate::error::{Result, fail};
use crate::space::Space;
use crate::symbols::{Source, Type, Value};

/// Of parentheses and operators together, which bounds the recursion of all that walks the tree.
const MOST_OPERATORS: usize = 200;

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
const QUALIFIERS: [&str; 9] =
    ["const", "volatile", "restrict", "__restrict", "__restrict__", "struct", "union", "enum", "class"];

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
    Assign {
        place: Box<Expression>,
        value: Box<Expression>,
        gives_old: bool,
    },
    Call(Box<Expression>, Vec<Expression>),
    Choice(Box<[Expression; 3]>),
    Index(Box<Expression>, Box<Expression>),
    /// Of a tensor, with an index for each axis.
    Element(String, Vec<Expression>),
    Member(Box<Expression>, String),
    Cast(Arc<Type>, Box<Expression>),
    InSpace(Space, Box<Expression>),
}

/// `type_named` knows the program's types, and gives `None` for a name that a variable hides.
pub fn parse(text: &str, is_fortran: bool, type_named: &dyn Fn(&str) -> Option<Arc<Type>>) -> Result<Expression> {
    let text = if is_fortran { text.to_lowercase() } else { text.into() };
    let tokens = tokens(&text, is_fortran, &|name| type_named(name).is_some())?;
    let mut parser = Parser { tokens, at: 0, operators: 0, has_update: false, type_named };
    let expression = parser.assignment()?;
    if parser.at < parser.tokens.len() { parser.unexpected() } else { Ok(expression) }
}

enum Derivation {
    Pointer,
    Array(u64),
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, &'a str)>,
    at: usize,
    operators: usize,
    has_update: bool,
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
        self.at += 1;
        self.operators += 1;
        if self.operators > MOST_OPERATORS {
            fail!("The expression has more than {MOST_OPERATORS} operators; split it, using $variables.");
        }
        Ok(())
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        self.take(&[symbol])?.map_or_else(|| self.unexpected(), |_| Ok(()))
    }

    /// After the opening bracket. As in Python, a comma makes the indices a tuple, and may also follow the last.
    fn subscript(&mut self, whole: Expression) -> Result<Expression> {
        let first = self.assignment()?;
        let (Expression::Name(name), Some(Token::Symbol(","))) = (&whole, self.peek(0)) else {
            self.expect("]")?;
            return Ok(Expression::Index(whole.into(), first.into()));
        };
        let mut indices = vec![first];
        while self.take(&[","])?.is_some() && !matches!(self.peek(0), Some(Token::Symbol("]"))) {
            indices.push(self.assignment()?);
        }
        self.expect("]")?;
        Ok(Expression::Element(name.clone(), indices))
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
        match (&symbol[..symbol.len() - 1], self.assignment()?) {
            ("", value) => Ok(Expression::Assign { place: left.into(), value: value.into(), gives_old: false }),
            (operator, value) => self.updated(left, operator, value, false),
        }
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
        if let Some(symbol) = self.take(&["++", "--"])? {
            let place = self.unary()?;
            return self.updated(place, &symbol[..1], Expression::Constant(Value::int(1)), false);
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

    /// `place = place OPERATOR value`, for `+=`, `++` and the like.
    fn updated(
        &mut self,
        place: Expression,
        operator: &'static str,
        value: Expression,
        gives_old: bool,
    ) -> Result<Expression> {
        // The place is copied, which must not happen over and over.
        if std::mem::replace(&mut self.has_update, true) {
            fail!("An expression can change only one value.");
        }
        let value = Expression::Binary(operator, place.clone().into(), value.into());
        Ok(Expression::Assign { place: place.into(), value: value.into(), gives_old })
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
        for step in self.declarator()? {
            ty = match step {
                Derivation::Pointer => Type::pointer(ty, space),
                Derivation::Array(count) => Type::array(ty, count),
            };
        }
        self.expect(close)?;
        Ok(Some(ty))
    }

    /// What follows a type's name, such as `*`, `[2][3]` or `(*)[4]`, in the order in which it applies to that type.
    fn declarator(&mut self) -> Result<Vec<Derivation>> {
        let mut steps = Vec::new();
        let mut inner = Vec::new();
        while self.take(&["*"])?.is_some() {
            steps.push(Derivation::Pointer);
            while matches!(self.peek(0), Some(Token::Word(word)) if QUALIFIERS.contains(&word)) {
                self.advance()?;
            }
        }
        if self.take(&["("])?.is_some() {
            inner = self.declarator()?;
            self.expect(")")?;
        }
        let pointers = steps.len();
        while self.take(&["["])?.is_some() {
            let count = match self.peek(0) {
                Some(Token::Number(text)) => integer(text),
                _ => None,
            };
            steps.insert(pointers, Derivation::Array(count.map_or_else(|| self.unexpected(), Ok)?));
            self.at += 1;
            self.expect("]")?;
        }
        steps.append(&mut inner);
        Ok(steps)
    }

    fn postfix(&mut self) -> Result<Expression> {
        let mut left = self.primary()?;
        while let Some(symbol) = self.take(&["[", ".", "->", "(", "++", "--"])? {
            left = match (symbol, self.peek(0)) {
                ("++" | "--", _) => self.updated(left, &symbol[..1], Expression::Constant(Value::int(1)), true)?,
                ("(", _) => {
                    let mut arguments = Vec::new();
                    while self.take(&[")"])?.is_none() {
                        if !arguments.is_empty() {
                            self.expect(",")?;
                        }
                        arguments.push(self.assignment()?);
                    }
                    Expression::Call(left.into(), arguments)
                }
                ("[", _) => self.subscript(left)?,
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
            Some(Token::Text(text)) => {
                let bytes: Vec<_> = unescaped(text, Some('"')).0.bytes().chain([0]).collect();
                Expression::Constant(Value::new(
                    Type::array(Type::integer(1, true), bytes.len() as u64),
                    Source::Bytes(bytes),
                ))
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
        let inferior = Saved::default();
        let memo = Memo::default();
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
            ("1d3 / 8 .ge. 125 .and. .true.", "1"),
            ("max(-3, abs(-2)) + isnan(0.0 / 0)", "3"),
            ("'\\101'", "65 'A'"),
            ("(float (*)[4]) local#16 + 1", "(float (*)[4]) local#0x20"),
            ("&(*(local int (* const)[2][0x3]) 0)[1]", "(int (*)[3]) local#0xc"),
            ("(int *(**)[2]) 8 + 1", "(int *(**)[2]) 0x10"),
            ("sizeof(int *[3]) + sizeof(short [2][5]) + sizeof(int (*[2])[9])", "60"),
            ("(int (*)[]) 0", "A syntax error in expression, near `]) 0'."),
            ("((ushort4) 0x0004000300020001).wzx", "{4, 3, 1}"),
            ("((ushort4) 0x0004000300020001).hi * 10 + ((ushort4) 0x0004000300020001).s10", "{32, 41}"),
            ("((ushort4) 0x0004000300020001).odd.lo", "2"),
            ("((int2) 1l).xz", "There is no member named xz."),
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
