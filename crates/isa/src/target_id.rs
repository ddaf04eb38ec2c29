//! A processor together with the settings of its two switchable features, such as `gfx90a:sramecc+:xnack-`.

use std::fmt;
use std::str::FromStr;

use crate::{Isa, Target};

/// A feature is `None` if the processor lacks it, or if it is left open: code then runs with either setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetId {
    pub target: Target,
    /// Whether registers have ECC. A 16-bit load then writes all of a register.
    pub sramecc: Option<bool>,
    /// Whether an access is tried again after a page fault.
    pub xnack: Option<bool>,
}

impl Target {
    pub fn is_generic(self) -> bool {
        self.name().ends_with("-generic")
    }

    /// Whether this chip takes code that was built for `code`: its own, or the generic code of its family.
    pub fn runs(self, code: Target) -> bool {
        let family = match self.isa() {
            Isa::Gfx906 => Isa::Gfx900,
            Isa::Gfx950 => Isa::Gfx942,
            Isa::Gfx1151 => Isa::Gfx1100,
            other => other,
        };
        code == self || code.is_generic() && code.isa() == family
    }

    fn has_xnack(self) -> bool {
        self.usually_has_xnack() || ["gfx801", "gfx810"].contains(&self.name())
    }
}

impl TargetId {
    /// Every way to set the features of `target`, or to leave them open.
    pub fn variants(target: Target) -> impl Iterator<Item = TargetId> {
        let settings =
            |is_supported| [None, Some(false), Some(true)].into_iter().take(if is_supported { 3 } else { 1 });
        settings(target.has_sramecc())
            .flat_map(move |sramecc| settings(target.has_xnack()).map(move |xnack| TargetId { target, sramecc, xnack }))
    }

    /// Takes the settings of `other` for the features that this leaves open.
    pub fn or(self, other: TargetId) -> TargetId {
        TargetId {
            target: self.target,
            sramecc: self.sramecc.or(other.sramecc).filter(|_| self.target.has_sramecc()),
            xnack: self.xnack.or(other.xnack).filter(|_| self.target.has_xnack()),
        }
    }

    pub fn may_have_xnack(self) -> bool {
        self.xnack.unwrap_or(self.target.has_xnack())
    }

    /// Leaves nothing open. Cards usually come with ECC and without XNACK.
    pub fn or_usual(self) -> TargetId {
        self.or(TargetId { target: self.target, sramecc: Some(true), xnack: Some(false) })
    }

    /// Whether a runtime with this chip would choose `code`.
    pub fn accepts(self, code: TargetId) -> bool {
        let agree = |own: Option<bool>, other: Option<bool>| own.is_none() || other.is_none() || own == other;
        self.target.runs(code.target) && agree(self.sramecc, code.sramecc) && agree(self.xnack, code.xnack)
    }
}

impl From<Target> for TargetId {
    fn from(target: Target) -> TargetId {
        TargetId { target, sramecc: None, xnack: None }
    }
}

impl FromStr for TargetId {
    type Err = String;

    fn from_str(text: &str) -> Result<TargetId, String> {
        let Some(target) = Target::from_name(text) else {
            let known: Vec<_> = Target::all().map(Target::name).collect();
            return Err(format!("wavetrap runs {} and their siblings", known.join(", ")));
        };
        let mut id = TargetId::from(target);
        for feature in text.split(':').skip(1) {
            let (setting, is_supported) = match feature {
                "sramecc+" | "sramecc-" => (&mut id.sramecc, target.has_sramecc()),
                "xnack+" | "xnack-" => (&mut id.xnack, target.has_xnack()),
                _ => return Err(format!("`{feature}` is no feature; write sramecc+, sramecc-, xnack+ or xnack-")),
            };
            let is_on = feature.ends_with('+');
            if is_on && !is_supported {
                return Err(format!("{target} cannot have {feature}; leave it out"));
            }
            *setting = is_supported.then_some(is_on);
        }
        Ok(id)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.target)?;
        for (name, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(is_on) = setting {
                write!(f, ":{name}{}", if is_on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::TargetId;

    fn id(text: &str) -> TargetId {
        text.parse().unwrap()
    }

    #[test]
    fn open_features_are_as_cards_usually_come() {
        assert_eq!(id("gfx906").or_usual().to_string(), "gfx906:sramecc+:xnack-");
        assert_eq!(id("gfx906:xnack+:sramecc-").or_usual().to_string(), "gfx906:sramecc-:xnack+");
        assert_eq!(id("gfx900").or_usual().to_string(), "gfx900:xnack-");
        assert_eq!(id("gfx1100:xnack-").or_usual().to_string(), "gfx1100");
    }

    #[test]
    fn a_feature_that_cannot_be_had_is_refused() {
        for text in ["gfx1100:xnack+", "gfx900:sramecc+", "gfx90a:xnack", "gfx90a:", "gfx700"] {
            assert!(text.parse::<TargetId>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_chip_accepts_its_familys_code_unless_a_feature_differs() {
        for (chip, code) in [("gfx90a:xnack-", "gfx90a"), ("gfx950", "gfx9-4-generic"), ("gfx1151", "gfx11-generic")] {
            assert!(id(chip).accepts(id(code)), "{chip} {code}");
        }
        for (chip, code) in [("gfx90a:xnack-", "gfx90a:xnack+"), ("gfx908", "gfx9-generic"), ("gfx1101", "gfx1100")] {
            assert!(!id(chip).accepts(id(code)), "{chip} {code}");
        }
    }
}
