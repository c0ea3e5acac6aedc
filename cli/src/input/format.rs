//! Tells the formats that people may take for input, and that are not read.

const AS_OTLP: &str = "have an OpenTelemetry Collector receive the spans, and write them with its file exporter";
const AS_EVENTS: &str = "write each operation as a line of JSON with `op`, `args`, `result`, `start` and `end`";
const FROM_JEPSEN: &str = "write each entry as a line of JSON, with :f as `op`, :process as `session` and `id`, and \
    :type as `outcome`: `started` for :invoke, and `unknown` for :info";
const UNPACK: &str = "unpack it first, since only gzip is read";

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("it looks like {name}, which Telltale does not read; {way_out}")]
pub struct OtherFormat {
    name: &'static str,
    way_out: &'static str,
}

impl OtherFormat {
    /// For a file that is certainly not text. `head` is its first bytes.
    pub fn of_binary(head: &[u8]) -> Option<OtherFormat> {
        let (name, way_out) = match head {
            [b'P', b'K', 3, 4, ..] => ("a zip archive", UNPACK),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => ("a zstd file", UNPACK),
            [0xFD, b'7', b'z', b'X', b'Z', ..] => ("an xz file", UNPACK),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => ("a bzip2 file", UNPACK),
            [b'P', b'A', b'R', b'1', 0x15, ..] => ("a Parquet file", AS_EVENTS),
            _ if head.starts_with(b"SQLite format 3\0") => ("an SQLite database", AS_EVENTS),
            _ if head.get(257..262) == Some(b"ustar") && head.get(99) == Some(&0) => ("a tar archive", UNPACK),
            _ => return None,
        };
        Some(OtherFormat { name, way_out })
    }

    /// A guess, for a file that gave no event. A source may well map JSON that this would name.
    pub fn guess(head: &[u8]) -> Option<OtherFormat> {
        let text = String::from_utf8_lossy(head);
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let first_line = text.lines().next().unwrap_or_default();
        let has = |names: &[&str]| names.iter().all(|name| text.contains(&format!("\"{name}\"")));
        let is_json = text.starts_with(['{', '[']) && text.contains('"');
        let has_control_bytes = head.iter().any(|byte| (1..=8).contains(byte));
        let (name, way_out) = match head {
            // A collector's file has each request's length in front of it.
            [0x0A, ..] | [0, _, _, _, 0x0A, ..] if has_control_bytes => {
                ("OTLP in protobuf", "set `format: json` on the collector's file exporter")
            }
            _ if has(&["result", "resourceSpans"]) && !first_line.starts_with("{\"resourceSpans") => {
                ("a reply of Jaeger's API", "take the OTLP out of it, with `jq -c .result`")
            }
            _ if has(&["resourceSpans"]) || has(&["resourceLogs"]) => return None,
            _ if has(&["traceID", "operationName"]) => ("Jaeger's JSON", AS_OTLP),
            _ if has(&["batches", "spans"]) => {
                ("Tempo's JSON", "make it OTLP, with `jq -c '{resourceSpans: .batches}'`")
            }
            _ if has(&["traceId", "id"]) && (has(&["localEndpoint"]) || has(&["timestamp", "duration"])) => {
                ("Zipkin's JSON", AS_OTLP)
            }
            _ if has(&["context", "span_id", "start_time"]) => {
                ("the output of OpenTelemetry's console exporter", AS_OTLP)
            }
            _ if has(&["traceEvents"]) || has(&["ph", "pid", "ts"]) => ("a Chrome trace", AS_EVENTS),
            _ if has(&["log", "creator", "entries"]) => ("a HAR file", AS_EVENTS),
            _ if has(&["process", "f", "invoke"]) => ("a Jepsen history in JSON", FROM_JEPSEN),
            _ if text.contains(":invoke") || text.contains(":process ") && text.contains(":f ") => {
                ("a Jepsen history in EDN", FROM_JEPSEN)
            }
            _ if text.trim_start_matches(['[', '(']).trim_start().starts_with("{:") => ("EDN", AS_EVENTS),
            _ if text.starts_with("{'") => ("Python's `repr`", "write each line with `json.dumps`"),
            _ if is_json || text.contains("{\"") => return None,
            _ if text.starts_with("<?xml") => ("XML", AS_EVENTS),
            _ if text.starts_with("# HELP ") || text.starts_with("# TYPE ") => ("Prometheus metrics", AS_EVENTS),
            _ if is_logfmt(first_line) => ("logfmt", "have the application log JSON"),
            _ if is_table(text) => ("CSV", AS_EVENTS),
            _ => return None,
        };
        Some(OtherFormat { name, way_out })
    }
}

fn is_logfmt(line: &str) -> bool {
    let is_pair = |word: &str| word.find('=').is_some_and(|sign| sign > 0);
    line.split(' ').next().is_some_and(is_pair) && line.split(' ').filter(|word| is_pair(word)).count() > 1
}

/// A header of names, and a row with at least as many cells.
fn is_table(text: &str) -> bool {
    let mut lines = text.lines();
    let Some((header, row)) = lines.next().zip(lines.next()) else { return false };
    let is_name = |cell: &str| cell.trim_matches(['"', ' ']).chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
    [',', ';', '\t'].into_iter().any(|separator| {
        let names = header.split(separator);
        names.clone().all(is_name) && (2..=row.split(separator).count()).contains(&names.count())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_is_named_and_ordinary_input_is_not() {
        let cases: [(&[u8], &str); 18] = [
            (b"PK\x03\x04", "zip"),
            (b"\x28\xB5\x2F\xFD", "zstd"),
            (b"\0\0\0\x09\n\x07\x12\x05", "protobuf"),
            (br#"{"data":[{"traceID":"1","spans":[{"operationName":"a"}]}]}"#, "Jaeger's JSON"),
            (br#"{"result":{"resourceSpans":[]}}"#, "Jaeger's API"),
            (br#"{"batches":[{"scopeSpans":[{"spans":[]}]}]}"#, "Tempo"),
            (br#"[{"traceId":"1","id":"2","localEndpoint":{}}]"#, "Zipkin"),
            (br#"{"name":"a","context":{"span_id":"1"},"start_time":"x"}"#, "console"),
            (br#"{"traceEvents":[]}"#, "Chrome"),
            (b"{:type :invoke, :f :read, :value nil, :process 0}", "EDN"),
            (br#"[{"type":"invoke","f":"read","process":0}]"#, "Jepsen"),
            (b"{'op': 'put'}", "Python"),
            (b"level=info msg=put key=a", "logfmt"),
            (b"op;key\nput;a\n", "CSV"),
            (b"\n\r\r\n{\"op\":\"a\"}", ""),
            (br#"{"msg":"put","id":1}"#, ""),
            (b"starting up, please wait\nready, at last\n", ""),
            (br#"{"resourceSpans":[{"traceId":"1","id":"2","result":1,"localEndpoint":1}]}"#, ""),
        ];
        for (head, name) in cases {
            let found = OtherFormat::of_binary(head).or(OtherFormat::guess(head)).map_or("", |format| format.name);
            assert!(found.contains(name) && found.is_empty() == name.is_empty(), "{}: {found}", head.escape_ascii());
        }
    }
}
