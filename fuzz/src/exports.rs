//! The exports of the base dumps, which the `import` target edits.

use std::fs;
use std::path::Path;

use ascprof_std::export::Progress;
use ascprof_std::{Dump, Export, Format, analyze};

use crate::bases::{BaseDump, DumpFiles};

const FORMAT_SETS: [&[Format]; 3] =
    [&[Format::Csv], &[Format::Csv, Format::Timeline], &[Format::Database]];

/// Writes `files` under `root`.
pub fn write_files(root: &Path, files: &DumpFiles) {
    fs::create_dir(root).unwrap();
    for (path, bytes) in files {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

/// Exports each base that has collectives or is a PyTorch capture, once for each kind of main file.
pub fn export_bases(bases: &[BaseDump]) -> Vec<DumpFiles> {
    let mut exports = Vec::new();
    for base in bases {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().join(&base.name);
        write_files(&root, &base.files);
        let profile = Dump::open(root).unwrap().profile().unwrap();
        let view = profile.view();
        let has_collectives =
            view.devices().iter().any(|device| !device.analysis().runs.is_empty());
        if view.kernels().next().is_none() || !has_collectives && profile.dump().capture().is_none()
        {
            continue;
        }
        for formats in FORMAT_SETS {
            let output = tempfile::tempdir().unwrap();
            let mut export = Export::default();
            export.formats = formats;
            let mut files = export.write(&view, output.path()).unwrap();
            files.extend(analyze::write(&view, output.path(), &Progress::default()).unwrap());
            let files = files.iter().map(|file| {
                let relative_path = file.path.strip_prefix(output.path()).unwrap();
                (relative_path.into(), fs::read(&file.path).unwrap())
            });
            exports.push(files.collect());
        }
    }
    exports
}
