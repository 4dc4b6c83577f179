//! The log that `-v`, `-vv` and `HAUL_LOG` turn on.

use std::env::VarError;
use std::io::{self, Write};

use anyhow::{Result, anyhow, bail};
use haul_core::text::excerpt;
use serde_json::json;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::show;

/// The start of the name of each of haul's crates. Other crates log headers, URLs and SQL values as they are, secrets
/// included, so no filter ever lets their events through.
const OWN_CRATES: &str = "haul";

#[derive(Clone, Copy)]
pub(crate) enum LogFormat {
    Text,
    /// For `--json`, whose lines may share standard error with the log.
    Json,
}

/// Turns the log on if `verbose`, the number of `-v` flags, or `HAUL_LOG` asks for it.
pub(crate) fn start(verbose: u8, format: LogFormat) -> Result<()> {
    let directives = match std::env::var("HAUL_LOG") {
        Ok(directives) => directives,
        Err(VarError::NotPresent) => String::new(),
        Err(VarError::NotUnicode(_)) => bail!("HAUL_LOG is not valid UTF-8"),
    };
    let filter = filter(verbose, &directives)?;
    // Without a subscriber, an event costs one comparison and its fields are never computed.
    if filter.iter().all(|(_, level)| level == LevelFilter::OFF) {
        return Ok(());
    }
    let lines = tracing_subscriber::fmt::layer().with_writer(move || LineWriter(format));
    tracing_subscriber::registry().with(filter).with(lines).init();
    Ok(())
}

/// Reads directives such as `debug,haul_net=trace`. The flags replace the level that names no module.
fn filter(verbose: u8, directives: &str) -> Result<Targets> {
    let mut filter = Targets::new();
    for directive in directives.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
        let (target, level) = parse_directive(directive).ok_or_else(|| {
            anyhow!(
                "HAUL_LOG: cannot read `{}`; write a level (off, debug or trace) or MODULE=LEVEL, \
                 as in debug,haul_net=trace",
                excerpt(directive)
            )
        })?;
        if target.starts_with(OWN_CRATES) {
            filter = filter.with_target(target.replace('-', "_"), level);
        }
    }
    Ok(match verbose {
        0 => filter,
        1 => filter.with_target(OWN_CRATES, LevelFilter::DEBUG),
        _ => filter.with_target(OWN_CRATES, LevelFilter::TRACE),
    })
}

/// `MODULE=LEVEL`, a level for all of haul, or one of haul's modules at every level.
fn parse_directive(directive: &str) -> Option<(&str, LevelFilter)> {
    let (target, level) = match directive.split_once('=') {
        Some((target, level)) => (target.trim(), level.trim()),
        None if directive.starts_with(OWN_CRATES) => (directive, "trace"),
        None => (OWN_CRATES, directive),
    };
    let is_module = target.chars().all(|c| c.is_ascii_alphanumeric() || "_-:".contains(c));
    if !is_module || target.is_empty() || level.is_empty() {
        return None;
    }
    Some((target, level.parse().ok()?))
}

/// Takes one whole event in each write, which is how `tracing_subscriber` hands them over.
struct LineWriter(LogFormat);

impl Write for LineWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = text.strip_suffix('\n').unwrap_or(&text);
        match self.0 {
            LogFormat::Text => show::say(line),
            LogFormat::Json => show::write_stderr(&show::json::line(&json!({"event": "log", "message": line}))),
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most detailed level that shows for a module.
    fn level_of(module: &str, verbose: u8, directives: &str) -> LevelFilter {
        let filter = filter(verbose, directives).unwrap();
        let shows = |level: &LevelFilter| filter.would_enable(module, &level.into_level().unwrap());
        [LevelFilter::TRACE, LevelFilter::DEBUG, LevelFilter::ERROR].into_iter().find(shows).unwrap_or(LevelFilter::OFF)
    }

    #[test]
    fn flags_set_the_level_and_the_variable_refines_it() {
        let cases = [
            (0, "", LevelFilter::OFF),
            (1, "", LevelFilter::DEBUG),
            (2, "", LevelFilter::TRACE),
            (0, "DEBUG", LevelFilter::DEBUG),
            (1, "off", LevelFilter::DEBUG),
            (1, "haul_net=trace", LevelFilter::TRACE),
            (0, "debug, haul-net = trace,", LevelFilter::TRACE),
            (0, "haul_net::http", LevelFilter::TRACE),
            (2, "haul_net=off", LevelFilter::OFF),
            (0, "haul_engine=trace", LevelFilter::OFF),
        ];
        for (verbose, directives, level) in cases {
            assert_eq!(level_of("haul_net::http", verbose, directives), level, "{verbose} {directives}");
        }
    }

    #[test]
    fn other_crates_never_show() {
        for directives in ["trace", "h2=trace", "h=trace", "trace,h2::codec=trace"] {
            assert_eq!(level_of("h2::codec", 2, directives), LevelFilter::OFF, "{directives}");
        }
    }

    #[test]
    fn a_mistyped_filter_is_refused() {
        for directives in ["debgu", "haul=loud", "haul=", "=debug", "haul=debug=trace", "haul debug"] {
            assert!(filter(0, directives).is_err(), "{directives}");
        }
    }
}
