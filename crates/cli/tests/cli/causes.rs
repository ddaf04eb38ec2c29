//! A report leads with the cause, and names the instruction that is at fault.

use wavetrap_testkit::Build;

use crate::run::{Ran, finish, run, source};
use crate::wavetrap;

/// Gives all output as that of standard error.
fn launch(build: Build, target: &str, words: &str) -> Ran {
    let ran = finish(wavetrap().arg("launch").arg(build.compile(target)).args(words.split(' ')));
    Ran { stderr: ran.stderr + &ran.stdout, stdout: String::new(), ..ran }
}

#[test]
fn a_stack_overflow_comes_before_the_wild_jump_that_follows_it() {
    let text = "__attribute__((noinline)) static int descend(int depth, int seed) {
            volatile int trail[16];
            trail[seed & 15] = depth;
            return (depth ? descend(depth - 1, seed + 1) : 0) + trail[seed & 15];
        }
        kernel void recurse(global int *out, int depth) { out[get_local_id(0)] = descend(depth, get_local_id(0)); }";
    let ran = launch(Build::named("deep.cl", text), "gfx942", "recurse --grid 1 --block 64 --stack 128 i32[64] 40");
    let ran = ran.expect(3, &["after that, 1 wave met an illegal instruction", "deep.cl:4 in descend (39 times)"]);
    assert!(ran.stderr.starts_with("verdict[stack-overflow]: the stack overflowed at deep.cl:"), "{}", ran.stderr);
}

#[test]
fn a_store_that_ran_with_no_lanes_is_named_if_it_is_the_missing_one() {
    let text = r#"kernel void spill(global int *out) {
            volatile int slots[2];
            __asm__ volatile("s_mov_b64 s[20:21], exec\n s_mov_b64 exec, 0\n" STORE "\n s_mov_b64 exec, s[20:21]"
                : : "v"(&slots[SLOT]), "v"(7) : "s20", "s21", "memory");
            out[get_local_id(0)] = slots[1] * 3;
        }"#;
    let note = "note: this store would have written it, but EXEC was 0: it ran with no active lanes";
    for (target, store) in
        [("gfx942", "scratch_store_dword %0, %1, off"), ("gfx900", "buffer_store_dword %1, %0, s[0:3], 0 offen")]
    {
        for slot in [0, 1] {
            let build =
                Build::named("spill.cl", text).flags([format!("-DSLOT={slot}"), format!("-DSTORE=\"{store}\"")]);
            let ran = launch(build, target, "spill --grid 1 --block 64 i32[64]").expect(3, &["error[uninitialized]"]);
            let named = ran.stderr.split_once(note).map(|(_, place)| place.contains("spill.cl:3 in spill"));
            assert_eq!(named, (slot == 1).then_some(true), "{}", ran.stderr);
        }
    }
}

#[test]
fn a_polled_store_says_whether_it_is_written_back() {
    let text = r#"kernel void send(global uint *mailbox, global uint *answer) {
            if (get_group_id(0) == 0) {
                __builtin_nontemporal_store(7, mailbox);
                FENCE;
                while (!__atomic_load_n(answer, __ATOMIC_RELAXED)) {}
            } else {
                while (!__atomic_load_n(mailbox, __ATOMIC_RELAXED)) {}
                __atomic_store_n(answer, 1, __ATOMIC_RELAXED);
            }
        }"#;
    let send = |fence: &str| {
        let build = Build::named("send.cl", text).flag(format!("-DFENCE={fence}"));
        launch(build, "gfx950", "send --grid 2 --block 1 u32[1] u32[1]")
    };
    send("")
        .expect(3, &["no write-back (`buffer_wbl2`) follows the store", "can wait for ever\n", "send.cl:5 in send"]);
    let fenced =
        send(r#"__builtin_amdgcn_fence(__ATOMIC_RELEASE, "")"#).expect(3, &["= a write-back follows the store"]);
    assert!(!fenced.stderr.contains("for ever"), "{}", fenced.stderr);
}

#[test]
fn no_print_is_lost_to_a_trap_or_to_another_stream() {
    let program = source("printers.hip").program("hipcc -O2 -g -w --offload-arch=gfx90a");
    for options in ["", "--seed 0", "--seed 1"] {
        assert_eq!(run(options, &program, &["trap"]).expect(3, &["error[trap]"]).stdout, "giving up: limit is 3\n");
    }
    let ran = run("", &program, &["streams"]).expect(0, &["0 findings\n"]);
    assert_eq!(ran.stdout, "hello 0\nhello 1\nhello 2\nhello 3\nhello 4\nhello 5\n");
}

#[test]
fn the_debugger_knows_an_argument_by_its_position() {
    let code = Build::named("k.cl", "kernel void set(global int *out, int value) { *out = value; }").compile("gfx942");
    let mut debug = wavetrap();
    debug.args(["debug", "--batch", "-ex", "start", "-ex", "print arg1", "launch"]).arg(code);
    let ran = finish(debug.args("set --grid 1 --block 1 i32[1] 42".split(' '))).expect(0, &[]);
    assert!(ran.stdout.ends_with("$1 = 42\n"), "{}", ran.stdout);
}
