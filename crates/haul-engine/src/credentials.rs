//! Logins and cookies from the files that other tools keep them in.

use std::time::SystemTime;

use cookie_store::CookieStore;
use url::Url;

/// A `.netrc` file.
#[derive(Default)]
pub(crate) struct Netrc(Vec<Machine>);

#[derive(Default)]
struct Machine {
    /// None for the `default` entry.
    host: Option<String>,
    login: String,
    password: String,
}

/// Splits the first word off a line. A word in double quotes may hold spaces, and backslashes escape in it.
fn next_word(line: &mut &str) -> Option<String> {
    *line = line.trim_start();
    let Some(quoted) = line.strip_prefix('"') else {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        *line = rest;
        return Some(word.to_owned()).filter(|word| !word.is_empty());
    };
    let (mut word, mut letters) = (String::new(), quoted.chars());
    while let Some(letter) = letters.next().filter(|&letter| letter != '"') {
        word.extend(if letter == '\\' { letters.next() } else { Some(letter) });
    }
    *line = letters.as_str();
    Some(word)
}

impl Netrc {
    pub(crate) fn parse(text: &str) -> Self {
        let (mut machines, mut keyword, mut in_macro) = (Vec::<Machine>::new(), None, false);
        for mut line in text.trim_start_matches('\u{feff}').lines() {
            in_macro &= !line.trim().is_empty();
            while let Some(word) = next_word(&mut line).filter(|_| !in_macro) {
                match (keyword.take().as_deref(), machines.last_mut()) {
                    (Some("machine"), _) => machines.push(Machine { host: Some(word), ..Machine::default() }),
                    (Some("login"), Some(machine)) => machine.login = word,
                    (Some("password"), Some(machine)) => machine.password = word,
                    (Some("macdef"), _) => in_macro = true,
                    (Some(_), _) => {}
                    (None, _) if word.starts_with('#') => break,
                    (None, _) if word.eq_ignore_ascii_case("default") => machines.push(Machine::default()),
                    (None, _) => keyword = Some(word.to_ascii_lowercase()),
                }
            }
        }
        Self(machines)
    }

    /// The login and password for `host`. The `default` entry counts only if `is_listed`, so no redirect can fetch it.
    pub(crate) fn login(&self, host: &str, is_listed: bool) -> Option<(&str, &str)> {
        let is_own = |machine: &&Machine| {
            machine.host.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(host.trim_matches(['[', ']'])))
        };
        let machine =
            self.0.iter().find(is_own).or_else(|| self.0.iter().find(|machine| is_listed && machine.host.is_none()))?;
        Some((&machine.login, &machine.password))
    }
}

/// Reads the Netscape format that curl, wget and browsers' add-ons write. The error never repeats a line.
pub(crate) fn parse_cookies(text: &str, now: SystemTime) -> Result<CookieStore, String> {
    let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let mut store = CookieStore::default();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let line = line.trim_start();
        let line = line.strip_prefix("#HttpOnly_").unwrap_or(line);
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        // An editor may have turned the tabs into spaces.
        let fields: Vec<&str> =
            if line.contains('\t') { line.splitn(7, '\t').collect() } else { line.split_whitespace().collect() };
        let malformed =
            || format!("line {number} is not in the Netscape format, which has seven fields with tabs between them");
        let [domain, has_subdomains, path, is_secure, expiry, name, value @ ..] = &fields[..] else {
            return Err(malformed());
        };
        let expiry: f64 = if expiry.is_empty() { 0.0 } else { expiry.parse().map_err(|_| malformed())? };
        let (domain, is_true) = (domain.trim_start_matches('.'), |flag: &str| flag.eq_ignore_ascii_case("true"));
        let (Ok(url), false) = (Url::parse(&format!("https://{domain}/")), expiry > 0.0 && expiry < now) else {
            continue;
        };
        let mut cookie = format!("{name}={}; Path={path}", value.join(" "));
        cookie.extend(is_true(has_subdomains).then(|| format!("; Domain={}", url.host_str().unwrap_or_default())));
        cookie.extend(is_true(is_secure).then_some("; Secure"));
        // A cookie that a browser would refuse is not kept either.
        let _ = store.parse(&cookie, &url);
    }
    Ok(store)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_netrc_has_comments_quotes_macros_and_a_default() {
        let netrc = Netrc::parse(
            "# mine\r\nmachine A.test login ann\n  password \"p w\\\"#\" # old\nmacdef init\nmachine b.test login no\n\n\
             machine c.test account x password #1 login cy\ndefault login any password one",
        );
        assert_eq!(netrc.login("a.test", false), Some(("ann", "p w\"#")));
        assert_eq!(netrc.login("c.test", false), Some(("cy", "#1")));
        assert_eq!(netrc.login("b.test", false), None);
        assert_eq!(netrc.login("b.test", true), Some(("any", "one")));
    }

    #[test]
    fn a_cookie_goes_where_its_line_says() {
        let text = "# Netscape HTTP Cookie File\n.a.test\tTRUE\t/\tFALSE\t0\twide\t1\n#HttpOnly_a.test\tFALSE\t/in\tTRUE\t\town\t2\r\n\
                    a.test\tFALSE\t/\tFALSE\t5\told\t3\na.test FALSE / FALSE 99999999999 empty\n";
        let store = parse_cookies(text, SystemTime::now()).unwrap();
        let names = |url: &str| {
            let mut names: Vec<String> =
                store.get_request_values(&url.parse().unwrap()).map(|pair| pair.0.into()).collect();
            names.sort();
            names
        };
        assert_eq!(names("https://a.test/in/f"), ["empty", "own", "wide"]);
        assert_eq!(names("http://a.test/in/f"), ["empty", "wide"]);
        assert_eq!(names("https://cdn.a.test/in/f"), ["wide"]);
        assert!(names("https://b.test/").is_empty());
        assert!(parse_cookies("session=secret", SystemTime::now()).is_err_and(|why| !why.contains("secret")));
    }
}
