//! Logins from a `.netrc` file.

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

    /// The user and password that the file has for `host` by name.
    pub(crate) fn login(&self, host: &str) -> Option<(&str, &str)> {
        let host = host.trim_matches(['[', ']']);
        self.find(|machine| machine.host.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(host)))
    }

    /// The user and password of the `default` entry.
    pub(crate) fn default_login(&self) -> Option<(&str, &str)> {
        self.find(|machine| machine.host.is_none())
    }

    fn find(&self, matches: impl Fn(&Machine) -> bool) -> Option<(&str, &str)> {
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
