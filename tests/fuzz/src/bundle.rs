//! Any bytes as a manifest, and also as one expression in a manifest that is otherwise sound.
#![no_main]

use telltale_engine::Bundle;
use telltale_lang::checker::Checker;
use telltale_lang::manifest::Manifest;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let manifests = Manifest::parse_all(file).map_err(|fault| fault.to_string()).unwrap_or_else(|_| {
        let mut sound = Manifest::parse_all(include_bytes!("../seeds/bundle/small.yaml")).unwrap_or_default();
        sound.iter_mut().for_each(|manifest| {
            manifest.spec["checkers"][0]["rules"][0]["assert"] = String::from_utf8_lossy(file).into()
        });
        sound
    });
    for manifest in manifests {
        match Bundle::compile(&manifest.spec) {
            // What the operator admits, a sidecar must be able to run.
            Ok(bundle) => {
                bundle.checkers.iter().for_each(|checker| assert!(Checker::compile(&checker.program).is_ok()))
            }
            Err(faults) => drop(faults.to_string()),
        }
    }
});
