//! Similarity search, against cosines in double precision.

use hearth_client::Reason;
use hearth_client::lookup::{Hit, IndexOptions, SearchIndex, Vectors};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::lookup::{LOOKUPS, behind_a_faulty_link};
use super::{Rig, assert_refused};
use crate::backend::{Backend, Checks};
use crate::service_checks;

pub const CHECKS: Checks<Backend> = service_checks![
    scores_are_within_their_bounds_and_recall_is_as_reported,
    insertions_widen_an_index_and_bring_their_payloads,
    a_damaged_answer_still_fetches_every_payload,
];

/// Vectors around a few dozen centres, of any length.
fn clustered(seed: u64, count: usize, dimensions: usize) -> Vec<Vec<f32>> {
    let centre =
        |number: usize, axis: usize| ((number * 131 + axis * axis * (number + 1)) as f32).sin();
    let mut rng = StdRng::seed_from_u64(seed);
    let mut vector = |_| {
        let number = rng.random_range(0..40);
        let length = rng.random_range(-20f32..20.0).exp2();
        (0..dimensions)
            .map(|axis| length * (centre(number, axis) + rng.random_range(-1.0..1.0)))
            .collect()
    };
    (0..count).map(&mut vector).collect()
}

fn vectors(rows: &[Vec<f32>]) -> Vectors {
    Vectors::new(rows[0].len(), rows.concat()).unwrap()
}

fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| {
        a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>()
    };
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

/// Each query's hits, whose order and scores are checked against the `rows`.
async fn search(
    index: &SearchIndex,
    rows: &[Vec<f32>],
    queries: &[Vec<f32>],
    top: usize,
) -> Vec<Vec<Hit>> {
    let results = index.query(&vectors(queries), top).await.unwrap();
    assert_eq!(results.len(), queries.len());
    for (query, hits) in queries.iter().zip(&results) {
        assert!(hits.len() == top.min(rows.len()) && hits.is_sorted_by(|a, b| a.score >= b.score));
        for hit in hits {
            let error = (hit.score - cosine(query, &rows[hit.index])).abs();
            assert!(
                error <= hit.error_bound + hit.rounding_bound && error < 0.012,
                "{hit:?}, {error}"
            );
        }
    }
    results
}

async fn scores_are_within_their_bounds_and_recall_is_as_reported(rig: Rig) {
    // A group's clusters straddle its strips, and one vector is far too lopsided for the index's scale.
    let mut rows = clustered(1, 11_000, 50);
    rows[77] = Vec::from_iter((0..50).map(|axis| if axis == 49 { -3.0 } else { 0.0 }));
    let options = IndexOptions::default().groups(2);
    let index = rig.client.publish_search("index", vectors(&rows), options).await.unwrap();
    let queries = clustered(2, 12, 50);
    let mut found = 0;
    for (query, hits) in queries.iter().zip(search(&index, &rows, &queries, 10).await) {
        let mut cosines = Vec::from_iter(rows.iter().map(|row| cosine(query, row)));
        cosines.sort_by(|a, b| b.total_cmp(a));
        found += hits.iter().filter(|hit| cosine(query, &rows[hit.index]) >= cosines[9]).count();
        assert!(hits.iter().all(|hit| hit.payload.is_none() && hit.error_bound < 0.004));
    }
    assert!(
        found >= 108 && (index.recall() - found as f64 / 120.0).abs() < 0.07,
        "{found}, {}",
        index.recall()
    );
    assert_eq!(search(&index, &rows, &rows[77..78], 1000).await[0][0].index, 77);

    assert_refused(
        index.query(&vectors(&[vec![1.0; 49]]), 1).await,
        Reason::InvalidInput,
        &["50 dimensions"],
    );
    assert_refused(
        index.insert(vectors(&rows[..1]), Some(&["text".into()])).await,
        Reason::InvalidInput,
        &["without payloads"],
    );
    assert_refused(
        rig.client.open_lookup("index").await,
        Reason::InvalidInput,
        &["not a lookup table"],
    );
}

async fn insertions_widen_an_index_and_bring_their_payloads(rig: Rig) {
    let rows = clustered(3, 2060, 24);
    let texts = Vec::from_iter((0..rows.len()).map(|index| "é".repeat(index % 3 * index / 2)));
    let options = IndexOptions::default().payloads(texts[..3].to_vec());
    let index = rig.client.publish_search("index", vectors(&rows[..3]), options).await.unwrap();
    let reader = rig.client.open_search("index").await.unwrap();
    for range in [3..3, 3..2040, 2040..2060] {
        if !range.is_empty() {
            let inserted =
                index.insert(vectors(&rows[range.clone()]), Some(&texts[range.clone()])).await;
            assert_eq!(inserted.unwrap(), range);
        }
        let hits =
            search(&reader, &rows[..range.end], &rows[range.end - 1..range.end], 4).await.concat();
        assert_eq!(hits[0].index, range.end - 1);
        assert!(hits.iter().all(|hit| hit.payload.as_ref() == Some(&texts[hit.index])));
    }
    assert_refused(
        index.insert(vectors(&rows[..2]), None).await,
        Reason::InvalidInput,
        &["0 payloads for 2 vectors"],
    );
}

async fn a_damaged_answer_still_fetches_every_payload(rig: Rig) {
    let rows = clustered(4, 20, 8);
    let options = IndexOptions::default().payloads(vec![String::new(); 20]);
    let index = rig.client.publish_search("index", vectors(&rows), options).await.unwrap();
    let faulty = behind_a_faulty_link(&rig, 3000).await.open_search("index").await.unwrap();
    assert_refused(faulty.query(&vectors(&rows[..1]), 7).await, Reason::DataLoss, &[]);
    assert_eq!(rig.metric(LOOKUPS).await, 7.0);

    let searches = index.prepare(vectors(&rows[..1])).await.unwrap();
    let mut response = searches.send().await.unwrap();
    response.masks = Vec::from_iter(response.masks.iter().rev().copied()).into();
    searches.vouch_for(&mut response);
    assert_refused(
        searches.read(response, 7).await.unwrap(),
        Reason::DataLoss,
        &["check at its decryption"],
    );
}
