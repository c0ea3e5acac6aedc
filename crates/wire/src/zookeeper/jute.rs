//! Reads Jute, the encoding of the records in ZooKeeper's `zookeeper.jute`.

use smol_str::SmolStr;

use crate::decoder::Stop;

const CUT_SHORT: Stop = Stop::Malformed("a ZooKeeper record that is cut short");
const READ_PERMISSION: i32 = 1;

pub struct Reader<'a>(pub &'a [u8]);

/// What events need of a node's `Stat`.
#[derive(Clone, Copy)]
pub struct Stat {
    pub created: i64,
    pub modified: i64,
    pub version: i32,
    pub owner: i64,
    pub length: usize,
    pub children: Option<ChildStat>,
}

#[derive(Clone, Copy)]
pub struct ChildStat {
    pub modified: i64,
    pub version: i32,
    pub count: i32,
}

impl Stat {
    /// That of a node which was made at `zxid`.
    pub fn new(zxid: i64, owner: i64, length: usize) -> Stat {
        Stat { created: zxid, modified: zxid, version: 0, owner, length, children: None }
    }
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

    /// The length of a vector of strings, and the strings if there are at most `limit`.
    pub fn texts(&mut self, limit: usize) -> Result<(usize, Option<Vec<SmolStr>>), Stop> {
        let count = self.length()?;
        if count > limit {
            return (0..count).try_for_each(|_| self.buffer().map(drop)).map(|()| (count, None));
        }
        Ok((count, Some((0..count).map(|_| self.text()).collect::<Result<_, _>>()?)))
    }

    /// Whether an ACL lets everyone read. Nothing else is kept, since its ids may be hashes of passwords.
    pub fn acl_is_open(&mut self) -> Result<bool, Stop> {
        let mut is_open = false;
        for _ in 0..self.length()? {
            let permissions = self.int()?;
            let scheme = self.buffer()?;
            let id = self.buffer()?;
            is_open |= permissions & READ_PERMISSION != 0 && scheme == b"world" && id == b"anyone";
        }
        Ok(is_open)
    }

    pub fn stat(&mut self) -> Result<Stat, Stop> {
        let created = self.long()?;
        let modified = self.long()?;
        let _times = self.fixed::<16>()?;
        let version = self.int()?;
        let child_version = self.int()?;
        let _acl_version = self.int()?;
        let owner = self.long()?;
        let length = self.length()?;
        let count = self.int()?;
        let children = Some(ChildStat { modified: self.long()?, version: child_version, count });
        Ok(Stat { created, modified, version, owner, length, children })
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
