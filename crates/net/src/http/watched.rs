//! A stream, and the routes that serve it, which note all that they do in the connection's `Activity`.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::Router;
use axum::body::Body;
use axum::http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::activity::Activity;

pub type SharedActivity = Arc<Mutex<Activity>>;

pub struct WatchedStream<S> {
    pub stream: S,
    pub activity: SharedActivity,
}

impl<S> WatchedStream<S> {
    fn note_write<T>(&self, written: Poll<T>) -> Poll<T> {
        self.activity.lock().note_write(written.is_pending(), Instant::now());
        written
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for WatchedStream<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if let read @ [_, ..] = &buffer.filled()[before..] {
            self.activity.lock().note_read(read, Instant::now());
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WatchedStream<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

pub struct WatchedRoutes {
    pub routes: TowerToHyperService<Router>,
    pub activity: SharedActivity,
}

impl Service<Request<Incoming>> for WatchedRoutes {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        self.activity.lock().begin_request(Instant::now());
        let open = OpenRequest(self.activity.clone());
        let response = self.routes.call(request);
        // The reply's body owns `open`, so that the request lasts until that has been sent.
        let hold = move |error: axum::Error| {
            let _held = &open;
            error
        };
        Box::pin(async move { Ok(response.await?.map(|body| Body::new(body.map_err(hold)))) })
    }
}

struct OpenRequest(SharedActivity);

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.lock().end_request(Instant::now());
    }
}
