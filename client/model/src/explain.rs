//! A model's interface in words.

use std::fmt;

use hearth_proto::v1::model_interface::Layer;
use hearth_schemes::units::size;

use crate::Interface;
use crate::prediction::label_count;

impl Interface {
    fn write_layers(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "LAYER  VALUES  ACTIVATION  LEVELS  BOOTSTRAPS  GUARD")?;
        for (index, layer) in self.message.layers.iter().enumerate() {
            let Layer { values, levels, bootstraps, .. } = layer;
            let activation = layer.activation.escape_debug().to_string();
            let guard = if layer.guarded { "yes" } else { "no" };
            let number = index + 1;
            writeln!(
                out,
                "{number:>5}  {values:>6}  {activation:10}  {levels:>6}  {bootstraps:>10}  {guard}"
            )?;
        }
        Ok(())
    }

    fn write_disclosures(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "The server learns the weights, and how many batches each user sends. It learns no"
        )?;
        writeln!(out, "example and no prediction, nor whether one was refused.")?;
        writeln!(
            out,
            "A user learns this page, the labels, which rotations the layers take, and the scores"
        )?;
        writeln!(out, "of its own examples before any softmax or label.")?;
        if !self.takes_digits() {
            writeln!(out, "It learns each feature's range in the calibration data, roughly.")?;
        }
        if self.message.layers.iter().any(|layer| layer.guarded) {
            writeln!(
                out,
                "It learns each example's guard, which is a sum over the hidden values."
            )?;
        }
        write!(out, "It is never sent the weights, but enough predictions let it copy any model.")
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = &self.message;
        for input in &message.inputs {
            writeln!(out, "input       {:?}, of the shape {:?}", input.name, input.shape)?;
        }
        if !message.columns.is_empty() {
            writeln!(out, "columns     {:?}", message.columns)?;
        }
        for output in &message.outputs {
            match label_count(output) {
                0 => {
                    writeln!(out, "output      {:?}, of the shape {:?}", output.name, output.shape)?
                }
                _ if output.text_labels.is_empty() => writeln!(
                    out,
                    "output      {:?}, one of {:?}",
                    output.name, output.integer_labels
                )?,
                _ => {
                    writeln!(out, "output      {:?}, one of {:?}", output.name, output.text_labels)?
                }
            }
        }
        let total = |figure: fn(&Layer) -> u32| {
            message.layers.iter().map(|x| u64::from(figure(x))).sum::<u64>()
        };
        let parameters = self.parameters();
        writeln!(
            out,
            "error       up to {:.1e}, as estimated from the calibration data",
            self.error()
        )?;
        writeln!(
            out,
            "parameters  ckks at N = {}, with a scale of 2^{}",
            parameters.degree, parameters.scale_bits
        )?;
        writeln!(out, "levels      {}", total(|layer| layer.levels))?;
        writeln!(out, "bootstraps  {}", total(|layer| layer.bootstraps))?;
        writeln!(out, "batch       {}, which takes as long as one example", self.batch())?;
        writeln!(out, "keys        {}, made and uploaded once", size(message.key_bytes as usize))?;
        writeln!(out, "device      {} of memory\n", size(message.device_bytes as usize))?;
        self.write_layers(out)?;
        writeln!(out)?;
        self.write_disclosures(out)
    }
}
