//! Logins from a `.netrc` file.

/// A `.netrc` file.
#[derive(Default)]
pub(crate) struct Netrc(Vec<NetrcEntry>);

#[derive(Default)]
struct NetrcEntry {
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
        return if word.is_empty() { None } else { Some(word.to_owned()) };
    };
    let mut word = String::new();
    let mut letters = quoted.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '"' => break,
            '\\' => word.extend(letters.next()),
            letter => word.push(letter),
        }
    }
    *line = letters.as_str();
    Some(word)
}

impl Netrc {
    pub(crate) fn parse(text: &str) -> Self {
        let mut netrc = Self::default();
        // The keyword whose value comes next, on this line or a later one.
        let mut keyword: Option<String> = None;
        let mut is_in_macro = false;
        for mut line in text.trim_start_matches('\u{feff}').lines() {
            // A macro's body runs to the next blank line.
            if line.trim().is_empty() {
                is_in_macro = false;
            }
            while !is_in_macro && let Some(word) = next_word(&mut line) {
                match keyword.take().as_deref() {
                    Some("macdef") => is_in_macro = true,
                    Some(keyword) => netrc.set(keyword, word),
                    None if word.starts_with('#') => break,
                    None if word.eq_ignore_ascii_case("default") => netrc.0.push(NetrcEntry::default()),
                    None => keyword = Some(word.to_ascii_lowercase()),
                }
            }
        }
        netrc
    }

    fn set(&mut self, keyword: &str, value: String) {
        if keyword == "machine" {
            self.0.push(NetrcEntry { host: Some(value), ..NetrcEntry::default() });
            return;
        }
        let Some(machine) = self.0.last_mut() else { return };
        match keyword {
            "login" => machine.login = value,
            "password" => machine.password = value,
            _ => {}
        }
    }

    /// The user and password that the file has for `host` by name.
    pub(crate) fn login(&self, host: &str) -> Option<(&str, &str)> {
        let host = host.trim_matches(['[', ']']);
        self.find(|machine| machine.host.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(host)))
    }

    /// The user and password of the `default` entry.
    pub(crate) fn default_login(&self) -> Option<(&str, &str)> {
        self.find(|machine| machine.host.is_none())
    }

    fn find(&self, matches: impl Fn(&NetrcEntry) -> bool) -> Option<(&str, &str)> {
        let machine = self.0.iter().find(|machine| matches(machine))?;
        Some((&machine.login, &machine.password))
    }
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
        assert_eq!(netrc.login("a.test"), Some(("ann", "p w\"#")));
        assert_eq!(netrc.login("c.test"), Some(("cy", "#1")));
        assert_eq!(netrc.login("b.test"), None);
        assert_eq!(netrc.default_login(), Some(("any", "one")));
    }
}
