//! Gives freed memory back to the kernel. Left to itself, glibc keeps it, and each burst leaves the process larger.
#![expect(unsafe_code, reason = "std has no call for this")]

use std::ffi::c_int;
use std::time::Duration;

use anyhow::Result;

use crate::threads;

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
    // Unless they are set, they rise with the largest block yet. `malloc_trim` misses the end of a thread's heap, so
    // each thread may keep as much as the first of them.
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
    fn resident_mib() -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")).unwrap();
        kib.trim().parse::<usize>().unwrap() >> 10
    }

    #[test]
    fn a_burst_is_given_back_though_a_little_of_it_lives_on() {
        let burst: Vec<_> = (0..256 << 10).map(|_| vec![1_u8; 1 << 10]).collect();
        let _survivors: Vec<_> = std::hint::black_box(burst).into_iter().step_by(1 << 10).collect();
        let before = resident_mib();
        super::malloc_trim(0);
        let after = resident_mib();
        assert!(after + 128 < before, "{before} MiB became {after}");
    }
}
