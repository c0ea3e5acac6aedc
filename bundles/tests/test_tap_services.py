"""A team's own HTTP and gRPC services, which have a cache that a bug leaves stale."""

import base64
import http.client
import http.server
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import yaml
from google.protobuf import descriptor_pb2, message_factory
from harness import free_port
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

    server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)
    sidecar = start_tap(bundle_for(port))
    client = http.client.HTTPConnection("127.0.0.1", port)
    cleanup.callback(client.close)

    def call(method, body=None):
        client.request(method, "/items/a", body)
        return client.getresponse().read().decode()

    assert_only_the_bug_is_caught(sidecar, items, lambda value: call("PUT", value), lambda: call("GET"))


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
