//! Opens a file as text, however it was saved.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use telltale_core::text::Utf16;

const GZIP: &[u8] = b"\x1F\x8B";

/// `-` is standard input. It may be gzipped, and in UTF-16.
pub fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    let opened = || {
        let file: Box<dyn Read> =
            if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let (start, file) = peek(file)?;
        let (start, file) =
            if start.starts_with(GZIP) { peek(Box::new(MultiGzDecoder::new(file)))? } else { (start, file) };
        std::io::Result::Ok(match Utf16::detect(&start) {
            Some(utf16) => Box::new(Converted { file, utf16, ready: Cursor::default() }),
            None => file,
        })
    };
    Ok(Box::new(BufReader::with_capacity(
        64 * 1024,
        opened().with_context(|| format!("cannot read {}", path.display()))?,
    )))
}

pub fn ensure_one_stdin<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    ensure!(paths.into_iter().filter(|path| path.as_os_str() == "-").count() <= 1, "only one input can be `-`");
    Ok(())
}

fn peek(mut file: Box<dyn Read>) -> std::io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    file.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(file))))
}

struct Converted {
    file: Box<dyn Read>,
    utf16: Utf16,
    ready: Cursor<Vec<u8>>,
}

impl Read for Converted {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let mut chunk = [0; 8192];
        while self.ready.fill_buf()?.is_empty()
            && let length @ 1.. = self.file.read(&mut chunk)?
        {
            self.ready = Cursor::new(self.utf16.convert(&chunk[..length]));
        }
        self.ready.read(buffer)
    }
}
