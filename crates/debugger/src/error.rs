//! The one kind of error that commands have.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A message for the user, after which the session goes on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(pub String);

pub type Result<T = ()> = std::result::Result<T, Error>;

impl<T: Into<String>> From<T> for Error {
    fn from(text: T) -> Error {
        Error(text.into())
    }
}

impl Error {
    pub(crate) fn of(cause: impl fmt::Display) -> Error {
        Error(cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::error::Error(format!($($message)*))) };
}
pub(crate) use fail;
