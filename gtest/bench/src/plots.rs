//! Latency and bandwidth by size, as one picture for each route and place of the cores.

use std::path::Path;

use gtest::{Result, Stop};
use tools::plot::{Curve, Panel, svg};

use crate::probe::{Cores, Library, Route, Series, Variant, Workload};
use crate::report::{Results, View};

fn panel(
    results: View<'_>,
    route: Route,
    (test, title, unit): (&'static str, &str, &str),
) -> Panel {
    let series = Series::new(route, Workload::C(test));
    let curve = |series: Series| Curve {
        name: format!("{}{}", series.library, series.variant.label),
        points: results.medians(series),
    };
    let both = |series: Series| [series, series.on(Library::Ucx)].map(curve);
    let curves = [series, series.with(Variant::TOUCHED)].into_iter().flat_map(both).collect();
    Panel { title: format!("{route}: {title}"), unit: unit.into(), curves }
}

/// Draws the routes whose sweeps have run.
pub fn draw(results: &Results, folder: &Path) -> Result {
    let places = |route| Cores::BOTH.map(|cores| (route, cores));
    for (route, cores) in [Route::SharedMemory, Route::Tcp].into_iter().flat_map(places) {
        let panels = [("tag_lat", "tag latency", "µs"), ("tag_bw", "tag bandwidth", "MB/s")]
            .map(|what| panel(results.view(Some(cores)), route, what));
        if panels.iter().flat_map(|panel| &panel.curves).all(|curve| curve.points.len() > 3) {
            let file = folder.join(format!("{route}-{cores}.svg"));
            std::fs::create_dir_all(folder)?;
            std::fs::write(&file, svg(&panels).map_err(|error| Stop::Failed(error.to_string()))?)?;
            println!("drew {}", file.display());
        }
    }
    Ok(())
}
