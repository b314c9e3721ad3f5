//! Models, from their exporters' files to their predictions, against what ONNX Runtime gave for them.

use hearth_client::model::{Examples, Model, Network, Prediction, Values};
use hearth_client::{Client, ItemKind, Reason};
use hearth_model::onnx::{SAMPLE_SHAPE, sample};

use super::{Rig, assert_refused};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    every_exported_file_is_imported_as_the_runtime_runs_it,
    deep_models_agree_with_the_runtime,
    an_example_outside_the_calibration_is_refused_or_right,
    many_keys_share_one_encoding_and_follow_an_update,
];

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../models/", $name)))),*]
    };
}

/// The GPU's host has no checkout.
const FILES: &[(&str, &[u8])] = files![
    "keras-cnn-13.onnx",
    "keras-cnn-17.onnx",
    "torch-cnn-13.onnx",
    "torch-cnn-20.onnx",
    "torch-cnn-20.onnx.data",
    "torch-residual-13.onnx",
    "torch-residual-20.onnx",
    "torch-residual-20.onnx.data",
];

const PIXELS: usize = 64;

fn network(name: &str) -> Network {
    let folder = tempfile::tempdir().unwrap();
    FILES.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    Network::read(&folder.path().join(name)).unwrap()
}

/// The numbers at this JSON `pointer` among those that were recorded.
fn recorded(pointer: &str) -> Vec<f64> {
    let all: serde_json::Value =
        serde_json::from_str(include_str!("../../models/expected.json")).unwrap();
    serde_json::from_value(all.pointer(pointer).unwrap().clone()).unwrap()
}

fn images(pixels: Vec<f64>) -> Examples {
    Examples::new(&[pixels.len() / PIXELS, PIXELS], pixels).unwrap()
}

/// How far a `prediction` for the first recorded images is from the runtime's for the file of this `name`.
fn distance(prediction: &Prediction, name: &str) -> f64 {
    let Values::Numbers(found) = &prediction.outputs[0].values else { panic!("{prediction:?}") };
    found
        .iter()
        .zip(recorded(&format!("/outputs/{name}")))
        .map(|(a, b)| (a - b).abs())
        .fold(0.0, f64::max)
}

async fn publish_bootstrapped(rig: &Rig, network: &Network) -> Model {
    let compiled =
        network.compile_bootstrapped(&images(recorded("/pixels")), rig.bootstrapping_degree());
    rig.client.publish_model("digits", &compiled.unwrap()).await.unwrap()
}

async fn every_exported_file_is_imported_as_the_runtime_runs_it(_: Rig) {
    for (name, _) in FILES.iter().filter(|(name, _)| name.ends_with(".onnx")) {
        let prediction = network(name).predict(&images(recorded("/pixels"))).unwrap();
        assert_eq!(prediction.outputs[0].shape, [64, 10]);
        assert!(distance(&prediction, name) < 5e-5, "{name}: {}", distance(&prediction, name));
    }
}

async fn deep_models_agree_with_the_runtime(rig: Rig) {
    for name in ["torch-residual-20.onnx", "keras-cnn-17.onnx"] {
        let model = publish_bootstrapped(&rig, &network(name)).await;
        let count = (model.interface().batch() + 1).min(64);
        let prediction = model.predict(&images(recorded("/pixels")).some(0, count)).await.unwrap();
        let found = distance(&prediction, name);
        println!("{name}: off by {found:.1e}, and {:.1e} is reported", prediction.error);
        assert!(prediction.outputs[0].shape == [count, 10] && found <= prediction.error);
        assert!(prediction.error < 0.5, "{}", prediction.error);
    }
}

async fn an_example_outside_the_calibration_is_refused_or_right(rig: Rig) {
    let network = network("torch-cnn-13.onnx");
    let model = publish_bootstrapped(&rig, &network).await;
    let mut causes = Vec::new();
    let pixels = recorded("/pixels");
    let scaled = |factor: f64| pixels[..PIXELS].iter().map(|x| x * factor).collect();
    // Each pixel of this is within its own range.
    let is_lit = |pixel| pixels.chunks(PIXELS).any(|image| image[pixel] > 13.0);
    let glare = (0..PIXELS).map(|pixel| if is_lit(pixel) { 38.0 } else { 0.0 }).collect();
    for image in [1.3, 2.4, -1.0, 1e3, 1e30].map(scaled).into_iter().chain([glare]).map(images) {
        match model.predict(&image).await {
            Ok(found) => assert!(found.distance(&network.predict(&image).unwrap()) <= found.error),
            Err(error) => {
                assert_eq!(error.reason(), Some(Reason::RangeExceeded), "{error}");
                causes.push(error.to_string());
            }
        }
    }
    for cause in ["past its guard", "feature 4 of example 1"] {
        assert!(causes.iter().any(|message| message.contains(cause)), "{causes:#?}");
    }
    // The server has run all of them.
    assert!(rig.metrics_page().await.contains("{operation=\"model\"} 6\n"));
}

async fn many_keys_share_one_encoding_and_follow_an_update(rig: Rig) {
    let shape = [&[8], &SAMPLE_SHAPE[..]].concat();
    let pixels =
        (0..shape.iter().product()).map(|index: usize| ((index * index) as f64).sin()).collect();
    let examples = Examples::new(&shape, pixels).unwrap();
    let shallow = Network::from_bytes(sample()).unwrap();
    let compiled = shallow.compile(&examples).unwrap();
    assert!(compiled.interface.parameters().degree <= 16_384);
    for _ in 0..2 {
        assert_eq!(rig.client.publish_model("cnn", &compiled).await.unwrap().version(), 1);
    }
    let mut models = Vec::new();
    for _ in 0..2 {
        let client = Client::connect(&rig.server.address().to_string()).await.unwrap();
        let model = client.open_model("cnn").await.unwrap();
        let found = model.predict(&examples).await.unwrap();
        assert!(found.distance(&shallow.predict(&examples).unwrap()) <= found.error);
        models.push(model);
    }
    assert!(rig.metrics_page().await.contains("hearth_matrix_encodings_total 1\n"));
    assert_eq!(rig.client.catalog().await.unwrap().items[0].kind, ItemKind::Model { layers: 3 });
    assert_refused(rig.client.open_matrix("cnn").await, Reason::InvalidInput, &["not a matrix"]);

    let recalibrated = shallow.compile(&examples.some(0, 4)).unwrap();
    rig.client.publish_model("cnn", &recalibrated).await.unwrap();
    let found = models[0].predict(&examples.some(0, 1)).await.unwrap();
    assert_eq!((models[0].version(), found.error), (2, recalibrated.interface.error()));

    rig.client.publish_matrix("cnn", &[[1i64]]).await.unwrap();
    assert_refused(models[1].predict(&examples).await, Reason::InvalidInput, &["not a model"]);
}
