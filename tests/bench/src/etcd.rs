//! A client that does nothing but talk to etcd, so that Telltale's share of the work is as large as it can be.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use rand::prelude::*;
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use serde_json::{Value as Json, json};
use telltale_client::{Client, Session};
use tokio::net::TcpStream;

const CLIENTS: u64 = 16;
const KEYS_PER_CLIENT: u64 = 625;
/// A gRPC message begins with a flag and its length.
const PREFIX_BYTES: usize = 5;

/// A `PutRequest`, and with no value a `RangeRequest`.
#[derive(Message, Serialize)]
struct Request {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, optional, tag = "2")]
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
}

#[derive(Message)]
struct Response {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(message, repeated, tag = "2")]
    kvs: Vec<KeyValue>,
}

#[derive(Message)]
struct Header {
    #[prost(int64, tag = "3")]
    revision: i64,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "5")]
    value: String,
}

#[derive(Serialize)]
struct Outcome<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a str>,
    revision: i64,
}

/// Adds up the CPU that calls take on this thread, and with it that of reading the clock.
#[derive(Default)]
struct Meter(Cell<Duration>);

impl Meter {
    fn time<T>(&self, call: impl FnOnce() -> T) -> T {
        let before = cpu(ClockId::ThreadCPUTime);
        let result = call();
        self.0.update(|total| total + cpu(ClockId::ThreadCPUTime).saturating_sub(before));
        result
    }
}

fn cpu(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

pub async fn load(address: &str, duration: Duration) -> Result<Json> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let (etcd, connection) = handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (telltale, meter, until) = (Client::from_env(), Meter::default(), Instant::now() + duration);
    let clients = (0..CLIENTS).map(|number| work(number, etcd.clone(), telltale.session(), &meter, until));
    let operations: u64 = futures::future::try_join_all(clients).await?.into_iter().sum();
    telltale.flush(Duration::from_secs(5));
    // The only other thread is the one that writes events.
    let (this_thread, all) = (cpu(ClockId::ThreadCPUTime), cpu(ClockId::ProcessCPUTime));
    let reporting = meter.0.get() + all.saturating_sub(this_thread);
    let own = all.saturating_sub(reporting);
    Ok(json!({"operations": operations, "reporting": reporting.as_secs_f64(), "own": own.as_secs_f64()}))
}

/// Gives the number of its operations. No other client has its keys.
async fn work(
    number: u64,
    mut etcd: SendRequest<Full<Bytes>>,
    session: Session,
    meter: &Meter,
    until: Instant,
) -> Result<u64> {
    let (mut rng, mut operations) = (StdRng::seed_from_u64(number), 0);
    while Instant::now() < until {
        let key = format!("k{}", number * KEYS_PER_CLIENT + rng.random_range(0..KEYS_PER_CLIENT));
        let request = Request { key, value: rng.random_bool(0.5).then(|| format!("v{operations}")) };
        let (op, method) = if request.value.is_some() { ("put", "Put") } else { ("get", "Range") };
        let operation = meter.time(|| session.operation(op, &request));
        let Response { header, kvs } = call(&mut etcd, method, &request).await?;
        meter.time(|| operation.ok(Outcome { value: kvs.first().map(|kv| &*kv.value), revision: header.revision }));
        operations += 1;
    }
    Ok(operations)
}

async fn call(etcd: &mut SendRequest<Full<Bytes>>, method: &str, request: &Request) -> Result<Response> {
    let mut body = [&[0], &u32::try_from(request.encoded_len())?.to_be_bytes()[..]].concat();
    request.encode(&mut body)?;
    let request = hyper::Request::post(format!("http://etcd/etcdserverpb.KV/{method}"))
        .header("content-type", "application/grpc")
        .body(body.into())?;
    let reply = etcd.send_request(request).await?.into_body().collect().await?.to_bytes();
    Ok(Response::decode(reply.get(PREFIX_BYTES..).context("etcd refused a call")?)?)
}
