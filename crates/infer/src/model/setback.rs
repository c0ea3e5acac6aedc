//! What to do about a response that is no reply.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value as Json;
use telltale_core::text::{printable, shorten};

/// Past this, it is kinder to stop, since the run can be resumed.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// They come with 429 or 400, but neither waiting nor another test helps.
const OUT_OF_CREDIT: [&str; 4] =
    ["insufficient_quota", "enforced_spend_limit_reached", "credit balance is too low", "usage limits"];

pub struct Response {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// After this long, if the server says.
    Retry(Option<Duration>),
    /// Send it again with [`uses_newer_limit`](super::Request::uses_newer_limit).
    RenameLimit,
    /// The fault is this request's, as when it is too long for the model.
    SkipTest,
    Stop,
}

#[derive(Debug)]
pub struct Setback {
    pub remedy: Remedy,
    pub message: String,
}

impl Response {
    pub fn setback(&self, now: Timestamp) -> Setback {
        let body: Json = serde_json::from_str(&self.body).unwrap_or_default();
        let said = [&body["error"]["message"], &body["error"], &body["message"]].into_iter().find_map(Json::as_str);
        let said = printable(&shorten(said.unwrap_or(self.body.trim()).into(), 300));
        let (advice, wait) = (self.header("x-should-retry"), self.wait(now));
        let is_passing =
            advice == Some("true") || advice != Some("false") && matches!(self.status, 408 | 409 | 429 | 500..);
        let (remedy, hint) = match self.status {
            200..300 => (Remedy::Stop, " (this is no reply of that API; check --model-url and --model-api)"),
            300..400 => (Remedy::Stop, " (redirects are not followed; check --model-url)"),
            _ if OUT_OF_CREDIT.iter().any(|code| self.body.contains(code)) => (Remedy::Stop, ""),
            _ if is_passing && wait > Some(LONGEST_WAIT) => (Remedy::Stop, " (it asks for a wait of over 10 minutes)"),
            _ if is_passing => (Remedy::Retry(wait), ""),
            400 if said.contains("max_completion_tokens") && said.contains("max_tokens") => (Remedy::RenameLimit, ""),
            400 | 413 | 422 => (Remedy::SkipTest, ""),
            404 => (Remedy::Stop, " (check --model, --model-url and --model-api)"),
            _ => (Remedy::Stop, ""),
        };
        Setback { remedy, message: format!("status {}: {said}{hint}", self.status) }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.trim())
    }

    fn wait(&self, now: Timestamp) -> Option<Duration> {
        let number = |name, unit: f64| Duration::try_from_secs_f64(self.header(name)?.parse::<f64>().ok()? / unit).ok();
        let date = || DateTimeParser::new().parse_timestamp(self.header("retry-after")?).ok();
        let until_date = || Some(date()?.duration_since(now).try_into().unwrap_or_default());
        number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(until_date)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_pass_is_retried() {
        let after = |ms| Remedy::Retry(Some(Duration::from_millis(ms)));
        for (status, header, body, expected) in [
            (429, "retry-after:7", "", after(7000)),
            (429, "retry-after-ms:250", "", after(250)),
            (503, "retry-after:Thu, 01 Jan 1970 00:01:05 GMT", "", after(5000)),
            (503, "retry-after:Thu, 01 Jan 1970 00:00:05 GMT", "", after(0)),
            (529, "retry-after:NaN", "", Remedy::Retry(None)),
            (408, "retry-after:-1", "", Remedy::Retry(None)),
            (429, "retry-after:86400", "", Remedy::Stop),
            (500, "x-should-retry:false", "", Remedy::Stop),
            (429, ":", r#"{"error":{"code":"insufficient_quota"}}"#, Remedy::Stop),
            (400, ":", "Use max_completion_tokens, not max_tokens", Remedy::RenameLimit),
            (400, ":", "prompt is too long", Remedy::SkipTest),
            (400, ":", "Your credit balance is too low", Remedy::Stop),
            (401, ":", "", Remedy::Stop),
            (307, "x-should-retry:true", "", Remedy::Stop),
        ] {
            let headers = header.split_once(':').map(|(name, value)| (name.into(), value.into())).into_iter().collect();
            let setback = Response { status, headers, body: body.into() }.setback(Timestamp::constant(60, 0));
            assert_eq!(setback.remedy, expected, "{status} {header} {body}");
        }
    }
}
