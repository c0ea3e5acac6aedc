//! Gets the answers that no flag has given.

use std::io::{BufRead, Write};

use anyhow::{Result, ensure};

#[derive(Default)]
pub struct Interview<'a> {
    terminal: Option<(&'a mut dyn BufRead, &'a mut dyn Write)>,
    unanswered: Vec<String>,
}

impl<'a> Interview<'a> {
    pub fn on(input: &'a mut dyn BufRead, prompts: &'a mut dyn Write) -> Interview<'a> {
        Interview { terminal: Some((input, prompts)), unanswered: Vec::new() }
    }

    /// With no answer it gives a stand-in, and [`Interview::finish`] fails. So one error names every missing flag.
    pub fn ask<T: Default>(
        &mut self,
        flag: &str,
        question: &str,
        given: Option<T>,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        if let Some(answer) = given {
            return Ok(answer);
        }
        while let Some((input, prompts)) = &mut self.terminal {
            write!(prompts, "{question}\n{flag}: ")?;
            prompts.flush()?;
            let mut line = String::new();
            if input.read_line(&mut line)? == 0 {
                self.terminal = None;
            } else if !line.trim().is_empty() {
                // Enter alone is no answer, so an empty one is typed in quotes.
                match parse(line.trim().trim_matches(['\'', '"'])) {
                    Ok(answer) => return Ok(answer),
                    Err(error) => writeln!(prompts, "{error:#}")?,
                }
            }
        }
        self.unanswered.push(format!("  {flag}: {question}"));
        Ok(T::default())
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.unanswered.is_empty(), "answer these with flags:\n{}", self.unanswered.join("\n"));
        Ok(())
    }
}
