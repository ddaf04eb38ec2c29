//! The options and the scan behind `wavetrap waves --live`.
