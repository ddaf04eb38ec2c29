//! Serialised forms of the options whose types come from crates that need no serde themselves.

pub mod checks {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use wavetrap_checks::Checks;

    pub fn serialize<S: Serializer>(checks: &Checks, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&[vec!["none".into()], checks.names()].concat().join(","))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Checks, D::Error> {
        String::deserialize(input)?.parse().map_err(D::Error::custom)
    }
}

pub mod simd {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use wavetrap_machine::SimdLevel::{self, Avx2, Avx512, Baseline};

    pub fn serialize<S: Serializer>(level: &Option<SimdLevel>, out: S) -> Result<S::Ok, S::Error> {
        level.map(|level| level as u8).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SimdLevel>, D::Error> {
        let number = Option::<u8>::deserialize(input)?;
        Ok([Baseline, Avx2, Avx512].into_iter().find(|&level| Some(level as u8) == number))
    }
}
