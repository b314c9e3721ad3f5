//! Convolutions and pooling, over one axis or two.

use hearth_schemes::ir::model::MAX_LAYER_SIZE;
use hearth_schemes::{Result, ensure, refusal};

use super::Importer;
use super::node::Node;
use super::value::{Encrypted, Value};
use crate::grid::Grid;
use crate::network::{Affine, are_usable};
use crate::tensor::{Tensor, count};

/// The most values in one window of a maximum.
const MAX_POOLED: usize = 256;

/// How a window moves along one axis.
#[derive(Clone, Copy)]
struct Slide {
    input: usize,
    output: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    /// The padding before the input, and after it.
    pads: [usize; 2],
}

impl Slide {
    /// The slide along the rows of a signal, which has only one.
    const STILL: Self =
        Self { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pads: [0, 0] };

    /// The slide along one `axis` of the `rank` that a node's windows have.
    fn new(node: &Node, [axis, rank]: [usize; 2], input: usize, kernel: usize) -> Result<Self> {
        let figure = |name: &str, index: usize, least: i64| {
            let figure = node.integers(name).get(index).copied().unwrap_or(least);
            ensure!(
                (least..=MAX_LAYER_SIZE as i64).contains(&figure),
                InvalidInput,
                "its {name} cannot be {figure}"
            );
            Result::Ok(figure as usize)
        };
        let stride = figure("strides", axis, 1)?;
        let dilation = figure("dilations", axis, 1)?;
        ensure!(
            (1..=MAX_LAYER_SIZE).contains(&kernel),
            InvalidInput,
            "its kernel cannot have a side of {kernel}"
        );
        let reach = dilation * (kernel - 1) + 1;
        let same = ((input.div_ceil(stride) - 1) * stride + reach).saturating_sub(input);
        let pads = match node.text("auto_pad", "NOTSET") {
            "SAME_UPPER" => [same / 2, same - same / 2],
            "SAME_LOWER" => [same - same / 2, same / 2],
            "VALID" => [0, 0],
            _ => [figure("pads", axis, 0)?, figure("pads", rank + axis, 0)?],
        };
        let room = (pads[0] + input + pads[1]).checked_sub(reach);
        let room =
            room.ok_or_else(|| refusal!(InvalidInput, "its kernel is larger than its input"))?;
        let output = match node.integer("ceil_mode", 0) {
            0 => room / stride + 1,
            // No window starts in the last padding.
            _ => (room.div_ceil(stride) + 1).min((pads[0] + input).div_ceil(stride)),
        };
        Ok(Self { input, output, kernel, stride, dilation, pads })
    }

    /// Each tap of the window at `output` that meets the input, with the index that it meets.
    fn taps(self, output: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        let met = move |tap: usize| {
            (output * self.stride + tap * self.dilation).checked_sub(self.pads[0])
        };
        (0..self.kernel).filter_map(move |tap| Some((tap, met(tap).filter(|&at| at < self.input)?)))
    }

    /// The taps of the window at `output` that meet the input or its padding.
    fn padded_taps(self, output: usize) -> usize {
        let end = self.pads[0] + self.input + self.pads[1];
        (0..self.kernel).filter(|tap| output * self.stride + tap * self.dilation < end).count()
    }
}

/// The windows of one node, over images of some channels.
struct Windows {
    slides: [Slide; 2],
    images: Encrypted,
    /// The shape and the layout of the result.
    shape: Vec<usize>,
    grid: Grid,
}

impl Windows {
    /// Each tap of one `pixel`'s window that meets the image of one `channel`, with the value there.
    fn taps(&self, channel: usize, pixel: [usize; 2]) -> impl Iterator<Item = (usize, &Affine)> {
        let [down, across] = self.slides;
        down.taps(pixel[0]).flat_map(move |(tap_row, row)| {
            across.taps(pixel[1]).map(move |(tap_column, column)| {
                let at = (channel * down.input + row) * across.input + column;
                (tap_row * across.kernel + tap_column, &self.images.tensor.values[at])
            })
        })
    }

    fn tap_count(&self) -> usize {
        self.slides[0].kernel * self.slides[1].kernel
    }

    /// The result, with what `make` gives for each channel and pixel.
    fn map(&self, mut make: impl FnMut(usize, [usize; 2]) -> Affine) -> Result<Encrypted> {
        let shape = vec![self.shape[1], self.slides[0].output, self.slides[1].output];
        let Tensor { values, .. } = Tensor::from_fn(shape, |at| {
            let pixel = [at[1], at[2]];
            Affine { position: Some(self.grid.position(at[0], pixel)), ..make(at[0], pixel) }
        })?;
        Ok(Encrypted {
            tensor: Tensor { shape: self.shape.clone(), values },
            grid: Some(self.grid),
        })
    }
}

impl Importer<'_> {
    /// The windows of a node with this `kernel`. Its result has this many `channels`, which each read
    /// this many of its input's.
    fn windows(
        &mut self,
        node: &Node,
        kernel: &[usize],
        [channels, reads]: [usize; 2],
    ) -> Result<Windows> {
        let value = node.operand(0)?;
        let sides = value.shape().get(2..).unwrap_or_default();
        ensure!(
            value.is_secret() && sides.len() == kernel.len(),
            InvalidInput,
            "its kernel does not suit its input"
        );
        let slide = |axis: usize| Slide::new(node, [axis, sides.len()], sides[axis], kernel[axis]);
        let slides = match sides.len() {
            1 => [Slide::STILL, slide(0)?],
            2 => [slide(0)?, slide(1)?],
            rank => {
                return Err(refusal!(
                    Unsupported,
                    "its windows have {rank} axes; they may have one or two"
                ));
            }
        };
        let outputs = slides.map(|slide| slide.output);
        let shape = [&[1, channels], &outputs[2 - sides.len()..]].concat();
        let images = self.summands(value, count(&shape)?, count(kernel)?.saturating_mul(reads))?;
        let own = images
            .grid
            .unwrap_or_else(|| self.lay_out_input(&images, slides.map(|slide| slide.input)));
        Ok(Windows {
            slides,
            images,
            shape,
            grid: own.strided(slides.map(|slide| slide.stride), outputs),
        })
    }

    /// The layout of `images` with these `sides` that no window has made. If they are the model's input,
    /// the client is told to encrypt it in that layout.
    fn lay_out_input(&mut self, images: &Encrypted, sides: [usize; 2]) -> Grid {
        let grid = Grid::dense(sides);
        let mut positions = vec![usize::MAX; self.network.input_values];
        for (at, value) in images.tensor.values.iter().enumerate() {
            if let [column] = value.row.columns[..]
                && let Some(position) = positions.get_mut(column as usize)
            {
                *position = grid.position(
                    at / (sides[0] * sides[1]),
                    [at / sides[1] % sides[0], at % sides[1]],
                );
            }
        }
        if are_usable(&positions) {
            self.network.positions[..positions.len()].copy_from_slice(&positions);
        }
        grid
    }

    pub(super) fn convolve(&mut self, node: &Node) -> Result<Value> {
        let weights = node.constant(1)?;
        let groups = node.integer("group", 1) as usize;
        let channels = node.operand(0)?.shape().get(1).copied();
        let &[outputs, reads, ref kernel @ ..] = &weights.shape[..] else {
            return Err(refusal!(InvalidInput, "its weights have too few axes"));
        };
        ensure!(
            outputs > 0 && outputs.is_multiple_of(groups) && channels == reads.checked_mul(groups),
            InvalidInput,
            "its weights do not suit its input's channels"
        );
        let bias = node.optional(2).map(|_| node.constant(2)).transpose()?;
        ensure!(
            bias.is_none_or(|bias| bias.values.len() == outputs),
            InvalidInput,
            "it needs a bias for each channel"
        );
        let windows = &self.windows(node, kernel, [outputs, reads])?;
        let result = windows.map(|channel, pixel| {
            let first = channel / (outputs / groups) * reads;
            let terms = (0..reads).flat_map(|read| {
                let own = &weights.values[(channel * reads + read) * windows.tap_count()..];
                windows.taps(first + read, pixel).map(|(tap, x)| (own[tap], x))
            });
            self.adder.sum(terms).plus(bias.map_or(0.0, |bias| bias.values[channel]))
        });
        Ok(result?.into())
    }

    /// The windows of a pooling node, none of which may lie wholly in the padding.
    fn pooling_windows(&mut self, node: &Node) -> Result<Windows> {
        let shape = node.operand(0)?.shape();
        let kernel = match node.attribute("kernel_shape") {
            Some(kernel) => kernel.ints.iter().map(|&side| side as usize).collect(),
            None => shape.get(2..).unwrap_or_default().to_vec(),
        };
        let windows = self.windows(node, &kernel, [shape.get(1).copied().unwrap_or(0), 1])?;
        let meets =
            |slide: &Slide| (0..slide.output).all(|output| slide.taps(output).next().is_some());
        ensure!(
            windows.slides.iter().all(meets),
            InvalidInput,
            "one of its windows has only padding"
        );
        Ok(windows)
    }

    pub(super) fn average_pool(&mut self, node: &Node) -> Result<Value> {
        let windows = self.pooling_windows(node)?;
        let [down, across] = windows.slides;
        let counts_padding = node.integer("count_include_pad", 0) != 0;
        let result = windows.map(|channel, pixel| {
            let count = match counts_padding {
                true => down.padded_taps(pixel[0]) * across.padded_taps(pixel[1]),
                false => windows.taps(channel, pixel).count(),
            };
            self.adder.sum(windows.taps(channel, pixel).map(|(_, x)| (1.0 / count as f64, x)))
        });
        Ok(result?.into())
    }

    pub(super) fn max_pool(&mut self, node: &Node) -> Result<Value> {
        let windows = self.pooling_windows(node)?;
        ensure!(
            windows.tap_count() <= MAX_POOLED
                && windows.tap_count() * count(&windows.shape)? <= 2 * MAX_LAYER_SIZE,
            LimitExceeded,
            "a maximum may be of {MAX_POOLED} values, and a layer may have {MAX_LAYER_SIZE}"
        );
        // A tap in the padding repeats one that is not, which changes no maximum.
        let rival = |tap: usize| {
            windows.map(|channel, pixel| {
                let nearest =
                    windows.taps(channel, pixel).min_by_key(|&(own, _)| own.abs_diff(tap));
                nearest.map(|(_, x)| x.clone()).unwrap_or_default()
            })
        };
        let rivals = (0..windows.tap_count()).map(rival).collect::<Result<_>>()?;
        Ok(self.maximum(rivals)?.into())
    }
}
