//! What a web server's `robots.txt` allows (RFC 9309).

use std::io::Read;

use haul_core::cause::{Cause, CauseKind};
use percent_encoding::{CONTROLS, percent_encode};
use texting_robots::Robot;

pub(crate) const ROBOTS_PATH: &str = "/robots.txt";
const PRODUCT_TOKEN: &str = "haul";
/// How much of the file is read. Section 2.5 asks for at least this.
const LONGEST_FILE: u64 = 500 << 10;
const TOO_MANY_REQUESTS: u16 = 429;

/// The rules for haul, or none if the server has no such file.
pub(crate) struct Robots(Option<Robot>);

/// Spells every escape in one way, so that paths can be compared (section 2.2.2).
fn normalised(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut normal = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let Some(byte) = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) else {
            normal.extend(["%25", piece]);
            continue;
        };
        // These would mean something else in a rule. Servers treat the other reserved characters alike either way.
        if byte.is_ascii_graphic() && !b"%*$#/?".contains(&byte) {
            normal.push(byte.into());
        } else {
            normal += percent_encoding::percent_encode_byte(byte);
        }
        normal += &piece[2..];
    }
    normal
}

fn unreadable(cause: &Cause) -> Cause {
    Cause::new(cause.kind(), format!("robots.txt cannot be read, which forbids all for now: {cause}"))
}

impl Robots {
    /// The rules that follow from a request for the file.
    pub(crate) fn of_reply(reply: Result<impl Read, Cause>) -> Result<Self, Cause> {
        match reply {
            Ok(body) => Self::parse(body).map_err(|why| unreadable(&Cause::new(CauseKind::BadReply, why))),
            Err(cause) => match cause.kind() {
                CauseKind::Status(TOO_MANY_REQUESTS) => Err(unreadable(&cause)),
                // The file is unavailable (section 2.3.1.3), or a page or an endless redirect has come in its place.
                CauseKind::Status(400..500) | CauseKind::WrongContent | CauseKind::BadReply => Ok(Self(None)),
                _ => Err(unreadable(&cause)),
            },
        }
    }

    fn parse(body: impl Read) -> Result<Self, String> {
        let mut bytes = Vec::new();
        body.take(LONGEST_FILE).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        let lines = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).split(|byte| b"\r\n".contains(byte));
        let normal_line = |line: &[u8]| {
            let line = Vec::from_iter(line.iter().map(|&byte| if byte == b'\t' { b' ' } else { byte }));
            normalised(&percent_encode(&line, CONTROLS).to_string()) + "\n"
        };
        let text = String::from_iter(lines.map(normal_line));
        Robot::new(PRODUCT_TOKEN, text.as_bytes()).map(|robot| Self(Some(robot))).map_err(|error| error.to_string())
    }

    pub(crate) fn allows(&self, url: &str) -> bool {
        self.0.as_ref().is_none_or(|robot| robot.allowed(&normalised(url)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_rule_of_hauls_own_group_wins_however_it_is_escaped() {
        let text = "\u{feff}User-agent: *\r\nDisallow: /\r\n\r\nUser-Agent:\tHaul\nDisallow: /a/ # no\nAllow: /a/b\n\
                    Disallow: /*.iso$\nDisallow: /größe\nDisallow: /%7eann\nDisallow: /r&d\nDisallow: /x%20y\n";
        let robots = Robots::of_reply(Ok(text.as_bytes())).unwrap();
        let allows = |path: &str| robots.allows(&format!("http://a.test{path}"));
        assert!(["/b", "/a", "/a/b/c", "/x.iso.txt"].into_iter().all(allows));
        for path in ["/a/", "/a/c", "/d/x.iso", "/gr%c3%b6%c3%9fe/", "/~ann/", "/%7Eann/", "/r%26d", "/x%20y"] {
            assert!(!allows(path), "{path}");
        }
    }

    #[test]
    fn a_missing_file_allows_all_and_a_failing_server_nothing() {
        let is_allowed = |status| Robots::of_reply(Err::<&[u8], _>(CauseKind::Status(status).into())).is_ok();
        assert_eq!([401, 403, 404, 429, 500, 503].map(is_allowed), [true, true, true, false, false, false]);
    }
}
