//! Where the pixels of images lie among a vector's positions, so that a convolution has few diagonals.
//!
//! Each channel fills a plane in raster order. A stride leaves gaps between the pixels, and other channels
//! fill those (Lee and others, ePrint 2021/1688). So a tap reads from the same distance at every pixel.

/// The layout of the planes. Each pair has the figure for rows, and then that for columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid {
    /// The sides of a plane, which are powers of two.
    sides: [usize; 2],
    /// The distances between neighbouring pixels.
    gaps: [usize; 2],
}

impl Grid {
    /// The grid of images with these `sides` and no gaps.
    pub fn dense(sides: [usize; 2]) -> Self {
        Self { sides: sides.map(usize::next_power_of_two), gaps: [1, 1] }
    }

    /// The grid of images with these `sides`, which windows made from this grid's with these `strides`.
    pub fn strided(self, strides: [usize; 2], sides: [usize; 2]) -> Self {
        let gaps = [0, 1].map(|axis| self.gaps[axis].saturating_mul(strides[axis]));
        let fits = |axis: usize| sides[axis].saturating_mul(gaps[axis]) <= self.sides[axis];
        if fits(0) && fits(1) && sides != [1, 1] {
            Self { gaps, ..self }
        } else {
            Self::dense(sides)
        }
    }

    /// The position of one pixel of one `channel`.
    pub fn position(self, channel: usize, [row, column]: [usize; 2]) -> usize {
        let [tall, wide] = self.gaps;
        let plane = channel / (tall * wide);
        let row = row * tall + channel / wide % tall;
        let column = column * wide + channel % wide;
        (plane * self.sides[0] + row) * self.sides[1] + column
    }
}

#[test]
fn twice_the_channels_at_half_the_side_fill_half_of_the_positions() {
    let grid = Grid::dense([32, 32]).strided([2, 2], [16, 16]);
    let position = |index: usize| grid.position(index / 256, [index / 16 % 16, index % 16]);
    let mut positions: Vec<_> = (0..32 * 256).map(position).collect();
    positions.sort_unstable();
    assert!(positions.into_iter().eq(0..8192));
    assert_eq!(grid.strided([1, 1], [17, 16]), Grid::dense([17, 16]));
}
