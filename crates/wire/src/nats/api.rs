//! What a message from a client is taken as, by its subject.

/// JetStream's own limit.
pub const MAX_NAME_BYTES: usize = 255;

pub enum Call<'a> {
    /// It may be to a stream, which only its acknowledgement shows.
    Publish,
    Stream(&'a str, StreamCall<'a>),
    ListStreams,
    /// It may remove messages that it does not name.
    Sweep {
        what: &'static str,
        outdates: Outdates<&'a str>,
    },
    /// It changes nothing that is checked, and what its reply claims is not checked.
    Unmodelled,
    /// An acknowledgement, a pull, or flow control.
    Harmless,
}

#[derive(Clone, Copy)]
pub enum StreamCall<'a> {
    Create,
    Info,
    Update,
    Purge,
    Delete,
    DeleteMessage,
    Get,
    /// It may name the subject whose last message it wants.
    DirectGet(Option<&'a str>),
    /// It may change a consumer that exists, too.
    CreateConsumer,
    ConsumerInfo(&'a str),
    DeleteConsumer(&'a str),
    /// The consumer's deliveries may start over.
    ResetConsumer(&'a str),
}

/// The settings that no longer hold.
#[derive(Clone, Copy)]
pub enum Outdates<Name> {
    Nothing,
    Limits(Name),
    LimitsAndConsumers(Name),
    Everything,
}

/// Also says whether the call goes to another domain or account, whose streams may have the same names as the local ones.
pub fn classify<'a>(subject: &'a str, own_domain: &str) -> (Call<'a>, bool) {
    if subject.starts_with("$JS.ACK.") {
        return (Call::Harmless, false);
    }
    let tokens: Vec<&str> = subject.split('.').collect();
    let api = |request: &[&'a str]| api(request, subject);
    match tokens[..] {
        ["$JS", "API", ref request @ ..] => (api(request).unwrap_or(Call::Unmodelled), false),
        ["$JS", domain, "API", ref request @ ..] => (api(request).unwrap_or(Call::Unmodelled), domain != own_domain),
        ["$JS", "SNAPSHOT", "RESTORE", stream, ..] => (restoration(stream), false),
        ["$JS" | "$SYS", ..] => (Call::Harmless, false),
        // An account may import another's API under any prefix.
        _ => match (1..tokens.len()).find_map(|start| api(&tokens[start..])) {
            Some(call) => (call, true),
            None => (Call::Publish, false),
        },
    }
}

fn restoration(stream: &str) -> Call<'_> {
    Call::Sweep { what: "a stream's restoration", outdates: Outdates::LimitsAndConsumers(stream) }
}

/// `request` is the last tokens of `subject`.
fn api<'a>(request: &[&'a str], subject: &'a str) -> Option<Call<'a>> {
    let (stream, call) = match *request {
        ["STREAM", "CREATE", stream] => (stream, StreamCall::Create),
        ["STREAM", "INFO", stream] => (stream, StreamCall::Info),
        ["STREAM", "UPDATE", stream] => (stream, StreamCall::Update),
        ["STREAM", "PURGE", stream] => (stream, StreamCall::Purge),
        ["STREAM", "DELETE", stream] => (stream, StreamCall::Delete),
        ["STREAM", "MSG", "DELETE", stream] => (stream, StreamCall::DeleteMessage),
        ["STREAM", "MSG", "GET", stream] => (stream, StreamCall::Get),
        ["DIRECT", "GET", stream, ref rest @ ..] => {
            let length = rest.iter().map(|token| token.len() + 1).sum::<usize>().checked_sub(1);
            (stream, StreamCall::DirectGet(length.and_then(|length| subject.get(subject.len() - length..))))
        }
        ["CONSUMER", "CREATE", stream, ..] | ["CONSUMER", "DURABLE", "CREATE", stream, _] => {
            (stream, StreamCall::CreateConsumer)
        }
        ["CONSUMER", "INFO", stream, consumer] => (stream, StreamCall::ConsumerInfo(consumer)),
        ["CONSUMER", "DELETE", stream, consumer] => (stream, StreamCall::DeleteConsumer(consumer)),
        ["CONSUMER", "RESET", stream, consumer] => (stream, StreamCall::ResetConsumer(consumer)),
        ["CONSUMER", "MSG", "NEXT", _, _] => return Some(Call::Harmless),
        ["STREAM", "NAMES" | "LIST"] => return Some(Call::ListStreams),
        ["STREAM", "RESTORE", stream] => return Some(restoration(stream)),
        ["STREAM", "PEER", "REMOVE", _] | ["SERVER", "REMOVE"] | ["META", "RESCUE"] => {
            return Some(Call::Sweep { what: "a replica's removal", outdates: Outdates::Nothing });
        }
        // It takes back an update that is under way.
        ["STREAM", "CANCEL_MOVE", stream] => {
            return Some(Call::Sweep { what: "a stream's update", outdates: Outdates::Limits(stream) });
        }
        ["STREAM", "TEMPLATE", "DELETE", _] | ["ACCOUNT", "PURGE", _] => {
            return Some(Call::Sweep { what: "a deletion of streams", outdates: Outdates::Everything });
        }
        _ => return None,
    };
    Some(if stream.len() <= MAX_NAME_BYTES { Call::Stream(stream, call) } else { Call::Unmodelled })
}

impl<Name> Outdates<Name> {
    pub fn map<Other>(self, convert: impl FnOnce(Name) -> Other) -> Outdates<Other> {
        match self {
            Outdates::Nothing => Outdates::Nothing,
            Outdates::Limits(stream) => Outdates::Limits(convert(stream)),
            Outdates::LimitsAndConsumers(stream) => Outdates::LimitsAndConsumers(convert(stream)),
            Outdates::Everything => Outdates::Everything,
        }
    }
}
