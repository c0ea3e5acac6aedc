//! Checkers that a language model proposes. This decides what to say, and what an answer means; the caller sends it.
//!
//! - A [`CheckerGenerator`] holds a conversation about each test, until a checker survives or the repairs run out.
//! - A [`ModelApi`] turns the conversation into a request, and a response into a [`Reply`] or a [`ModelError`].

mod answer;
mod api;
mod conversation;
mod error;
mod prompt;

pub use api::{ModelApi, ModelRequest};
pub use conversation::{CheckerGenerator, ConversationOutcome};
pub use error::{HttpResponse, ModelError, Recovery};
pub use prompt::excerpt;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
pub enum Message {
    System(String),
    User(String),
    Assistant(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    pub text: String,
    /// The reply reached the limit on its tokens.
    pub is_cut_off: bool,
    pub input_tokens: u64,
    pub output_tokens: u64,
}
