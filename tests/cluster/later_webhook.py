"""A mutating webhook that does what Linkerd's and the OpenTelemetry operator's do. It prints its port."""

import base64
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        spec = request["object"]["spec"]
        app = spec["containers"][0]
        like_app = {field: app[field] for field in ("image", "resources", "securityContext")}
        spec.setdefault("initContainers", []).append(like_app | {"name": "linkerd-proxy", "restartPolicy": "Always"})
        spec["containers"].append(like_app | {"name": "agent"})
        app.setdefault("env", []).append({"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://collector:4318"})
        patch = base64.b64encode(json.dumps([{"op": "replace", "path": "/spec", "value": spec}]).encode()).decode()
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
        body = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


server = HTTPServer(("127.0.0.1", 0), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[1], sys.argv[2])
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
