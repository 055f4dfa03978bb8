//! `ascprof completions`.

use ascprof_std::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::status::ExitStatus;
use crate::{Arguments, terminal};

/// Print a script that completes commands and flags in a shell
#[derive(Args)]
#[command(after_help = "Examples:
  source <(ascprof completions bash)
  ascprof completions zsh > ~/.zfunc/_ascprof
  ascprof completions fish > ~/.config/fish/completions/ascprof.fish")]
pub struct CompletionsCommand {
    /// The shell
    shell: Shell,
}

impl CompletionsCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        // The generator panics on a write error such as a broken pipe, so it writes to a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "ascprof", &mut script);
        terminal::write_stdout(|stdout| stdout.write_all(&script))?;
        Ok(ExitStatus::Success)
    }
}
