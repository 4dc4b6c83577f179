//! The `AWS_*` variables and the profiles in `~/.aws`, and the region and endpoints that they set.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use haul_core::text::excerpt;
use tracing::debug;
use url::Url;

use crate::endpoint::{Addressing, S3Endpoint};
use crate::error::Error;
use crate::ini::{self, Section};

const DEFAULT_PROFILE: &str = "default";

/// The sources of credentials that need no profile, each with the variables that it takes.
const SOURCES_IN_VARIABLES: [&[&str]; 4] = [
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI"],
];

/// Reads a variable. Tests give their own in place of [`process_variable`].
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Reads a variable of this process. An empty one counts as unset.
pub fn process_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// One profile's sections of the two files.
#[derive(Default)]
pub(crate) struct Profile {
    pub(crate) credentials: Section,
    pub(crate) config: Section,
}

impl Profile {
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.credentials.get(name).or_else(|| self.config.get(name)).cloned()
    }
}

/// What the user has set. A variable wins over the profile.
pub struct Settings<'a> {
    variables: Variables<'a>,
    /// The profile that is in use.
    pub(crate) profile_name: String,
    pub(crate) profiles: HashMap<String, Profile>,
    /// The `[services NAME]` sections, which hold endpoints.
    services: HashMap<String, Section>,
}

impl<'a> Settings<'a> {
    /// Reads the two files. A fault in them is no error while the variables give credentials, which is all that a
    /// script may have set.
    pub fn load(variables: Variables<'a>) -> Result<Self, Error> {
        let named = variables("AWS_PROFILE").or_else(|| variables("AWS_DEFAULT_PROFILE"));
        let profile_name = named.unwrap_or_else(|| DEFAULT_PROFILE.into());
        let mut settings = Self { variables, profile_name, profiles: HashMap::new(), services: HashMap::new() };
        if let Err(error) = settings.read_profiles() {
            if !SOURCES_IN_VARIABLES.iter().any(|needed| needed.iter().all(|name| variables(name).is_some())) {
                return Err(error);
            }
            debug!(%error, "going on with the credentials that the variables give");
        }
        Ok(settings)
    }

    fn read_profiles(&mut self) -> Result<(), Error> {
        for (title, section) in self.read_file("AWS_CONFIG_FILE", "~/.aws/config")? {
            let words = shlex::split(&title).unwrap_or_default();
            let known = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
                [name @ DEFAULT_PROFILE] | ["profile", name] => {
                    &mut self.profiles.entry(name.to_string()).or_default().config
                }
                ["services", name] => self.services.entry(name.to_string()).or_default(),
                _ => continue,
            };
            known.extend(section);
        }
        for (name, section) in self.read_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")? {
            self.profiles.entry(name).or_default().credentials.extend(section);
        }
        if self.profile_name == DEFAULT_PROFILE { Ok(()) } else { self.profile(&self.profile_name).map(drop) }
    }

    fn read_file(&self, variable: &str, usual_path: &str) -> Result<Vec<(String, Section)>, Error> {
        let path = self.variable(variable).unwrap_or_else(|| usual_path.into());
        let Some(path) = self.expand_home(&path) else { return Ok(Vec::new()) };
        let unusable = |why: String| Error::Setting(format!("cannot use {}: {why}", path.display()));
        match std::fs::read(&path) {
            Ok(bytes) => ini::parse(&String::from_utf8_lossy(&bytes))
                .map_err(|line| unusable(format!("line {line} is neither a [profile] nor a `name = value` below one"))),
            Err(error) => {
                // A service is often run with a home that it may not read. The AWS command line goes on too.
                if error.kind() != ErrorKind::NotFound {
                    debug!(%error, path = %path.display(), "cannot read the AWS settings");
                }
                Ok(Vec::new())
            }
        }
    }

    /// The path with the home folder in place of `~`, or none if it needs one and there is none.
    pub(crate) fn expand_home(&self, path: &str) -> Option<PathBuf> {
        let Some(below_home) = path.strip_prefix("~/") else { return Some(path.into()) };
        let home = self.variable(haul_os::paths::HOME_VARIABLE)?;
        Some(PathBuf::from(home).join(below_home))
    }

    pub(crate) fn profile(&self, name: &str) -> Result<&Profile, Error> {
        self.profiles.get(name).ok_or_else(|| {
            let name = excerpt(name);
            Error::Setting(format!(
                "there is no AWS profile `{name}`: no [{name}] in the credentials file, and no [profile {name}] in \
                 the config file"
            ))
        })
    }

    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        (self.variables)(name)
    }

    /// Whether a variable is set to a word for yes.
    pub fn is_on(&self, variable: &str) -> bool {
        self.variable(variable).is_some_and(|value| is_yes(&value))
    }

    /// A setting of the profile that is in use.
    pub(crate) fn in_profile(&self, name: &str) -> Option<String> {
        self.profiles.get(&self.profile_name)?.get(name)
    }

    /// The setting `name`, whose variable is `AWS_NAME`.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.variable(&format!("AWS_{}", name.to_ascii_uppercase())).or_else(|| self.in_profile(name))
    }

    /// The region, if one is set.
    pub fn region(&self) -> Option<String> {
        let in_variables = self.variable("AWS_REGION").or_else(|| self.variable("AWS_DEFAULT_REGION"));
        in_variables.or_else(|| self.in_profile("region"))
    }

    /// The endpoint of `service`, such as `sqs`, if one is set.
    pub fn endpoint(&self, service: &str) -> Option<String> {
        self.variable(&format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase()))
            .or_else(|| self.variable("AWS_ENDPOINT_URL"))
            .or_else(|| self.endpoint_in_profile(service))
    }

    fn endpoint_in_profile(&self, service: &str) -> Option<String> {
        if self.get("ignore_configured_endpoint_urls").is_some_and(|value| is_yes(&value)) {
            return None;
        }
        let services = self.in_profile("services").and_then(|name| self.services.get(&name));
        let of_service = services.and_then(|services| services.get(&format!("{service}.endpoint_url")));
        of_service.cloned().or_else(|| self.in_profile("endpoint_url"))
    }

    /// Where buckets are.
    pub fn s3_endpoint(&self) -> Result<S3Endpoint, Error> {
        let parse = |text: String| {
            let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let why =
                "AWS_ENDPOINT_URL must be a URL, such as https://s3.example.org, as must a profile's endpoint_url";
            url.ok_or_else(|| Error::Setting(why.into()))
        };
        let addressing = match self.in_profile("s3.addressing_style").as_deref() {
            _ if self.is_on("AWS_VIRTUAL_HOSTED_STYLE_REQUEST") => Addressing::Virtual,
            Some("virtual") => Addressing::Virtual,
            Some("path") => Addressing::Path,
            _ => Addressing::Auto,
        };
        Ok(S3Endpoint { url: self.endpoint("s3").map(parse).transpose()?, addressing })
    }
}

fn is_yes(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
}
