//! Which column of a table holds the URL, the name and the checksum: by header, else by content.

use haul_core::checksum::{Algorithm, Checksum};
use haul_core::text::excerpt;

use crate::items::Options;
use crate::table::{Header, Row, Sought, heading_key};

/// The first columns of haul's report. Those after the third tell of one run, and do not travel on to the next.
pub const REPORT_HEADER: [&str; 9] =
    ["name", "url", "checksum", "mirrors", "status", "bytes", "cause_code", "cause", "row"];

/// Best first.
const URL_HEADINGS: &[&str] = &[
    "url",
    "downloadurl",
    "downloadlink",
    "fileurl",
    "link",
    "uri",
    "href",
    "urls",
    "links",
    "src",
    "address",
    "download",
];
const NAME_HEADINGS: &[&str] = &[
    "filename",
    "saveas",
    "outputfile",
    "outputpath",
    "outfile",
    "localpath",
    "filepath",
    "destination",
    "dest",
    "output",
    "out",
    "file",
    "path",
    "target",
    "name",
];
const CHECKSUM_HEADINGS: &[&str] = &["checksum", "hash", "digest", "sum"];

/// A cell without the quotes or angle brackets that people put around a URL.
pub(crate) fn bare_url(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    let pairs = [('"', '"'), ('<', '>'), ('\'', '\''), ('“', '”')];
    pairs.iter().find_map(|&(open, close)| cell.strip_prefix(open)?.strip_suffix(close)).unwrap_or(cell).trim()
}

pub(crate) fn is_url(cell: &str) -> bool {
    let cell = bare_url(cell);
    ["http://", "https://"]
        .iter()
        .any(|scheme| cell.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))
}

/// Whether text ends in an extension, as `a.jpg` does and `3.14` does not.
pub(crate) fn is_file_name(cell: &str) -> bool {
    let is_extension = |text: &str| {
        text.len() <= 8
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && text.bytes().any(|byte| byte.is_ascii_alphabetic())
    };
    !cell.contains(['=', '@'])
        && !cell.contains("://")
        && cell.rsplit_once('.').is_some_and(|(stem, extension)| !stem.is_empty() && is_extension(extension))
}

/// Whether a URL's path ends in a file's name.
pub(crate) fn has_extension(url: &str) -> bool {
    url.splitn(4, '/').nth(3).is_some_and(|path| is_file_name(path.split('?').next().unwrap_or_default()))
}

/// Whether text is several URLs, and not one that has another in its path or query.
pub(crate) fn is_several_urls(text: &str) -> bool {
    let mut joints = text.match_indices([' ', '\n', ',', ';', '|']).filter(|(at, _)| is_url(&text[at + 1..]));
    is_url(text)
        && joints.any(|(at, joint)| joint.trim().is_empty() || has_extension(&text[..at]) && !text[..at].contains('?'))
}

/// The rank of a heading for URLs. Words such as `image_url` come after the plain ones.
fn url_rank(heading: &str) -> Option<usize> {
    let key = heading_key(heading);
    let is_compound = key.len() < 32
        && (key.ends_with("url") || key.ends_with("link") || key.starts_with("url"))
        && !is_file_name(heading);
    URL_HEADINGS.iter().position(|known| *known == key).or(is_compound.then_some(URL_HEADINGS.len()))
}

/// Seeks URLs, under the heading that the user gave or a usual one.
pub(crate) struct Urls(pub(crate) Option<String>);

impl Sought for Urls {
    fn name(&self) -> &str {
        "URL"
    }

    fn is_heading(&self, cell: &str) -> bool {
        self.0.as_ref().is_some_and(|given| heading_key(given) == heading_key(cell)) || url_rank(cell).is_some()
    }

    fn is_value(&self, cell: &str) -> bool {
        is_url(cell) || cell.strip_prefix('[').is_some_and(|list| is_url(list.trim_start().trim_start_matches('"')))
    }

    fn is_bad_value(&self, cell: &str) -> bool {
        !cell.trim().contains(' ')
            && (cell.contains('/') || cell.contains(":\\") || cell.starts_with("www.") || cell.starts_with("magnet:"))
    }
}

/// The column that `given` names or numbers.
pub(crate) fn find(given: &str, header: Option<&Header>) -> Option<usize> {
    let names = || header.into_iter().flat_map(|header| header.iter());
    let by_name = names()
        .position(|name| **name == *given)
        .or_else(|| names().position(|name| heading_key(name) == heading_key(given)));
    by_name.or_else(|| given.parse::<usize>().ok()?.checked_sub(1))
}

pub(crate) fn no_such_column(given: &str, header: Option<&Header>) -> String {
    match header {
        Some(header) => {
            format!("there is no column `{}`; the columns are {}", excerpt(given), excerpt(&header.join(", ")))
        }
        None => format!("there is no header with a column `{}`; add one, or give the column's number", excerpt(given)),
    }
}

/// What each column of a table is for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Roles {
    pub(crate) url: Option<usize>,
    pub(crate) name: Option<usize>,
    /// Best first.
    pub(crate) checksums: Vec<(usize, Option<Algorithm>)>,
    pub(crate) mirrors: Option<usize>,
    /// The number of cells that a row should have.
    pub(crate) width: usize,
    pub(crate) is_report: bool,
    pub(crate) warning: Option<String>,
}

impl Roles {
    /// Finds the roles under `header`, from rows that have it.
    pub(crate) fn find(header: Option<&Header>, sample: &[&Row], options: &Options) -> Result<Self, String> {
        let names: &[_] = header.map_or(&[], |header| header);
        let keys: Vec<String> = names.iter().map(|name| heading_key(name)).collect();
        let widest = sample.iter().map(|row| row.width()).max().unwrap_or_default().max(names.len());
        let mostly = |column: usize, is_fit: &dyn Fn(&str) -> bool| {
            let filled = sample.iter().map(|row| row.cell(column)).filter(|cell| !cell.is_empty());
            filled.clone().filter(|cell| is_fit(cell)).count() * 2 > filled.count()
        };
        let given = |given: &Option<String>| {
            let column = |given: &String| {
                find(given, header).filter(|&column| column < widest).ok_or_else(|| no_such_column(given, header))
            };
            given.as_ref().map(column).transpose()
        };
        let mut roles =
            Self { url: given(&options.url_column)?, name: given(&options.name_column)?, ..Self::default() };
        roles.is_report = names.iter().map(|name| &**name).take(REPORT_HEADER.len()).eq(REPORT_HEADER);
        if roles.is_report {
            roles.name = roles.name.or(Some(0));
        }
        roles.mirrors = keys.iter().position(|key| key == "mirrors" || key == "mirror");
        if roles.url.is_none() && options.template.is_none() {
            roles.url = Some(url_column(names, sample, widest, roles.mirrors)?);
        }
        let has_url = |column: usize| sample.iter().any(|row| Urls(None).is_value(row.cell(column)));
        if let Some(given) = options.url_column.as_ref().filter(|_| sample.len() > 1 && !roles.url.is_some_and(has_url))
        {
            return Err(format!("the column `{}` holds no URL", excerpt(given)));
        }
        roles.mirrors.take_if(|mirrors| Some(*mirrors) == roles.url);
        roles.width = match header {
            Some(header) => header.len(),
            None => sample
                .iter()
                .filter(|row| roles.url.is_none_or(|url| is_url(row.cell(url))))
                .map(|row| row.cells.len())
                .min()
                .unwrap_or(widest),
        };

        let is_checksum = |cell: &str| cell.parse::<Checksum>().is_ok();
        let is_nearly_checksum = |cell: &str| {
            is_checksum(cell)
                || !is_file_name(cell) && cell.bytes().filter(u8::is_ascii_hexdigit).count() * 8 >= cell.len() * 7
        };
        let is_in_template = |column| {
            [&options.template, &options.name]
                .into_iter()
                .flatten()
                .any(|template| template.columns(header, widest).is_ok_and(|used| used.contains(&column)))
        };
        for column in (0..widest).filter(|&column| Some(column) != roles.url && Some(column) != roles.name) {
            let key = keys.get(column).map_or("", String::as_str);
            // A column called `hash` may be an ID or a picture's fingerprint, so its content decides.
            let may_be = if header.is_some() {
                CHECKSUM_HEADINGS.contains(&key) && !is_in_template(column)
            } else {
                options.template.is_none()
            };
            let holds_checksums =
                || sample.iter().any(|row| is_checksum(row.cell(column))) && mostly(column, &is_nearly_checksum);
            match Algorithm::from_name(key.trim_start_matches("checksum").trim_start_matches("file")) {
                Some(algorithm) => roles.checksums.push((column, Some(algorithm))),
                None if key == "checksum" || may_be && holds_checksums() => roles.checksums.push((column, None)),
                None => {}
            }
        }
        roles.checksums.sort_by_key(|(_, algorithm)| algorithm.map(|algorithm| algorithm as usize));

        if roles.name.is_none() && options.name.is_none() {
            let is_free = |column: &usize| !roles.has(*column) && !is_in_template(*column) && !mostly(*column, &is_url);
            let free: Vec<usize> = (0..widest).filter(is_free).collect();
            let by_heading = NAME_HEADINGS.iter().find_map(|known| {
                free.iter().copied().find(|&column| keys.get(column).is_some_and(|key| key == known))
            });
            let filled: Vec<usize> =
                free.into_iter().filter(|&column| sample.iter().any(|row| !row.cell(column).is_empty())).collect();
            let is_understood = options.template.is_some()
                || roles.url.and_then(|url| names.get(url)).is_some_and(|name| url_rank(name).is_some());
            let by_content = || {
                filled.iter().copied().find(|&column| {
                    mostly(column, &is_file_name) && !is_site(names.get(column).map_or("", |name| name))
                })
            };
            roles.name = by_heading.or_else(by_content).or(match filled[..] {
                [only] if !is_understood => Some(only),
                _ => None,
            });
            if roles.name.is_none() && !is_understood && !filled.is_empty() {
                roles.warning = Some("no column was taken for the names; pick one with --name-column".into());
            }
        }
        Ok(roles)
    }

    /// Whether `column` has a role, and so does not travel as one of the others.
    pub(crate) fn has(&self, column: usize) -> bool {
        [self.url, self.name, self.mirrors].contains(&Some(column))
            || self.checksums.iter().any(|checksum| checksum.0 == column)
            || self.is_report && column < REPORT_HEADER.len()
    }
}

/// Whether a heading says that its values, which end like file names, are something else.
fn is_site(heading: &str) -> bool {
    let key = heading_key(heading);
    "domain host site source caption text title alt note description comment author user"
        .split(' ')
        .any(|word| key.contains(word))
}

fn url_column(
    names: &[std::sync::Arc<str>],
    sample: &[&Row],
    widest: usize,
    mirrors: Option<usize>,
) -> Result<usize, String> {
    let count = |column: usize| sample.iter().filter(|row| Urls(None).is_value(row.cell(column))).count();
    let rank = |column: usize| names.get(column).and_then(|name| url_rank(name));
    let with_urls: Vec<usize> = (0..widest).filter(|&column| count(column) > 0).collect();
    let most = with_urls.iter().map(|&column| count(column)).max().unwrap_or_default();
    let mut candidates: Vec<usize> = match most {
        0 => (0..widest).filter(|&column| rank(column).is_some()).collect(),
        _ => with_urls.into_iter().filter(|&column| rank(column).is_some() || count(column) * 2 > most).collect(),
    };
    if candidates.len() > 1 {
        candidates.retain(|&column| Some(column) != mirrors);
    }
    // `license_url` says no more than `image` does.
    let rank = |column| rank(column).unwrap_or(URL_HEADINGS.len());
    let best = candidates.iter().map(|&column| rank(column)).min();
    candidates.retain(|&column| Some(rank(column)) == best);
    let called = |&column: &usize| names.get(column).map_or_else(|| (column + 1).to_string(), |name| excerpt(name));
    match candidates[..] {
        [] => Err("the row has no URL".into()),
        [only] => Ok(only),
        _ => Err(format!(
            "several columns hold URLs ({}); pick one with --url-column",
            candidates.iter().map(called).collect::<Vec<_>>().join(", ")
        )),
    }
}
