//! What a server's replies say.

use std::fmt;

use chrono::NaiveDateTime;
use haul_core::cause::{Cause, CauseKind};
use haul_core::text::excerpt;

// The codes that are told apart from the others of their class (RFC 959, section 4.2.2).
pub(super) const FILE_STATUS: u16 = 213;
pub(super) const NEEDS_PASSWORD: u16 = 331;
pub(super) const CLOSING: u16 = 421;
pub(super) const NO_DATA_CONNECTION: u16 = 425;
pub(super) const FILE_BUSY: u16 = 450;
/// vsftpd's and pyftpdlib's code for a data connection whose TLS they do not accept.
pub(super) const DATA_TLS_REFUSED: u16 = 522;
pub(super) const NOT_LOGGED_IN: u16 = 530;
pub(super) const FILE_UNAVAILABLE: u16 = 550;
const PATH_NAME: u16 = 257;
const PASSIVE: u16 = 227;
const EXTENDED_PASSIVE: u16 = 229;

/// A whole reply.
#[derive(Clone, Debug)]
pub(super) struct Reply {
    pub(super) code: u16,
    /// Its lines without their codes, joined by line feeds. A path in it may be in any encoding.
    pub(super) text: Vec<u8>,
}

impl Reply {
    pub(super) fn is_preliminary(&self) -> bool {
        self.code < 200
    }

    pub(super) fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub(super) fn is_intermediate(&self) -> bool {
        (300..400).contains(&self.code)
    }

    pub(super) fn is_final_refusal(&self) -> bool {
        self.code >= 500
    }

    /// Whether the server does not know the command.
    pub(super) fn is_unknown_command(&self) -> bool {
        matches!(self.code, 500 | 502)
    }

    /// Whether this is about a data connection that has closed. Some servers send two such replies for one.
    pub(super) fn is_about_closed_data(&self) -> bool {
        matches!(self.code, 225 | 226 | 426) || (self.code == DATA_TLS_REFUSED && self.says_any(&["handshake"]))
    }

    /// Whether it has any of these lower-case words, in either case.
    pub(super) fn says_any(&self, words: &[&str]) -> bool {
        let text = String::from_utf8_lossy(&self.text).to_lowercase();
        words.iter().any(|word| text.contains(word))
    }

    /// Whether it turns away one connection too many, as ProFTPD does with the code for a wrong password.
    pub(super) fn says_server_is_full(&self) -> bool {
        self.says_any(&["too many", "maximum", "limit"])
            && self.says_any(&["connection", "client", "user", "session"])
            && !self.says_any(&["attempt", "fail", "incorrect", "password"])
    }

    /// Why a command about a file or folder was refused.
    pub(super) fn refusal(&self) -> Cause {
        let kind = match self.code {
            FILE_UNAVAILABLE if self.says_any(&["permission", "denied", "privileges"]) => CauseKind::Denied,
            FILE_UNAVAILABLE => CauseKind::NotFound,
            FILE_BUSY if self.says_any(&["no such file"]) => CauseKind::NotFound,
            CLOSING => CauseKind::Busy,
            NO_DATA_CONNECTION | NOT_LOGGED_IN if self.says_server_is_full() => CauseKind::Busy,
            400..500 => CauseKind::ServerFault,
            500.. => CauseKind::Denied,
            _ => return Cause::new(CauseKind::BadReply, format!("the server's reply makes no sense here: {self}")),
        };
        Cause::new(kind, self.to_string())
    }

    fn status(&self) -> Option<&str> {
        if self.code != FILE_STATUS {
            return None;
        }
        let last_line = self.text.rsplit(|&byte| byte == b'\n').next()?;
        str::from_utf8(last_line).ok()?.split_whitespace().next()
    }

    /// The answer to `SIZE` (RFC 3659, section 4).
    pub(super) fn size(&self) -> Option<u64> {
        self.status()?.parse().ok()
    }

    /// The answer to `MDTM` in whole seconds since 1970 (RFC 3659, section 2.3).
    pub(super) fn date(&self) -> Option<u64> {
        let whole_seconds = self.status()?.split('.').next()?;
        let date = NaiveDateTime::parse_from_str(whole_seconds, "%Y%m%d%H%M%S").ok()?;
        date.and_utc().timestamp().try_into().ok()
    }

    /// The port in the answer to `EPSV` (RFC 2428, section 3) or `PASV` (RFC 1123, section 4.1.2.6).
    ///
    /// The address that `PASV` gives is ignored. Behind NAT it is wrong, and a server could aim it at any machine.
    pub(super) fn data_port(&self) -> Option<u16> {
        let text = String::from_utf8_lossy(&self.text);
        let port = match self.code {
            EXTENDED_PASSIVE => {
                let (_, fields) = text.rsplit_once('(')?;
                fields.split(fields.chars().next()?).nth(3)?.parse().ok()?
            }
            PASSIVE => {
                let text = text.replace(", ", ",");
                let mut lists = text.split(|c: char| !c.is_ascii_digit() && c != ',');
                lists.find_map(|list| match Vec::from_iter(list.split(','))[..] {
                    [_, _, _, _, high, low] => Some(u16::from_be_bytes([high.parse().ok()?, low.parse().ok()?])),
                    _ => None,
                })?
            }
            _ => return None,
        };
        (port != 0).then_some(port)
    }

    /// The answer to `PWD`, in which a quote that belongs to the path is doubled (RFC 959, appendix II).
    pub(super) fn path(&self) -> Option<Vec<u8>> {
        if self.code != PATH_NAME {
            return None;
        }
        let mut quoted = self.text.iter().copied().skip_while(|&byte| byte != b'"').skip(1).peekable();
        let mut path = Vec::new();
        loop {
            let byte = quoted.next()?;
            if byte == b'"' && quoted.next_if_eq(&b'"').is_none() {
                return Some(path);
            }
            path.push(byte);
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = String::from_utf8_lossy(&self.text);
        write!(f, "{} {}", self.code, excerpt(&Vec::from_iter(text.split_whitespace()).join(" ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(line: &str) -> Reply {
        Reply { code: line[..3].parse().unwrap(), text: line[4..].into() }
    }

    #[test]
    fn ports_are_found_in_every_wording() {
        for line in [
            "229 Entering Extended Passive Mode (|||1025|)",
            "229 Extended Passive mode OK (!!!1025!).",
            "227 Entering Passive Mode (10,0,0,1,4,1).",
            "227 =10,0,0,1,4,1",
            "227 Mode 2, passive (10, 0, 0, 1, 4, 1)",
        ] {
            assert_eq!(reply(line).data_port(), Some(1025), "{line}");
        }
        for line in ["229 (|||70000|)", "229 (", "229 (|||0|)", "227 (10,0,0,1,256,1)", "227 OK", "500 (|||1025|)"] {
            assert_eq!(reply(line).data_port(), None, "{line}");
        }
    }

    #[test]
    fn dates_are_whole_seconds_in_utc() {
        assert_eq!(reply("213 20231114221320").date(), Some(1_700_000_000));
        assert_eq!(reply("213 20231114221320.750").date(), Some(1_700_000_000));
        for line in ["213 191231114221320", "213 16010101000000", "213 ", "550 20231114221320"] {
            assert_eq!(reply(line).date(), None, "{line}");
        }
    }

    #[test]
    fn a_doubled_quote_belongs_to_the_path() {
        assert_eq!(reply(r#"257 "/a ""b""" is "current""#).path().unwrap(), br#"/a "b""#);
        assert_eq!(reply("257 /a").path(), None);
    }

    #[test]
    fn a_full_server_is_told_from_a_wrong_password() {
        assert!(reply("530 Sorry, the maximum number of clients (2) are already connected").says_server_is_full());
        assert!(reply("530 Too many users, try later").says_server_is_full());
        assert!(!reply("530 Login incorrect.").says_server_is_full());
        assert!(!reply("530 Too many failed attempts for this user").says_server_is_full());
    }
}
