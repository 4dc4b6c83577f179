//! The headers of `-H`: those on the command line, and those in a file that `@FILE` names.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Result, anyhow, bail};

use crate::flags::values;

/// The value of `-H` that reads standard input.
pub(crate) const FROM_STDIN: &str = "@-";
/// Servers take far less: nginx 32 KiB, and Cloudflare 128 KiB.
const LARGEST_FILE: u64 = 1 << 20;

/// The names and values that the arguments of `-H` give. No error repeats a value.
pub(crate) fn read_headers(arguments: &[String]) -> Result<Vec<(String, String)>> {
    let mut headers = Vec::new();
    for argument in arguments {
        match argument.strip_prefix('@') {
            Some(path) => headers.extend(read_file(path)?),
            None => headers.push(parse_line(argument).map_err(|why| anyhow!("-H: {why}"))?),
        }
    }
    Ok(headers)
}

fn parse_line(line: &str) -> Result<(String, String), String> {
    let (name, value) = values::header(line)?;
    haul_net::check_header(name, value).map_err(|why| why.to_string())?;
    Ok((name.trim().into(), value.into()))
}

fn read_file(path: &str) -> Result<Vec<(String, String)>> {
    let label = if path == "-" { "stdin" } else { path };
    let bytes = read_bytes(path).map_err(|error| anyhow!("-H: cannot read {label}: {error}"))?;
    if bytes.len() as u64 > LARGEST_FILE {
        bail!("-H: {label} has over 1 MiB, which is too much for headers");
    }
    // A byte-order mark is dropped, and may say that the text is UTF-16.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        bail!("-H: {label} is not UTF-8");
    }
    let text = text.replace("\r\n", "\n");
    let mut headers = Vec::new();
    for (number, line) in (1..).zip(text.split(['\n', '\r']).map(str::trim)) {
        if !line.is_empty() && !line.starts_with('#') {
            headers.push(parse_line(line).map_err(|why| anyhow!("-H: {label}:{number}: {why}"))?);
        }
    }
    // Whatever was to write a token there has most likely failed.
    if headers.is_empty() {
        bail!("-H: {label} has no header");
    }
    Ok(headers)
}

/// Reads no more than it takes to know that the file is too large.
fn read_bytes(path: &str) -> io::Result<Vec<u8>> {
    let file: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
