//! Draws a violation's timeline.

pub mod html;
pub mod text;

const PARTIAL: &str = "The evidence is partial: these events prove it only together with that state.";
const CONTEXT: &str = "no part of the proof, but after it the check would pass";
