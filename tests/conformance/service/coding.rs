//! Coded blocks against their manifest.

use hearth_client::{BigUint, CodedBlock, HashParameters, Reason};
use hearth_proto::v1::hearth_client::HearthClient;
use hearth_schemes::hash::{Group, Span};

use super::{Rig, assert_refused};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    every_polluted_block_is_named_in_a_batch_and_singly,
    a_damaged_manifest_or_a_wrong_shape_is_refused,
];

const PARAMETERS: HashParameters = HashParameters { seed: [9; 32], bits: 768, words: 5 };

/// The group, a generation's hashes, and sound blocks.
async fn generation(rig: &Rig, count: usize) -> (Group, Vec<BigUint>, Vec<CodedBlock>) {
    let (group, data) = (
        Group::derive(&PARAMETERS, || true).unwrap(),
        rand::random_iter().take(37 * 160 - 3).collect::<Vec<u8>>(),
    );
    let span = Span::of_data(&group.q, &data, PARAMETERS.block_bytes());
    (
        group,
        rig.client.hash(PARAMETERS, data).await.unwrap(),
        (0..count).map(|_| span.mix().unwrap()).collect(),
    )
}

async fn every_polluted_block_is_named_in_a_batch_and_singly(rig: Rig) {
    let (Group { q, .. }, hashes, mut blocks) = generation(&rig, 1100).await;
    assert_eq!(rig.client.verify_blocks(PARAMETERS, &hashes, &blocks).await.unwrap(), [0usize; 0]);

    // These two errors cancel in a plain sum.
    blocks[0].words[2] = (&blocks[0].words[2] + 1u8) % &q;
    blocks[1].words[2] = (&blocks[1].words[2] + &q - 1u8) % &q;
    // These have the right hash, but are not the one true form of their block.
    blocks[7].words[4] += &q;
    blocks[8].coefficients[0] += &q;
    blocks[40] =
        CodedBlock { coefficients: vec![BigUint::ZERO; 37], words: vec![BigUint::ZERO; 5] };
    blocks[41].coefficients.swap(0, 36);
    blocks[1099].words.reverse();
    assert_eq!(
        rig.client.verify_blocks(PARAMETERS, &hashes, &blocks).await.unwrap(),
        [0, 1, 7, 8, 40, 41, 1099]
    );

    let mut request = hearth_proto::encode_coded_blocks(&PARAMETERS, &hashes, &blocks[..200]);
    request.singly = true;
    let reply = HearthClient::new(rig.channel().await).verify_blocks(request).await;
    assert_eq!(reply.unwrap().into_inner().polluted, [0, 1, 7, 8, 40, 41]);
}

async fn a_damaged_manifest_or_a_wrong_shape_is_refused(rig: Rig) {
    let (Group { p, .. }, hashes, mut blocks) = generation(&rig, 2).await;
    for wrong in [&p - &hashes[5], &hashes[5] + &p, BigUint::ZERO] {
        let mut damaged = hashes.clone();
        damaged[5] = wrong;
        assert_refused(
            rig.client.verify_blocks(PARAMETERS, &damaged, &blocks).await,
            Reason::InvalidInput,
            &["hash 5 is not in the group"],
        );
    }
    let mut rpc = HearthClient::new(rig.channel().await);
    let too_many = vec![hashes[0].clone(); 129];
    for (hashes, blocks, phrase) in [
        (&hashes[1..], &blocks[..], "36 coefficients"),
        (&too_many, &[], "not 129"),
        (&hashes, &vec![blocks[0].clone(); 1025], "1025 blocks"),
    ] {
        let status = rpc
            .verify_blocks(hearth_proto::encode_coded_blocks(&PARAMETERS, hashes, blocks))
            .await
            .unwrap_err();
        assert!(status.message().contains(phrase), "{status}");
    }
    blocks[1].words.pop();
    assert_refused(
        rig.client.verify_blocks(PARAMETERS, &hashes, &blocks).await,
        Reason::InvalidInput,
        &["block 1"],
    );
}
