//! The flags of `haul get` as keyword arguments: `--per-host 4` is `per_host=4`.

use std::ffi::OsString;
use std::sync::LazyLock;

use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, Args, Command, FromArgMatches};
use haul_core::text::printable;

use crate::flags::GetFlags;

/// These print to standard output, so only the command has them.
const ONLY_OF_THE_COMMAND: &[&str] = &["check", "dry_run", "json"];
/// These are about saved files, of which a fetch has none. The command's own are not a fetch's either.
const ONLY_OF_DOWNLOADS: &[&str] = &[
    "accept_failure",
    "archive",
    "caption_column",
    "chunk",
    "dir",
    "exec",
    "max_prune",
    "no_sync",
    "output",
    "overwrite",
    "prune",
    "shards",
    "state",
    "storage_class",
    "to",
    "uniform_shards",
    "update",
];

/// What the keywords are given to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    /// A [`Download`](super::Download).
    Download,
    /// A [`Fetch`](super::Fetch).
    Fetch,
}

/// One of the keywords that a function takes.
pub struct Keyword {
    /// Its flag's name, with `_` for each `-` and `.`.
    pub name: String,
    /// What it takes.
    pub kind: KeywordKind,
    /// Its flag's long form, with the dashes.
    flag: String,
}

/// What a keyword takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeywordKind {
    /// True or false.
    Switch,
    /// One value.
    Value,
    /// One value or several.
    Values,
}

/// What a program has given for a keyword.
pub enum KeywordValue {
    /// True or false.
    Switch(bool),
    /// Anything else, as it would be typed after the flag.
    Values(Vec<OsString>),
}

/// Why keywords were refused, in words for the program's author.
pub(super) enum Refusal {
    /// The function has no such keyword, or it takes another type.
    Signature(String),
    Value(String),
}

fn definitions() -> Command {
    GetFlags::augment_args(Command::new("haul")).no_binary_name(true).arg_required_else_help(false)
}

fn keyword_name(long_flag: &str) -> String {
    long_flag.trim_start_matches('-').replace(['-', '.'], "_")
}

fn keyword(argument: &Arg) -> Option<Keyword> {
    let long = argument.get_long()?;
    let kind = match argument.get_action() {
        ArgAction::Append => KeywordKind::Values,
        action if action.takes_values() => KeywordKind::Value,
        _ => KeywordKind::Switch,
    };
    Some(Keyword { name: keyword_name(long), kind, flag: format!("--{long}") })
}

impl Function {
    fn name(self) -> &'static str {
        match self {
            Self::Download => "download",
            Self::Fetch => "fetch",
        }
    }

    /// Why a flag of `haul get` is none of this function's keywords, if it is not.
    fn why_not(self, name: &str) -> Option<&'static str> {
        if ONLY_OF_THE_COMMAND.contains(&name) {
            Some("only the haul command has that flag")
        } else if self == Self::Fetch && ONLY_OF_DOWNLOADS.contains(&name) {
            Some("it is about saved files, so it goes with download()")
        } else {
            None
        }
    }
}

/// All the keywords of `function`.
pub fn keywords(function: Function) -> Vec<Keyword> {
    let definitions = definitions();
    let all = definitions.get_arguments().filter_map(keyword);
    all.filter(|keyword| function.why_not(&keyword.name).is_none()).collect()
}

/// The keyword that is spelled most like `name`, by clap's measure.
fn similar_keyword(name: &str, known: &[Keyword]) -> Option<String> {
    let error = definitions().try_get_matches_from([format!("--{}", name.replace('_', "-"))]).err()?;
    let ContextValue::String(flag) = error.get(ContextKind::SuggestedArg)? else { return None };
    Some(keyword_name(flag)).filter(|similar| known.iter().any(|keyword| keyword.name == *similar))
}

fn unknown_keyword(function: Function, name: &str, known: &[Keyword]) -> Refusal {
    let mut message = format!("{}() got an unexpected keyword argument '{name}'", function.name());
    if let Some(reason) = function.why_not(name) {
        message += &format!(": {reason}");
    } else if let Some(similar) = similar_keyword(name, known) {
        message += &format!(". Did you mean '{similar}'?");
    }
    Refusal::Signature(message)
}

/// The words that would be typed for one keyword.
fn words(keyword: &Keyword, value: KeywordValue) -> Result<Vec<OsString>, Refusal> {
    let wrong_type = |wanted| Err(Refusal::Signature(format!("{} takes {wanted}", keyword.name)));
    match (keyword.kind, value) {
        (KeywordKind::Switch, KeywordValue::Switch(true)) => Ok(vec![keyword.flag.clone().into()]),
        (KeywordKind::Switch, KeywordValue::Switch(false)) => Ok(Vec::new()),
        (KeywordKind::Switch, KeywordValue::Values(_)) => wrong_type("True or False"),
        (_, KeywordValue::Switch(_)) => wrong_type("a value, and not True or False"),
        (KeywordKind::Value, KeywordValue::Values(values)) if values.len() != 1 => wrong_type("one value"),
        (_, KeywordValue::Values(values)) => {
            // With `=`, a value that starts with a dash is not taken for a flag.
            let with_flag = |value| OsString::from_iter([format!("{}=", keyword.flag).into(), value]);
            Ok(values.into_iter().map(with_flag).collect())
        }
    }
}

/// Reads keywords as the command line reads their flags.
pub(super) fn parse(function: Function, given: Vec<(String, KeywordValue)>) -> Result<GetFlags, Refusal> {
    let known = keywords(function);
    let mut arguments = Vec::new();
    for (name, value) in given {
        let keyword = known.iter().find(|keyword| keyword.name == name);
        arguments.extend(words(keyword.ok_or_else(|| unknown_keyword(function, &name, &known))?, value)?);
    }
    let matches = definitions().try_get_matches_from(arguments);
    matches.and_then(|matches| GetFlags::from_arg_matches(&matches)).map_err(|error| {
        // The usage and the pointer to --help follow after an empty line.
        let text = error.to_string();
        let problem = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        Refusal::Value(with_keywords(&problem.replace("\n  ", " ")))
    })
}

/// Names keywords in a message that names flags, and spells its control characters out.
pub(super) fn with_keywords(message: &str) -> String {
    static DEFINITIONS: LazyLock<Command> = LazyLock::new(definitions);
    let reword = |word: &str| {
        let flag = word.trim_start_matches(['\'', '(']).trim_end_matches([' ', '\'', ',', ';', ':', '.', ')']);
        let is_meant = |argument: &&Arg| match flag.strip_prefix("--") {
            Some(long) => argument.get_long() == Some(long),
            None => argument.get_short().is_some_and(|short| flag == format!("-{short}")),
        };
        match DEFINITIONS.get_arguments().filter(|_| flag.starts_with('-')).find(is_meant).and_then(keyword) {
            Some(keyword) => word.replacen(flag, &keyword.name, 1),
            None => word.to_owned(),
        }
    };
    printable(message).split_inclusive(' ').map(reword).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keywords_that_a_function_lacks_are_real_flags() {
        let all = Vec::from_iter(definitions().get_arguments().filter_map(keyword).map(|keyword| keyword.name));
        for name in ONLY_OF_THE_COMMAND.iter().chain(ONLY_OF_DOWNLOADS) {
            assert!(all.iter().any(|known| known == name), "{name}");
        }
    }

    #[test]
    fn messages_name_keywords_in_place_of_flags() {
        let message = with_keywords("--per-host and -d, but not a--b, --other or '--http1.1'.");
        assert_eq!(message, "per_host and dir, but not a--b, --other or 'http1_1'.");
    }
}
