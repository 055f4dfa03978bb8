//! Archives as input.

use std::fs;
use std::path::Path;
use std::process::Command;

use ascprof_benches::archive::{
    ArchiveMember, EXTENSIONS, encode_archive, encode_gzip, encode_zip, read_members,
};
use ascprof_benches::synth::scenario::TrainingScenario;
use serde_json::Value;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

use crate::common::{
    create_dump, list_files, read_files, run_ascprof, run_successfully, write_training_dump,
};

fn write_archive(root: &Path, name: &str, members: &[ArchiveMember]) {
    let (_, extension) = name.split_once('.').unwrap();
    fs::write(root.join(name), encode_archive(members, extension).unwrap()).unwrap();
}

fn parse_kernels(summary: &str) -> Value {
    serde_json::from_str::<Value>(summary).unwrap()["kernels"].take()
}

#[track_caller]
fn read_kernels(root: &Path, input: &str) -> Value {
    parse_kernels(&run_successfully(root, &format!("summary --json {input}")))
}

/// Returns a directory with the dumps `job/0` and `job/1`.
fn create_job() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for rank in 0..2 {
        write_training_dump(root.path(), &format!("job/{rank}"), TrainingScenario::default(), rank);
    }
    root
}

/// Appends a link to the tar file `bytes`.
fn append_link(bytes: &mut Vec<u8>, kind: tar::EntryType, name: &str, target: &Path) {
    const END_MARKER_SIZE: usize = 1024;
    bytes.truncate(bytes.len() - END_MARKER_SIZE);
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(0);
    tar::Builder::new(bytes).append_link(&mut header, name, target).unwrap();
}

#[test]
fn gives_same_outputs_as_directory_in_every_format() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    // Some slices of this dump are large enough to be mapped.
    let scenario = TrainingScenario { layer_count: 20, ..TrainingScenario::default() };
    let dump = write_training_dump(root, "dump", scenario, 0);
    let members = read_members(&dump, "PROF_1/").unwrap();
    assert!(members.iter().any(|(_, contents)| contents.len() > 64 << 10));
    run_successfully(root, "export dump -o expected");
    let expected_records = run_successfully(root, "records dump --kind kernels");
    for extension in EXTENSIONS {
        let name = format!("capture.{extension}");
        write_archive(root, &name, &members);
        run_successfully(root, &format!("export {name} -o {extension}"));
        // `assert_eq!` would print every file.
        assert!(read_files(&root.join(extension)) == read_files(&root.join("expected")));
        let records = run_successfully(root, &format!("records {name} --kind kernels --follow"));
        assert_eq!(records, expected_records);
        let info = run_successfully(root, &format!("info {name}"));
        assert_eq!(info.lines().next().unwrap(), format!("{name}/PROF_1"));
    }
}

#[test]
fn requires_output_directory() {
    let (root, dump) = create_dump();
    write_archive(root.path(), "dump.zip", &read_members(&dump, "").unwrap());
    for command in ["export", "analyze", "export --merge"] {
        let output = run_ascprof(root.path(), &format!("{command} dump.zip"));
        assert_eq!(output.status, 1);
        let expected =
            "error: dump.zip: cannot write into an archive; choose a directory with -o\n";
        assert_eq!(output.stderr, expected);
    }
}

#[test]
fn reads_zip64_with_backslashes_and_macos_metadata() {
    let (root, dump) = create_dump();
    let root = root.path();
    let mut members = Vec::new();
    for (name, contents) in read_members(&dump, "./PROF_1/").unwrap() {
        members.push((format!("__MACOSX/{name}"), b"attributes".to_vec()));
        members.push((name.replace('/', "\\"), contents));
    }
    let bytes = encode_zip(&members, SimpleFileOptions::default().large_file(true)).unwrap();
    fs::write(root.join("DUMP.ZIP"), bytes).unwrap();
    assert_eq!(read_kernels(root, "DUMP.ZIP"), read_kernels(root, "dump"));
}

#[test]
fn reads_multiple_gzip_members_with_padding() {
    let (root, dump) = create_dump();
    let root = root.path();
    let tar = encode_archive(&read_members(&dump, "").unwrap(), "tar").unwrap();
    let mut bytes: Vec<_> = tar.chunks(9999).flat_map(|part| encode_gzip(part).unwrap()).collect();
    bytes.extend([0; 100]);
    fs::write(root.join("dump.tgz"), bytes).unwrap();
    assert_eq!(read_kernels(root, "dump.tgz"), read_kernels(root, "dump"));
}

#[test]
fn follows_links_only_within_archive() {
    const SLICE: &str = "device_0/data/stars_soc.data.0.slice_0";
    let (root, dump) = create_dump();
    let root = root.path();
    let mut members = read_members(&dump, "").unwrap();
    members.iter_mut().find(|(name, _)| name == SLICE).unwrap().0 = "moved".into();
    let cases = [
        (tar::EntryType::Link, "moved".into(), 0),
        (tar::EntryType::Symlink, "../../moved".into(), 0),
        (tar::EntryType::Link, dump.join(SLICE), 3),
        (tar::EntryType::Symlink, dump.join(SLICE), 3),
        (tar::EntryType::Symlink, Path::new("../../../dump").join(SLICE), 3),
    ];
    for (kind, target, expected_status) in cases {
        let mut bytes = encode_archive(&members, "tar").unwrap();
        append_link(&mut bytes, kind, SLICE, &target);
        fs::write(root.join("dump.tar"), bytes).unwrap();
        let output = run_ascprof(root, "info dump.tar");
        assert_eq!(output.status, expected_status, "{target:?}: {output:?}");
    }
}

#[test]
fn keeps_outputs_and_temporary_files_within_their_directories() {
    let root = create_job();
    let root = root.path();
    write_archive(root, "job.zip", &read_members(&root.join("job"), "../../").unwrap());
    fs::create_dir(root.join("tmp")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ascprof"));
    command.current_dir(root).env("TMPDIR", root.join("tmp"));
    let output = command.args(["export", "job.zip", "-o", "a/b/c"]).output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    run_successfully(root, "export job -o expected/b/c");
    assert_eq!(list_files(&root.join("a")), list_files(&root.join("expected")));
    assert_eq!(list_files(&root.join("tmp")), Vec::<String>::new());
}

#[test]
fn reads_archive_of_rank_archives_and_counts_extracted_copy_once() {
    let root = create_job();
    let root = root.path();
    let mut members = read_members(&root.join("job/0"), "0/").unwrap();
    for (rank, extension) in [(0, "tar.gz"), (1, "zip")] {
        let files = read_members(&root.join(format!("job/{rank}")), &format!("{rank}/")).unwrap();
        members.push((format!("{rank}.{extension}"), encode_archive(&files, extension).unwrap()));
    }
    write_archive(root, "job.tar", &members);
    assert_eq!(read_kernels(root, "job.tar"), read_kernels(root, "job"));
    assert_eq!(read_kernels(root, "job.tar/1.zip/1"), read_kernels(root, "job/1"));
}

#[test]
fn reads_intact_dump_of_truncated_archive() {
    let (root, dump) = create_dump();
    let root = root.path();
    let mut members = read_members(&dump, "PROF_1/").unwrap();
    let log = (0..1_u64 << 16).flat_map(|index| index.pow(3).to_le_bytes()).collect();
    members.push(("train.log".into(), log));
    for extension in EXTENSIONS {
        let name = format!("capture.{extension}");
        let bytes = encode_archive(&members, extension).unwrap();
        fs::write(root.join(&name), &bytes[..bytes.len() - 50_000]).unwrap();
        let output = run_ascprof(root, &format!("summary --json {name}"));
        assert_eq!(output.status, 3, "{output:?}");
        assert!(output.stderr.starts_with(&format!("warning: {name}: at byte ")), "{output:?}");
        assert_eq!(parse_kernels(&output.stdout), read_kernels(root, "dump"));
        assert_eq!(run_ascprof(root, &format!("records {name} --kind kernels")).status, 3);
    }
}

#[test]
fn names_archive_wherever_it_is_truncated() {
    let (root, dump) = create_dump();
    let members = read_members(&dump, "PROF_1/").unwrap();
    for extension in EXTENSIONS {
        let name = format!("capture.{extension}");
        let bytes = encode_archive(&members, extension).unwrap();
        // The last length removes exactly the end marker of a tar file.
        let lengths = (0..bytes.len() - 1024).step_by(bytes.len() / 7).chain([bytes.len() - 1024]);
        for length in lengths {
            fs::write(root.path().join(&name), &bytes[..length]).unwrap();
            let output = run_ascprof(root.path(), &format!("info {name}"));
            assert!(matches!(output.status, 1 | 3), "{length}: {output:?}");
            let causes = ["truncated or corrupt", "is not a readable archive"];
            assert!(causes.iter().any(|cause| output.stderr.contains(cause)), "{output:?}");
        }
    }
}

#[test]
fn reports_damage_of_archive_once_for_all_dumps() {
    let root = create_job();
    let mut bytes = encode_archive(&read_members(root.path(), "").unwrap(), "tar.gz").unwrap();
    bytes.pop();
    fs::write(root.path().join("job.tgz"), bytes).unwrap();
    let output = run_ascprof(root.path(), "summary job.tgz");
    assert_eq!((output.status, output.stderr.lines().count()), (3, 1), "{output:?}");
}

#[test]
fn recognizes_renamed_archive_by_its_contents() {
    let (root, dump) = create_dump();
    let members = read_members(&dump, "PROF_1/").unwrap();
    let expected = read_kernels(root.path(), "dump");
    for extension in EXTENSIONS {
        let name = format!("capture.{extension}.1");
        fs::write(root.path().join(&name), encode_archive(&members, extension).unwrap()).unwrap();
        assert_eq!(read_kernels(root.path(), &name), expected, "{name}");
    }
}

#[test]
fn gives_remedy_for_directory_of_archives_and_for_workbook() {
    let root = tempfile::tempdir().unwrap();
    write_archive(root.path(), "rank0.zip", &[]);
    fs::copy(root.path().join("rank0.zip"), root.path().join("kernels.xlsx")).unwrap();
    for (input, expected) in [(".", "pass one, such as ./rank0.zip"), ("kernels.xlsx", "as CSV")] {
        let output = run_ascprof(root.path(), &format!("summary {input}"));
        assert_eq!((output.status, output.stderr.contains(expected)), (1, true), "{output:?}");
    }
}

#[test]
fn reports_wrong_gzip_checksum() {
    let (root, dump) = create_dump();
    let mut bytes = encode_archive(&read_members(&dump, "").unwrap(), "tar.gz").unwrap();
    *bytes.iter_mut().nth_back(7).unwrap() ^= 1;
    fs::write(root.path().join("dump.tgz"), bytes).unwrap();
    assert_eq!(run_ascprof(root.path(), "summary dump.tgz").status, 3);
}

#[test]
fn refuses_declared_and_actual_expansion_past_limit() {
    let root = tempfile::tempdir().unwrap();
    let mut header = tar::Header::new_gnu();
    header.set_path("zeros").unwrap();
    header.set_size(1 << 40);
    header.set_cksum();
    fs::write(root.path().join("declared.tar"), header.as_bytes()).unwrap();
    let zeros = zstd::encode_all(&vec![0; 8 << 20][..], 1).unwrap();
    fs::write(root.path().join("actual.tar.zst"), zeros.repeat(64)).unwrap();
    for name in ["declared.tar", "actual.tar.zst"] {
        let output = run_ascprof(root.path(), &format!("summary {name}"));
        assert_eq!(output.status, 1);
        let expected = format!("error: {name}: expanded size exceeds the limit of ");
        assert!(output.stderr.starts_with(&expected), "{output:?}");
    }
}
