use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Bytes;
use axum::routing::{get, post};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::activity::SILENCE_TIMEOUT;
use super::*;

const DAY: Duration = Duration::from_secs(86_400);
const PATIENCE: Duration = Duration::from_secs(1);
const LIMIT: usize = 4;
const GET: &[u8] = b"GET / HTTP/1.1\r\n\r\n";
const UPLOAD: &[u8] = b"POST /upload HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf";
/// The preface, and an empty SETTINGS frame.
const HTTP2: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// In memory, since a paused clock runs ahead of a real socket.
struct MemoryListener(tokio::sync::Mutex<mpsc::UnboundedReceiver<DuplexStream>>);

impl Listener for MemoryListener {
    type Stream = DuplexStream;
    type Address = ();

    async fn accept(&self) -> io::Result<(DuplexStream, ())> {
        Ok((self.0.lock().await.recv().await.ok_or(io::ErrorKind::NotConnected)?, ()))
    }
}

struct Port {
    backlog: mpsc::UnboundedSender<DuplexStream>,
    cut_off: Arc<AtomicUsize>,
}

impl Port {
    fn open(speaks_http2: bool, idle_timeout: Option<Duration>) -> Port {
        let routes = Router::new()
            .route("/", get(async || "fine"))
            .route("/large", get(async || vec![0_u8; 1 << 20]))
            .route("/upload", post(async |_: Bytes| "fine"));
        let cut_off = Arc::<AtomicUsize>::default();
        let counted = cut_off.clone();
        let on_cut_off = Box::new(move || _ = counted.fetch_add(1, Ordering::Relaxed));
        let server =
            HttpServer { routes, max_connections: LIMIT, patience: PATIENCE, idle_timeout, speaks_http2, on_cut_off };
        let (backlog, waiting) = mpsc::unbounded_channel();
        tokio::spawn(server.serve(MemoryListener(waiting.into()), std::future::pending()));
        Port { backlog, cut_off }
    }

    async fn connect(&self, sent: &[u8]) -> DuplexStream {
        let (mut client, server) = duplex(4096);
        self.backlog.send(server).unwrap();
        client.write_all(sent).await.unwrap();
        client
    }
}

async fn assert_answered(client: &mut DuplexStream) {
    let mut reply = Vec::new();
    while !reply.ends_with(b"fine") {
        assert_ne!(client.read_buf(&mut reply).await.unwrap(), 0, "closed after {}", reply.escape_ascii());
    }
}

/// In whole seconds. `None` if it stays open for a day.
async fn time_until_closed(client: &mut DuplexStream) -> Option<u64> {
    let began = Instant::now();
    timeout(DAY, client.read_to_end(&mut Vec::new())).await.ok().map(|_| began.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_connection_times_out_in_the_middle_of_a_head_or_a_frame_and_not_between_requests() {
    let stall = Some(STALL_TIMEOUT.as_secs());
    let half_a_frame = [HTTP2, b"\0\0\x08\x06\0\0\0\0\0half"].concat();
    for (sent, closed_after, cut_off) in [
        (&b""[..], Some(SILENCE_TIMEOUT.as_secs()), 0),
        (b"GET / HT", stall, 1),
        (b"PRI * HT", stall, 1),
        (&half_a_frame, stall, 1),
        (GET, None, 0),
        (HTTP2, None, 0),
    ] {
        let port = Port::open(true, None);
        let closed = time_until_closed(&mut port.connect(sent).await).await;
        assert_eq!((closed, port.cut_off.load(Ordering::Relaxed)), (closed_after, cut_off), "{}", sent.escape_ascii());
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_head_that_trickles_in_times_out_too() {
    for speaks_http2 in [true, false] {
        let port = Port::open(speaks_http2, None);
        let mut client = port.connect(GET).await;
        assert_answered(&mut client).await;
        sleep(DAY).await;
        for byte in b"GET" {
            client.write_all(&[*byte]).await.unwrap();
            sleep(Duration::from_secs(9)).await;
        }
        assert_eq!(time_until_closed(&mut client).await, Some(STALL_TIMEOUT.as_secs() - 27));
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_time_out_and_a_reply_that_nobody_reads_close_the_connection() {
    let port = Port::open(false, Some(Duration::from_secs(150)));
    assert_eq!(time_until_closed(&mut port.connect(GET).await).await, Some(150));

    let mut client = port.connect(b"GET /large HTTP/1.1\r\n\r\n").await;
    sleep(STALL_TIMEOUT + Duration::from_secs(1)).await;
    assert_eq!((time_until_closed(&mut client).await, port.cut_off.load(Ordering::Relaxed)), (Some(0), 0));
}

#[tokio::test(start_paused = true)]
async fn a_full_port_takes_a_new_client_and_keeps_an_older_one_that_is_idle() {
    for (stalled, cut_off) in [(&b""[..], 0), (b"GET / HT", 2 * LIMIT + 2), (UPLOAD, 2 * LIMIT + 2)] {
        let port = Port::open(true, None);
        let mut healthy = port.connect(GET).await;
        assert_answered(&mut healthy).await;
        let mut held = Vec::new();
        for _ in 0..3 * LIMIT {
            held.push(port.connect(stalled).await);
        }
        timeout(5 * PATIENCE, assert_answered(&mut port.connect(GET).await)).await.unwrap();
        healthy.write_all(GET).await.unwrap();
        assert_answered(&mut healthy).await;
        assert_eq!(port.cut_off.load(Ordering::Relaxed), cut_off, "{}", stalled.escape_ascii());
    }
}

#[tokio::test(start_paused = true)]
async fn leaked_connections_make_room_before_an_older_request_that_is_under_way() {
    let port = Port::open(true, None);
    let mut uploading = port.connect(UPLOAD).await;
    let mut leaked = Vec::new();
    for _ in 0..3 * LIMIT {
        assert_answered(leaked.push_mut(port.connect(GET).await)).await;
    }
    uploading.write_all(b" more").await.unwrap();
    assert_answered(&mut uploading).await;
    assert_eq!((time_until_closed(&mut leaked[0]).await, port.cut_off.load(Ordering::Relaxed)), (Some(0), 0));
}
