//! Delta debugging (Zeller and Hildebrandt, 2002), by complements.

/// Takes `removable` items out of `kept` for as long as `still_fails` holds, until no one of them can go.
pub fn shrink(
    mut kept: Vec<usize>,
    removable: impl Fn(usize) -> bool,
    mut still_fails: impl FnMut(&[usize]) -> bool,
) -> Vec<usize> {
    let mut chunk = kept.len();
    loop {
        let before = kept.len();
        let candidates: Vec<usize> = kept.iter().copied().filter(|item| removable(*item)).collect();
        for removed in candidates.chunks(chunk.max(1)) {
            let rest: Vec<usize> = kept.iter().copied().filter(|item| !removed.contains(item)).collect();
            if still_fails(&rest) {
                kept = rest;
            }
        }
        // One removal can make way for another that was tried before it.
        if chunk <= 1 && kept.len() == before {
            return kept;
        }
        chunk = chunk.min(candidates.len()).div_ceil(2);
    }
}

#[cfg(test)]
mod tests {
    use super::shrink;

    #[test]
    fn only_what_is_needed_or_fixed_stays() {
        for needed in [&[][..], &[0], &[63], &[3, 4, 40], &[1, 17, 33, 49, 62]] {
            let mut runs = 0;
            let kept = shrink(
                (0..65).collect(),
                |item| item != 64,
                |kept| {
                    runs += 1;
                    needed.iter().all(|item| kept.contains(item))
                },
            );
            assert_eq!(kept, [needed, &[64]].concat());
            assert!(runs <= 2 + 14 * needed.len(), "{runs} runs for {needed:?}");
        }
    }

    #[test]
    fn an_item_that_only_another_needed_goes_with_it() {
        let kept =
            shrink(vec![0, 1, 2], |_| true, |kept| kept.contains(&1) && (kept.contains(&0) || !kept.contains(&2)));
        assert_eq!(kept, [1]);
    }
}
