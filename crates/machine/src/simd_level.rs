//! Which vector instructions of the host an engine may use.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SimdLevel {
    Baseline,
    Avx2,
    Avx512,
}

impl SimdLevel {
    /// The best that this CPU has.
    pub fn detect() -> SimdLevel {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            if has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt") {
                let is_wide = has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl");
                return if is_wide { SimdLevel::Avx512 } else { SimdLevel::Avx2 };
            }
        }
        SimdLevel::Baseline
    }
}
