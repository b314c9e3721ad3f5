//! The `hearth.v1.Hearth` service. This file only routes: each area's handlers have their own.

mod call;
mod download;
mod evaluate;
mod hash;
mod inflow;
mod matvec;
mod multiexp;
mod objects;
mod register;
mod retrieve;
mod sessions;
mod upload;
mod verify;

use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use hearth_proto::v1::hearth_server::Hearth;
use hearth_proto::v1::step::Operation;
use hearth_proto::v1::*;
use hearth_schemes::Refusal;
use tonic::{Request, Response, Status, Streaming};

use self::call::Call;
use crate::compute::Compute;
use crate::hashers::Hashers;
use crate::session::Sessions;

/// Everything that handlers share.
pub(crate) struct State {
    pub compute: Compute,
    pub sessions: Sessions,
    pub hashers: Hashers,
    pub allow_insecure: bool,
}

/// Why a handler stopped: it refused, or the client's own stream failed.
enum Failure {
    Refused(Refusal),
    Stream(Status),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::Stream(status)
    }
}

type Handled<T> = Result<T, Failure>;
type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
pub(crate) struct Service(pub Arc<State>);

impl State {
    fn note(&self, refusal: &Refusal) {
        self.compute.metrics.record_refusal(refusal.reason);
        tracing::debug!(reason = refusal.reason.name(), "refused");
    }
}

impl Service {
    fn status(&self, failure: Failure) -> Status {
        match failure {
            Failure::Stream(status) => status,
            Failure::Refused(refusal) => {
                self.0.note(&refusal);
                hearth_proto::to_status(refusal)
            }
        }
    }

    async fn serve<In, Out, Handling: Future<Output = Handled<Out>>>(
        &self,
        request: Request<In>,
        handler: impl FnOnce(Call, In) -> Handling,
    ) -> Reply<Out> {
        let call = Call::new(self.0.clone(), &request);
        handler(call, request.into_inner())
            .await
            .map(Response::new)
            .map_err(|failure| self.status(failure))
    }

    fn stream<T>(
        &self,
        response: Response<impl Stream<Item = Handled<T>> + Send + 'static>,
    ) -> Reply<Replies<T>> {
        let service = self.clone();
        Ok(response.map(|items| {
            items.map(move |item| item.map_err(|failure| service.status(failure))).boxed()
        }))
    }
}

#[tonic::async_trait]
impl Hearth for Service {
    type DownloadStream = Replies<DownloadResponse>;
    type EvaluateStreamStream = Replies<EvaluateStreamResponse>;
    type HashStream = Replies<HashResponse>;

    async fn get_server_info(&self, request: Request<GetServerInfoRequest>) -> Reply<ServerInfo> {
        self.serve(request, |call, _| sessions::server_info(call)).await
    }

    async fn create_session(&self, request: Request<CreateSessionRequest>) -> Reply<Session> {
        self.serve(request, sessions::create).await
    }

    async fn describe_session(&self, request: Request<DescribeSessionRequest>) -> Reply<Session> {
        self.serve(request, |call, _| sessions::describe(call)).await
    }

    async fn close_session(
        &self,
        request: Request<CloseSessionRequest>,
    ) -> Reply<CloseSessionResponse> {
        self.serve(request, |call, _| sessions::close(call)).await
    }

    async fn upload_key(
        &self,
        request: Request<Streaming<UploadKeyRequest>>,
    ) -> Reply<UploadKeyResponse> {
        self.serve(request, upload::key).await
    }

    async fn upload(&self, request: Request<Streaming<UploadRequest>>) -> Reply<Object> {
        self.serve(request, upload::vector).await
    }

    async fn register(&self, request: Request<Streaming<RegisterRequest>>) -> Reply<Object> {
        self.serve(request, register::register).await
    }

    async fn download(&self, request: Request<DownloadRequest>) -> Reply<Self::DownloadStream> {
        self.stream(self.serve(request, download::vector).await?)
    }

    async fn describe(&self, request: Request<DescribeRequest>) -> Reply<Object> {
        self.serve(request, objects::describe).await
    }

    async fn list(&self, request: Request<ListRequest>) -> Reply<ListResponse> {
        self.serve(request, objects::list).await
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Reply<ReleaseResponse> {
        self.serve(request, objects::release).await
    }

    async fn add(&self, request: Request<BinaryRequest>) -> Reply<Object> {
        self.serve(request, |call, message| evaluate::binary(call, message, Operation::Add)).await
    }

    async fn subtract(&self, request: Request<BinaryRequest>) -> Reply<Object> {
        self.serve(request, |call, message| evaluate::binary(call, message, Operation::Subtract))
            .await
    }

    async fn multiply(&self, request: Request<BinaryRequest>) -> Reply<Object> {
        self.serve(request, |call, message| evaluate::binary(call, message, Operation::Multiply))
            .await
    }

    async fn rotate(&self, request: Request<RotateRequest>) -> Reply<Object> {
        self.serve(request, evaluate::rotate).await
    }

    async fn evaluate(&self, request: Request<EvaluateRequest>) -> Reply<EvaluateResponse> {
        self.serve(request, evaluate::program).await
    }

    async fn evaluate_stream(
        &self,
        request: Request<Streaming<EvaluateRequest>>,
    ) -> Reply<Self::EvaluateStreamStream> {
        self.stream(self.serve(request, evaluate::programs).await?)
    }

    async fn check(&self, request: Request<EvaluateRequest>) -> Reply<CheckResponse> {
        self.serve(request, evaluate::check).await
    }

    async fn hash(&self, request: Request<Streaming<HashRequest>>) -> Reply<Self::HashStream> {
        self.stream(self.serve(request, hash::hash).await?)
    }

    async fn verify_blocks(
        &self,
        request: Request<VerifyBlocksRequest>,
    ) -> Reply<VerifyBlocksResponse> {
        self.serve(request, verify::verify_blocks).await
    }

    async fn multi_exp(&self, request: Request<MultiExpRequest>) -> Reply<MultiExpResponse> {
        self.serve(request, multiexp::multi_exp).await
    }

    async fn mat_vec(&self, request: Request<MatVecRequest>) -> Reply<MatVecResponse> {
        self.serve(request, matvec::mat_vec).await
    }

    async fn retrieve(&self, request: Request<RetrieveRequest>) -> Reply<RetrieveResponse> {
        self.serve(request, retrieve::retrieve).await
    }
}
