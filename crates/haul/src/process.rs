//! The `haul` command as a whole process: flags in, progress and messages out.

use std::ffi::OsString;

use crate::caller::Caller;
use crate::exit::{self, ExitStatus};
use crate::flags::{self, Cli, Command};
use crate::{commands, log};

/// Runs the command that `arguments` give, with the program's name first, and returns its exit status.
///
/// It takes over the process's signals and panic hook, and exits by itself after help or a usage error.
pub fn run_command(arguments: Vec<OsString>) -> u8 {
    hide_list_parser_panics();
    haul_os::signals::survive_file_size_limit();

    run(flags::parse(arguments)).unwrap_or_else(|error| exit::explain(&error)) as u8
}

fn run(cli: Cli) -> anyhow::Result<ExitStatus> {
    let format = if cli.command.reports_json() { log::LogFormat::Json } else { log::LogFormat::Text };
    log::start(cli.verbose, format)?;
    match cli.command {
        Command::Get(flags) => commands::get::run(*flags, Caller::default()),
        Command::Status(flags) => commands::status::run(&flags),
        Command::Report(flags) => commands::report::run(&flags),
        Command::Verify(flags) => commands::verify::run(&flags),
        Command::Forget(flags) => commands::forget::run(&flags),
        #[cfg(feature = "server")]
        Command::Books(flags) => commands::books::run(&flags),
        #[cfg(feature = "server")]
        Command::Serve(flags) => commands::serve::run(*flags),
        #[cfg(feature = "server")]
        Command::User(flags) => commands::user::run(flags),
        #[cfg(feature = "daemon")]
        Command::Daemon(flags) => commands::daemon::run(*flags),
        #[cfg(feature = "fleet")]
        Command::Submit(flags) => commands::submit::run(*flags),
        #[cfg(feature = "fleet")]
        Command::Worker(flags) => commands::worker::run(*flags),
        Command::Completions { shell } => commands::manual::completions(shell),
        Command::Man => commands::manual::man(),
    }
}

/// A parser that panics on a damaged list is reported as that list's error, so the panic's own message is left out.
fn hide_list_parser_panics() {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().name() != Some(haul_lists::PARSER_THREAD) {
            default_hook(panic);
        }
    }));
}
