//! Reads Jute, the encoding of the records in ZooKeeper's `zookeeper.jute`.

use smol_str::SmolStr;

use crate::decoder::Stop;

const CUT_SHORT: Stop = Stop::Malformed("a ZooKeeper record that is cut short");

pub struct Reader<'a>(pub &'a [u8]);

/// What events need of a node's `Stat`.
#[derive(Clone, Copy)]
pub struct Stat {
    pub modified: i64,
    pub owner: i64,
}

/// Comes before each step of a multi, and after the last.
pub struct MultiHeader {
    pub code: i32,
    pub is_done: bool,
}

impl<'a> Reader<'a> {
    pub fn flag(&mut self) -> Result<bool, Stop> {
        self.fixed().map(|[byte]| byte != 0)
    }

    pub fn int(&mut self) -> Result<i32, Stop> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn long(&mut self) -> Result<i64, Stop> {
        self.fixed().map(i64::from_be_bytes)
    }

    /// Of a buffer or a vector. A null one, whose length is -1, counts as empty.
    pub fn length(&mut self) -> Result<usize, Stop> {
        Ok(self.int()?.try_into().unwrap_or(0))
    }

    pub fn buffer(&mut self) -> Result<&'a [u8], Stop> {
        let length = self.length()?;
        self.0.split_off(..length).ok_or(CUT_SHORT)
    }

    pub fn text(&mut self) -> Result<SmolStr, Stop> {
        Ok(String::from_utf8_lossy(self.buffer()?).into())
    }

    /// A vector of strings, or `None` if it has more than `limit`.
    pub fn texts(&mut self, limit: usize) -> Result<Option<Vec<SmolStr>>, Stop> {
        let count = self.length()?;
        if count > limit {
            return (0..count).try_for_each(|_| self.buffer().map(drop)).map(|()| None);
        }
        (0..count).map(|_| self.text()).collect::<Result<_, _>>().map(Some)
    }

    /// Its ids may be hashes of passwords.
    pub fn skip_acl(&mut self) -> Result<(), Stop> {
        for _ in 0..self.length()? {
            let _permissions = self.int()?;
            let _scheme = self.buffer()?;
            let _id = self.buffer()?;
        }
        Ok(())
    }

    pub fn stat(&mut self) -> Result<Stat, Stop> {
        let _created = self.long()?;
        let modified = self.long()?;
        let _times_and_versions = self.fixed::<28>()?;
        let owner = self.long()?;
        let _length_and_children = self.fixed::<16>()?;
        Ok(Stat { modified, owner })
    }

    pub fn multi_header(&mut self) -> Result<MultiHeader, Stop> {
        let header = MultiHeader { code: self.int()?, is_done: self.flag()? };
        let _error = self.int()?;
        Ok(header)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Stop> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*bytes)
    }
}
