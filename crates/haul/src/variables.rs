//! `${NAME}` in a setting, which stands for an environment variable.

use std::env::VarError;

/// Puts each variable's value in its place. `$${` is a plain `${`. No error repeats the text, which may be a secret.
pub(crate) fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded += before;
            expanded += "${";
            text = after;
            continue;
        }
        let Some((name, rest)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            return Err("write a variable as ${NAME}, and a plain ${ as $${".into());
        };
        expanded += before;
        expanded += &value(name)?;
        text = rest;
    }
    Ok(expanded + text)
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn value(name: &str) -> Result<String, String> {
    let fault = match std::env::var(name) {
        Ok(value) if !value.is_empty() => return Ok(value),
        Ok(_) => "is empty",
        Err(VarError::NotPresent) => "is not set",
        Err(VarError::NotUnicode(_)) => "is not UTF-8",
    };
    Err(format!("the environment variable {name} {fault}"))
}
