//! Describes a pasted list by its first rows, since it has no file name to be known by.

use haul_core::address::{Address, redact};
use haul_core::text::{grouped, printable};
use haul_db::{Result, Tx, params};

use super::job_id::JobId;

const ROWS_SHOWN: u64 = 2;
/// Two rows of this length still make a heading. Chosen, not measured.
const MAX_ROW_CHARS: usize = 40;

/// Rows that are alike mostly differ at their ends, so a long one loses its middle.
fn shorten(text: &str) -> String {
    let chars = Vec::from_iter(printable(text).chars());
    if chars.len() <= MAX_ROW_CHARS {
        return String::from_iter(chars);
    }
    let half = MAX_ROW_CHARS / 2;
    format!("{}…{}", String::from_iter(&chars[..half]), String::from_iter(&chars[chars.len() - half..]))
}

/// The end of a URL's path with its query, and without any secret.
fn last_part(url: &str) -> String {
    let url = redact(url);
    let path_end = url.find('?').unwrap_or(url.len());
    let start = url[..path_end].trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1);
    url[start..].into()
}

/// Such as "a.pdf, b.pdf and 7 more from example.org", for a job with `total` rows.
pub(super) fn of(tx: &mut Tx, job: JobId, total: u64) -> Result<String> {
    let sql = "SELECT title, written FROM job_row WHERE job_id = $1 AND number <= $2 ORDER BY number";
    Ok(describe(&tx.all(sql, params![job, ROWS_SHOWN])?, total))
}

/// `first_rows` has each row's title, and its ISBN or URL.
fn describe(first_rows: &[(Option<String>, String)], total: u64) -> String {
    let mut shown = Vec::new();
    let mut hosts = Vec::new();
    for (title, written) in first_rows {
        hosts.extend(Address::parse(written).ok().map(|address| shorten(address.host().authority())));
        let text = title.clone().unwrap_or_else(|| last_part(written));
        if !text.is_empty() {
            shown.push(shorten(&text));
        }
    }
    let rows = match total.saturating_sub(shown.len() as u64) {
        _ if shown.is_empty() => haul_core::text::count(total, "pasted row"),
        0 => shown.join(" and "),
        others => format!("{} and {} more", shown.join(", "), grouped(others)),
    };
    hosts.dedup();
    match &hosts[..] {
        [host] => format!("{rows} from {host}"),
        _ => rows,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_rows(rows: &[&str], total: u64) -> String {
        describe(&Vec::from_iter(rows.iter().map(|row| (None, row.to_string()))), total)
    }

    #[test]
    fn a_paste_is_known_by_its_first_rows_and_shows_no_secret() {
        assert_eq!(of_rows(&["9780306406157", "0-306-40615-2"], 1002), "9780306406157, 0-306-40615-2 and 1,000 more");
        assert_eq!(
            of_rows(&["http://a.test/x/a.pdf", "http://a.test/get?id=1/2"], 2),
            "a.pdf and get?id=1/2 from a.test"
        );
        assert!(!of_rows(&["http://user:hidden@a.test/", "http://a.test/f?token=hidden"], 2).contains("hidden"));
        assert_eq!(describe(&[(Some("Emma".into()), String::new())], 1), "Emma");
    }
}
