//! Checks the archive reader on arbitrary bytes.

#![no_main]

use std::fs;
use std::path::{Component, Path};

use ascprof_std::Dump;
use libfuzzer_sys::fuzz_target;

fuzz_target!(
    init: {
        rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    },
    |input: &[u8]| check_archive(input)
);

fn check_archive(bytes: &[u8]) {
    let directory = tempfile::tempdir().unwrap();
    // The contents decide the format.
    let archive = &directory.path().join("input.tar");
    fs::write(archive, bytes).unwrap();
    match Dump::open(archive).and_then(|dump| dump.profile()) {
        Ok(profile) => {
            check_path(profile.dump().path(), archive);
            for damage in profile.damage() {
                check_path(&damage.file, archive);
            }
        }
        Err(error) => check_path(error.path(), archive),
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
}

fn check_path(path: &Path, archive: &Path) {
    let member = path.strip_prefix(archive).unwrap();
    assert!(member.components().all(|part| matches!(part, Component::Normal(_))), "{path:?}");
}
