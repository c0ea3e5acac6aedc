//! Reads RESP2 and RESP3 as they stream past. Of a long string but a script, only its start and digest are kept.

use memchr::memchr;
use smallvec::SmallVec;
use telltale_core::value::Value;

use crate::decoder::Stop;
use crate::digest::{Digester, digest};

pub const HEAD_BYTES: usize = 256;
/// A longer script is taken as one whose text was not seen.
const MAX_SCRIPT_BYTES: usize = 64 << 10;
/// Redis has the same limit on an inline command.
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 128;
/// Past this, the rest of a message is read but not kept.
const MAX_KEPT_BYTES: usize = 2 << 20;

/// A string of any length.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Word {
    head: SmallVec<[u8; 32]>,
    /// Set if there is more than the head.
    digest: Option<Value>,
}

impl Word {
    pub fn new(bytes: &[u8]) -> Word {
        let head = SmallVec::from_slice(&bytes[..bytes.len().min(HEAD_BYTES)]);
        Word { head, digest: (bytes.len() > HEAD_BYTES).then(|| digest(bytes)) }
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    pub fn is_long(&self) -> bool {
        self.digest.is_some()
    }

    pub fn digest(&self) -> Value {
        self.digest.clone().unwrap_or_else(|| digest(&self.head))
    }

    /// In any case.
    pub fn is(&self, name: &str) -> bool {
        self.head.eq_ignore_ascii_case(name.as_bytes())
    }

    pub fn number(&self) -> Option<i64> {
        number(&self.head)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Null,
    Int(i64),
    Text(Word),
    Error(Word),
    /// An array, a set or a push; or a map, with its names and values in turn.
    List(Vec<Item>),
    /// Something else, or something that was not kept.
    Other,
}

impl Item {
    pub fn items(&self) -> &[Item] {
        if let Item::List(items) = self { items } else { &[] }
    }

    pub fn word(&self) -> Option<&Word> {
        if let Item::Text(word) = self { Some(word) } else { None }
    }

    pub fn number(&self) -> Option<i64> {
        if let Item::Int(number) = self { Some(*number) } else { None }
    }

    pub fn is_text(&self, text: &str) -> bool {
        matches!(self, Item::Text(word) if word.is(text))
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Item::Error(_))
    }
}

#[derive(Debug, PartialEq)]
pub struct Message {
    /// The byte that gives its type.
    pub kind: u8,
    pub item: Item,
    /// Its later items were too many to keep.
    pub is_clipped: bool,
}

#[derive(Debug, Default)]
pub struct RespReader {
    /// The aggregates that are open, outermost first.
    open: Vec<Aggregate>,
    string: Option<Box<PartString>>,
    kind: u8,
    /// How many more bytes of the message may be kept.
    room: usize,
    kept: usize,
    is_clipped: bool,
}

#[derive(Debug)]
struct Aggregate {
    left: u64,
    items: Vec<Item>,
    /// An attribute comes before the item that it describes, and does not count as one.
    is_attribute: bool,
}

#[derive(Debug)]
struct PartString {
    kind: u8,
    left: usize,
    head: Vec<u8>,
    /// How long the head may grow.
    head_bytes: usize,
    digester: Option<Digester>,
}

impl RespReader {
    /// Whether the next byte begins a message.
    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.string.is_none()
    }

    pub fn weight(&self) -> usize {
        self.kept + self.string.as_ref().map_or(0, |string| string.head.len())
    }

    /// Consumes up to one message, and gives it if it is whole. `is_wanted` counts where a message begins: without it,
    /// nothing is kept but an error.
    pub fn read(&mut self, bytes: &[u8], is_wanted: bool) -> Result<(usize, Option<Message>), Stop> {
        let mut at = 0;
        while let Some(&first) = bytes.get(at) {
            if self.is_idle() {
                (self.kind, self.is_clipped, self.kept) = (first, false, 0);
                self.room = if is_wanted || matches!(first, b'-' | b'!') { MAX_KEPT_BYTES } else { 0 };
            }
            let (consumed, item) = if self.string.is_some() {
                self.continue_string(&bytes[at..])?
            } else {
                self.begin_item(&bytes[at..])?
            };
            at += consumed;
            if let Some(item) = item.and_then(|item| self.place(item)) {
                self.kept = 0;
                return Ok((at, Some(Message { kind: self.kind, item, is_clipped: self.is_clipped })));
            }
            if consumed == 0 {
                break;
            }
        }
        Ok((at, None))
    }

    fn begin_item(&mut self, bytes: &[u8]) -> Result<(usize, Option<Item>), Stop> {
        let Some(&kind) = bytes.first().filter(|kind| b"+-:_#,($!=*~>%|".contains(kind)) else {
            return Err(Stop::Malformed("something that is not RESP"));
        };
        let Some((line, consumed)) = line(bytes)? else { return Ok((0, None)) };
        let text = line.get(1..).unwrap_or_default();
        let count = || number(text).ok_or(Stop::Malformed("a length that is not a number"));
        let item = match kind {
            b'+' | b',' => Item::Text(Word::new(text)),
            b'-' => Item::Error(Word::new(text)),
            b':' => number(text).map_or(Item::Other, Item::Int),
            b'_' => Item::Null,
            b'#' | b'(' => Item::Other,
            _ if count()? < 0 => Item::Null,
            b'$' | b'!' | b'=' => {
                let left = usize::try_from(count()?).map_err(|_| Stop::TooLarge("a string"))?;
                if left > HEAD_BYTES && left <= MAX_SCRIPT_BYTES && self.is_at_script() {
                    self.string =
                        Some(Box::new(PartString { kind, left, head: Vec::new(), head_bytes: left, digester: None }));
                    return Ok((consumed, None));
                }
                if let Some((string, [b'\r', b'\n', ..])) = bytes[consumed..].split_at_checked(left) {
                    let word = (self.room > 0).then(|| Word::new(string));
                    return Ok((consumed + left + 2, Some(string_item(kind, word))));
                }
                let digester = (self.room > 0 && left > HEAD_BYTES).then(Digester::default);
                self.string =
                    Some(Box::new(PartString { kind, left, head: Vec::new(), head_bytes: HEAD_BYTES, digester }));
                return Ok((consumed, None));
            }
            b'>' if !self.open.is_empty() => return Err(Stop::Unsupported("a push inside a reply")),
            _ if self.open.len() == MAX_DEPTH => return Err(Stop::TooLarge("a nest of arrays")),
            b'|' if count()? == 0 => return Ok((consumed, None)),
            _ if count()? == 0 => Item::List(Vec::new()),
            _ => {
                let left = count()?.unsigned_abs() * if matches!(kind, b'%' | b'|') { 2 } else { 1 };
                self.open.push(Aggregate { left, items: Vec::new(), is_attribute: kind == b'|' });
                return Ok((consumed, None));
            }
        };
        Ok((consumed, Some(item)))
    }

    /// Whether the next string is the script of an `EVAL` or a `SCRIPT LOAD`.
    fn is_at_script(&self) -> bool {
        let [command] = &self.open[..] else { return false };
        match &command.items[..] {
            [name] => name.is_text("EVAL") || name.is_text("EVAL_RO"),
            [name, action] => name.is_text("SCRIPT") && action.is_text("LOAD"),
            _ => false,
        }
    }

    fn continue_string(&mut self, bytes: &[u8]) -> Result<(usize, Option<Item>), Stop> {
        if let Some(string) = self.string.as_mut().filter(|string| string.left > 0) {
            let piece = &bytes[..string.left.min(bytes.len())];
            string.left -= piece.len();
            string.head.extend(piece.iter().take(string.head_bytes - string.head.len()));
            string.digester.iter_mut().for_each(|digester| digester.update(piece));
            return Ok((piece.len(), None));
        }
        match bytes {
            [b'\r'] => Ok((0, None)),
            [b'\r', b'\n', ..] => {
                let item = self.string.take().map(|string| {
                    let word = Word { head: string.head.into(), digest: string.digester.map(Digester::finish) };
                    string_item(string.kind, Some(word).filter(|_| self.room > 0))
                });
                Ok((2, item))
            }
            _ => Err(Stop::Malformed("a string that is longer than it says")),
        }
    }

    /// Adds an item to the open aggregates, and gives the message if that completes it.
    fn place(&mut self, mut item: Item) -> Option<Item> {
        loop {
            let Some(aggregate) = self.open.last_mut() else { return Some(item) };
            if self.room > 0 {
                let text = if let Item::Text(word) | Item::Error(word) = &item { word.head.len() } else { 0 };
                self.kept += size_of::<Item>() + text;
                self.room = MAX_KEPT_BYTES.saturating_sub(self.kept);
                aggregate.items.push(item);
            } else {
                self.is_clipped = true;
            }
            aggregate.left -= 1;
            let whole = self.open.pop_if(|aggregate| aggregate.left == 0).filter(|whole| !whole.is_attribute)?;
            item = Item::List(whole.items);
        }
    }
}

fn string_item(kind: u8, word: Option<Word>) -> Item {
    match (kind, word) {
        (b'$', Some(word)) => Item::Text(word),
        (b'!', Some(word)) => Item::Error(word),
        _ => Item::Other,
    }
}

/// The first line without its end, and its length with it.
pub fn line(bytes: &[u8]) -> Result<Option<(&[u8], usize)>, Stop> {
    match memchr(b'\n', &bytes[..bytes.len().min(MAX_LINE_BYTES)]) {
        Some(end) => Ok(Some((bytes[..end].strip_suffix(b"\r").unwrap_or(&bytes[..end]), end + 1))),
        None if bytes.len() >= MAX_LINE_BYTES => Err(Stop::TooLarge("a line")),
        None => Ok(None),
    }
}

fn number(digits: &[u8]) -> Option<i64> {
    str::from_utf8(digits).ok()?.parse().ok()
}
