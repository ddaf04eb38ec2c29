//! Why a descriptor cannot be used.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It is all zeros.
    Unbound,
    /// The program's mistake, in words for its author.
    Invalid(String),
    /// What a card can do and we cannot.
    Unsupported(&'static str),
}
