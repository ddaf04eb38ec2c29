use proptest::prelude::*;
use wavetrap_session::launch::{Argument, Content, PlacedBuffer};
use wavetrap_system::Place;

proptest! {
    #![proptest_config(super::seeded(512))]

    #[test]
    fn no_argument_or_place_panics(text in "(f32|lds|image2d|sampler|norm|=|İ|\\[|\\]|:|,|\\.npy|\\.NPY|0x|-|\\+|9{1,30}|e|\\PC){0,8}") {
        let _ = text.parse::<Argument>();
        if let Ok(place) = text.parse::<Place>() {
            prop_assert_eq!(place.to_string().parse(), Ok(place));
        }
    }

    #[test]
    fn a_placed_buffer_is_named_and_within_user_space(text in r"[é@=a]{0,2}@(0x|-)?[0-9]{0,22}=(f32\[[0-9]\]|a\.npy|7|\PC)") {
        if let Ok(PlacedBuffer { name, address, buffer }) = text.parse() {
            prop_assert!(!name.is_empty() && (1 << 16..1 << 47).contains(&address));
            prop_assert!(matches!(buffer, Argument::Buffer { .. }), "{buffer:?}");
        }
    }

    #[test]
    fn paths_may_have_colons_and_brackets(input in "[a-z:\\[ ,]{1,8}", output in "[a-z:\\] ]{1,8}") {
        let input = format!("{input}.npy");
        let output = format!("{output}.npy");
        let expected = Argument::Buffer { content: Content::File((&input).into()), save_to: Some((&output).into()) };
        prop_assert_eq!(format!("{input}:{output}").parse(), Ok(expected));
    }
}
