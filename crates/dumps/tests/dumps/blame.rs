//! Which kernel and which argument a log's fault is blamed on.

use crate::assert_reading;

const FAULT: &str =
    "Memory access fault by GPU node-2 (Agent handle: 0x5640) on address 0x7f1000400000. Reason: Unknown.\n";

fn logged(message: &str) -> String {
    format!(":3:hip_module.cpp :678 : 893897958 us: [pid:77 tid:0x7f5f] {message}\n")
}

fn call(name: &str, arguments: &str, within: &[&str]) -> String {
    let within: String = within.iter().map(|message| logged(message)).collect();
    logged(&format!("{name} ( {arguments} )")) + &within + &logged(&format!("{name}: Returned hipSuccess : "))
}

fn launch(stream: &str, within: &[&str]) -> String {
    call("hipLaunchKernel", &format!("0x2200, {{8,1,1}}, {{256,1,1}}, 0x7ffc00, 0, stream:{stream}"), within)
}

#[test]
fn a_graphs_kernels_are_in_flight_from_its_launch_and_not_from_its_capture() {
    let capture = [
        call("hipStreamBeginCapture", "stream:0x10, 2", &[]),
        launch("0x10", &[]),
        call("hipEventRecord", "event:0x99, stream:0x10", &[]),
        call("hipStreamWaitEvent", "stream:0x20, event:0x99, 0", &[]),
        launch("0x20", &[]),
        call("hipStreamEndCapture", "stream:0x10, 0x7ffc", &[]),
        call("hipGraphInstantiate", "0x7ffc, 0x88", &["ShaderName : norm"]),
    ]
    .concat();
    let replay = |within| capture.clone() + &call("hipGraphLaunch", "0x77, stream:0x30", within) + FAULT;
    assert_reading(&replay(&[]), &["while `graph 0x77` was in flight"]);
    let named = replay(&["Graph ShaderName : norm, device id : 0", "Graph ShaderName : mix, device id : 0"]);
    assert_reading(&named, &["while 2 kernels were in flight, the last `mix`"]);
    assert_reading(&(capture + &launch("0x20", &[]) + FAULT), &["while `function 0x2200` was in flight"]);
}

#[test]
fn the_kernel_that_the_runtime_names_clears_the_others() {
    let near = launch("0x10", &["Arg0: = ptr:0x7f1000200000 obj:[0x7f1000200000-0x7f1000400000]", "ShaderName : near"]);
    let named = "Memory Fault Error [host: a, GPU index: 0, faulting addr: 0x7f1000400000, kernel: wild]\n";
    let log = launch("0x10", &["ShaderName : wild"]) + &near + named;
    assert_reading(&log, &["while `wild` was in flight", "!bytes past", "in flight: `near`"]);
}

#[test]
fn a_close_underrun_is_likelier_than_a_far_overrun() {
    let large = "Arg0: = ptr:0x7f0f00000000 obj:[0x7f0f00000000-0x7f1000000000]";
    let small = "Arg1: = ptr:0x7f1000401000 obj:[0x7f1000401000-0x7f1000402000]";
    assert_reading(&(launch("0x10", &[large, small, "ShaderName : k"]) + FAULT), &["4096 bytes before argument 1"]);
}

#[test]
fn pointers_in_a_structure_count() {
    let tensors = "Arg2: = 0x00 00 00 00 20 7f 00 00 00 e0 3f 00 10 7f 00 00  (size:0x10)";
    let log = launch("0x10", &["Arg0: = val:0x400 (size:0x4)", tensors, "ShaderName : k"]) + FAULT;
    assert_reading(&log, &["8192 bytes from the start of argument 2", "argument 0 = 0x400"]);
}

#[test]
fn a_call_that_returns_an_illegal_address_is_a_fault() {
    let wait = call("hipDeviceSynchronize", "", &[]).replace("hipSuccess", "hipErrorIllegalAddress");
    let log = launch("0x10", &["ShaderName : before"]) + &wait + &launch("0x10", &["ShaderName : after"]);
    assert_reading(&log, &["illegal memory access", "`before`", "!`after`"]);
}

#[test]
fn the_oldest_logs_tag_a_line_with_a_bare_thread() {
    let log = launch("0x10", &["!\tShaderName : bump"]).replace("[pid:77 tid:0x7f5f] ", "77 : [7f5f]") + FAULT;
    assert_reading(&log, &["`bump`, with a grid of 8,1,1"]);
}

#[test]
fn a_pointer_that_the_line_tests_or_does_not_use_is_not_blamed() {
    let stop = |arguments: &str, line: &str| {
        format!(
            "Thread 5 \"solver\" received signal SIGSEGV, Segmentation fault.\n\
             [Switching to thread 5, lane 0 (AMDGPU Lane 1:2:1:1/0 (0,0,0)[0,0,0])]\n\
             0x00007ffff6209154 in apply ({arguments}) at s.hip:12\n12\t  {line}\n"
        )
    };
    assert_reading(&stop("bias=0x0", "out[i] = bias[i];"), &["`bias` is a null pointer"]);
    assert_reading(&stop("bias=0x0", "out[i] = bias ? bias[i] : 0;"), &["!null pointer"]);
    assert_reading(&stop("tag=0x8", "*tag = 1;"), &["`tag` is 0x8"]);
    assert_reading(&stop("tag=0x8", "out[i] = tags;"), &["!null pointer"]);
}

#[test]
fn a_process_with_low_addresses_and_a_low_vmid_is_still_rocms() {
    let log = "amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:153 vmid:3 pasid:32771)\n\
               amdgpu:   in page starting at address 0x000014e201001000 from IH client 0x1b (UTCL2)\n\
               amdgpu:    Faulty UTCL2 client ID: CPC (0x5)\n";
    assert_reading(log, &["a ROCm process's queues", "!validation layers"]);
}
