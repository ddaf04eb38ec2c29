//! Expressions over a stopped kernel. The expected values follow from its source.

use crate::Steps;

#[test]
fn variables_are_read_for_the_lane_in_focus() {
    let mut steps = Steps::at("12 if i == 70");
    for (expression, value) in [
        ("i + n", "75"),
        ("s", "{a = 70, b = {1.5, 2, 3}}"),
        ("s.b[0] * s.b[2]", "4.5"),
        ("*(&s.b[2] - 1)", "2"),
        ("tile[126]@2", "{131, 132}"),
        ("sizeof(Pair) + sizeof tile", "528"),
        ("threadIdx.x == get_local_id(0) && $_lane == 6 && $_wave == 2", "1"),
        ("/x (char) (i + 256)", "0x46"),
    ] {
        assert_eq!(steps.value(expression), value, "{expression}");
    }
    steps.run("lane 0");
    assert_eq!(steps.value("s.a"), "64");
}

#[test]
fn an_assignment_changes_one_lane_and_the_kernels_result() {
    let mut steps = Steps::at("17 if i == 4");
    steps.run("set var s.a += 1000");
    steps.run("lane 2");
    assert_eq!(steps.value("s.a"), "7");
    steps.run("next");
    assert_eq!(steps.value("out[2]@3"), "{137, 135, 1135}");
}

#[test]
fn a_printed_value_stays_as_it_was() {
    let mut steps = Steps::at("12 if i == 3");
    steps.run("print s");
    steps.run("set $kept = s.a");
    steps.run("set var s.a = -1");
    assert_eq!(steps.value("$1.a * 10 + $kept + s.a"), "32");
}

#[test]
fn what_has_no_value_is_refused_with_the_reason() {
    let mut steps = Steps::at("12");
    assert_eq!(steps.error("print y"), "No symbol \"y\" in current context.");
    assert_eq!(steps.error("print s.c"), "There is no member named c.");
    assert_eq!(steps.error("print *(int *) 8"), "Cannot access memory at address 0x8");
    assert_eq!(steps.error("set var 3 = 4"), "Left operand of assignment is not an lvalue.");
}
