//! The syntax of `~/.aws/config` and `~/.aws/credentials`: INI, with one level of settings nested by indentation.

use std::collections::HashMap;

/// Settings by their names in lower case. One that is nested under `s3` is called `s3.NAME`.
pub(crate) type Section = HashMap<String, String>;

/// The sections with their titles, or the number of the first line that is neither a title nor a setting.
pub(crate) fn parse(text: &str) -> Result<Vec<(String, Section)>, usize> {
    let mut sections: Vec<(String, Section)> = Vec::new();
    // The name and indentation of the last setting, if it has no value and so may have nested ones.
    let mut parent: Option<(String, usize)> = None;
    for (number, indented) in (1usize..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let line = indented.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(rest) = line.strip_prefix('[') {
            let (title, _) = rest.split_once(']').ok_or(number)?;
            sections.push((title.trim().into(), Section::new()));
            parent = None;
            continue;
        }
        let (name, value) = line.split_once(['=', ':']).ok_or(number)?;
        let (_, section) = sections.last_mut().ok_or(number)?;
        let indentation = indented.len() - indented.trim_start().len();
        let mut name = name.trim().to_ascii_lowercase();
        let value = value.trim();
        match &parent {
            Some((parent, outer)) if indentation > *outer => name = format!("{parent}.{name}"),
            _ if value.is_empty() => parent = Some((name.clone(), indentation)),
            _ => parent = None,
        }
        if !value.is_empty() {
            section.insert(name, value.into());
        }
    }
    Ok(sections)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_nest_by_indentation_and_values_are_kept_whole() {
        let text =
            "\u{feff}# note\r\n[ profile a ] ; note\r\n  Region=x\r\n  s3 =\r\n    style = path\r\n  key: a=b#c\r\n";
        let expected = [("region", "x"), ("s3.style", "path"), ("key", "a=b#c")];
        let expected = Section::from(expected.map(|(name, value)| (name.into(), value.into())));
        assert_eq!(parse(text), Ok(vec![("profile a".into(), expected)]));
    }

    #[test]
    fn a_bad_line_is_known_by_its_number() {
        assert_eq!(parse("region = x"), Err(1));
        assert_eq!(parse("[a]\n\nsecret"), Err(3));
        assert_eq!(parse("[a]\n[b"), Err(2));
    }
}
