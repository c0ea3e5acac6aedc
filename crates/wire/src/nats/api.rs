//! What a message from a client is taken as, by its subject.

pub enum Call<'a> {
    /// It may be to a stream, which only its acknowledgement shows.
    Publish,
    /// Its reply has a stream's settings.
    StreamInfo,
    /// It may remove messages that it does not name.
    Sweep(Sweep<'a>),
    DeleteMessage {
        stream: &'a str,
    },
    /// It may change a consumer that exists, too. Its reply has the consumer's settings.
    CreateConsumer {
        stream: &'a str,
    },
    ConsumerInfo,
    /// The consumer's deliveries may start over.
    ResetConsumer {
        stream: &'a str,
        consumer: &'a str,
    },
    /// It changes nothing that is checked: an acknowledgement, a pull, or a read.
    Harmless,
}

pub struct Sweep<'a> {
    pub what: &'static str,
    pub outdates: Outdates<&'a str>,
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
    match tokens[..] {
        ["$JS", "API", ref request @ ..] => (api(request).unwrap_or(Call::Harmless), false),
        ["$JS", domain, "API", ref request @ ..] => (api(request).unwrap_or(Call::Harmless), domain != own_domain),
        ["$JS", "SNAPSHOT", "RESTORE", stream, ..] => (sweep(RESTORE, Outdates::LimitsAndConsumers(stream)), false),
        ["$JS" | "$SYS", ..] => (Call::Harmless, false),
        // An account may import another's API under any prefix.
        _ => match (1..tokens.len()).find_map(|start| api(&tokens[start..])) {
            Some(call) => (call, true),
            None => (Call::Publish, false),
        },
    }
}

const RESTORE: &str = "a stream's restoration";

fn api<'a>(request: &[&'a str]) -> Option<Call<'a>> {
    Some(match *request {
        ["STREAM", "CREATE" | "INFO", _] => Call::StreamInfo,
        ["STREAM", "UPDATE", stream] => sweep("a stream's update", Outdates::Limits(stream)),
        ["STREAM", "PURGE", _] => sweep("a stream's purge", Outdates::Nothing),
        ["STREAM", "DELETE", stream] => sweep("a stream's deletion", Outdates::LimitsAndConsumers(stream)),
        ["STREAM", "RESTORE", stream] => sweep(RESTORE, Outdates::LimitsAndConsumers(stream)),
        ["STREAM", "PEER", "REMOVE", _] | ["SERVER", "REMOVE"] => sweep("a replica's removal", Outdates::Nothing),
        ["STREAM", "TEMPLATE", "DELETE", _] | ["ACCOUNT", "PURGE", _] => {
            sweep("a deletion of streams", Outdates::Everything)
        }
        ["STREAM", "MSG", "DELETE", stream] => Call::DeleteMessage { stream },
        ["CONSUMER", "CREATE", stream, ..] | ["CONSUMER", "DURABLE", "CREATE", stream, _] => {
            Call::CreateConsumer { stream }
        }
        ["CONSUMER", "INFO", _, _] => Call::ConsumerInfo,
        ["CONSUMER", "DELETE" | "RESET", stream, consumer] => Call::ResetConsumer { stream, consumer },
        ["CONSUMER", "MSG", "NEXT", _, _] => Call::Harmless,
        _ => return None,
    })
}

fn sweep<'a>(what: &'static str, outdates: Outdates<&'a str>) -> Call<'a> {
    Call::Sweep(Sweep { what, outdates })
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
