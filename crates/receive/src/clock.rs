//! The wall clock, which gives input its time of arrival.

use std::time::SystemTime;

use telltale_core::time::Time;

pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
