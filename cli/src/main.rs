//! The `ascprof` program.

fn main() -> std::process::ExitCode {
    ascprof::run(std::env::args_os()).into()
}
