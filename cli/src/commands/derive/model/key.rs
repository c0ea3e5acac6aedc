//! Which key, if any, goes to a model's URL.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use ureq::http::Uri;

/// Each vendor's API, and the variable that its own clients read.
const VENDORS: [(&str, &str); 2] = [("api.openai.com", "OPENAI_API_KEY"), ("api.anthropic.com", "ANTHROPIC_API_KEY")];

pub struct ApiKey {
    pub variable: String,
    pub secret: String,
}

impl ApiKey {
    /// `named` is the variable that the user named. Without one, only a vendor gets a key, and only its own.
    pub fn for_url(uri: &Uri, named: Option<&str>, read: impl Fn(&str) -> Option<OsString>) -> Result<Option<ApiKey>> {
        let Some(variable) = named.or(vendor_variable(uri)) else { return Ok(None) };
        // The word is not quoted, since it may be the key itself.
        let is_name = !variable.is_empty() && variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(is_name, "--model-key-env takes the name of a variable, such as OPENAI_API_KEY");
        let secret = read(variable).unwrap_or_default().to_string_lossy().trim().to_owned();
        if secret.is_empty() {
            ensure!(named.is_none(), "the variable that --model-key-env names is not set");
            return Ok(None);
        }
        ensure!(secret.bytes().all(|byte| byte.is_ascii_graphic()), "${variable} is not a key");
        Ok(Some(ApiKey { variable: variable.into(), secret }))
    }
}

/// What to say of a request that was refused, and had no key.
pub fn why_none_was_sent(uri: &Uri) -> String {
    match vendor_variable(uri) {
        Some(variable) => format!("${variable} is not set"),
        None => "no key was sent; name its variable with --model-key-env".into(),
    }
}

/// A vendor may have a host for each region, such as `eu.api.openai.com`.
fn vendor_variable(uri: &Uri) -> Option<&'static str> {
    let authority = uri.authority().filter(|_| uri.scheme_str() == Some("https"))?.as_str().to_ascii_lowercase();
    let host = authority.strip_suffix(":443").unwrap_or(&authority);
    let is_plain = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    let is_at = |domain: &str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    VENDORS.into_iter().find(|(domain, _)| is_plain && is_at(domain)).map(|(_, variable)| variable)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(url: &str, named: Option<&str>) -> Result<Option<String>> {
        let read = |variable: &str| (variable != "UNSET").then(|| format!("of-{variable}").into());
        Ok(ApiKey::for_url(&url.parse()?, named, read)?.map(|key| key.secret))
    }

    #[test]
    fn a_vendors_key_goes_only_to_that_vendor_over_tls() {
        for (url, key) in [
            ("https://api.openai.com/v1", Some("of-OPENAI_API_KEY")),
            ("https://EU.api.OpenAI.com:443/v1/messages", Some("of-OPENAI_API_KEY")),
            ("https://api.anthropic.com/v1/chat/completions", Some("of-ANTHROPIC_API_KEY")),
            ("http://api.openai.com/v1", None),
            ("http://api.openai.com:443/v1", None),
            ("https://api.openai.com:8443/v1", None),
            ("https://api.openai.com.example/v1", None),
            ("https://notapi.openai.com/v1", None),
            ("https://api.openai.com@other.example/v1", None),
            ("https://other.example:1@eu.api.openai.com/v1", None),
            ("https://other.example/api.openai.com", None),
            ("https://other.example?.api.openai.com", None),
            ("http://127.0.0.1:8080/v1", None),
        ] {
            assert_eq!(sent(url, None).unwrap().as_deref(), key, "{url}");
        }
    }

    #[test]
    fn a_named_key_goes_to_any_url_and_a_wrong_name_is_not_quoted() {
        for url in ["http://other.example", "https://api.openai.com"] {
            assert_eq!(sent(url, Some("MINE")).unwrap().as_deref(), Some("of-MINE"));
        }
        for named in ["UNSET", "sk-made-up"] {
            let cause = sent("https://api.openai.com", Some(named)).unwrap_err().to_string();
            assert!(cause.contains("--model-key-env") && !cause.contains(named), "{cause}");
        }
    }
}
