//! Running a published model on one batch. Only the server has its layers, so only the server checks it.

use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::{self, step::Operation};
use hearth_schemes::Reason;
use hearth_schemes::rlwe::KeyName;

use super::Session;
use crate::retry::call;
use crate::{Ciphertext, Error, Plaintext, Result};

impl Session {
    /// The encrypted result of the `model` that a step names, on a batch with these `slots`. Any evaluation
    /// keys that it needs are made and uploaded first.
    pub(crate) async fn run_model(
        &self,
        model: &v1::step::Model,
        slots: &[f64],
    ) -> Result<Ciphertext<f64>> {
        let input = self.encrypt(Plaintext::new(slots).with_range(1.0)).await?;
        let operand = Some(Kind::Handle(input.id().to_bytes()).into());
        let steps = vec![Operation::Model(v1::step::Model { operand, ..model.clone() }).into()];
        let request = v1::EvaluateRequest { steps, outputs: vec![0], ..Default::default() };
        let reply = match call!(self.0.client, evaluate, request.clone()) {
            Err(error) if error.reason() == Some(Reason::MissingKey) => {
                let missing = call!(self.0.client, check, request.clone())?.missing_keys;
                let names =
                    missing.into_iter().map(KeyName::try_from).collect::<Result<Vec<_>, _>>();
                let names = self
                    .secret_key()?
                    .ring()?
                    .context
                    .widest_keys(&names.map_err(Error::protocol)?);
                self.upload_missing_keys(names).await?;
                call!(self.0.client, evaluate, request)
            }
            outcome => outcome,
        };
        let result = reply?.outputs.pop().ok_or_else(|| Error::protocol("no result"))?;
        self.download_shrunk(&self.handle(result)?).await
    }
}
