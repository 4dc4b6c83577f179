//! The options that have been set, and the checking of new values.

use std::collections::BTreeMap;
use std::sync::Arc;

use haul_engine::{Algorithm, Checksum};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::table::{Kind, SPECS, Scope, Spec};
use crate::error::{Refusal, refuse};

const SIZE_UNITS: [(char, u64); 3] = [('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)];
/// A browser's cookies for one site come to a few KiB, and a list of trackers to a few dozen.
const LONGEST_VALUE: usize = 256 << 10;

/// What options are given for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Download,
    Daemon,
}

impl Target {
    fn has(self, spec: &Spec) -> bool {
        match spec.scope {
            Scope::Own => self == Self::Download,
            Scope::Inherited => true,
            Scope::Global => self == Self::Daemon,
        }
    }
}

/// The options that differ from their defaults. Downloads share the values that they inherit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options(Vec<(&'static Spec, Arc<str>)>);

/// New values that have been checked.
#[derive(Clone, Default)]
pub(crate) struct Changes(Vec<(&'static Spec, String)>);

fn parse_number(text: &str) -> Option<u64> {
    let upper = text.to_ascii_uppercase();
    let with_unit = SIZE_UNITS.iter().find_map(|&(letter, unit)| Some((upper.strip_suffix(letter)?, unit)));
    let (digits, unit) = with_unit.unwrap_or((&upper, 1));
    digits.parse::<u64>().ok()?.checked_mul(unit)
}

fn parse_checksum(text: &str) -> Result<Checksum, String> {
    let (name, digits) = text.split_once('=').ok_or("write it as in sha-256=HEX")?;
    let algorithm = Algorithm::from_name(name).ok_or("haul does not have this kind of hash")?;
    Checksum::parse(digits, Some(algorithm)).map_err(|error| error.to_string())
}

fn split_header(line: &str) -> Option<(&str, &str)> {
    line.split_once(':').map(|(name, value)| (name.trim(), value.trim()))
}

/// Extensions pass the browser's headers on. These are haul's own to set, and do not change which file comes.
fn is_sent(name: &str, value: &str) -> bool {
    let is_named = |known| name.eq_ignore_ascii_case(known);
    !(is_named("connection") || is_named("content-length") || (is_named("range") && value == "bytes=0-"))
}

/// Each header with a line's end, as aria2 shows them.
fn check_headers(text: &str) -> Result<String, String> {
    let mut headers = String::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (name, value) = split_header(line).ok_or("write a header as `Name: value`")?;
        if is_sent(name, value) {
            haul_net::check_header(name, value).map_err(|error| error.to_string())?;
        }
        headers += line;
        headers.push('\n');
    }
    Ok(headers)
}

/// The value as it is shown back. The error never repeats it, since it may be a secret.
fn check(spec: &Spec, value: &str) -> Result<String, String> {
    if value.len() > LONGEST_VALUE {
        return Err(format!("it is longer than the limit of {} KiB", LONGEST_VALUE >> 10));
    }
    if value.is_empty() || value == spec.default {
        return Ok(spec.default.into());
    }
    match spec.kind {
        Kind::Flag if value.parse::<bool>().is_err() => Err("it must be true or false".into()),
        Kind::Flag | Kind::Text => Ok(value.into()),
        Kind::Number(least) => match parse_number(value.trim()) {
            Some(number) if number >= least => Ok(number.to_string()),
            _ => Err(format!("it must be a whole number from {least} up, which may end in K, M or G")),
        },
        Kind::HeaderValue => {
            haul_net::check_header(spec.name, value).map(|()| value.into()).map_err(|error| error.to_string())
        }
        Kind::Headers => check_headers(value),
        Kind::Checksum => parse_checksum(value).map(|_| value.into()),
        Kind::Fixed(why) => Err(why.into()),
    }
}

/// The refusal of an option's value. It begins as aria2's does.
pub(crate) fn bad_value<T>(name: &str, why: &str) -> Result<T, Refusal> {
    refuse(format!("We encountered a problem while processing the option '--{name}': {why}."))
}

impl Changes {
    /// Checks names and values. As in aria2, an option is ignored if it is unknown or not one for `target`.
    pub(crate) fn check(target: Target, given: impl IntoIterator<Item = (String, String)>) -> Result<Self, Refusal> {
        let mut changes = Self::default();
        for (name, value) in given {
            let Some(spec) = SPECS.get(name.as_str()) else { continue };
            let value = check(spec, &value).or_else(|why| bad_value(spec.name, &why))?;
            if !target.has(spec) {
                continue;
            }
            match changes.0.iter_mut().find(|(earlier, _)| earlier.name == spec.name) {
                Some((_, headers)) if spec.kind == Kind::Headers => *headers += &value,
                Some((_, earlier)) => *earlier = value,
                None => changes.0.push((spec, value)),
            }
        }
        Ok(changes)
    }

    /// Takes a value out, unless there is none or it is empty.
    pub(crate) fn take(&mut self, name: &str) -> Option<String> {
        let position = self.0.iter().position(|(spec, _)| spec.name == name)?;
        Some(self.0.remove(position).1).filter(|value| !value.is_empty())
    }
}

impl Options {
    fn spec(name: &str) -> &'static Spec {
        SPECS.get(name).expect("the option is in the table")
    }

    /// The value, if it is not the default.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        debug_assert!(SPECS.contains_key(name), "{name}");
        self.0.iter().find(|(spec, _)| spec.name == name).map(|(_, value)| &**value)
    }

    fn get_or_default(&self, name: &str) -> &str {
        self.get(name).unwrap_or_else(|| Self::spec(name).default)
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        // Two options have a third value, `mem`, which is on too.
        !matches!(self.get_or_default(name), "false" | "")
    }

    pub(crate) fn number(&self, name: &str) -> u64 {
        self.get_or_default(name).parse().unwrap_or(0)
    }

    /// The number, if it is not the default.
    pub(crate) fn given_number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }

    pub(crate) fn checksum(&self) -> Option<Checksum> {
        parse_checksum(self.get("checksum")?).ok()
    }

    pub(crate) fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.get("header")
            .unwrap_or_default()
            .lines()
            .filter_map(split_header)
            .filter(|(name, value)| is_sent(name, value))
    }

    /// Sets a value that needs no check. An empty one is the default.
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        let spec = Self::spec(name);
        self.0.retain(|(other, _)| other.name != name);
        if !value.is_empty() && value != spec.default {
            self.0.reserve_exact(1);
            self.0.push((spec, value.into()));
        }
    }

    pub(crate) fn apply(&mut self, changes: &Changes) {
        for (spec, value) in &changes.0 {
            self.set(spec.name, value);
        }
    }

    /// The options of a new download, from these global ones and its own. Its headers follow the global ones.
    pub(crate) fn for_download(&self, own: &Changes) -> Self {
        let mut options = Self(self.0.iter().filter(|(spec, _)| spec.scope == Scope::Inherited).cloned().collect());
        options.apply(own);
        if let Some(global) = self.get("header") {
            let own = options.get("header").unwrap_or_default();
            let further = own.split_inclusive('\n').filter(|line| !global.split_inclusive('\n').any(|it| it == *line));
            let headers = String::from_iter([global].into_iter().chain(further));
            options.set("header", &headers);
        }
        options.0.shrink_to_fit();
        options
    }

    /// All options of `target` that have a value, as clients get them.
    pub(crate) fn shown(&self, target: Target) -> BTreeMap<&'static str, &str> {
        let specs = SPECS.values().filter(|spec| target.has(spec));
        specs.map(|spec| (spec.name, self.get_or_default(spec.name))).filter(|(_, value)| !value.is_empty()).collect()
    }
}

impl Serialize for Options {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(spec, value)| (spec.name, &**value)))
    }
}

impl<'de> Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = BTreeMap::<String, String>::deserialize(deserializer)?;
        let known = stored.into_iter().filter_map(|(name, value)| Some((SPECS.get(name.as_str())?, value.into())));
        let mut options = Self(known.collect());
        options.0.shrink_to_fit();
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(target: Target, given: &[(&str, &str)]) -> Result<Changes, Refusal> {
        Changes::check(target, given.iter().map(|&(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn sizes_are_shown_in_bytes() {
        let given = changes(Target::Download, &[("max-download-limit", "2k"), ("min-split-size", "1M")]).unwrap();
        let options = Options::default().for_download(&given);
        assert_eq!((options.number("max-download-limit"), options.number("min-split-size")), (2048, 1 << 20));
    }

    #[test]
    fn what_is_shown_can_be_given_back() {
        for target in [Target::Download, Target::Daemon] {
            let mut options = Options::default();
            let shown = Vec::from_iter(options.shown(target));
            let given_back = changes(target, &shown).unwrap();
            options.apply(&given_back);
            assert!(options.0.is_empty());
        }
    }

    #[test]
    fn a_refusal_names_the_option_and_not_its_value() {
        let values = [("on-download-complete", "secret"), ("split", "0"), ("header", "secret"), ("continue", "secret")];
        for (name, value) in values {
            let Err(Refusal(why)) = changes(Target::Download, &[(name, value)]) else { panic!("{name}") };
            assert!(why.contains(&format!("'--{name}'")) && !why.contains("secret"), "{why}");
        }
    }

    #[test]
    fn a_download_has_the_global_headers_once_and_then_its_own() {
        let mut global = Options::default();
        global.apply(&changes(Target::Daemon, &[("header", "A: 1"), ("max-concurrent-downloads", "2")]).unwrap());
        let own = changes(Target::Download, &[("header", "A: 1"), ("header", "B: 2")]).unwrap();
        let options = global.for_download(&own);
        assert_eq!(Vec::from_iter(options.headers()), [("A", "1"), ("B", "2")]);
        assert_eq!(options.get("max-concurrent-downloads"), None);
    }
}
