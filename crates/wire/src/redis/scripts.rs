//! The scripts whose text has been seen, and what a run of one may write.

use hashlink::LinkedHashMap;
use sha1::{Digest, Sha1};

use super::commands::Work;
use super::flush::{Databases, Flush};
use super::lua::{Key, Part, written_keys};
use super::resp::Word;

/// Past it, the one that was run longest ago is forgotten.
const MAX_SCRIPTS: usize = 1024;
const UNSEEN: &str = "scripts and functions whose text was not seen, after which any key is in doubt";
const UNCLEAR: &str = "scripts whose keys cannot be told from their text, after which any key is in doubt";

/// By SHA-1, the keys that each can write; or nothing, if it can write in any database.
#[derive(Debug, Default)]
pub struct Scripts(LinkedHashMap<[u8; 20], Option<Vec<Key>>>);

/// What the first argument of a command that runs a script is.
#[derive(Clone, Copy, PartialEq)]
pub enum Given {
    Text,
    Sha,
    /// A function's name. Its library can be replaced out of sight, so its text is never known.
    Name,
}

impl Scripts {
    /// Gives the script's SHA-1, unless it was too long to keep.
    pub fn learn(&mut self, script: &Word) -> Option<[u8; 20]> {
        let text = Some(script.head()).filter(|_| !script.is_long())?;
        let sha: [u8; 20] = Sha1::digest(text).into();
        if !self.0.contains_key(&sha) {
            self.0.insert(sha, written_keys(text));
        }
        if self.0.len() > MAX_SCRIPTS {
            self.0.pop_front();
        }
        Some(sha)
    }

    /// Gives nothing for arguments that Redis will refuse.
    pub fn run(&mut self, given: Given, words: &[Word]) -> Option<Work> {
        let [script, count, rest @ ..] = words else { return None };
        let (declared, arguments) = rest.split_at_checked(count.number()?.try_into().ok()?)?;
        let mut sha = [0; 20];
        let sha = match given {
            Given::Text => self.learn(script),
            Given::Sha => hex::decode_to_slice(script.head(), &mut sha).ok().map(|()| sha),
            Given::Name => None,
        };
        let anywhere = |left_out| Work {
            flushes: vec![Flush::by_script(Databases::All)],
            left_out: Some(left_out),
            ..Work::changes(declared)
        };
        Some(match sha.and_then(|sha| self.0.to_back(&sha)) {
            Some(Some(keys)) => resolve(keys, declared, arguments),
            Some(None) => anywhere(UNCLEAR),
            // Clients try a SHA first, and send the text only once Redis has said that it has none.
            None => Work { is_unknown: given == Given::Sha, ..anywhere(UNSEEN) },
        })
    }
}

fn resolve(keys: &[Key], declared: &[Word], arguments: &[Word]) -> Work {
    let (mut changed, mut flushes, mut left_out) = (Vec::new(), Vec::new(), None);
    for key in keys {
        let (parts, is_whole) = match key {
            Key::Declared => {
                changed.extend_from_slice(declared);
                continue;
            }
            Key::Whole(parts) => (parts, true),
            Key::Prefix(parts) => (parts, false),
        };
        let word = |part: &Part| match part {
            Part::Literal(text) => Some(Word::new(text)),
            Part::Key(index) => declared.get(*index).cloned(),
            Part::Argument(index) => arguments.get(*index).cloned(),
        };
        // With a part missing, the script fails before it writes that key.
        let Some(words) = parts.iter().map(word).collect::<Option<Vec<_>>>() else { continue };
        let joined = words.iter().map(Word::head).collect::<Vec<_>>().concat();
        match &words[..] {
            [] => {
                changed.extend_from_slice(declared);
                flushes.push(Flush::by_script(Databases::Own));
                left_out = Some(UNCLEAR);
            }
            [word] if is_whole => changed.push(word.clone()),
            _ if is_whole && !words.iter().any(Word::is_long) => changed.push(Word::new(&joined)),
            _ => flushes.push(Flush::of_prefix(Databases::Own, &joined)),
        }
    }
    Work { flushes, left_out, ..Work::changes(&changed) }
}
