//! What the fuzz targets share.

use std::sync::LazyLock;

use telltale_engine::{Bundle, Replay};
use telltale_lang::manifest::Manifest;

#[expect(clippy::unwrap_used, reason = "the bundle is ours, and not input")]
pub static BUNDLE: LazyLock<Bundle> = LazyLock::new(|| {
    Bundle::compile(&Manifest::parse(include_bytes!("../seeds/bundle/sources.yaml")).unwrap().spec).unwrap()
});

/// Checks what `feed` gives, and words each violation.
pub fn replay(feed: impl FnOnce(&mut Replay)) {
    let mut replay = Replay::new(BUNDLE.checkers.clone(), 1 << 20);
    feed(&mut replay);
    replay.finish().violations.iter().for_each(|(_, violation)| drop(violation.sample()));
}
