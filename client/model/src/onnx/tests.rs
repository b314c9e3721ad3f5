//! The importer on graphs that are written here. `client/python/tests` has exporters' own files, and
//! compares them with ONNX Runtime.

use hearth_schemes::Reason;
use hearth_schemes::ir::model::Circuit;
use proptest::prelude::*;

use super::messages::Entry;
use super::sample::Writer;
use super::*;
use crate::{Compiled, Examples, Values};

fn examples(count: usize, shape: &[usize]) -> Examples {
    let shape = [&[count], shape].concat();
    let values = (0..shape.iter().product()).map(|index: usize| ((index * index) as f64).sin());
    Examples::new(&shape, values.collect()).unwrap()
}

/// Two residual blocks, of which the second halves the images' sides.
fn residual_network() -> Vec<u8> {
    let mut writer = Writer::new(&[3, 8, 8]);
    let pads = ("pads", &[1; 4][..]);
    let x = writer.layer("x", &[4, 3, 3, 3], &[pads]);
    let x = writer.node("Relu", &[&x], &[]);
    let y = writer.layer(&x, &[8, 2, 3, 3], &[pads, ("strides", &[2, 2]), ("group", &[2])]);
    let y = writer.node("Tanh", &[&y], &[]);
    let y = writer.layer(&y, &[8, 8, 3, 3], &[pads]);
    let shortcut = writer.layer(&x, &[8, 4, 1, 1], &[("strides", &[2, 2])]);
    let x = writer.node("Add", &[&shortcut, &y], &[]);
    let x = writer.node("MaxPool", &[&x], &[("kernel_shape", &[2, 2]), ("strides", &[2, 2])]);
    let x = writer.node("Flatten", &[&x], &[]);
    let x = writer.layer(&x, &[5, 32], &[]);
    writer.finish(&x)
}

/// What a `circuit` makes of some `slots`, by rotations and products as a server does it.
fn run_on_slots(circuit: &Circuit, mut weights: &[f32], slots: Vec<f64>) -> Vec<f64> {
    let width = circuit.slots;
    let batch = circuit.batch();
    let mut vectors = vec![slots];
    for layer in &circuit.layers {
        let mut inputs: Vec<_> = layer.sources.iter().flat_map(|&x| vectors[x].clone()).collect();
        inputs.extend(vec![1.0; width]);
        let period = circuit.period(layer);
        let mut sums = vec![0.0; layer.size.div_ceil(width) * width];
        for diagonal in &layer.diagonals {
            let own = weights.split_off(..period).unwrap();
            for (slot, fold) in
                (0..width).flat_map(|slot| (0..period.div_ceil(layer.size)).map(move |x| (slot, x)))
            {
                let term = slot + fold * layer.size * batch;
                let read = (term as i64 + i64::from(diagonal.offset) * batch as i64)
                    .rem_euclid(width as i64);
                sums[diagonal.output * width + slot] += f64::from(own[term / batch % period])
                    * inputs[diagonal.input * width + read as usize];
            }
        }
        vectors.push(sums.into_iter().map(layer.polynomial()).collect());
    }
    vectors.pop().unwrap()
}

#[test]
fn the_packed_circuit_gives_the_networks_scores_within_its_error() {
    for (file, shape) in [(sample(), &SAMPLE_SHAPE), (residual_network(), &[3, 8, 8])] {
        let network = Network::from_bytes(file).unwrap();
        let compiled = network.compile_bootstrapped(&examples(64, shape), 4096).unwrap();
        let Compiled { interface, circuit, weights, agreement } = compiled;
        let some = examples(2, shape);
        let rows = interface.rows(&some).unwrap();
        let slots = run_on_slots(&circuit, &weights, interface.encode(&rows));
        let scores = interface.decode(&slots, 2).unwrap().into_iter().map(Some).collect();
        let prediction = interface.predict(&rows, scores).unwrap();
        let clear = network.predict(&some).unwrap();
        assert!(prediction.distance(&clear) <= prediction.error);
        assert!(prediction.error < clear.largest() / 50.0, "{}", prediction.error);
        assert!(agreement.same_class >= Some(62), "{agreement}");
    }
}

#[test]
fn a_shallow_model_gets_a_small_ring_and_a_convolution_few_diagonals() {
    let mut writer = Writer::new(&[30]);
    let scores = writer.layer("x", &[2, 30], &[]);
    let linear =
        Network::from_bytes(writer.finish(&scores)).unwrap().compile(&examples(9, &[30])).unwrap();
    assert!(linear.interface.parameters().degree <= 8192 && linear.interface.batch() >= 64);

    let deep =
        Network::from_bytes(residual_network()).unwrap().compile(&examples(9, &[3, 8, 8])).unwrap();
    assert!(deep.interface.parameters().bootstrapping.is_some());
    // Nine taps for each of four planes, and a bias.
    assert_eq!(deep.circuit.layers[0].diagonals.len(), 9 * 4 + 1);
}

#[test]
fn a_function_that_is_spelled_out_takes_one_layer() {
    let mut writer = Writer::new(&[2]);
    let gate = writer.node("Sigmoid", &["x"], &[]);
    let silu = writer.node("Mul", &["x", &gate], &[]);
    let network = Network::from_bytes(writer.finish(&silu)).unwrap();
    let prediction =
        network.predict(&Examples::new(&[1, 2], vec![0.0, 3f64.ln()]).unwrap()).unwrap();
    let Values::Numbers(found) = &prediction.outputs[0].values else { panic!() };
    assert!(
        network.layers.len() == 2 && found[0] == 0.0 && (found[1] - 0.75 * 3f64.ln()).abs() < 1e-15
    );
}

#[test]
fn what_cannot_run_is_refused_by_its_node() {
    type Attributes = &'static [(&'static str, &'static [i64])];
    let cases: [(&str, Attributes, &str); 7] = [
        ("LSTM", &[], "cannot run this operator"),
        ("ReduceMean", &[("axes", &[0])], "counts examples"),
        ("Softmax", &[("axis", &[1])], "last axis"),
        ("Transpose", &[], "counts examples"),
        ("Cast", &[("to", &[7])], "rounds"),
        ("Cast", &[("to", &[10])], "full float"),
        ("AveragePool", &[("kernel_shape", &[9])], "larger than its input"),
    ];
    for (operator, attributes, cause) in cases {
        let mut writer = Writer::new(&[2, 4]);
        let y = writer.node(operator, &["x"], attributes);
        let message = Network::from_bytes(writer.finish(&y)).err().unwrap().message;
        assert!(
            message.starts_with(&format!("node 1 ({operator})")) && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_huge_model_is_refused_before_it_is_expanded() {
    let mut writer = Writer::new(&[64, 64, 64]);
    let y = writer.layer("x", &[64, 64, 7, 7], &[]);
    assert_eq!(Network::from_bytes(writer.finish(&y)).err().unwrap().reason, Reason::LimitExceeded);
}

#[test]
fn weights_may_be_in_a_file_beside_the_model_and_nowhere_else() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data"), 2f32.to_le_bytes()).unwrap();
    std::os::unix::fs::symlink("data", folder.path().join("link")).unwrap();
    let read = |location: &str| {
        let mut writer = Writer::new(&[1]);
        let factor = writer.weights(&[1]);
        writer.graph.initializer[0].float_data.clear();
        writer.graph.initializer[0]
            .external_data
            .push(Entry { key: "location".into(), value: location.into() });
        let y = writer.node("Mul", &["x", &factor], &[]);
        let path = folder.path().join("model.onnx");
        std::fs::write(&path, writer.finish(&y)).unwrap();
        Network::read(&path)
    };
    let prediction =
        read("data").unwrap().predict(&Examples::new(&[1, 1], vec![4.0]).unwrap()).unwrap();
    assert_eq!(prediction.outputs[0].values, Values::Numbers(vec![8.0]));
    for location in ["link", "./data", folder.path().join("data").to_str().unwrap()] {
        assert!(read(location).err().unwrap().message.contains("not a plain file"));
    }
}

proptest! {
    #[test]
    fn a_damaged_file_is_imported_or_refused(changes in prop::collection::vec(any::<(u16, u8)>(), 1..4)) {
        let mut file = residual_network();
        // The nodes come first, and the weights after them.
        changes.iter().for_each(|&(place, byte)| file[usize::from(place) % 600] = byte);
        match Network::from_bytes(file) {
            Ok(network) => prop_assert!(!network.outputs.is_empty()),
            Err(refusal) => prop_assert_ne!(refusal.reason, Reason::Internal),
        }
    }
}
