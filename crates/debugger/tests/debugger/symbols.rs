//! Places, frames and types, as the DWARF gives them.

use crate::Steps;

#[test]
fn a_place_stops_at_its_first_line_with_code_and_after_the_prologue() {
    for (place, line) in [("steps", 8), ("twice", 3), ("steps.cl:2", 3), ("debugger/steps.cl:7", 8), ("15", 15)] {
        assert_eq!(Steps::at(place).line(), line, "{place}");
    }
}

#[test]
fn a_place_that_is_not_there_is_refused() {
    let mut steps = Steps::new();
    assert_eq!(steps.error("break thrice"), "Function \"thrice\" not defined.");
    assert_eq!(steps.error("break teps.cl:9"), "No source file named teps.cl.");
    assert!(steps.error("break 99").starts_with("No line 99 in file"));
}

#[test]
fn the_line_after_a_branch_has_all_lanes_back() {
    assert_eq!(Steps::at("17").value("/x $exec"), "0xffffffff");
}

#[test]
fn each_frame_has_its_own_variables_and_a_kernel_is_one_frame() {
    let mut steps = Steps::at("4 if x == 9");
    assert_eq!(steps.value("y"), "18");
    assert_eq!(steps.run("backtrace").text.lines().count(), 2);
    steps.run("up");
    assert_eq!(steps.line(), 13);
    assert_eq!(steps.value("s.a + n"), "14");
    assert!(steps.error("print y").starts_with("No symbol"));
}

#[test]
fn types_are_written_as_in_c() {
    let mut steps = Steps::at("12");
    for (expression, name) in [("s", "Pair"), ("s.b", "float [3]"), ("&s.b", "float (*)[3]"), ("*out", "int")] {
        assert_eq!(steps.run(&format!("whatis {expression}")).text, format!("type = {name}\n"));
    }
}
