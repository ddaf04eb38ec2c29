use std::ffi::CString;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn hip(template: &str, words: &[u64]) -> String {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    String::from_utf8(format(template.as_bytes(), &mut Arguments::hip(&bytes))).unwrap()
}

fn opencl(template: &str, bytes: &[u8]) -> String {
    String::from_utf8(format(template.as_bytes(), &mut Arguments::opencl(bytes, &[bytes.len() as u32]))).unwrap()
}

macro_rules! glibc {
    ($template:expr, $($argument:expr),*) => {{
        let template = CString::new($template.as_str()).unwrap();
        let mut out = [0u8; 1024];
        // SAFETY: the size is the buffer's, and each caller passes the types that its template names.
        let length = unsafe { libc::snprintf(out.as_mut_ptr().cast(), out.len(), template.as_ptr(), $($argument),*) };
        String::from_utf8(out[..length as usize].to_vec()).unwrap()
    }};
}

fn doubles() -> impl Strategy<Value = f64> {
    let edges = vec![0.0, -0.0, 0.5, 2.5, 1e-5, 1e-4, 1e6, 5e-324, f64::MAX, f64::INFINITY, -f64::NAN];
    let ties = (-4000..4000, 0..12).prop_map(|(count, shift)| f64::from(count) / f64::from(1 << shift));
    prop_oneof![any::<u64>().prop_map(f64::from_bits), -1e7..1e7, ties, proptest::sample::select(edges)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn integers_match_glibc(
        template in r"<%[-+ #0]{0,3}([1-2]?[1-9])?(\.[1-2]?[0-9]?)?(hh|h|l|ll|z|j|t)?[diuoxX]>",
        value in prop_oneof![any::<u64>(), 0..3u64, (0..64u32).prop_map(|shift| 1u64 << shift)],
    ) {
        prop_assert_eq!(hip(&template, &[value]), glibc!(template, value));
    }

    #[test]
    fn floats_match_glibc(template in r"%[-+ #0]{0,3}([1-2]?[1-9])?(\.[1-2]?[0-9]?)?l?[fFeEgGaA]", value in doubles()) {
        prop_assert_eq!(hip(&template, &[value.to_bits()]), glibc!(template, value));
    }

    #[test]
    fn stars_strings_and_pointers_match_glibc(width in -12..12i32, precision in -2..9i32, pointer in 0..3u64) {
        let template = String::from("%*.*s|%-3c|%12p|100%%");
        let words = [width as u64, precision as u64, u64::from_le_bytes(*b"abcdefgh"), 0, 65, pointer << 36];
        prop_assert_eq!(hip(&template, &words), glibc!(template, width, precision, c"abcdefgh".as_ptr(), 65, pointer << 36));
    }

    #[test]
    fn any_template_takes_any_bytes(template in r"[%%%*.0-9vhlsdfgacpn#-]{0,12}", bytes: Vec<u8>, size in 0..20u32) {
        for mut arguments in [Arguments::hip(&bytes), Arguments::opencl(&bytes, &[size, 4, size])] {
            prop_assert!(format(template.as_bytes(), &mut arguments).len() <= 40 * LONGEST_FIELD);
        }
    }
}

#[test]
fn vectors_are_joined_by_commas() {
    let floats: Vec<u8> = [1.0f32, -2.5, 3.0, 9.0].iter().flat_map(|value| value.to_le_bytes()).collect();
    assert_eq!(opencl("%5.2v4hlf", &floats), " 1.00,-2.50, 3.00, 9.00");
    assert_eq!(opencl("%v3hlg", &floats), "1,-2.5,3");
    assert_eq!(opencl("%#v4hhx", &[0xfa, 0xfb, 0, 1]), "0xfa,0xfb,0,0x1");
    assert_eq!(opencl("%v2hd", &[0xff, 0xff, 2, 0]), "-1,2");
    assert_eq!(opencl("%v2hg", &[0, 0x3c, 0, 0xc0]), "1,-2");
}

#[test]
fn what_cannot_be_converted_stays() {
    assert_eq!(hip("%d %5d %y %v5d %", &[7]), "7 %5d %y %v5d %");
}
