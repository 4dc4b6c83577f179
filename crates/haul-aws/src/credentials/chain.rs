//! Chooses the source of credentials, in the order of botocore's `create_credential_resolver`. It asks none of them.

use super::issued::Issued;
use super::metadata::Container;
use super::process::Process;
use super::source::Source;
use super::sts::Role;
use crate::endpoint::{DEFAULT_REGION, Provider, amazon_host};
use crate::error::Error;
use crate::ini::Section;
use crate::settings::{Profile, Settings};

const CONTAINER_AGENT: &str = "http://169.254.170.2";
const METADATA_SERVICE: &str = "http://169.254.169.254";
const METADATA_SERVICE_IPV6: &str = "http://[fd00:ec2::254]";
/// The session names if none is set. A role's trust policy may test them, so they stay as they are.
const ROLE_SESSION: &str = "haul";
const WEB_IDENTITY_SESSION: &str = "WebIdentitySession";

type Found = Result<Option<Source>, Error>;

/// The first source that is set, for a service that `provider` runs.
pub(super) fn choose(settings: &Settings, provider: Provider) -> Result<Source, Error> {
    if let Some(keys) = keys_in_variables(settings)? {
        return Ok(keys);
    }
    let name = &settings.profile_name;
    let no_profile = Profile::default();
    let profile = settings.profiles.get(name).unwrap_or(&no_profile);
    if has_role(profile) {
        return role_of_profile(settings, name, &mut Vec::new());
    }
    if let Some(identity) = web_identity(settings, |setting| settings.get(setting)) {
        return Ok(identity);
    }
    if let Some(source) = own_source(name, profile)?.or_else(|| container(settings)) {
        return Ok(source);
    }
    if may_use_instance_role(settings, provider) { Ok(instance(settings)) } else { Err(Error::NoCredentials) }
}

fn keys_in_variables(settings: &Settings) -> Found {
    let Some(key_id) = settings.variable("AWS_ACCESS_KEY_ID") else { return Ok(None) };
    let secret_key = settings.variable("AWS_SECRET_ACCESS_KEY");
    let secret_key = secret_key
        .ok_or_else(|| Error::Setting("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not".into()))?;
    let keys = Issued::lasting(&key_id, &secret_key, settings.variable("AWS_SESSION_TOKEN").as_deref());
    Ok(Some(Source::Keys(keys.map_err(|why| Error::Setting(why.into()))?)))
}

fn wrong_profile(name: &str, why: &str) -> Error {
    Error::Setting(format!("the AWS profile `{name}` {why}"))
}

fn keys_in_section(name: &str, section: &Section) -> Found {
    let Some(key_id) = section.get("aws_access_key_id") else { return Ok(None) };
    let secret_key = section.get("aws_secret_access_key");
    let secret_key = secret_key.ok_or_else(|| wrong_profile(name, "has no aws_secret_access_key"))?;
    let token = section.get("aws_session_token").or_else(|| section.get("aws_security_token"));
    let keys = Issued::lasting(key_id, secret_key, token.map(String::as_str));
    Ok(Some(Source::Keys(keys.map_err(|why| wrong_profile(name, &format!("is damaged: {why}")))?)))
}

/// What a profile signs in with, roles aside.
fn own_source(name: &str, profile: &Profile) -> Found {
    let delegate = |method| Ok(Some(Source::Process(Process::aws_command_line(name, method))));
    // Programs that do the sign-in themselves keep a start URL in the profile too, but no account and role.
    if profile.get("sso_account_id").is_some() || profile.get("sso_role_name").is_some() {
        return delegate("SSO");
    }
    if let Some(keys) = keys_in_section(name, &profile.credentials)? {
        return Ok(Some(keys));
    }
    if profile.get("login_session").is_some() {
        return delegate("`aws login`");
    }
    if let Some(command) = profile.get("credential_process") {
        return Ok(Some(Source::Process(Process::of_profile(name, &command)?)));
    }
    keys_in_section(name, &profile.config)
}

/// Whether the profile assumes a role with other credentials.
fn has_role(profile: &Profile) -> bool {
    profile.get("role_arn").is_some() && profile.get("web_identity_token_file").is_none()
}

/// `visited` holds the profiles whose roles lead to this one.
fn role_of_profile(settings: &Settings, name: &str, visited: &mut Vec<String>) -> Result<Source, Error> {
    if visited.iter().any(|earlier| earlier == name) {
        return Err(wrong_profile(name, "leads back to itself through source_profile"));
    }
    visited.push(name.into());
    let profile = settings.profile(name)?;
    if profile.get("mfa_serial").is_some() {
        return Ok(Source::Process(Process::aws_command_line(name, "MFA")));
    }
    let source = match (profile.get("source_profile"), profile.get("credential_source")) {
        (Some(source_name), None) => source_profile(settings, &source_name, visited)?,
        (None, Some(kind)) => match kind.to_ascii_lowercase().as_str() {
            "environment" => keys_in_variables(settings)?,
            "ecscontainer" => container(settings),
            "ec2instancemetadata" if is_metadata_disabled(settings) == Some(true) => None,
            "ec2instancemetadata" => Some(instance(settings)),
            _ => return Err(wrong_profile(name, "has an unknown credential_source")),
        },
        _ => return Err(wrong_profile(name, "has a role_arn, and needs either source_profile or credential_source")),
    };
    let source = source.ok_or_else(|| wrong_profile(name, "has a role_arn, but its source has no credentials"))?;
    let role = role(settings, |setting| profile.get(setting), ROLE_SESSION);
    Ok(Source::Role { role, source: Box::new(source) })
}

/// In a profile that is a role's source, keys win over a role. So a profile can be its own source.
fn source_profile(settings: &Settings, name: &str, visited: &mut Vec<String>) -> Found {
    let profile = settings.profile(name)?;
    if has_role(profile) && profile.get("aws_access_key_id").is_none() {
        return role_of_profile(settings, name, visited).map(Some);
    }
    match web_identity(settings, |setting| profile.get(setting)) {
        Some(identity) => Ok(Some(identity)),
        None => own_source(name, profile),
    }
}

fn web_identity(settings: &Settings, get: impl Fn(&str) -> Option<String>) -> Option<Source> {
    let token_file = settings.expand_home(&get("web_identity_token_file")?)?;
    get("role_arn")?;
    Some(Source::WebIdentity { role: role(settings, get, WEB_IDENTITY_SESSION), token_file })
}

fn role(settings: &Settings, get: impl Fn(&str) -> Option<String>, default_session: &str) -> Role {
    let region = settings.region().unwrap_or_else(|| DEFAULT_REGION.into());
    // Amazon has a host for each service, so an endpoint there that is set for all services is S3's or SQS's.
    let is_for_sts =
        |url: &String| Provider::at(url) != Provider::Amazon || url.contains("sts.") || url.contains("sts-");
    let endpoint = settings.endpoint("sts").filter(is_for_sts);
    Role {
        arn: get("role_arn").unwrap_or_default(),
        session_name: get("role_session_name").unwrap_or_else(|| default_session.into()),
        external_id: get("external_id"),
        duration_seconds: get("duration_seconds"),
        endpoint: endpoint.unwrap_or_else(|| format!("https://{}", amazon_host("sts", &region))),
        region,
    }
}

fn container(settings: &Settings) -> Option<Source> {
    let url = match settings.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
        Some(path) => format!("{CONTAINER_AGENT}{path}"),
        None => settings.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")?,
    };
    Some(Source::Container(Container {
        url,
        token_file: settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(Into::into),
        token: settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    }))
}

fn instance(settings: &Settings) -> Source {
    let is_ipv6 =
        settings.get("ec2_metadata_service_endpoint_mode").is_some_and(|mode| mode.eq_ignore_ascii_case("ipv6"));
    let usual = if is_ipv6 { METADATA_SERVICE_IPV6 } else { METADATA_SERVICE };
    let endpoint = settings.get("ec2_metadata_service_endpoint").unwrap_or_else(|| usual.into());
    Source::Instance { endpoint: endpoint.trim_end_matches('/').into() }
}

fn is_metadata_disabled(settings: &Settings) -> Option<bool> {
    settings.variable("AWS_EC2_METADATA_DISABLED")?.to_ascii_lowercase().parse().ok()
}

/// A role is good only at Amazon, and its token should go to nobody else. So at another endpoint, which may be a
/// private name for Amazon's, it is used only if the settings ask for it.
fn may_use_instance_role(settings: &Settings, provider: Provider) -> bool {
    match is_metadata_disabled(settings) {
        Some(is_disabled) => !is_disabled,
        None => provider == Provider::Amazon || settings.get("ec2_metadata_service_endpoint").is_some(),
    }
}

#[cfg(test)]
mod tests {
    use haul_testkit::Folder;

    use super::*;

    const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "env"), ("AWS_SECRET_ACCESS_KEY", "s")];
    const IDENTITY: [(&str, &str); 2] = [("AWS_WEB_IDENTITY_TOKEN_FILE", "token"), ("AWS_ROLE_ARN", "pod")];
    const CONTAINER: [(&str, &str); 1] = [("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2")];
    const CREDENTIALS: &str = "[default]\naws_access_key_id=file\naws_secret_access_key=s\n";

    fn describe(source: &Source) -> String {
        match source {
            Source::Keys(issued) => issued.keys.key_id.clone(),
            Source::Role { role, source } => format!("{} by {}", role.arn, describe(source)),
            Source::WebIdentity { role, .. } => format!("{} at {}", role.arn, role.endpoint),
            other => other.name().into(),
        }
    }

    /// The source that is chosen, or the error. Nothing is asked.
    fn chosen_at(endpoint: &str, set: &[(&str, &str)], config: &str, credentials: &str) -> String {
        let home = Folder::new();
        home.write("config", config);
        home.write("credentials", credentials);
        let variables = |name: &str| match name {
            "AWS_CONFIG_FILE" => Some(home.join("config").display().to_string()),
            "AWS_SHARED_CREDENTIALS_FILE" => Some(home.join("credentials").display().to_string()),
            _ => set.iter().find(|variable| variable.0 == name).map(|variable| variable.1.into()),
        };
        let source = Settings::load(&variables).and_then(|settings| choose(&settings, Provider::at(endpoint)));
        source.map_or_else(|error| error.to_string(), |source| describe(&source))
    }

    fn chosen(set: &[(&str, &str)], config: &str, credentials: &str) -> String {
        chosen_at("http://store.test", set, config, credentials)
    }

    #[test]
    fn sources_are_tried_in_the_order_of_the_aws_command_line() {
        let in_config = "[default]\naws_access_key_id=config\naws_secret_access_key=s\n";
        let process = format!("{in_config}credential_process=get-keys\n");
        let sso = format!("{process}sso_account_id=1\n");
        let role = "[default]\nrole_arn=admin\nsource_profile=default\n";
        let all = [&KEYS[..], &IDENTITY, &CONTAINER].concat();
        assert_eq!(chosen(&all, role, CREDENTIALS), "env");
        assert_eq!(chosen(&all[2..], role, CREDENTIALS), "admin by file");
        assert_eq!(chosen(&all[2..], &sso, CREDENTIALS), "pod at https://sts.us-east-1.amazonaws.com");
        assert_eq!(chosen(&CONTAINER, &sso, CREDENTIALS), "a program");
        assert_eq!(chosen(&CONTAINER, &process, CREDENTIALS), "file");
        assert_eq!(chosen(&CONTAINER, &process, ""), "a program");
        assert_eq!(chosen(&CONTAINER, in_config, ""), "config");
        assert_eq!(chosen(&CONTAINER, "", ""), "the container's role");
        assert_eq!(chosen(&[], "", ""), Error::NoCredentials.to_string());
    }

    #[test]
    fn roles_form_a_chain_but_no_loop() {
        let config = "[profile a]\nrole_arn=A\nsource_profile=b c\n[profile 'b c']\nrole_arn=B\nsource_profile=";
        let set = [("AWS_PROFILE", "a")];
        assert_eq!(chosen(&set, &format!("{config}default"), CREDENTIALS), "A by B by file");
        assert!(chosen(&set, &format!("{config}a"), CREDENTIALS).contains("leads back to itself"));
        assert!(chosen(&set, &format!("{config}gone"), CREDENTIALS).contains("no AWS profile `gone`"));
    }

    #[test]
    fn a_fault_in_the_files_matters_only_without_credentials_in_the_variables() {
        let typo = [("AWS_PROFILE", "typo")];
        assert!(chosen(&typo, "", CREDENTIALS).contains("no AWS profile `typo`"));
        assert_eq!(chosen(&[&typo[..], &KEYS].concat(), "", CREDENTIALS), "env");

        let message = chosen(&[], "", "[default]\nhunter2");
        assert!(message.contains("credentials: line 2") && !message.contains("hunter2"), "{message}");
        assert_eq!(chosen(&KEYS, "", "[default]\nhunter2"), "env");
    }

    #[test]
    fn amazon_s_endpoint_for_s3_is_not_asked_for_a_role() {
        let with_endpoint = |url| chosen(&[&IDENTITY[..], &[("AWS_ENDPOINT_URL", url)]].concat(), "", "");
        assert_eq!(with_endpoint("https://s3.eu-west-1.amazonaws.com"), "pod at https://sts.us-east-1.amazonaws.com");
        assert_eq!(with_endpoint("http://store.test"), "pod at http://store.test");
    }

    fn uses_instance_role(endpoint: &str, set: &[(&str, &str)]) -> bool {
        chosen_at(endpoint, set, "", "") == "the instance's role"
    }

    #[test]
    fn the_instance_s_role_goes_with_every_endpoint_of_amazon_s() {
        for endpoint in [
            "https://bucket.vpce-1a2b3c4d-5e6f.s3.us-east-1.vpce.amazonaws.com",
            "https://s3-fips.us-east-2.amazonaws.com:443/",
            "https://s3.cn-north-1.amazonaws.com.cn",
            "https://sqs.eu-west-1.api.aws",
        ] {
            assert!(uses_instance_role(endpoint, &[]), "{endpoint}");
            assert!(!uses_instance_role(endpoint, &[("AWS_EC2_METADATA_DISABLED", "TRUE")]), "{endpoint}");
        }
    }

    #[test]
    fn at_another_endpoint_the_role_must_be_asked_for() {
        for endpoint in ["http://store.test:9000", "https://s3.amazonaws.com.test", "https://a.test/.amazonaws.com"] {
            assert!(!uses_instance_role(endpoint, &[]), "{endpoint}");
            assert!(uses_instance_role(endpoint, &[("AWS_EC2_METADATA_DISABLED", "false")]), "{endpoint}");
        }
    }

    #[test]
    fn half_a_source_of_credentials_does_not_lead_to_the_metadata_service() {
        assert_eq!(chosen(&IDENTITY[..1], "", ""), Error::NoCredentials.to_string());
        assert!(chosen(&KEYS[..1], "", "").contains("AWS_SECRET_ACCESS_KEY is not"));
    }
}
