//! However a scan ends, and at whichever call into the driver, the waves run again and GFXOFF is as it was.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use wavetrap_amdgpu::{Error, GprChoice, Options, Result, Scan};
use wavetrap_model::{ChipShape, Family};
use wavetrap_simcard::{Chip, Driver, Errno, Gpu, example};

use crate::{example_driver, halting, open};

/// Two XCCs of one compute unit, and a wave on the second.
fn small_card() -> Driver {
    let mut chip = Chip::of(Family::Gfx942);
    let placed = example(Family::Gfx942, 1);
    chip.shape = ChipShape { xccs: 2, ses: 1, shs: 1, cus: 1 };
    let mut gpu = Gpu::new(chip);
    let mut wave = placed.waves[0].clone();
    wave.slot = wave.slot.map(|slot| wavetrap_model::Slot { xcc: Some(1), se: 0, cu: 0, ..slot });
    gpu.add(wave);
    gpu.map(9, placed.code[0].address.0, &placed.code[0].bytes);
    gpu.submit(9, 0x1000, &[0xc001_7600, 0x20c, (placed.code[0].address.0 >> 8) as u32]);
    Driver::new(gpu)
}

/// Scans once for each call that a whole scan makes, with `upset` run before that call. Returns how each scan ended.
fn upset_each_call(upset: fn() -> std::result::Result<(), Errno>) -> Vec<Option<Result<Scan>>> {
    let driver = small_card();
    let options = Options { earlier_samples: 1, ..halting() };
    let card = open(&driver).unwrap();
    driver.state().calls = 0;
    assert_eq!(wavetrap_amdgpu::scan(&card, &options).unwrap().snapshot.shaders.len(), 1);
    let calls = driver.state().calls;
    assert!(calls > 500, "{calls}");
    let upset_call = |step| {
        let mut numbers = 0..;
        let hook = move |_: &mut Gpu, _: &str| if numbers.next() == Some(step) { upset() } else { Ok(()) };
        driver.state().faults.before_call = Some(Box::new(hook));
        let end = catch_unwind(AssertUnwindSafe(|| wavetrap_amdgpu::scan(&card, &options))).ok();
        driver.assert_restored(&format!("after an upset at call {step} of {calls}"));
        end
    };
    (0..calls).map(upset_call).collect()
}

#[test]
fn an_error_at_any_call() {
    let ends = upset_each_call(|| Err(libc::EIO));
    assert!(ends.iter().all(|end| matches!(end, Some(Ok(_) | Err(Error::Io { .. })))));
    assert!(ends.iter().filter(|end| matches!(end, Some(Err(_)))).count() > ends.len() / 2);
}

#[test]
fn a_panic_at_any_call() {
    assert!(upset_each_call(|| resume_unwind(Box::new(()))).iter().all(Option::is_none));
}

#[test]
fn a_signal_at_any_call() {
    extern "C" fn survive(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGHUP, survive as *const () as libc::sighandler_t) };
    let ends = upset_each_call(|| {
        // SAFETY: the call takes no pointers, and the signal goes to this thread alone.
        unsafe { libc::raise(libc::SIGHUP) };
        Ok(())
    });
    // Only the two resumes, each an ioctl and a write, and the release come too late to be cut short.
    let (early, late) = ends.split_at(ends.len() - 5);
    assert!(early.iter().all(|end| matches!(end, Some(Err(Error::Interrupted)))));
    assert!(late.iter().all(|end| matches!(end, Some(Ok(_)))));
}

#[test]
fn someone_elses_hold_on_gfxoff_is_kept() {
    for refuse in [false, true] {
        let driver = example_driver(Family::Gfx1030, 1);
        driver.state().gfxoff_holds = 1;
        let mut refuse_once = refuse;
        driver.state().faults.before_call = Some(Box::new(move |_, file| {
            if file == "amdgpu_gfxoff" && std::mem::take(&mut refuse_once) { Err(libc::EIO) } else { Ok(()) }
        }));
        assert_eq!(wavetrap_amdgpu::scan(&open(&driver).unwrap(), &halting()).is_err(), refuse);
        assert_eq!(driver.state().gfxoff_holds, 1);
    }
}

#[test]
fn a_resume_that_keeps_failing_is_reported_with_the_way_to_repeat_it() {
    let driver = example_driver(Family::Gfx9, 1);
    let mut is_broken = false;
    driver.state().faults.before_call = Some(Box::new(move |_, file| {
        is_broken |= file == "amdgpu_gpr";
        if is_broken && file != "amdgpu_gfxoff" { Err(libc::ENODEV) } else { Ok(()) }
    }));
    let options = Options { gprs: GprChoice::Scalar, ..halting() };
    let error = wavetrap_amdgpu::scan(&open(&driver).unwrap(), &options).err().unwrap().to_string();
    assert!(error.starts_with("could not resume the waves") && error.contains("--resume"), "{error}");
    assert_eq!(driver.state().gfxoff_holds, 0);
}
