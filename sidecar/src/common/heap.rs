//! Gives freed memory back to the kernel. Left to itself, glibc keeps it, and each burst leaves the process larger.
#![expect(unsafe_code, reason = "std has no call for this")]

use std::ffi::c_int;
use std::time::Duration;

use anyhow::Result;

use super::threads;

const INTERVAL: Duration = Duration::from_secs(10);
const M_TRIM_THRESHOLD: c_int = -1;
const M_MMAP_THRESHOLD: c_int = -3;

// SAFETY: these are their signatures in malloc.h, and neither takes a pointer.
unsafe extern "C" {
    safe fn malloc_trim(pad: usize) -> c_int;
    fn mallopt(parameter: c_int, value: c_int) -> c_int;
}

/// Call it before any other thread starts.
pub fn keep_trimmed() -> Result<()> {
    // Unless these thresholds are set, they rise with the largest block yet. `malloc_trim` misses the end of a thread's heap, so
    // each thread may keep as much as `M_TRIM_THRESHOLD`.
    for (threshold, bytes) in [(M_TRIM_THRESHOLD, 256 << 10), (M_MMAP_THRESHOLD, 2 << 20)] {
        // SAFETY: no other thread is allocating.
        unsafe { mallopt(threshold, bytes) };
    }
    let trimming = threads::spawn("trimming", || {
        loop {
            std::thread::sleep(INTERVAL);
            malloc_trim(0);
        }
    });
    trimming.map(drop)
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::process::Command;
    use std::{env, fs, thread};

    fn resident_kib() -> usize {
        let sums = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
        let kib = sums.lines().find_map(|line| line.strip_prefix("Anonymous:")?.strip_suffix("kB")).unwrap();
        kib.trim().parse().unwrap()
    }

    /// Other tests would share the heap, so this runs the calling test again in a process of its own.
    fn in_own_process(test: fn()) {
        const IS_ALONE: &str = "TELLTALE_TEST_IS_ALONE";
        if env::var_os(IS_ALONE).is_some() {
            super::keep_trimmed().unwrap();
            return thread::spawn(test).join().unwrap();
        }
        let mut again = Command::new(env::current_exe().unwrap());
        let output = again.args(["--exact", thread::current().name().unwrap()]).env(IS_ALONE, "1").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("ok. 1 passed"), "{printed}");
    }

    #[test]
    fn a_burst_is_given_back_though_a_little_of_it_lives_on() {
        in_own_process(|| {
            let burst: Vec<_> = (0..256 << 10).map(|_| vec![1_u8; 1 << 10]).collect();
            let _survivors: Vec<_> = black_box(burst).into_iter().step_by(1 << 10).collect();
            super::malloc_trim(0);
            let after = resident_kib();
            assert!(after < 32 << 10, "{after} KiB is left of 256 MiB");
        });
    }

    #[test]
    fn the_end_of_a_threads_heap_is_given_back() {
        in_own_process(|| {
            let before = resident_kib();
            drop(black_box(vec![1_u8; 1536 << 10]));
            let after = resident_kib();
            assert!(after < before + 512, "{before} KiB became {after}");
        });
    }
}
