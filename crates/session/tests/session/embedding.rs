//! Launches by a caller that keeps the system, its memory and its kernels.

use std::io;
use std::sync::{Arc, mpsc};

use wavetrap_code::CodeObject;
use wavetrap_machine::{Kernel, Program, Purpose};
use wavetrap_model::{Finding, FindingKind, Report};
use wavetrap_session::launch::{Argument, Grid, Launch, Prepared};
use wavetrap_system::printing::{self, Output, PrintOptions};
use wavetrap_system::{Checks, Console, Device, Job, Options, Outcome, Stream, System};
use wavetrap_testkit::Build;

const INCREMENT: &str = "kernel void increment(global uint *data) { data[get_local_id(0)] += 1; }";

struct Unattended;

impl Console for Unattended {}

fn checked() -> Options {
    Options { checks: Checks::ALL, ..Options::default() }
}

fn load(system: &System) -> Arc<Kernel> {
    let code = CodeObject::parse(Build::opencl(INCREMENT).bytes("gfx942")).unwrap();
    Kernel::new(Program::load(&system.memory, "increment", Arc::new(code), |_| None).unwrap(), 0)
}

fn prepare(device: &Device, kernel: &Arc<Kernel>, items: u32, address: u64) -> Prepared {
    let launch = Launch::new(Grid::Groups([1, 1, 1]), [items, 1, 1], vec![Argument::Pointer(address)]);
    launch.prepare_loaded(device, kernel.clone()).unwrap()
}

fn written() -> Purpose {
    Purpose { is_written: true, ..Purpose::default() }
}

fn kinds(findings: &[Finding]) -> Vec<FindingKind> {
    findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn a_loaded_kernel_runs_again_and_again_on_the_callers_own_memory() {
    let mut data = vec![7u32; 64];
    let device = Device::new(checked());
    let system = &device.system;
    let kernel = load(system);
    // SAFETY: `data` outlives the system, and is not touched while a kernel runs.
    let loan = unsafe { system.memory.lend(data.as_mut_ptr() as u64, 4 * 60, written()) };
    for _ in 0..3 {
        let ending = prepare(&device, &kernel, 60, loan.address).run(&device, &mut Unattended).unwrap();
        assert_eq!(ending.outcome, Outcome::Completed);
    }
    assert_eq!(data, [&[10; 60][..], &[7; 4]].concat());
    assert_eq!(system.report().findings, []);

    prepare(&device, &kernel, 64, loan.address).run(&device, &mut Unattended).unwrap();
    assert!(kinds(&system.report().findings).contains(&FindingKind::OutOfBounds));
    assert_eq!(data[60..], [7; 4]);
}

#[test]
fn printed_text_goes_where_the_caller_wants_it() {
    struct Pipe(mpsc::Sender<u8>);

    impl Output for Pipe {
        fn write(&mut self, _: printing::Stream, text: &[u8]) -> io::Result<()> {
            text.iter().try_for_each(|&byte| self.0.send(byte)).map_err(io::Error::other)
        }
    }

    let print = PrintOptions { registers: vec!["increment:exec".parse().unwrap()], buffer_bytes: None };
    let system = System::new(Options { print, ..checked() });
    let [idle, busy] = [(); 2].map(|()| Device::in_system(&system));
    let (sender, receiver) = mpsc::channel();
    busy.printer.redirect(Box::new(Pipe(sender)));
    assert_eq!(idle.system.report().notes, ["no wave reached `--print increment:exec`"]);

    let buffer = system.memory.allocate(256, written()).unwrap();
    prepare(&busy, &load(&system), 12, buffer.address).run(&busy, &mut Unattended).unwrap();
    let text = String::from_utf8(receiver.try_iter().collect()).unwrap();
    assert!(text.ends_with("exec = 0000000000000fff\n"), "{text}");
    assert_eq!(idle.system.report().notes, [""; 0]);
}

/// Two devices each add one to the same buffer, from a stream of their own. Gives the report and the first element.
fn increment_on_two_devices(second_waits: bool) -> (Report, u32) {
    let system = System::new(checked());
    let kernel = load(&system);
    let buffer = system.memory.allocate(256, written()).unwrap();
    let run_on_new_device = |stream: &mut Stream| {
        let device = Device::in_system(&system);
        let dispatch = prepare(&device, &kernel, 64, buffer.address).dispatch;
        let mut job = Job::on(&device, Some(stream), dispatch, |_| Vec::new()).unwrap();
        assert_eq!(job.run(&mut Unattended).unwrap(), Outcome::Completed);
        job.finish();
    };
    let mut first = Stream::default();
    let mut second = Stream::default();
    run_on_new_device(&mut first);
    if second_waits {
        second.wait_for(first.timeline());
    }
    run_on_new_device(&mut second);
    let mut element = [0; 4];
    buffer.read(buffer.address, &mut element).unwrap();
    (system.report(), u32::from_le_bytes(element))
}

#[test]
fn two_devices_share_a_buffer_and_race_on_it_unless_one_waits() {
    let (report, element) = increment_on_two_devices(true);
    assert_eq!((kinds(&report.findings), report.dispatches.len(), element), (vec![], 2, 2));

    let (report, _) = increment_on_two_devices(false);
    assert!(!report.findings.is_empty());
    assert!(report.findings.iter().all(|finding| finding.kind == FindingKind::Race), "{report:?}");
}
