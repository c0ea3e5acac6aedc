//! Which pods, or which keys, a stage has. Each is in one of a hundred buckets, and a canary has the first few.

use std::collections::HashMap;
use std::ops::{BitOr, Sub};

use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share(u128);

impl Share {
    pub const NONE: Share = Share(0);
    pub const ALL: Share = Share::first(100);
    /// Only a stage with 100% of the pods has this bucket.
    pub const LAST_BUCKET: u8 = 99;

    pub const fn first(percent: u8) -> Share {
        Share((1 << percent) - 1)
    }

    pub fn has(self, bucket: u8) -> bool {
        bucket < 100 && self.0 >> bucket & 1 == 1
    }

    pub fn buckets(self) -> impl Iterator<Item = u8> {
        (0..100).filter(move |bucket| self.has(*bucket))
    }

    pub fn percent(self) -> u32 {
        self.0.count_ones()
    }
}

impl BitOr for Share {
    type Output = Share;

    fn bitor(self, other: Share) -> Share {
        Share(self.0 | other.0)
    }
}

impl Sub for Share {
    type Output = Share;

    fn sub(self, other: Share) -> Share {
        Share(self.0 & !other.0)
    }
}

/// Each pod's bucket, by its name. Pods are assigned in the order of a hash, so any canary has its share rounded up,
/// keeps its pods as it widens, and changes little as others come and go.
pub fn buckets<'a>(pods: impl Iterator<Item = &'a str>) -> HashMap<String, u8> {
    let mut pods: Vec<&str> = pods.collect();
    pods.sort_by_cached_key(|name| <[u8; 32]>::from(Sha256::digest(name)));
    pods.iter().enumerate().map(|(rank, name)| (name.to_string(), (rank * 100 / pods.len()) as u8)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_canary_has_its_share_rounded_up() {
        for (pods, percent, picked) in [(1, 1, 1), (3, 10, 1), (10, 10, 1), (11, 10, 2), (250, 10, 25), (7, 100, 7)] {
            let names: Vec<_> = (0..pods).map(|pod| format!("app-{pod}")).collect();
            let assigned = buckets(names.iter().map(String::as_str));
            assert_eq!(
                assigned.values().filter(|bucket| Share::first(percent).has(**bucket)).count(),
                picked,
                "{percent}% of {pods}"
            );
            assert_eq!(assigned, buckets(names.iter().rev().map(String::as_str)));
        }
    }
}
