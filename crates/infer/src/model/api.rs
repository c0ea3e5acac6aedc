//! The requests and responses of OpenAI's Chat Completions and Anthropic's Messages.

use serde_json::{Value as Json, json};

use super::{Message, Reply};

const ANTHROPIC_VERSION: &str = "2023-06-01";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelApi {
    OpenAi,
    Anthropic,
}

pub struct ModelRequest<'a> {
    pub model: &'a str,
    pub messages: &'a [Message],
    pub reply_tokens: u32,
    /// OpenAI's newer models insist on `max_completion_tokens`, which some other servers would silently pass over.
    pub uses_newer_limit: bool,
}

impl ModelApi {
    /// From the path of a base URL, as each API's own clients take it, or of the endpoint itself.
    pub fn path(self, given: &str) -> String {
        let given = given.trim_end_matches('/');
        let rest = match self {
            ModelApi::OpenAi if given.ends_with("/chat/completions") => "",
            ModelApi::OpenAi if given.is_empty() => "/v1/chat/completions",
            ModelApi::OpenAi => "/chat/completions",
            ModelApi::Anthropic if given.ends_with("/messages") => "",
            ModelApi::Anthropic if given.ends_with("/v1") => "/messages",
            ModelApi::Anthropic => "/v1/messages",
        };
        format!("{given}{rest}")
    }

    pub fn headers(self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let mut headers = vec![("content-type", "application/json".to_owned())];
        match self {
            ModelApi::OpenAi => headers.extend(key.map(|key| ("authorization", format!("Bearer {key}")))),
            ModelApi::Anthropic => {
                headers.push(("anthropic-version", ANTHROPIC_VERSION.into()));
                headers.extend(key.map(|key| ("x-api-key", key.into())));
            }
        }
        headers
    }

    /// The body sets no temperature, which reasoning models refuse.
    pub fn body(self, request: &ModelRequest) -> Json {
        let mut body = match (self, request.messages) {
            (ModelApi::Anthropic, [Message::System(system), turns @ ..]) => {
                json!({"system": system, "messages": turns})
            }
            (_, messages) => json!({"messages": messages}),
        };
        let is_newer = self == ModelApi::OpenAi && request.uses_newer_limit;
        body["model"] = request.model.into();
        body[if is_newer { "max_completion_tokens" } else { "max_tokens" }] = request.reply_tokens.into();
        body
    }

    /// `None` if `body` is not a response of this API.
    pub fn reply(self, body: &Json) -> Option<Reply> {
        let tokens =
            |names: &[&str]| names.iter().filter_map(|name| body["usage"][name].as_u64()).fold(0, u64::saturating_add);
        Some(match self {
            ModelApi::OpenAi => Reply {
                text: text(&body["choices"][0].get("message")?["content"]),
                is_cut_off: body["choices"][0]["finish_reason"] == "length",
                input_tokens: tokens(&["prompt_tokens"]),
                output_tokens: tokens(&["completion_tokens"]),
            },
            ModelApi::Anthropic => Reply {
                text: text(body.get("content")?),
                is_cut_off: body["stop_reason"] == "max_tokens"
                    || body["stop_reason"] == "model_context_window_exceeded",
                input_tokens: tokens(&["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]),
                output_tokens: tokens(&["output_tokens"]),
            },
        })
    }
}

/// Content is a string, or blocks of which some are text.
fn text(content: &Json) -> String {
    let blocks = content.as_array().into_iter().flatten().filter(|block| block["type"] == "text");
    content.as_str().into_iter().chain(blocks.filter_map(|block| block["text"].as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_be_the_base_or_the_endpoint() {
        for given in ["", "/", "/v1", "/v1/", "/v1/chat/completions"] {
            assert_eq!(ModelApi::OpenAi.path(given), "/v1/chat/completions");
        }
        for given in ["/proxy", "/proxy/v1", "/proxy/v1/messages"] {
            assert_eq!(ModelApi::Anthropic.path(given), "/proxy/v1/messages");
        }
    }

    #[test]
    fn only_a_response_of_the_api_is_a_reply() {
        for body in [json!(null), json!([]), json!({"choices": []}), json!({"error": {"message": "no"}})] {
            assert_eq!((ModelApi::OpenAi.reply(&body), ModelApi::Anthropic.reply(&body)), (None, None));
        }
        let only_thought = json!({"choices": [{"message": {"content": null}, "finish_reason": "length"}]});
        assert_eq!(ModelApi::OpenAi.reply(&only_thought), Some(Reply { is_cut_off: true, ..Reply::default() }));
    }
}
