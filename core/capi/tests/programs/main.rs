//! Builds C programs against the libraries, and runs them.
//!
//! | Variable | Meaning | Default |
//! | --- | --- | --- |
//! | `ASCPROF_CC` | The C compiler, with flags | `cc` |
//! | `ASCPROF_LIBRARIES` | The directory of the libraries | Built here |
//! | `ASCPROF_RUNNER` | An emulator for the C programs, with flags | None |
//! | `ASCPROF_DUMPS` | More dumps for the comparison, separated as in `PATH` | None |

#![cfg(unix)]

mod examples;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const STATIC_LIBRARY: &str = "libascprof_capi.a";

/// Runs `command`, asserts that it succeeds, and returns its standard output.
fn run_command(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{stderr}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

/// Parses the command line in the environment variable `variable`, or `default` if it is unset.
fn parse_env_command(variable: &str, default: &str) -> Command {
    let command_line = env::var(variable).unwrap_or(default.into());
    let mut words = command_line.split_whitespace();
    let mut command = Command::new(words.next().expect(variable));
    command.args(words);
    command
}

/// Builds an artifact that `cargo test` does not build. Returns the target directory.
fn run_cargo_build(arguments: &[&str]) -> &'static Path {
    let target_directory = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut command = Command::new(env!("CARGO"));
    command.arg("build").args(arguments).arg("--target-dir").arg(target_directory);
    run_command(&mut command);
    target_directory
}

/// Compiles the C file `source` and links it with `library`. Returns the path of the executable in
/// `output_directory`.
fn compile_c_program(source: &str, library: &str, output_directory: &Path) -> PathBuf {
    let library_directory = match env::var_os("ASCPROF_LIBRARIES") {
        Some(directory) => PathBuf::from(directory),
        None => run_cargo_build(&["-p", "ascprof-capi", "--profile", "device"]).join("device"),
    };
    let program = output_directory.join("program");
    let mut command = parse_env_command("ASCPROF_CC", "cc");
    command.args(["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Iinclude", source]);
    command.arg(library_directory.join(library)).arg("-o").arg(&program);
    run_command(&mut command);
    program
}

/// Creates the command that runs `program`, under `ASCPROF_RUNNER` if that is set.
fn create_c_command(program: &Path) -> Command {
    let mut command = parse_env_command("ASCPROF_RUNNER", "env");
    command.arg(program);
    command
}

#[test]
fn static_and_shared_libraries_pass_boundary_tests() {
    let shared_library = format!("libascprof_capi{}", env::consts::DLL_SUFFIX);
    for library in [STATIC_LIBRARY, &shared_library] {
        let directory = tempfile::tempdir().unwrap();
        let program = compile_c_program("tests/programs/boundary.c", library, directory.path());
        run_command(&mut create_c_command(&program));
    }
}
