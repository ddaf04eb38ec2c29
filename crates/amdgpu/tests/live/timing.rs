//! What must happen within the two seconds that the driver gives a job.

use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use wavetrap_amdgpu::{Commands, Error, Options, watch};
use wavetrap_model::Family;

use crate::{assert_note, example_driver, halting, open, scan};

#[test]
fn a_slow_card_is_resumed_within_the_limit() {
    let driver = example_driver(Family::Gfx9, 100);
    // Time passes only in reads of GPRs. There are 6,500 of them in a sample.
    let halted_reads = Arc::new(Mutex::new(0));
    let counter = halted_reads.clone();
    driver.state().faults.before_call = Some(Box::new(move |gpu, file| {
        if file == "amdgpu_gpr" && gpu.halted_count() > 0 {
            *counter.lock().unwrap() += 1;
            sleep(Duration::from_millis(1));
        }
        Ok(())
    }));
    let snapshot =
        scan(&driver, &Options { halt_limit: Some(Duration::from_millis(600)), earlier_samples: 2, ..halting() });
    // Each of the three halts may end one wave late.
    assert!(*halted_reads.lock().unwrap() <= 600 + 3 * 65);
    assert_note(&snapshot, "--halt-limit");
    assert!(snapshot.waves.len() == 100 && snapshot.waves.iter().all(|wave| !wave.torn) && !snapshot.code.is_empty());
}

#[test]
fn a_ring_stalls_when_it_finishes_nothing_and_the_card_is_left_alone_until_then() {
    for missing in [vec![], vec!["amdgpu_fence_info"]] {
        let [idle, busy] = [(); 2].map(|()| example_driver(Family::Gfx11, 1));
        idle.state()
            .gpu
            .rings
            .values_mut()
            .for_each(|ring| (ring.read_pointer, ring.signalled) = (ring.write_pointer, ring.emitted));
        let has_fences = missing.is_empty();
        busy.state().faults.missing = missing;
        let start = Instant::now();
        let healthy = Duration::from_millis(300);
        busy.state().faults.before_call = Some(Box::new(move |gpu, file| {
            assert!(file == "amdgpu_gca_config" || file == "amdgpu_fence_info" || file.starts_with("amdgpu_ring_"));
            let ring = gpu.rings.get_mut("gfx_0.0.0").unwrap();
            ring.signalled = start.elapsed().min(healthy).as_millis() as u32;
            ring.emitted = ring.signalled + 1;
            // With fences, the ring is fetched to its end all along.
            ring.read_pointer = if has_fences { ring.write_pointer } else { ring.write_pointer + ring.emitted };
            Ok(())
        }));
        let patience = Duration::from_millis(150);
        let stall = watch(&[&idle, &busy].map(|driver| open(driver).unwrap()), &Commands::AllRings, patience).unwrap();
        assert_eq!((stall.card, &*stall.ring), (1, "gfx_0.0.0"));
        assert!(start.elapsed() >= healthy + patience);
    }
}

#[test]
fn a_virtual_card_that_is_being_reset_is_not_taken_for_lockdown() {
    let driver = example_driver(Family::Gfx9, 1);
    let card = open(&driver).unwrap();
    driver.state().faults.before_call =
        Some(Box::new(|_, file| if file == "amdgpu_wave" { Err(libc::EPERM) } else { Ok(()) }));
    assert!(matches!(wavetrap_amdgpu::scan(&card, &halting()), Err(Error::Resetting(_))));
}
