//! `haul books`.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use haul_core::text::grouped;
use haul_lists::spreadsheet::{CsvTarget, CsvWriter};
use haul_lists::{Input, ListSource};
use haul_server::{BookLine, Solo, SoloRow};
use tempfile::NamedTempFile;

use crate::config::variable;
use crate::exit::ExitStatus;
use crate::flags::BooksFlags;
use crate::show::import::ImportBar;
use crate::show::{LISTED, count, json, say};

const OWN_HEADINGS: [&str; 3] = ["result", "cause", "line"];

fn open(path: &Path) -> Result<(String, File)> {
    let name = path.to_string_lossy();
    let file = if name == "-" { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) };
    Ok((
        if name == "-" { "stdin".into() } else { name.to_string() },
        file.map_err(|error| anyhow!("cannot read {name}: {error}"))?,
    ))
}

/// Starts the output under a hidden name, so that a place that cannot be used is told before the look-ups.
fn draft(path: &Path, list: &File, overwrite: bool) -> Result<NamedTempFile> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        bail!("-o must name a plain file");
    }
    if let Ok(existing) = File::open(path) {
        let (mut start, identity) = (Vec::new(), |file: &File| file.metadata().map(|file| (file.dev(), file.ino())));
        let _ = (&existing).take(4096).read_to_end(&mut start);
        let header = [&BookLine::HEADINGS[..], &OWN_HEADINGS].concat().join(",");
        let is_ours = existing.metadata()?.len() == 0
            || start.starts_with(header.as_bytes())
            || start.starts_with(br#"{"isbn13":"#);
        if identity(&existing)? == identity(list)? {
            bail!("-o must name a file other than the list");
        }
        if !is_ours && !overwrite {
            bail!("{} is there already; use --overwrite to replace it", path.display());
        }
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft =
        tempfile::Builder::new().prefix(".haul-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    draft.map_err(|error| io::Error::from(error.kind())).with_context(|| format!("cannot write to {}", path.display()))
}

/// Writes a line for each row, and returns the first that failed.
fn write(solo: &Solo, output: impl Write, is_json: bool, target: CsvTarget) -> Result<Vec<(u64, String)>> {
    let (mut output, mut failures) = (BufWriter::new(output), Vec::new());
    let mut note = |SoloRow { line, written, cause, book }: &SoloRow| {
        let what = [&book.title, &Some(written.clone()).filter(|_| !book.isbn13.is_empty())]
            .map(|text| text.iter().map(|text| format!("{text}  ")).collect::<String>());
        failures.extend(
            cause
                .iter()
                .filter(|_| failures.len() < LISTED)
                .map(|cause| (*line, what.concat() + cause))
                .collect::<Vec<_>>(),
        );
        if cause.is_some() { "failed" } else { "done" }
    };
    if is_json {
        solo.each_row(|row| {
            let mut fields = serde_json::to_value(&row.book)?;
            (fields["result"], fields["cause"], fields["line"]) =
                (note(&row).into(), row.cause.into(), row.line.into());
            fields["isbn13"] = Some(row.book.isbn13).filter(|isbn| !isbn.is_empty()).into();
            output.write_all(json::line(&fields).as_bytes())
        })?;
    } else {
        let mut sheet = CsvWriter::new(&mut output, target);
        sheet.write(BookLine::HEADINGS.iter().chain(&OWN_HEADINGS))?;
        solo.each_row(|row| {
            let own = [note(&row).into(), row.cause.unwrap_or_default(), row.line.to_string()];
            sheet.write(row.book.cells().into_iter().chain(own))
        })?;
        sheet.flush()?;
    }
    output.flush()?;
    Ok(failures)
}

pub(crate) fn run(flags: &BooksFlags) -> Result<ExitStatus> {
    let (services, (label, list), quiet) = (crate::services::of(&flags.lookups)?, open(&flags.list)?, flags.quiet);
    let path = flags.output.as_deref().filter(|path| *path != Path::new("-") && *path != Path::new("/dev/stdout"));
    path.map(|path| draft(path, &list, flags.overwrite)).transpose()?;
    let cache = || {
        variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache"))).map(|cache| cache.join("haul"))
    };
    let state = flags
        .state
        .clone()
        .or_else(cache)
        .context("there is no home folder; name one for haul's records with --state")?;
    let warn = Arc::new(move |warning: String| {
        if !quiet {
            say(&format!("warning: {warning}"));
        }
    });
    let source = ListSource {
        format: flags.format,
        encoding: flags.encoding.unwrap_or_default(),
        warn,
        ..ListSource::new(&label)
    };
    let solo = Solo::new(&state, services, (&source, Input::File(list.try_clone()?)), flags.retry_failed)?;

    let stop = haul_queue::Latch::default();
    let mut bar = (!quiet).then(ImportBar::new);
    crate::signals::stop_on_interrupt(&stop);
    let status = solo.run(&stop, |status| {
        if let Some(bar) = &mut bar {
            bar.show(status);
        }
    })?;
    drop(bar);
    stop.set();
    if !status.has_ended() {
        say(&format!(
            "Interrupted with {} of {} done. Run the same command to go on.",
            grouped(status.done),
            count(status.total, "row")
        ));
        return Ok(ExitStatus::Interrupted);
    }

    let is_json = flags.jsonl
        || path
            .and_then(Path::extension)
            .is_some_and(|end| ["jsonl", "ndjson"].iter().any(|json| end.eq_ignore_ascii_case(json)));
    let failures = match path {
        None => write(&solo, io::stdout().lock(), is_json, CsvTarget::of(&io::stdout()))?,
        Some(path) => {
            let draft = draft(path, &list, flags.overwrite)?;
            let failures = write(&solo, draft.as_file(), is_json, CsvTarget::File)?;
            draft
                .as_file()
                .sync_all()
                .and_then(|()| Ok(draft.persist(path)?))
                .with_context(|| format!("cannot write to {}", path.display()))?;
            failures
        }
    };
    if !quiet {
        let place = path.map(|path| format!("; wrote {}", path.display())).unwrap_or_default();
        say(&format!("Found the books of {} of {}{place}.", grouped(status.done), count(status.total, "row")));
    }
    if status.failed > 0 {
        say(&format!("error: {} of {} failed", grouped(status.failed), count(status.total, "row")));
        failures.iter().for_each(|(line, why)| say(&format!("  {label}:{line}  {why}")));
        say("The output has every row, with its cause. --retry-failed asks again about those that were not found.");
    }
    Ok(ExitStatus::unless_failed(status.failed))
}
