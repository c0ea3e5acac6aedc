"""A team's own HTTP and gRPC services, which have a cache that a bug leaves stale."""

import base64
import http.client
import http.server
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import yaml
from google.protobuf import descriptor_pb2, message_factory
from harness import free_port, until
from harness.sidecar import BUNDLES

CHECKER = "reads-see-the-last-write"


class Items:
    def __init__(self):
        self.rows, self.cache = {}, {}
        self.has_bug = False

    def put(self, key, value):
        self.rows[key] = value
        if not self.has_bug:
            self.cache.pop(key, None)

    def get(self, key):
        return self.cache.setdefault(key, self.rows[key])


def bundle_for(port, **source):
    bundle = yaml.safe_load((BUNDLES.parent / "examples/captures/http-stale-cache/bundle.yaml").read_text())
    bundle["spec"]["events"]["sources"][0].update(source, port=port)
    return bundle


def assert_only_the_bug_is_caught(sidecar, items, put, get):
    for value in ("1", "2", "3"):
        put(value)
        assert get() == value
    assert sidecar.assert_silent(1).live.passed == 3
    items.has_bug = True
    put("4")
    assert get() == "3"
    sidecar.catches(CHECKER)
    assert not sidecar.gaps()


def serve(cleanup, port, handler):
    server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", port), handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)


def test_a_stale_cache_over_http(start_tap, cleanup):
    items, port = Items(), free_port()

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            items.put(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            self.reply(b"")

        def do_GET(self):
            self.reply(items.get(self.path))

        def reply(self, body):
            self.send_response(200 if body else 204)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    serve(cleanup, port, Handler)
    sidecar = start_tap(bundle_for(port))
    client = http.client.HTTPConnection("127.0.0.1", port)
    cleanup.callback(client.close)

    def call(method, body=None):
        client.request(method, "/items/a", body)
        return client.getresponse().read().decode()

    assert_only_the_bug_is_caught(sidecar, items, lambda value: call("PUT", value), lambda: call("GET"))


def test_an_upload_that_cannot_be_mapped_accuses_nobody_while_it_lasts(start_tap, cleanup):
    port, lines = free_port(), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            lines.append(self.rfile.readline())
            self.rfile.read(int(self.headers["Content-Length"]) - len(lines[-1]))
            self.do_GET()

        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(lines[-1]), lines[-1]))

    def send(method, body=b"", missing=0):
        client = http.client.HTTPConnection("127.0.0.1", port)
        cleanup.callback(client.close)
        client.request(method, "/items/a", body, {"Content-Length": len(body) + missing})
        return client

    serve(cleanup, port, Handler)
    args = "request.method == 'PUT' ? {'key': request.body.key, 'value': request.body.n} : {'key': 'a'}"
    event = {"op": "request.method.lowerAscii()", "args": args, "result": "{'value': response.body.n}"}
    sidecar = start_tap(bundle_for(port, event=event))
    send("PUT", b'{"key": "a", "n": 1}\n').getresponse().read()
    send("GET").getresponse().read()
    until(lambda: sidecar.counts().passed == 1, "the first read passes")
    send("PUT", b'{"key": "a", "n": 2}\n', missing=1)
    until(lambda: len(lines) == 2, "the upload has taken effect")
    send("GET").getresponse().read()
    until(lambda: sidecar.counts().inconclusive or sidecar.violations(), "the second read has a verdict")
    assert not sidecar.violations()


def test_a_stale_cache_over_grpc(start_tap, cleanup):
    items, port = Items(), free_port()
    text = descriptor_pb2.FieldDescriptorProto.TYPE_STRING
    fields = [{"name": name, "number": number, "type": text} for number, name in enumerate(("key", "value"), 1)]
    methods = [{"name": name, "input_type": ".shop.Item", "output_type": ".shop.Item"} for name in ("Put", "Get")]
    file = {"name": "shop.proto", "package": "shop", "syntax": "proto3"}
    file |= {"message_type": [{"name": "Item", "field": fields}], "service": [{"name": "Items", "method": methods}]}
    descriptors = descriptor_pb2.FileDescriptorSet(file=[file])
    item = message_factory.GetMessages(descriptors.file)["shop.Item"]

    handlers = {
        "Put": lambda request, _: items.put(request.key, request.value) or item(),
        "Get": lambda request, _: item(value=items.get(request.key)),
    }
    server = grpc.server(ThreadPoolExecutor(1))
    server.add_registered_method_handlers(
        "shop.Items",
        {
            name: grpc.unary_unary_rpc_method_handler(handler, item.FromString, item.SerializeToString)
            for name, handler in handlers.items()
        },
    )
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    cleanup.callback(server.stop, 0)
    source = {
        "protocol": "GRPC",
        "descriptors": base64.b64encode(descriptors.SerializeToString()).decode(),
        "if": "request.service == 'shop.Items'",
        "event": {"op": "request.method.lowerAscii()", "args": "request.body", "result": "response.body"},
    }
    sidecar = start_tap(bundle_for(port, **source))
    channel = cleanup.enter_context(grpc.insecure_channel(f"127.0.0.1:{port}"))

    def call(method, value=""):
        stub = channel.unary_unary(f"/shop.Items/{method}", item.SerializeToString, item.FromString)
        return stub(item(key="a", value=value)).value

    assert_only_the_bug_is_caught(sidecar, items, lambda value: call("Put", value), lambda: call("Get"))
