//! Commands for the user to paste. They go to the cluster that this one went to.

#[derive(Clone, Debug)]
pub struct Voice {
    program: String,
    flags: String,
}

impl Voice {
    pub fn new(program: &str, flags: &[(&str, String)]) -> Voice {
        let flags = flags.iter().map(|(flag, value)| format!(" {flag} {}", quoted(value))).collect();
        Voice { program: program.into(), flags }
    }

    pub fn telltale(&self, namespace: &str, words: &str) -> String {
        format!("{} {words} -n {namespace}{}", self.program, self.flags)
    }

    pub fn kubectl(&self, words: &str) -> String {
        format!("kubectl{} {words}", self.flags)
    }

    /// For a remedy that the operator has worded.
    pub fn adopt(&self, remedy: &str) -> String {
        remedy.strip_prefix("kubectl ").map_or(remedy.into(), |words| self.kubectl(words))
    }

    /// For a message of the operator's, which may have a command in parentheses.
    pub fn adopt_within(&self, message: &str) -> String {
        message.replace("(kubectl ", &format!("({}", self.kubectl("")))
    }
}

/// As one word of a shell's.
pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@=,".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggestion_names_the_same_cluster() {
        let voice = Voice::new("kubectl telltale", &[("--context", "Jo's lab".into())]);
        assert_eq!(voice.telltale("a", "status b"), r"kubectl telltale status b -n a --context 'Jo'\''s lab'");
        assert_eq!(voice.adopt("kubectl logs p"), r"kubectl --context 'Jo'\''s lab' logs p");
        assert_eq!(voice.adopt_within("no (kubectl label)"), r"no (kubectl --context 'Jo'\''s lab' label)");
    }
}
