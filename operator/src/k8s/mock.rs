//! Mock API servers for tests. They open no socket.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use kube::Client;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

/// `answer` takes a request's method, URL and body. With `None`, no reply ever comes.
pub fn client(answer: impl FnMut(Method, &str, Json) -> Option<(u16, Json)> + Send + 'static) -> Client {
    let answer = Arc::new(Mutex::new(answer));
    let serve = move |method: Method, uri: Uri, body: Bytes| {
        let reply = answer.lock()(method, &uri.to_string(), serde_json::from_slice(&body).unwrap_or_default());
        async move {
            let Some((code, body)) = reply else { return std::future::pending().await };
            (StatusCode::from_u16(code).unwrap(), format!("{body}\n")).into_response()
        }
    };
    Client::new(Router::new().fallback(serve), "default")
}

pub fn error_status(code: u16) -> (u16, Json) {
    (code, json!({"kind": "Status", "status": "Failure", "code": code, "message": "refused by the mock"}))
}

/// Stores namespaced objects with the API server's rules for versions, generations and the status subresource.
#[derive(Clone, Default)]
pub struct MockApiServer(Arc<Mutex<Storage>>);

#[derive(Default)]
struct Storage {
    /// By plural and name. Names are unique across namespaces here.
    objects: BTreeMap<(String, String), Json>,
    last_version: u64,
    /// Each such as "PUT checkerrollouts/b.c/status 200".
    requests: Vec<String>,
    /// The method that fails, and its status code.
    failure: Option<(Method, u16)>,
}

impl MockApiServer {
    pub fn client(&self) -> Client {
        let storage = self.0.clone();
        client(move |method, url, body| {
            let path = url.split('?').next().unwrap();
            let (_, in_namespace) = path.split_once("/namespaces/").unwrap();
            let (_, target) = in_namespace.split_once('/').unwrap();
            let mut storage = storage.lock();
            let reply = storage.handle(&method, target, body);
            storage.requests.push(format!("{method} {target} {}", reply.0));
            Some(reply)
        })
    }

    /// Creates or replaces an object, as another client would.
    pub fn put(&self, plural: &str, object: Json) {
        self.0.lock().save(plural, object);
    }

    pub fn edit(&self, plural: &str, name: &str, change: impl FnOnce(&mut Json)) {
        let mut object = self.get(plural, name);
        change(&mut object);
        self.put(plural, object);
    }

    /// Null if there is no such object.
    pub fn get(&self, plural: &str, name: &str) -> Json {
        self.0.lock().objects.get(&(plural.into(), name.into())).cloned().unwrap_or_default()
    }

    pub fn list(&self, plural: &str) -> Vec<DynamicObject> {
        let storage = self.0.lock();
        let objects = storage.objects.iter().filter(|((of, _), _)| of == plural);
        objects.map(|(_, object)| serde_json::from_value(object.clone()).unwrap()).collect()
    }

    pub fn set_failure(&self, failure: Option<(Method, u16)>) {
        self.0.lock().failure = failure;
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().requests)
    }
}

impl Storage {
    fn handle(&mut self, method: &Method, target: &str, mut body: Json) -> (u16, Json) {
        if let Some((_, code)) = self.failure.as_ref().filter(|(failing, _)| failing == method) {
            return error_status(*code);
        }
        let mut segments = target.split('/');
        let plural = segments.next().unwrap();
        let name = segments.next().or(body["metadata"]["name"].as_str()).unwrap();
        let is_status = segments.next() == Some("status");
        let key = (plural.to_owned(), name.to_owned());
        let mut stored = match (self.objects.get(&key), method == Method::POST) {
            (Some(stored), false) => stored.clone(),
            (Some(_), true) => return error_status(409),
            (None, false) => return error_status(404),
            (None, true) => {
                body.as_object_mut().unwrap().remove("status");
                return (201, self.save(plural, body));
            }
        };
        let version = body.pointer("/metadata/resourceVersion").or(body.pointer("/preconditions/resourceVersion"));
        if version.is_some_and(|version| *version != stored["metadata"]["resourceVersion"]) {
            return error_status(409);
        }
        let part = if is_status { "status" } else { "spec" };
        match *method {
            Method::PUT => stored[part] = body[part].take(),
            Method::PATCH => json_patch::merge(&mut stored[part], &body[part]),
            Method::DELETE => return (200, self.objects.remove(&key).unwrap()),
            _ => return (200, stored),
        }
        (200, self.save(plural, stored))
    }

    fn save(&mut self, plural: &str, mut object: Json) -> Json {
        self.last_version += 1;
        let key = (plural.to_owned(), object["metadata"]["name"].as_str().unwrap().to_owned());
        let old = self.objects.get(&key).cloned().unwrap_or_default();
        let generation = old["metadata"]["generation"].as_u64().unwrap_or(0) + u64::from(old["spec"] != object["spec"]);
        let metadata = &mut object["metadata"];
        metadata["generation"] = generation.into();
        metadata["resourceVersion"] = self.last_version.to_string().into();
        if metadata["uid"].is_null() {
            metadata["uid"] = format!("uid-{}", self.last_version).into();
        }
        self.objects.insert(key, object.clone());
        object
    }
}
