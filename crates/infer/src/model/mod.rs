//! Checkers that a language model proposes. This decides what to say, and what an answer means; the caller sends it.
//!
//! - An [`Author`] holds a conversation about each test, until a checker survives or the repairs run out.
//! - An [`Api`] turns the conversation into a request, and a response into a [`Reply`] or a [`Setback`].

mod answer;
mod api;
mod author;
mod prompt;
mod setback;

pub use api::{Api, Request};
pub use author::{Author, Outcome};
pub use prompt::excerpt;
use serde::{Deserialize, Serialize};
pub use setback::{Remedy, Response, Setback};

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
    /// It reached the limit on its tokens.
    pub is_cut_off: bool,
    pub input_tokens: u64,
    pub output_tokens: u64,
}
