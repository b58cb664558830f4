//! The colours and markers of series, and the colour scale of heat maps.

/// Okabe and Ito's palette, whose colours stay distinct under the common kinds of colour blindness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Color {
    /// `#0072b2`
    Blue,
    /// `#d55e00`
    Red,
    /// `#009e73`
    Green,
    /// `#e69f00`
    Orange,
    /// `#cc79a7`
    Pink,
    /// `#56b4e9`
    Sky,
    /// `#222222`
    Black,
    /// `#8c8c8c`, for data and guides behind the main series.
    Grey,
}

impl Color {
    /// The colour that a plot gives its `index`th series. The palette repeats after eight.
    pub fn nth(index: usize) -> Self {
        use Color::*;
        [Blue, Red, Green, Orange, Pink, Sky, Black, Grey][index % 8]
    }

    pub(super) fn hex(self) -> &'static str {
        ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#222222", "#8c8c8c"]
            [self as usize]
    }

    /// Each colour has its shape, so that series also differ in black and white.
    pub(super) fn marker(self) -> Marker {
        match self {
            Self::Blue | Self::Black | Self::Grey => Marker::Circle,
            Self::Red | Self::Sky => Marker::Square,
            Self::Green => Marker::Triangle,
            Self::Orange => Marker::Diamond,
            Self::Pink => Marker::Wedge,
        }
    }
}

/// The shape of a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// ●
    Circle,
    /// ■
    Square,
    /// ▲
    Triangle,
    /// ◆
    Diamond,
    /// ▼
    Wedge,
    /// ×, which leaves a marker under it visible.
    Cross,
}

impl Marker {
    /// A path of about this radius around the current point.
    pub(super) fn path(self, r: f64) -> String {
        let (d, w) = (2.0 * r, 1.25 * r);
        match self {
            Self::Circle => format!("m-{r} 0a{r} {r} 0 1 0 {d} 0a{r} {r} 0 1 0 -{d} 0"),
            Self::Square => format!("m-{r} -{r}h{d}v{d}h-{d}z"),
            Self::Triangle => format!("m0 -{w}l{w} {}h-{}z", r + w, 2.0 * w),
            Self::Diamond => format!("m0 -{w}l{w} {w}l-{w} {w}l-{w} -{w}z"),
            Self::Cross => format!("m-{w} -{w}l{0} {0}m0 -{0}l-{0} {0}", 2.0 * w),
            Self::Wedge => format!("m0 {w}l{w} -{}h-{}z", r + w, 2.0 * w),
        }
    }
}

/// Blue at −1, through white at 0, to red at 1.
pub(super) fn diverging(t: f64) -> String {
    const WHITE: [f64; 3] = [255.0; 3];
    const BLUES: [[f64; 3]; 3] = [WHITE, [104.0, 170.0, 212.0], [8.0, 48.0, 107.0]];
    const REDS: [[f64; 3]; 3] = [WHITE, [236.0, 138.0, 92.0], [122.0, 8.0, 30.0]];
    let stops = if t < 0.0 { BLUES } else { REDS };
    let along = 2.0 * t.abs().min(1.0);
    let first = (along as usize).min(1);
    let [r, g, b] = [0, 1, 2].map(|channel| {
        let (from, to) = (stops[first][channel], stops[first + 1][channel]);
        (from + (to - from) * (along - first as f64)).round() as u8
    });
    format!("#{r:02x}{g:02x}{b:02x}")
}
