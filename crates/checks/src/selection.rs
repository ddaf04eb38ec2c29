//! Which checks run: the value of `--check`, and `--strict`.

use std::str::FromStr;

use crate::checkers::Check;

fn every_check() -> impl Iterator<Item = Check> {
    Check::DEFAULT.iter().chain(Check::STRICT).copied()
}

/// A bit for each check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(u32);

impl Checks {
    pub const NONE: Checks = Checks(0);
    /// What `all` stands for. The strict checks are not among them.
    pub const ALL: Checks = Checks((1 << Check::DEFAULT.len()) - 1);

    /// Only the strict checks, without those that they sharpen.
    pub fn strict_names() -> Vec<&'static str> {
        Check::STRICT.iter().map(|check| check.name()).collect()
    }

    pub fn has(self, check: Check) -> bool {
        self.0 >> check as u8 & 1 != 0
    }

    pub fn only(self, check: Check) -> Checks {
        Checks(self.0 & 1 << check as u8)
    }

    pub fn with(self, check: Check) -> Checks {
        Checks(self.0 | 1 << check as u8 | 1 << check.base() as u8)
    }

    /// Adds the strict forms of the checks that are on, and the strict checks that need no other.
    pub fn strict(self) -> Checks {
        let applies = |check: &Check| check.base() == *check || self.has(check.base());
        Check::STRICT.iter().copied().filter(applies).fold(self, Checks::with)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Check> {
        every_check().filter(move |&check| self.has(check))
    }

    pub fn names(self) -> Vec<String> {
        self.iter().map(|check| check.name().into()).collect()
    }
}

impl FromStr for Checks {
    type Err = String;

    fn from_str(list: &str) -> Result<Checks, String> {
        list.split(',').map(str::trim).try_fold(Checks::NONE, |checks, name| match name {
            "all" => Ok(Checks(checks.0 | Checks::ALL.0)),
            "none" => Ok(checks),
            _ => every_check().find(|check| check.name() == name).map(|check| checks.with(check)).ok_or_else(|| {
                format!("`{name}` is no check; use all, none, or some of {}", Checks::ALL.strict().names().join(", "))
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &str) -> Vec<String> {
        list.parse::<Checks>().unwrap().names()
    }

    #[test]
    fn a_strict_check_brings_the_one_that_it_sharpens() {
        assert_eq!(names("harmless-races, bounds"), ["bounds", "races", "harmless-races"]);
        assert_eq!("races".parse::<Checks>().unwrap().strict().names(), ["races", "harmless-races", "nan"]);
        assert_eq!(names("nan"), ["nan"]);
        assert!(!Checks::ALL.has(Check::HarmlessRaces) && !Checks::ALL.has(Check::Nans));
        assert!(names("none").is_empty());
    }

    #[test]
    fn an_unknown_name_is_refused_with_the_known_ones() {
        let error = "all,race".parse::<Checks>().unwrap_err();
        assert!(error.starts_with("`race` is no check") && error.contains("races"), "{error}");
    }
}
