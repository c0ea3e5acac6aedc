//! Reads the pcap and pcapng file formats.

use telltale_core::time::Time;

use crate::packet::Packet;

const MAX_RECORD_BYTES: usize = 16 << 20;
const MAX_INTERFACES: usize = 1 << 16;
const SECTION: [u8; 4] = [0x0A, 0x0D, 0x0D, 0x0A];
/// What [`is_capture`] needs.
pub const MAGIC_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("it is neither pcap nor pcapng")]
    NotACapture,
    #[error("it ends in the middle of a record")]
    Truncated,
    #[error("a record is damaged")]
    Damaged,
    #[error("its packets have no times")]
    NoTimes,
}

#[derive(Debug)]
pub enum Record<'a> {
    /// With the number of packets that were dropped just before it.
    Packet(Packet<'a>, u64),
    /// So many were dropped since the capture began, beyond those that were told before.
    Dropped(u64),
    Other,
}

#[derive(Debug, Default)]
pub struct PcapReader {
    format: Option<Format>,
    is_big_endian: bool,
    /// A pcap file has one.
    interfaces: Vec<Interface>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Pcap,
    Pcapng,
}

#[derive(Debug)]
struct Interface {
    link_type: u16,
    ticks_per_second: u128,
    offset_seconds: i64,
    dropped: u64,
}

pub fn is_capture(head: &[u8]) -> bool {
    identify(head).is_some()
}

/// The format, and whether it is big-endian.
fn identify(head: &[u8]) -> Option<(Format, bool)> {
    match head {
        [0xD4, 0xC3, 0xB2, 0xA1, ..] | [0x4D, 0x3C, 0xB2, 0xA1, ..] => Some((Format::Pcap, false)),
        [0xA1, 0xB2, 0xC3, 0xD4, ..] | [0xA1, 0xB2, 0x3C, 0x4D, ..] => Some((Format::Pcap, true)),
        [0x0A, 0x0D, 0x0D, 0x0A, _, _, _, _, 0x4D, 0x3C, 0x2B, 0x1A, ..] => Some((Format::Pcapng, false)),
        [0x0A, 0x0D, 0x0D, 0x0A, _, _, _, _, 0x1A, 0x2B, 0x3C, 0x4D, ..] => Some((Format::Pcapng, true)),
        _ => None,
    }
}

impl PcapReader {
    /// Reads the record that `bytes` begin with, and gives its length too. Gives nothing if it is not whole.
    pub fn read<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<(Record<'a>, usize)>, FileError> {
        if bytes.len() < MAGIC_BYTES {
            return Ok(None);
        }
        let is_header = self.format.is_none() || self.format == Some(Format::Pcapng) && bytes.starts_with(&SECTION);
        let format = match self.format.filter(|_| !is_header) {
            Some(format) => format,
            None => {
                let (format, is_big_endian) = identify(bytes).ok_or(FileError::NotACapture)?;
                self.is_big_endian = is_big_endian;
                format
            }
        };
        let length = match format {
            Format::Pcap if is_header => 24,
            Format::Pcap => self.size(bytes, 8)?.saturating_add(16),
            Format::Pcapng => self.size(bytes, 4)?,
        };
        if !(MAGIC_BYTES..=MAX_RECORD_BYTES).contains(&length) {
            return Err(FileError::Damaged);
        }
        let Some(bytes) = bytes.get(..length) else { return Ok(None) };
        self.format = Some(format);
        let record = match format {
            Format::Pcap if is_header => self.file_header(bytes)?,
            Format::Pcap => self.packet(bytes)?,
            Format::Pcapng if self.size(bytes, length - 4)? != length => return Err(FileError::Damaged),
            Format::Pcapng => self.block(&bytes[..length - 4])?,
        };
        Ok(Some((record, length)))
    }

    fn file_header(&mut self, bytes: &[u8]) -> Result<Record<'static>, FileError> {
        let ticks_per_second = if self.number(bytes, 0, 4)? == 0xA1B2_3C4D { 1_000_000_000 } else { 1_000_000 };
        // The field's upper half tells of checksums.
        let link_type = self.number(bytes, 20, 4)? as u16;
        self.interfaces = vec![Interface { link_type, ticks_per_second, offset_seconds: 0, dropped: 0 }];
        Ok(Record::Other)
    }

    fn packet<'a>(&self, bytes: &'a [u8]) -> Result<Record<'a>, FileError> {
        let interface = self.interfaces.first().ok_or(FileError::Damaged)?;
        let ticks = self.number(bytes, 0, 4)? * interface.ticks_per_second as u64 + self.number(bytes, 4, 4)?;
        Ok(Record::Packet(interface.packet(ticks, &bytes[16..], self.size(bytes, 12)?)?, 0))
    }

    fn block<'a>(&mut self, bytes: &'a [u8]) -> Result<Record<'a>, FileError> {
        match self.number(bytes, 0, 4)? {
            0x0A0D_0D0A => self.interfaces.clear(),
            1 => self.add_interface(bytes)?,
            2 => return self.packet_block(bytes, 2),
            3 => return Err(FileError::NoTimes),
            5 => return self.statistics(bytes),
            6 => return self.packet_block(bytes, 4),
            _ => {}
        }
        Ok(Record::Other)
    }

    fn add_interface(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        let resolution = self.option(bytes, 16, 9, 1).unwrap_or(6) as u32;
        let base: u128 = if resolution & 0x80 == 0 { 10 } else { 2 };
        let ticks_per_second = base.checked_pow(resolution & 0x7F).filter(|_| self.interfaces.len() < MAX_INTERFACES);
        self.interfaces.push(Interface {
            link_type: self.number(bytes, 8, 2)? as u16,
            ticks_per_second: ticks_per_second.ok_or(FileError::Damaged)?,
            offset_seconds: self.option(bytes, 16, 14, 8).unwrap_or(0) as i64,
            dropped: 0,
        });
        Ok(())
    }

    /// The older kind of block differs in the size of its interface's number.
    fn packet_block<'a>(&self, bytes: &'a [u8], id_bytes: usize) -> Result<Record<'a>, FileError> {
        let interface = self.interfaces.get(self.number(bytes, 8, id_bytes)? as usize).ok_or(FileError::Damaged)?;
        let ticks = self.number(bytes, 12, 4)? << 32 | self.number(bytes, 16, 4)?;
        let end = self.size(bytes, 20)?.saturating_add(28);
        let packet = interface.packet(ticks, bytes.get(28..end).ok_or(FileError::Damaged)?, self.size(bytes, 24)?)?;
        Ok(Record::Packet(packet, self.option(bytes, end.next_multiple_of(4), 4, 8).unwrap_or(0)))
    }

    fn statistics(&mut self, bytes: &[u8]) -> Result<Record<'static>, FileError> {
        // Those that the interface dropped, and those that the system did.
        let dropped = [5, 7].iter().filter_map(|code| self.option(bytes, 20, *code, 8)).fold(0, u64::saturating_add);
        let index = self.size(bytes, 8)?;
        let known = &mut self.interfaces.get_mut(index).ok_or(FileError::Damaged)?.dropped;
        Ok(Record::Dropped(dropped.saturating_sub(std::mem::replace(known, dropped))))
    }

    /// An option that is a number of `size` bytes, among those that begin `at`.
    fn option(&self, bytes: &[u8], mut at: usize, code: u64, size: usize) -> Option<u64> {
        loop {
            let length = self.number(bytes, at + 2, 2).ok()? as usize;
            match self.number(bytes, at, 2).ok()? {
                0 => return None,
                found if found == code && length == size => return self.number(bytes, at + 4, size).ok(),
                _ => at += 4 + length.next_multiple_of(4),
            }
        }
    }

    fn size(&self, bytes: &[u8], at: usize) -> Result<usize, FileError> {
        Ok(self.number(bytes, at, 4)? as usize)
    }

    fn number(&self, bytes: &[u8], at: usize, size: usize) -> Result<u64, FileError> {
        let digits = bytes.get(at..at + size).ok_or(FileError::Damaged)?.iter();
        let add = |number: u64, digit: &u8| number << 8 | u64::from(*digit);
        Ok(if self.is_big_endian { digits.fold(0, add) } else { digits.rev().fold(0, add) })
    }
}

impl Interface {
    fn packet<'a>(&self, ticks: u64, bytes: &'a [u8], length: usize) -> Result<Packet<'a>, FileError> {
        let nanos = (u128::from(ticks) * 1_000_000_000 / self.ticks_per_second) as i128;
        let time = i64::try_from(nanos + i128::from(self.offset_seconds) * 1_000_000_000);
        Ok(Packet { time: Time(time.map_err(|_| FileError::Damaged)?), link_type: self.link_type, bytes, length })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Numbers with their sizes in bytes.
    fn write(is_big_endian: bool, fields: &[(u64, usize)]) -> Vec<u8> {
        let write = |&(number, size): &(u64, usize)| match is_big_endian {
            true => number.to_be_bytes()[8 - size..].to_vec(),
            false => number.to_le_bytes()[..size].to_vec(),
        };
        fields.iter().flat_map(write).collect()
    }

    fn block(is_big_endian: bool, kind: u64, body: &[(u64, usize)]) -> Vec<u8> {
        let length = (12 + body.iter().map(|(_, size)| *size as u64).sum::<u64>(), 4);
        write(is_big_endian, &[&[(kind, 4), length], body, &[length]].concat())
    }

    fn read_all(mut bytes: &[u8]) -> Result<Vec<String>, FileError> {
        let (mut reader, mut records) = (PcapReader::default(), Vec::new());
        while let Some((record, length)) = reader.read(bytes)? {
            bytes = &bytes[length..];
            records.extend(match record {
                Record::Packet(Packet { time, link_type, bytes, length }, dropped) => {
                    Some(format!("{} ns, link {link_type}, {} of {length}, {dropped} dropped", time.0, bytes.len()))
                }
                Record::Dropped(count) => Some(format!("{count} dropped")),
                Record::Other => None,
            });
        }
        Ok(records)
    }

    #[test]
    fn pcap_is_read_in_each_byte_order_and_resolution() {
        for is_big_endian in [false, true] {
            for (magic, nanos) in [(0xA1B2_C3D4, 2_000_005_000_u64), (0xA1B2_3C4D, 2_000_000_005)] {
                let fields = [(magic, 4), (0, 8), (0, 8), (0x1000_0071, 4), (2, 4), (5, 4), (3, 4), (9, 4), (0, 3)];
                let records = read_all(&write(is_big_endian, &fields));
                assert_eq!(records.unwrap(), [format!("{nanos} ns, link 113, 3 of 9, 0 dropped")]);
            }
        }
    }

    #[test]
    fn each_section_of_pcapng_has_its_own_byte_order_and_interfaces() {
        let section = |is_big_endian| {
            let packet = [(1, 4), (0, 4), (1024, 4), (3, 4), (9, 4), (0, 4), (4, 2), (8, 2), (7, 8)];
            let statistics = |dropped| [(1, 4), (0, 8), (5, 2), (8, 2), (dropped, 8)];
            [
                block(is_big_endian, 0x0A0D_0D0A, &[(0x1A2B_3C4D, 4), (0, 4), (0, 8)]),
                block(is_big_endian, 1, &[(1, 2), (0, 6)]),
                block(
                    is_big_endian,
                    1,
                    &[(276, 2), (0, 6), (9, 2), (1, 2), (0x8A, 1), (0, 3), (14, 2), (8, 2), (2, 8)],
                ),
                block(is_big_endian, 0xBAD, &[(0, 4)]),
                block(is_big_endian, 6, &packet),
                block(is_big_endian, 5, &statistics(4)),
                block(is_big_endian, 5, &statistics(5)),
            ]
            .concat()
        };
        let records = ["3000000000 ns, link 276, 3 of 9, 7 dropped", "4 dropped", "1 dropped"];
        assert_eq!(read_all(&[section(true), section(false)].concat()).unwrap(), records.repeat(2));
        for (last, error) in [
            (block(false, 3, &[(0, 4)]), FileError::NoTimes),
            (block(false, 6, &[(2, 4), (0, 8), (0, 8)]), FileError::Damaged),
            (block(false, 6, &[(0, 4), (0, 8), (99, 4), (99, 4)]), FileError::Damaged),
            (write(false, &[(6, 4), (0, 4), (0, 4)]), FileError::Damaged),
            (write(false, &[(6, 4), (1 << 30, 4), (0, 4)]), FileError::Damaged),
        ] {
            assert_eq!(read_all(&[section(false), last].concat()), Err(error));
        }
    }
}
