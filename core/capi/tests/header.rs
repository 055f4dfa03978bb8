//! Checks that the committed header matches cbindgen's output.

use std::path::Path;
use std::{env, fs};

#[test]
fn header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);

    let header_path = root.join("include/ascprof.h");
    if env::var_os("ASCPROF_BLESS").is_some() {
        fs::write(&header_path, &generated).unwrap();
    }
    assert_eq!(
        fs::read_to_string(header_path).unwrap(),
        String::from_utf8(generated).unwrap(),
        "ascprof.h is stale: rerun with ASCPROF_BLESS=1"
    );
}
