//! Terminal output. Text from a dump is escaped here, so that it cannot control the terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

pub use ascprof_std::report::escape_control_characters;
use ascprof_std::report::is_bidirectional_control;
use ascprof_std::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};

/// The interval between updates of the progress bar. A shorter operation shows no bar.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// The position of a full progress bar.
const PROGRESS_LENGTH: u64 = 1000;

/// Writes `line` to standard error.
pub fn print_diagnostic(line: impl Display) {
    // A failure to write to standard error cannot be reported.
    let _ = writeln!(io::stderr(), "{}", escape_control_characters(line));
}

/// Calls `write` with buffered standard output. A broken pipe is not an error.
pub fn write_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new("standard output", error))
        }
        _ => Ok(()),
    }
}

/// Writes `lines` to standard output.
pub fn print_lines(lines: impl IntoIterator<Item = impl Display>) -> Result<()> {
    write_stdout(|stdout| {
        for line in lines {
            writeln!(stdout, "{}", escape_control_characters(line))?;
        }
        Ok(())
    })
}

/// Writes `value` to standard output as JSON.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    write_stdout(|stdout| write_json_line(stdout, &serde_json::to_string_pretty(value)?))
}

/// Writes `json` and a newline. Escapes the control characters that JSON permits in a string: DEL,
/// the C1 controls and the bidirectional formatting characters.
pub fn write_json_line(output: &mut dyn Write, json: &str) -> io::Result<()> {
    let mut start = 0;
    for (offset, character) in json.char_indices() {
        if character > '~' && (character.is_control() || is_bidirectional_control(character)) {
            write!(output, "{}\\u{:04x}", &json[start..offset], u32::from(character))?;
            start = offset + character.len_utf8();
        }
    }
    writeln!(output, "{}", &json[start..])
}

/// Formats the absolute value of `nanos` with three decimals and a unit from ns to s.
pub fn format_duration(nanos: i64) -> String {
    format!("{:.3?}", Duration::from_nanos(nanos.unsigned_abs()))
}

/// Runs `operation`. If standard error is a terminal, shows `get_fraction` as a progress bar.
pub fn run_with_progress<T>(
    get_fraction: impl Fn() -> f64 + Send,
    operation: impl FnOnce() -> T,
) -> T {
    if !io::stderr().is_terminal() {
        return operation();
    }
    std::thread::scope(|scope| {
        let (_sender, receiver) = channel();
        // The operation does not depend on the bar, if no thread can be created for it.
        _ = std::thread::Builder::new()
            .spawn_scoped(scope, move || show_progress(get_fraction, &receiver));
        operation()
    })
}

/// Updates a progress bar until the sender of `receiver` is dropped.
fn show_progress(get_fraction: impl Fn() -> f64, receiver: &Receiver<()>) {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {elapsed}")
        .expect("the template is valid");
    let bar = ProgressBar::new(PROGRESS_LENGTH).with_style(style);
    while receiver.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        // The fraction decreases when more work is planned, but the bar must not move backwards.
        let position = (PROGRESS_LENGTH as f64 * get_fraction()) as u64;
        bar.set_position(position.max(bar.position()));
    }
    bar.finish_and_clear();
}
