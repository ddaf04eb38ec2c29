//! The digits of `%f`, `%e`, `%g` and `%a`, exactly rounded.

const DEFAULT_PRECISION: usize = 6;
const FRACTION_BITS: usize = 52;

/// `value` has no sign. With `keeps_point` (the `#` flag) there is always a point, and `%g` keeps its zeros.
pub(super) fn digits(value: f64, letter: u8, precision: Option<usize>, keeps_point: bool) -> String {
    let places = precision.unwrap_or(DEFAULT_PRECISION);
    let (mut number, exponent) = match letter {
        _ if value.is_nan() => return "nan".into(),
        _ if value.is_infinite() => return "inf".into(),
        b'f' => (format!("{value:.places$}"), String::new()),
        b'e' => with_suffix(scientific(value, places)),
        b'a' => hexadecimal(value, precision),
        _ => general(value, places.max(1), keeps_point),
    };
    if keeps_point && !number.contains('.') {
        number.push('.');
    }
    number + &exponent
}

fn scientific(value: f64, places: usize) -> (String, isize) {
    let text = format!("{value:.places$e}");
    let (number, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (number.into(), exponent.parse().unwrap_or(0))
}

fn with_suffix((number, exponent): (String, isize)) -> (String, String) {
    (number, format!("e{exponent:+03}"))
}

fn general(value: f64, significant: usize, keeps_zeros: bool) -> (String, String) {
    let (number, exponent) = scientific(value, significant - 1);
    let (number, suffix) = match usize::try_from(significant as isize - 1 - exponent) {
        Ok(places) if exponent >= -4 => (format!("{value:.places$}"), String::new()),
        _ => with_suffix((number, exponent)),
    };
    (if keeps_zeros { number } else { without_zeros(number) }, suffix)
}

fn without_zeros(number: String) -> String {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.').into() } else { number }
}

fn hexadecimal(value: f64, precision: Option<usize>) -> (String, String) {
    let field = value.to_bits() >> FRACTION_BITS;
    let fraction = value.to_bits() % (1 << FRACTION_BITS);
    let exponent = if value == 0.0 { 0 } else { field.max(1) as i64 - 1023 };
    let kept = precision.unwrap_or(usize::MAX).min(FRACTION_BITS / 4);
    let whole = u64::from(field != 0) << FRACTION_BITS | fraction;
    let unit = 1 << (FRACTION_BITS - 4 * kept);
    // To nearest, and a tie to even.
    let rounded = whole / unit + u64::from(2 * (whole % unit) + whole / unit % 2 > unit);
    let digits = format!("{rounded:0width$x}", width = kept + 1);
    let (first, rest) = digits.split_at(1);
    let number = match precision {
        None => without_zeros(format!("{first}.{rest}")),
        Some(0) => first.into(),
        Some(places) => format!("{first}.{rest:0<places$}"),
    };
    (number, format!("p{exponent:+}"))
}
