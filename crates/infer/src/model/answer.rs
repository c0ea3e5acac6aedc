//! Finds the checker in a model's reply.

use serde_json::Value as Json;
use telltale_core::spec::CheckerSpec;

use super::Reply;

const FENCE: &str = "```";
pub const MAX_ANSWER_BYTES: usize = 32 << 10;

/// The reply's text, without a reasoning model's `<think>` section.
pub fn visible_text(reply: &Reply) -> &str {
    reply.text.rsplit("</think>").next().unwrap_or_default().trim()
}

/// The reply's checker, or `None` if the model declines. An error tells the model what to do instead.
pub fn checker(reply: &Reply) -> Result<Option<CheckerSpec>, String> {
    let text = visible_text(reply);
    let block = blocks(text).into_iter().rfind(|block| block.contains("rules"));
    let is_none = |line: &str| line.trim_matches(|each: char| !each.is_alphanumeric()) == "NONE";
    match block.as_deref() {
        None if reply.is_cut_off => Err("the reply was cut off at its limit of tokens; give only the checker".into()),
        None if text.lines().any(is_none) || text.starts_with("NONE") => Ok(None),
        None if !text.contains("rules") => Err("the reply has no checker in a ```yaml block".into()),
        block => parse(block.unwrap_or(text)).map(Some),
    }
}

/// The fenced code blocks that are closed.
fn blocks(text: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut open = None::<Vec<&str>>;
    for line in text.lines() {
        match (line.trim_start().starts_with(FENCE), &mut open) {
            (true, None) => open = Some(Vec::new()),
            (true, Some(_)) => blocks.extend(open.take().map(|lines| lines.join("\n"))),
            (false, Some(lines)) => lines.push(line),
            (false, None) => {}
        }
    }
    blocks
}

fn parse(yaml: &str) -> Result<CheckerSpec, String> {
    if yaml.len() > MAX_ANSWER_BYTES {
        return Err("the checker is too long".into());
    }
    let document: Json = serde_saphyr::from_str(yaml).map_err(|error| format!("it is not valid YAML: {error}"))?;
    let inner =
        ["/spec/checkers", "/checkers"].into_iter().find_map(|path| document.pointer(path)).unwrap_or(&document);
    let mut checker = match inner.as_array().map(Vec::as_slice) {
        None => inner.clone(),
        Some([only]) => only.clone(),
        Some(_) => return Err("give exactly one checker".into()),
    };
    // Validation writes the examples, and the rest is for whoever runs the workload to choose.
    if let Some(fields) = checker.as_object_mut() {
        fields.retain(|name, _| !["examples", "severity", "scope", "memoryLimit"].contains(&name.as_str()));
    }
    serde_json::from_value(checker).map_err(|error| format!("it is not a checker: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, is_cut_off: bool) -> Result<Option<CheckerSpec>, String> {
        checker(&Reply { text: text.into(), is_cut_off, ..Reply::default() })
    }

    #[test]
    fn a_checker_is_found_however_it_is_dressed() {
        for text in [
            "name: a\nrules: []",
            "Here:\r\n```yaml\r\nname: a\r\nseverity: Critical\r\nrules: []\r\n```\r\nRun:\n```sh\nls\n```",
            "<think>```\nname: b\nrules: []\n```\nNONE</think>```json\n{\"name\": \"a\", \"rules\": []}\n```",
            "```\nname: draft\nrules: []\n```\nBetter:\n  ```\n  checkers:\n  - {name: a, rules: []}\n  ```",
        ] {
            assert_eq!(
                read(text, false),
                Ok(Some(CheckerSpec { name: "a".into(), ..CheckerSpec::default() })),
                "{text}"
            );
        }
        assert_eq!(read("No rules apply.\n\n**NONE**", false), Ok(None));
    }

    #[test]
    fn anything_else_says_what_is_wrong() {
        let deep = format!("rules: {}", "[".repeat(20_000));
        for (text, is_cut_off, cause) in [
            ("", false, "has no checker"),
            ("```yaml\nname: a\nrules:\n- ops: [a]", true, "cut off"),
            ("name: a\nrules: [{asert: x}]", false, "unknown field `asert`"),
            ("- {name: a, rules: []}\n- {name: b, rules: []}", false, "exactly one"),
            (&deep, false, "not valid YAML"),
        ] {
            let error = read(text, is_cut_off).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
