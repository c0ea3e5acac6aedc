//! The fields of etcd's messages that events need, by their numbers in its `rpc.proto` and `kv.proto`.

use prost::encoding::{WireType, decode_key, decode_varint};
use prost::{Message, Oneof};

/// Two bytes can stand for a struct of a hundred, so the size of a message does not bound what it decodes to.
const MAX_NESTED_FIELDS: usize = 100_000;
/// prost's own limit.
const MAX_DEPTH: usize = 100;

pub fn decode<M: Message + Default>(bytes: &[u8]) -> Option<M> {
    let is_small = bytes.len() <= 2 * MAX_NESTED_FIELDS || count_nested(bytes, MAX_DEPTH) <= MAX_NESTED_FIELDS;
    is_small.then(|| M::decode(bytes).ok())?
}

/// At least the number of messages inside. Any field with a length may be one.
fn count_nested(mut bytes: &[u8], depth: usize) -> usize {
    let mut count = 0;
    while let Ok((_, wire_type)) = decode_key(&mut bytes) {
        let length = match wire_type {
            WireType::Varint => decode_varint(&mut bytes).map(|_| 0),
            WireType::LengthDelimited => decode_varint(&mut bytes),
            WireType::SixtyFourBit => Ok(8),
            WireType::ThirtyTwoBit => Ok(4),
            WireType::StartGroup | WireType::EndGroup => Ok(0),
        };
        let Some(field) = length.ok().and_then(|length| bytes.split_off(..length as usize)) else { break };
        if wire_type == WireType::LengthDelimited {
            count += 1 + depth.checked_sub(1).map_or(0, |depth| count_nested(field, depth));
        }
    }
    count
}

#[derive(Message)]
pub struct Header {
    #[prost(uint64, tag = 1)]
    pub cluster_id: u64,
    #[prost(uint64, tag = 2)]
    pub member_id: u64,
    #[prost(int64, tag = 3)]
    pub revision: i64,
    #[prost(int64, tag = 4)]
    pub raft_term: i64,
}

/// Every response starts with its header.
#[derive(Message)]
pub struct AnyResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
}

#[derive(Message)]
pub struct KeyValue {
    #[prost(bytes, tag = 1)]
    pub key: Vec<u8>,
    #[prost(int64, tag = 2)]
    pub create_revision: i64,
    #[prost(int64, tag = 3)]
    pub mod_revision: i64,
    #[prost(int64, tag = 4)]
    pub version: i64,
    #[prost(bytes, tag = 5)]
    pub value: Vec<u8>,
    #[prost(int64, tag = 6)]
    pub lease: i64,
}

#[derive(Message)]
pub struct RangeRequest {
    #[prost(bytes, tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub range_end: Vec<u8>,
    #[prost(int64, tag = 3)]
    pub limit: i64,
    #[prost(int64, tag = 4)]
    pub revision: i64,
    #[prost(bool, tag = 7)]
    pub serializable: bool,
    #[prost(bool, tag = 8)]
    pub keys_only: bool,
    #[prost(bool, tag = 9)]
    pub count_only: bool,
    #[prost(int64, tag = 10)]
    pub min_mod_revision: i64,
    #[prost(int64, tag = 11)]
    pub max_mod_revision: i64,
    #[prost(int64, tag = 12)]
    pub min_create_revision: i64,
    #[prost(int64, tag = 13)]
    pub max_create_revision: i64,
}

#[derive(Message)]
pub struct RangeResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
    #[prost(message, repeated, tag = 2)]
    pub kvs: Vec<KeyValue>,
    #[prost(bool, tag = 3)]
    pub more: bool,
    #[prost(int64, tag = 4)]
    pub count: i64,
}

#[derive(Message)]
pub struct PutRequest {
    #[prost(bytes, tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub value: Vec<u8>,
    #[prost(int64, tag = 3)]
    pub lease: i64,
    #[prost(bool, tag = 5)]
    pub ignore_value: bool,
    #[prost(bool, tag = 6)]
    pub ignore_lease: bool,
}

#[derive(Message)]
pub struct PutResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
    #[prost(message, tag = 2)]
    pub prev_kv: Option<KeyValue>,
}

#[derive(Message)]
pub struct DeleteRangeRequest {
    #[prost(bytes, tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub range_end: Vec<u8>,
}

#[derive(Message)]
pub struct DeleteRangeResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
    #[prost(int64, tag = 2)]
    pub deleted: i64,
    #[prost(message, repeated, tag = 3)]
    pub prev_kvs: Vec<KeyValue>,
}

#[derive(Message)]
pub struct TxnRequest {
    #[prost(message, repeated, tag = 1)]
    pub compare: Vec<Compare>,
    #[prost(message, repeated, tag = 2)]
    pub success: Vec<RequestOp>,
    #[prost(message, repeated, tag = 3)]
    pub failure: Vec<RequestOp>,
}

#[derive(Message)]
pub struct TxnResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
    #[prost(bool, tag = 2)]
    pub succeeded: bool,
    #[prost(message, repeated, tag = 3)]
    pub responses: Vec<ResponseOp>,
}

#[derive(Message)]
pub struct Compare {
    #[prost(int32, tag = 1)]
    pub result: i32,
    #[prost(int32, tag = 2)]
    pub target: i32,
    #[prost(bytes, tag = 3)]
    pub key: Vec<u8>,
    #[prost(int64, tag = 4)]
    pub version: i64,
    #[prost(int64, tag = 5)]
    pub create_revision: i64,
    #[prost(int64, tag = 6)]
    pub mod_revision: i64,
    #[prost(bytes, tag = 7)]
    pub value: Vec<u8>,
    #[prost(int64, tag = 8)]
    pub lease: i64,
    #[prost(bytes, tag = 64)]
    pub range_end: Vec<u8>,
}

#[derive(Message)]
pub struct RequestOp {
    #[prost(oneof = "Request", tags = "1, 2, 3, 4")]
    pub request: Option<Request>,
}

#[derive(Oneof)]
pub enum Request {
    #[prost(message, tag = 1)]
    Range(RangeRequest),
    #[prost(message, tag = 2)]
    Put(PutRequest),
    #[prost(message, tag = 3)]
    DeleteRange(DeleteRangeRequest),
    #[prost(message, tag = 4)]
    Txn(TxnRequest),
}

#[derive(Message)]
pub struct ResponseOp {
    #[prost(oneof = "Response", tags = "1, 2, 3, 4")]
    pub response: Option<Response>,
}

#[derive(Oneof)]
pub enum Response {
    #[prost(message, tag = 1)]
    Range(RangeResponse),
    #[prost(message, tag = 2)]
    Put(PutResponse),
    #[prost(message, tag = 3)]
    DeleteRange(DeleteRangeResponse),
    #[prost(message, tag = 4)]
    Txn(TxnResponse),
}

#[derive(Message)]
pub struct WatchRequest {
    #[prost(message, tag = 1)]
    pub create_request: Option<WatchCreateRequest>,
    #[prost(message, tag = 2)]
    pub cancel_request: Option<WatchCancelRequest>,
    #[prost(message, tag = 3)]
    pub progress_request: Option<()>,
}

#[derive(Message)]
pub struct WatchCancelRequest {
    #[prost(int64, tag = 1)]
    pub watch_id: i64,
}

#[derive(Message)]
pub struct WatchCreateRequest {
    #[prost(bytes, tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub range_end: Vec<u8>,
    #[prost(int64, tag = 3)]
    pub start_revision: i64,
    #[prost(int32, repeated, tag = 5)]
    pub filters: Vec<i32>,
    #[prost(int64, tag = 7)]
    pub watch_id: i64,
}

#[derive(Message)]
pub struct WatchResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
    #[prost(int64, tag = 2)]
    pub watch_id: i64,
    #[prost(bool, tag = 3)]
    pub created: bool,
    #[prost(bool, tag = 4)]
    pub canceled: bool,
    #[prost(int64, tag = 5)]
    pub compact_revision: i64,
    #[prost(bool, tag = 7)]
    pub fragment: bool,
    #[prost(message, repeated, tag = 11)]
    pub events: Vec<Event>,
}

#[derive(Message)]
pub struct Event {
    #[prost(int32, tag = 1)]
    pub kind: i32,
    #[prost(message, tag = 2)]
    pub kv: Option<KeyValue>,
    #[prost(message, tag = 3)]
    pub prev_kv: Option<KeyValue>,
}

#[derive(Message)]
pub struct LeaseGrantRequest {
    #[prost(int64, tag = 2)]
    pub id: i64,
}

/// To revoke a lease, to renew it, or to ask for its time to live. An entry in a list of leases is the same.
#[derive(Message)]
pub struct LeaseRequest {
    #[prost(int64, tag = 1)]
    pub id: i64,
}

#[derive(Message)]
pub struct LeaseResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
    #[prost(int64, tag = 2)]
    pub id: i64,
    #[prost(int64, tag = 3)]
    pub ttl: i64,
}

/// What it has beside a `LeaseResponse`.
#[derive(Message)]
pub struct LeaseTimeToLiveResponse {
    #[prost(int64, tag = 4)]
    pub granted: i64,
    #[prost(bytes, repeated, tag = 5)]
    pub keys: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct LeaseLeasesResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
    #[prost(message, repeated, tag = 2)]
    pub leases: Vec<LeaseRequest>,
}

/// `CompactionRequest` and `HashKVRequest`.
#[derive(Message)]
pub struct RevisionRequest {
    #[prost(int64, tag = 1)]
    pub revision: i64,
}

#[derive(Message)]
pub struct HashKvResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
    #[prost(uint32, tag = 2)]
    pub hash: u32,
    #[prost(int64, tag = 3)]
    pub compact_revision: i64,
}

#[derive(Message)]
pub struct StatusResponse {
    #[prost(message, tag = 1)]
    pub header: Option<Header>,
    #[prost(uint64, tag = 4)]
    pub leader: u64,
    #[prost(int64, tag = 5)]
    pub raft_index: i64,
}

/// `LockRequest` and `CampaignRequest`.
#[derive(Message)]
pub struct AcquireRequest {
    #[prost(bytes, tag = 1)]
    pub name: Vec<u8>,
    #[prost(int64, tag = 2)]
    pub lease: i64,
}

#[derive(Message)]
pub struct UnlockRequest {
    #[prost(bytes, tag = 1)]
    pub key: Vec<u8>,
}

/// `ProclaimRequest` and `ResignRequest`.
#[derive(Message)]
pub struct LeaderRequest {
    #[prost(message, tag = 1)]
    pub leader: Option<LeaderKey>,
}

#[derive(Message)]
pub struct LeaderKey {
    #[prost(bytes, tag = 2)]
    pub key: Vec<u8>,
}
