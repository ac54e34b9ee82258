//! Figures by message size, as an SVG picture with two logarithmic axes.

use anyhow::{Context, Result};
use plotters::prelude::*;
use rucx::config::Size;

/// They stay apart for readers who cannot tell red from green.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(230, 159, 0),
];
const PANEL: (u32, u32) = (560, 400);

pub struct Curve {
    pub name: String,
    /// Bytes and a figure. A point with a zero has no place on these axes, and is left out.
    pub points: Vec<(usize, f64)>,
}

pub struct Panel {
    pub title: String,
    pub unit: String,
    pub curves: Vec<Curve>,
}

impl Curve {
    /// With each size as its power of two.
    fn drawn(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        let visible = self.points.iter().filter(|(size, figure)| *size > 0 && *figure > 0.0);
        visible.map(|&(size, figure)| ((size as f64).log2(), figure))
    }
}

/// The panels side by side.
pub fn svg(panels: &[Panel]) -> Result<String> {
    let mut text = String::new();
    let size = (PANEL.0 * panels.len() as u32, PANEL.1);
    let canvas = SVGBackend::with_string(&mut text, size).into_drawing_area();
    canvas.fill(&WHITE)?;
    for (panel, area) in panels.iter().zip(canvas.split_evenly((1, panels.len()))) {
        draw(panel, &area)?;
    }
    canvas.present()?;
    drop(canvas);
    Ok(text)
}

fn draw(panel: &Panel, area: &DrawingArea<SVGBackend<'_>, plotters::coord::Shift>) -> Result<()> {
    let points = || panel.curves.iter().flat_map(Curve::drawn);
    let bounds = |of: fn((f64, f64)) -> f64| {
        let ends = points().map(of).reduce(f64::min).zip(points().map(of).reduce(f64::max));
        ends.with_context(|| format!("the plot \"{}\" has no point to show", panel.title))
    };
    let ((first, last), (low, high)) = (bounds(|point| point.0)?, bounds(|point| point.1)?);
    let mut chart = ChartBuilder::on(area)
        .caption(&panel.title, ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(64)
        .build_cartesian_2d(first - 0.5..last + 0.5, (low / 1.5..high * 1.5).log_scale())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_desc("bytes")
        .y_desc(&panel.unit)
        .label_style(("sans-serif", 15))
        .x_label_formatter(&|power| Size(power.exp2().round() as usize).to_string())
        .y_label_formatter(&|figure| ((figure * 1e3).round() / 1e3).to_string())
        .draw()?;
    for (curve, &colour) in panel.curves.iter().zip(COLOURS.iter().cycle()) {
        let style = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new(curve.drawn(), style).point_size(2))?
            .label(&curve.name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 15));
    Ok(legend.background_style(WHITE).draw()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn panel(name: &str, points: &[(usize, f64)]) -> [Panel; 1] {
        let curves = vec![Curve { name: name.into(), points: points.into() }];
        [Panel { title: "latency".into(), unit: "us".into(), curves }]
    }

    #[test]
    fn a_name_stays_text_and_a_size_of_zero_is_left_out() {
        let text = svg(&panel("<b> & co", &[(0, 0.1), (8, 0.1), (1 << 20, 50.0)])).unwrap();
        assert!(text.contains("&lt;b&gt; &amp; co") && !text.contains("<b>"), "{text}");
        assert_eq!(text.matches("<circle").count(), 2);
    }

    #[test]
    fn nothing_to_show_is_an_error() {
        assert!(svg(&panel("empty", &[(0, 1.0)])).is_err());
    }
}
