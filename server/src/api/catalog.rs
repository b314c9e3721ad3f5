//! Publishing, describing and removing a tenant's items, and the use-only tokens for them.

use hearth_proto::{decode_handle, required, v1};
use hearth_schemes::{Result, ensure};
use tonic::Streaming;

use super::middleware::identity::new_item_token;
use super::middleware::permissions::check_private;
use super::{Call, upload};
use crate::catalog::Removal;

pub(super) async fn publish(
    call: Call,
    messages: Streaming<v1::PublishRequest>,
) -> Result<v1::Item> {
    let (header, data) =
        upload::begin(&call, messages, |message| (message.data, message.header)).await?;
    let header = required(header, "the first message's header")?;
    let item = call.catalog().catalog.publish(header, data).await?;
    Ok(item.description.clone())
}

/// The answer is as of now on any replica, since a program that is made for it must be accepted.
pub(super) async fn describe(call: Call, request: v1::DescribeItemRequest) -> Result<v1::Item> {
    Ok(call.catalog().item(&request.name, u64::MAX).await?.description.clone())
}

pub(super) async fn list(call: Call) -> Result<v1::ListItemsResponse> {
    let catalog = call.catalog().catalog;
    let (items, damaged) = catalog.items().await?;
    let mut items: Vec<_> = items.iter().map(|item| item.description.clone()).collect();
    items.iter_mut().flat_map(|item| &mut item.matrix).for_each(|matrix| matrix.bands.clear());
    for model in items.iter_mut().flat_map(|item| &mut item.model) {
        *model =
            v1::ModelInterface { layers: std::mem::take(&mut model.layers), ..Default::default() };
    }
    Ok(v1::ListItemsResponse { items, damaged, grants: catalog.grants(&call.state.tenants).await? })
}

pub(super) async fn remove(
    call: Call,
    request: v1::RemoveItemRequest,
) -> Result<v1::RemoveItemResponse> {
    let Removal { existed, revoked } = call.catalog().catalog.remove(&request.name).await?;
    call.state.registry.close_outsiders(&call.identity.account, &revoked).await?;
    Ok(v1::RemoveItemResponse { existed })
}

pub(super) async fn grant(call: Call, request: v1::GrantItemRequest) -> Result<v1::ItemGrant> {
    ensure!(
        call.identity.is_authenticated(),
        PermissionDenied,
        "this server cannot tell its callers apart, so a use-only token would restrict nothing; its \
         operator can set tokens_file"
    );
    check_private(&call.state.config)?;
    let (token, digest) = new_item_token(&call.identity.account);
    let grant = call.catalog().catalog.grant(request, digest, call.identity.issuer()).await?;
    Ok(v1::ItemGrant { token, ..grant })
}

pub(super) async fn revoke(
    call: Call,
    request: v1::RevokeCredentialRequest,
) -> Result<v1::RevokeCredentialResponse> {
    let id = decode_handle(&request.id)?;
    let was_valid = call.catalog().catalog.revoke(id).await?;
    if was_valid {
        call.state.registry.close_outsiders(&call.identity.account, &[id]).await?;
    }
    Ok(v1::RevokeCredentialResponse { was_valid })
}
