//! The layers that a call passes before its handler: first who it is, then whether there is room.

pub(crate) mod admission;
pub(crate) mod deadline;
pub(crate) mod delivery;
pub(crate) mod identity;
mod metering;
pub(crate) mod permissions;

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hearth_schemes::Result;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tower::{Layer, Service};

use crate::state::State;

/// Lets a call through, perhaps changed, or refuses it.
type Check = fn(Arc<State>, Request<Body>) -> BoxFuture<'static, Result<Request<Body>>>;

/// Hearth's own method. Health and reflection are open to all.
fn method<T>(request: &Request<T>) -> Option<&str> {
    request.uri().path().strip_prefix("/hearth.v1.Hearth/")
}

#[derive(Clone)]
pub(crate) struct Middleware(pub Arc<State>, pub Check);

impl<S> Layer<S> for Middleware {
    type Service = Guarded<S>;

    fn layer(&self, inner: S) -> Guarded<S> {
        Guarded { middleware: self.clone(), inner }
    }
}

#[derive(Clone)]
pub(crate) struct Guarded<S> {
    middleware: Middleware,
    inner: S,
}

impl<S> Service<Request<Body>> for Guarded<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, std::result::Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<std::result::Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        if method(&request).is_none() {
            return Box::pin(self.inner.call(request));
        }
        // The service that was polled is the one that is ready.
        let Middleware(state, check) = self.middleware.clone();
        let spare = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, spare);
        Box::pin(async move {
            match check(state.clone(), request).await {
                Ok(request) => inner.call(request).await,
                Err(refusal) => Ok(state.status(refusal).into_http()),
            }
        })
    }
}
