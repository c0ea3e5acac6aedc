use prost::Message;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    FileDescriptorSet, MessageOptions, MethodDescriptorProto, ServiceDescriptorProto,
};
use serde_json::{Value as Json, json};
use telltale_wire::grpc::{Descriptors, Grpc};
use telltale_wire::script::Script;

use crate::encode::{
    END_STREAM, accept, bytes, frame, gzip, headers, http2, int, message, nested, open, status, unary,
};
use crate::play::{Step, all_text, client, column, play_with, server};

fn field(number: i32, name: &str, kind: Type, label: Label, type_name: Option<&str>) -> FieldDescriptorProto {
    FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        r#type: Some(kind.into()),
        label: Some(label.into()),
        type_name: type_name.map(Into::into),
        ..Default::default()
    }
}

fn descriptor_set() -> FileDescriptorSet {
    let scalar = |number, name, kind| field(number, name, kind, Label::Optional, None);
    let entry = DescriptorProto {
        name: Some("SizesEntry".into()),
        field: vec![scalar(1, "key", Type::Int32), scalar(2, "value", Type::Bytes)],
        options: Some(MessageOptions { map_entry: Some(true), ..Default::default() }),
        ..Default::default()
    };
    let item = DescriptorProto {
        name: Some("Item".into()),
        field: vec![
            scalar(1, "id", Type::String),
            scalar(2, "in_stock", Type::Uint64),
            field(3, "state", Type::Enum, Label::Optional, Some(".shop.State")),
            field(4, "parts", Type::Message, Label::Repeated, Some(".shop.Item")),
            field(5, "sizes", Type::Message, Label::Repeated, Some(".shop.Item.SizesEntry")),
            field(6, "password", Type::Message, Label::Optional, Some(".shop.Item")),
        ],
        nested_type: vec![entry],
        ..Default::default()
    };
    let state = |(number, name): (i32, &str)| EnumValueDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        options: None,
    };
    let method = |(name, client_streaming, server_streaming): (&str, bool, bool)| MethodDescriptorProto {
        name: Some(name.into()),
        input_type: Some(".shop.Item".into()),
        output_type: Some(".shop.Item".into()),
        client_streaming: Some(client_streaming),
        server_streaming: Some(server_streaming),
        options: None,
    };
    let states = [(0, "NEW"), (1, "SOLD")].map(state).into();
    let methods = [("Get", false, false), ("List", false, true), ("Load", true, false)].map(method).into();
    let file = FileDescriptorProto {
        name: Some("shop.proto".into()),
        package: Some("shop".into()),
        syntax: Some("proto3".into()),
        message_type: vec![item],
        enum_type: vec![EnumDescriptorProto { name: Some("State".into()), value: states, ..Default::default() }],
        service: vec![ServiceDescriptorProto { name: Some("Items".into()), method: methods, options: None }],
        ..Default::default()
    };
    FileDescriptorSet { file: vec![file] }
}

fn play(steps: impl IntoIterator<Item = Step>) -> Script<Grpc> {
    let descriptors = Descriptors::parse(&descriptor_set().encode_to_vec()).unwrap();
    play_with(|| descriptors.clone(), &http2(steps))
}

fn item(id: &str) -> Json {
    json!({"id": id, "in_stock": 0, "state": "NEW", "parts": [], "sizes": {}})
}

#[test]
fn messages_are_decoded_with_their_defaults() {
    let part = nested(4, &[bytes(1, "b")]);
    let reply = [int(2, -1), int(3, 1), part, nested(5, &[int(1, 7), bytes(2, "xl")]), int(99, 1)].concat();
    let script = play(unary(1, "/shop.Items/Get", &bytes(1, "a"), &reply));
    let headers = json!({"content-type": "application/grpc", "token": "<Secret>"});
    let args = json!({"path": "/shop.Items/Get", "service": "shop.Items", "method": "Get", "headers": headers, "body": item("a")});
    let body = json!({"id": "", "in_stock": u64::MAX, "state": "SOLD", "parts": [item("b")], "sizes": {"7": "xl"}});
    let result = json!({"status": 0, "message": "", "headers": {}, "body": body});
    assert_eq!(script.events(), [json!({"op": "grpc", "args": args, "outcome": "ok", "result": result})]);
}

#[test]
fn secrets_reach_no_event() {
    let secret = nested(6, &[bytes(1, "sesame")]);
    let script = play(unary(1, "/shop.Items/Get", &secret, &secret));
    assert_eq!(column(&script, "/result/body/password"), json!(["<Secret>"]));
    assert!(!all_text(&script).contains("sesame"));
}

#[test]
fn only_a_grpc_status_is_an_answer() {
    let ask = |stream| [open(stream, "/shop.Items/Get"), client(message(stream, &[]))];
    let answers = [
        server(headers(1, END_STREAM, &[(":status", "200"), ("grpc-status", "5"), ("grpc-message", "no%20item")])),
        server(headers(3, END_STREAM, &[(":status", "502")])),
        client(frame(3, 0, 5, [0, 0, 0, 8])),
    ];
    let script = play([1, 3, 5].into_iter().flat_map(ask).chain(answers));
    assert_eq!(column(&script, "/outcome"), json!(["ok", "unknown", "unknown"]));
    assert_eq!(column(&script, "/result/status"), json!([5, null, null]));
    assert_eq!(column(&script, "/result/message"), json!(["no item", null, null]));
    assert_eq!(column(&script, "/result/body"), json!([null, null, null]));
}

#[test]
fn a_stream_of_responses_is_a_list() {
    let packed = gzip(bytes(1, "b"));
    let script = play([
        open(1, "/shop.Items/List"),
        client(message(1, &[])),
        server(headers(1, 0, &[(":status", "200"), ("grpc-encoding", "gzip")])),
        server(message(1, &bytes(1, "a"))),
        server([frame(0, 0, 1, [1, 0, 0, 0, packed.len() as u8]), frame(0, 0, 1, packed)].concat()),
        status(1, 0),
    ]);
    assert_eq!(column(&script, "/result/body"), json!([[item("a"), item("b")]]));
}

#[test]
fn what_cannot_be_read_is_not_captured_and_is_counted() {
    let endless = [
        open(1, "/shop.Items/List"),
        client(message(1, &[])),
        accept(1),
        server(message(1, &[]).repeat(9000)),
        status(1, 0),
    ];
    for (steps, request, response) in [
        (unary(1, "/shop.Items/Load", &[], &[]), json!("<Body>"), item("")),
        (unary(1, "/shop.Other/Get", &[], &[]), json!("<Body>"), json!("<Body>")),
        (unary(1, "/shop.Items/Get", &int(1, 1), &bytes(1, vec![b'a'; 300_000])), json!("<Body>"), json!("<Body>")),
        (unary(1, "/shop.Items/Get", &[], &bytes(4, []).repeat(10_000)), item(""), json!("<Body>")),
        (endless.to_vec(), item(""), json!("<Body>")),
    ] {
        let script = play(steps);
        assert_eq!(
            (column(&script, "/args/body"), column(&script, "/result/body")),
            (json!([request]), json!([response]))
        );
        assert_eq!(script.skipped().len(), 1);
    }
}

#[test]
fn a_write_that_is_not_grpc_is_a_gap() {
    for (method, is_gap) in [("GET", false), ("POST", true)] {
        let script = play([client(headers(1, END_STREAM, &[(":method", method), (":path", "/v1/items")])), accept(1)]);
        assert_eq!((!script.gaps().is_empty(), script.held_since().is_some()), (is_gap, is_gap));
    }
}

#[test]
fn a_descriptor_set_must_be_whole_and_have_a_service() {
    let error = |bytes: &[u8]| Descriptors::parse(bytes).unwrap_err().to_string();
    let mut set = descriptor_set();
    set.file[0].enum_type.clear();
    assert!(error(&set.encode_to_vec()).contains("--include_imports"));
    assert!(error(b"syntax = \"proto3\";").starts_with("not a whole descriptor set"));
    assert_eq!(error(&[]), "the descriptor set has no service");
}
