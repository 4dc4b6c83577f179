//! `haul books`.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use haul_books::progress::ImportProgress;
use haul_books::{ENCODING_ADVICE, ExportedBook, Import, ImportedRow};
use haul_core::text::grouped;
use haul_engine::internals::{FileSystem, OsFileSystem};
use haul_lists::spreadsheet::{CsvTarget, CsvWriter};
use haul_lists::{Input, ListSource};
use haul_queue::Latch;
use tempfile::NamedTempFile;

use crate::config::own_folder;
use crate::exit::ExitStatus;
use crate::flags::BooksFlags;
use crate::show::import::ImportBar;
use crate::show::{LISTED, count, hide_bars, json, say};

/// The columns that say how a row ended.
const RESULT_HEADINGS: [&str; 3] = ["result", "cause", "line"];
/// Scripts find those columns after this many of the book's, so the book's others follow them.
const COLUMNS_BEFORE_RESULT: usize = 10;
const ENCODING_HINT: &str = "--encoding names a list's encoding, as in --encoding windows-1252";
/// How each line of the JSON Lines output begins.
const JSON_START: &[u8] = br#"{"isbn13":"#;

#[derive(Clone, Copy)]
enum BooksFormat {
    Csv(CsvTarget),
    JsonLines,
}

pub(crate) fn run(flags: &BooksFlags) -> Result<ExitStatus> {
    let services = crate::services::of(&flags.lookups)?;
    let (label, list) = open_list(&flags.list)?;
    let path = flags.output.as_deref().filter(|path| *path != Path::new("-") && *path != Path::new("/dev/stdout"));
    if let Some(path) = path {
        // An output that cannot be written is reported now, and not after the look-ups.
        create_output(path, &list, flags)?;
    }
    let quiet = flags.quiet;
    let warn = Arc::new(move |warning: String| {
        if !quiet {
            say(&format!("warning: {}", with_hint(warning)));
        }
    });
    let source = ListSource {
        format: flags.format,
        encoding: flags.encoding.unwrap_or_default(),
        warn,
        ..ListSource::new(&label)
    };
    let import =
        Import::open(&state_folder(flags)?, services, &source, Input::File(list.try_clone()?)).map_err(|error| {
            match error {
                haul_books::Error::Refused(why) => haul_books::Error::Refused(with_hint(why)),
                error => error,
            }
        })?;
    if flags.retry_failed {
        import.retry_failed()?;
    }

    let progress = look_up(&import, flags)?;
    let done = grouped(progress.done);
    let total = count(progress.total, "row");
    if !progress.has_ended() {
        say(&format!("Interrupted with {done} of {total} done. Run the same command to go on."));
        return Ok(ExitStatus::Interrupted);
    }

    let format = output_format(flags, path);
    match path {
        None => write_rows(&import, io::stdout().lock(), format)?,
        Some(path) => {
            let mut output = create_output(path, &list, flags)?;
            write_rows(&import, output.as_file(), format)?;
            let cannot_write = || format!("cannot write to {}", path.display());
            OsFileSystem.sync_file(output.path()).with_context(cannot_write)?;
            std::fs::rename(output.path(), path).with_context(cannot_write)?;
            output.disable_cleanup(true);
        }
    }
    if !quiet {
        let place = path.map(|path| format!("; wrote {}", path.display())).unwrap_or_default();
        say(&format!("Found the books of {done} of {total}{place}."));
    }
    if progress.failed > 0 {
        say(&format!("error: {} of {total} failed", grouped(progress.failed)));
        for row in import.failed_rows().take(LISTED) {
            say(&format!("  {label}:{}  {}", row.line, describe_failure(&row)));
        }
        if import.failed_rows().any(|row| row.cause.is_some_and(|cause| cause.ends_with(ENCODING_ADVICE))) {
            say(&format!("{ENCODING_HINT}."));
        }
        say("The output has every row, with its cause. --retry-failed asks again about those that were not found.");
    }
    Ok(ExitStatus::unless_failed(progress.failed))
}

/// Adds the flag that helps with a message about the list, if there is one.
fn with_hint(message: String) -> String {
    if message.ends_with(ENCODING_ADVICE) { format!("{message} {ENCODING_HINT}.") } else { message }
}

/// The list's name for messages, and its file.
fn open_list(path: &Path) -> Result<(String, File)> {
    let unreadable = |error| anyhow!("cannot read {}: {error}", path.display());
    if path.as_os_str() == "-" {
        return Ok(("stdin".into(), haul_os::file::of_stream(io::stdin()).map_err(unreadable)?));
    }
    Ok((path.to_string_lossy().into(), File::open(path).map_err(unreadable)?))
}

fn state_folder(flags: &BooksFlags) -> Result<PathBuf> {
    if let Some(state) = &flags.state {
        return Ok(state.clone());
    }
    own_folder("XDG_CACHE_HOME", haul_os::paths::CACHE_PLACE)
        .context("there is no home folder; name one for haul's records with --state")
}

/// Runs the import until it ends or is interrupted, and shows its progress.
fn look_up(import: &Import, flags: &BooksFlags) -> Result<ImportProgress> {
    let stop = Latch::default();
    let mut bar = if flags.quiet { None } else { Some(ImportBar::new()) };
    let show = |progress: &ImportProgress| {
        if let Some(bar) = &mut bar {
            bar.show(progress);
        }
    };
    let interrupt = || {
        stop.set();
        hide_bars();
    };
    Ok(crate::signals::interruptible(interrupt, || import.run(&stop, show))?)
}

fn output_format(flags: &BooksFlags, path: Option<&Path>) -> BooksFormat {
    let extension = path.and_then(Path::extension).unwrap_or_default();
    if flags.jsonl || extension.eq_ignore_ascii_case("jsonl") || extension.eq_ignore_ascii_case("ndjson") {
        BooksFormat::JsonLines
    } else if path.is_none() {
        BooksFormat::Csv(CsvTarget::of(&io::stdout()))
    } else {
        BooksFormat::Csv(CsvTarget::File)
    }
}

/// A row of the CSV, or its header.
fn csv_row<T>(book: impl IntoIterator<Item = T>, result: [T; 3]) -> Vec<T> {
    let mut row = Vec::from_iter(book);
    row.splice(COLUMNS_BEFORE_RESULT..COLUMNS_BEFORE_RESULT, result);
    row
}

/// Whether a file is empty, or begins like this command's output in any release.
fn is_earlier_output(file: &File) -> bool {
    let header = [&ExportedBook::HEADINGS[..COLUMNS_BEFORE_RESULT], &RESULT_HEADINGS].concat().join(",");
    let mut start = Vec::new();
    let is_read = file.take(header.len() as u64).read_to_end(&mut start).is_ok();
    is_read && (start.is_empty() || start == header.as_bytes() || start.starts_with(JSON_START))
}

/// Makes a hidden file beside `path`, which takes that name once it is whole.
fn create_output(path: &Path, list: &File, flags: &BooksFlags) -> Result<NamedTempFile> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        bail!("-o must name a plain file");
    }
    if let Ok(existing) = File::open(path) {
        // On Windows, a list from a pipe has no id.
        if haul_os::file::id(list).ok() == Some(haul_os::file::id(&existing)?) {
            bail!("-o must name a file other than the list");
        }
        if !flags.overwrite && !is_earlier_output(&existing) {
            bail!("{} is there already; use --overwrite to replace it", path.display());
        }
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().prefix(".haul-").make_in(folder, |path| File::create_new(path));
    // tempfile's own message names the hidden file.
    file.map_err(|error| io::Error::from(error.kind())).with_context(|| format!("cannot write to {}", path.display()))
}

fn result_of(row: &ImportedRow) -> &'static str {
    if row.cause.is_some() { "failed" } else { "done" }
}

fn write_rows(import: &Import, output: impl Write, format: BooksFormat) -> Result<()> {
    let mut output = BufWriter::new(output);
    match format {
        BooksFormat::Csv(target) => write_csv(import, CsvWriter::new(&mut output, target))?,
        BooksFormat::JsonLines => write_json_lines(import, &mut output)?,
    }
    Ok(output.flush()?)
}

fn write_csv(import: &Import, mut sheet: CsvWriter<impl Write>) -> Result<()> {
    sheet.write(csv_row(ExportedBook::HEADINGS, RESULT_HEADINGS))?;
    for row in import.rows() {
        let row = row?;
        let result = [result_of(&row).into(), row.cause.unwrap_or_default(), row.line.to_string()];
        sheet.write(csv_row(row.book.cells(), result))?;
    }
    Ok(sheet.flush()?)
}

fn write_json_lines(import: &Import, mut output: impl Write) -> Result<()> {
    for row in import.rows() {
        let row = row?;
        let mut fields = serde_json::to_value(&row.book)?;
        if row.book.isbn13.is_empty() {
            fields["isbn13"] = serde_json::Value::Null;
        }
        fields["result"] = result_of(&row).into();
        fields["cause"] = row.cause.into();
        fields["line"] = row.line.into();
        output.write_all(json::line(&fields).as_bytes())?;
    }
    Ok(())
}

/// A failed row's title, ISBN and cause. An ISBN that is not valid is left out, since the cause repeats it.
fn describe_failure(row: &ImportedRow) -> String {
    let mut parts = Vec::from_iter(row.book.title.as_deref());
    if !row.book.isbn13.is_empty() {
        parts.push(&row.written);
    }
    parts.extend(row.cause.as_deref());
    parts.join("  ")
}
