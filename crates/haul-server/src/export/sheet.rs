//! Starts a CSV file that is meant for a spreadsheet.

use std::io::{self, Write};

use haul_lists::spreadsheet::{CsvTarget, CsvWriter};

/// Without a byte-order mark, Excel takes UTF-8 for its own code page.
pub(super) fn sheet<W: Write>(mut output: W) -> io::Result<CsvWriter<W>> {
    output.write_all("\u{feff}".as_bytes()).map(|()| CsvWriter::new(output, CsvTarget::File))
}
