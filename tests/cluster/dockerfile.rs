//! The Dockerfile's build step, in a shell. No container engine is there to build it.

use std::process::Command;

use crate::harness::ROOT;

const PROGRAMS: [&str; 4] = ["telltale", "telltale-operator", "telltale-sidecar", "telltale-tap"];

#[test]
fn a_second_architecture_has_caches_of_its_own_and_gets_its_own_binaries() {
    let dockerfile = std::fs::read_to_string(format!("{ROOT}/Dockerfile")).unwrap().replace("\\\n", " ");
    let (before, rest) = dockerfile.split_once("\nRUN ").unwrap();
    let words = rest.lines().next().unwrap().split_whitespace();
    let (mounts, script): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with("--mount="));
    // BuildKit shares a cache between all mounts that have one id, and the default id is the target.
    let has_own_id =
        |mount: &&str| mount.split(',').any(|option| option.starts_with("id=") && option.ends_with("$TARGETPLATFORM"));
    assert!(before.contains("\nARG TARGETPLATFORM") && mounts.iter().all(has_own_id), "{mounts:?}");

    let folder = tempfile::tempdir().unwrap();
    let tuples = ["aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"];
    for tuple in tuples {
        let release = folder.path().join(format!("target/{tuple}/release"));
        std::fs::create_dir_all(&release).unwrap();
        for program in PROGRAMS {
            std::fs::write(release.join(program), tuple).unwrap();
        }
    }
    for tuple in tuples {
        let out = folder.path().join(tuple);
        let step = script.join(" ").replace("/out", out.to_str().unwrap());
        let stubbed = format!("make() {{ :; }}; rustc() {{ echo {tuple}; }}; {step}");
        assert!(Command::new("sh").args(["-c", &stubbed]).current_dir(&folder).status().unwrap().success());
        assert_eq!(PROGRAMS.map(|program| std::fs::read_to_string(out.join(program)).unwrap()), [tuple; 4]);
    }
}
