//! Reads, changes and writes pcap files of TCP over IPv4 and Ethernet.

const IP: usize = 14;
const TCP: usize = IP + 20;

#[derive(Clone)]
pub struct Frame {
    pub micros: u64,
    pub bytes: Vec<u8>,
    pub length: usize,
}

pub fn read(file: &[u8]) -> Vec<Frame> {
    let (mut frames, mut rest) = (Vec::new(), &file[24..]);
    while !rest.is_empty() {
        let [seconds, micros, captured, length] =
            [0, 4, 8, 12].map(|at| u32::from_le_bytes(rest[at..at + 4].try_into().unwrap()) as usize);
        let bytes = rest[16..16 + captured].to_vec();
        frames.push(Frame { micros: (seconds * 1_000_000 + micros) as u64, bytes, length });
        rest = &rest[16 + captured..];
    }
    frames
}

pub fn write(frames: &[Frame]) -> Vec<u8> {
    let words = |words: &[u64]| words.iter().flat_map(|word| (*word as u32).to_le_bytes()).collect::<Vec<_>>();
    let mut file = words(&[0xA1B2_C3D4, 0x0004_0002, 0, 0, 1 << 18, 1]);
    for Frame { micros, bytes, length } in frames {
        file.extend(words(&[micros / 1_000_000, micros % 1_000_000, bytes.len() as u64, *length as u64]));
        file.extend(bytes);
    }
    file
}

impl Frame {
    /// Whether it has the flag SYN, FIN or RST.
    pub fn opens_or_closes(&self) -> bool {
        self.bytes[TCP + 13] & 7 != 0
    }

    pub fn payload(&self) -> &[u8] {
        &self.bytes[TCP + usize::from(self.bytes[TCP + 12] >> 4) * 4..]
    }

    /// A segment with a part of its payload.
    pub fn part(&self, range: std::ops::Range<usize>) -> Frame {
        let mut bytes =
            [&self.bytes[..self.bytes.len() - self.payload().len()], &self.payload()[range.clone()]].concat();
        let seq = u32::from_be_bytes(bytes[TCP + 4..TCP + 8].try_into().unwrap()).wrapping_add(range.start as u32);
        let length = bytes.len();
        bytes[TCP + 4..TCP + 8].copy_from_slice(&seq.to_be_bytes());
        bytes[IP + 2..IP + 4].copy_from_slice(&((length - IP) as u16).to_be_bytes());
        Frame { micros: self.micros, bytes, length }
    }
}

/// Makes up the traffic of one server, with a packet each millisecond.
#[derive(Clone)]
pub struct Dialogue {
    port: u16,
    /// For each client, its next sequence number and the server's.
    next: Vec<[u32; 2]>,
    pub frames: Vec<Frame>,
}

impl Dialogue {
    pub fn new(port: u16, clients: usize) -> Dialogue {
        let mut dialogue = Dialogue { port, next: vec![[0; 2]; clients], frames: Vec::new() };
        for client in 0..clients {
            dialogue.send(client, 0, 0x02, b"").send(client, 1, 0x12, b"");
        }
        dialogue
    }

    pub fn request(&mut self, client: usize, bytes: impl AsRef<[u8]>) -> &mut Dialogue {
        self.send(client, 0, 0x10, bytes.as_ref())
    }

    pub fn reply(&mut self, client: usize, bytes: impl AsRef<[u8]>) -> &mut Dialogue {
        self.send(client, 1, 0x10, bytes.as_ref())
    }

    pub fn file(&self) -> Vec<u8> {
        write(&self.frames)
    }

    fn send(&mut self, client: usize, from: usize, flags: u8, payload: &[u8]) -> &mut Dialogue {
        let (next, ports) = (&mut self.next[client], [50_000 + client as u16, self.port]);
        let bytes = [
            &[0; 12][..],
            &[8, 0, 0x45, 0],
            &(40 + payload.len() as u16).to_be_bytes(),
            &[0, 0, 0, 0, 64, 6, 0, 0, 127, 0, 0, 1, 127, 0, 0, 1],
            &ports[from].to_be_bytes(),
            &ports[1 - from].to_be_bytes(),
            &next[from].to_be_bytes(),
            &next[1 - from].to_be_bytes(),
            &[0x50, flags, 0, 0, 0, 0, 0, 0],
            payload,
        ]
        .concat();
        next[from] += payload.len() as u32 + u32::from(flags & 2 != 0);
        let micros = 1_700_000_000_000_000 + 1000 * self.frames.len() as u64;
        self.frames.push(Frame { micros, length: bytes.len(), bytes });
        self
    }
}
