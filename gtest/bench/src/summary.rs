//! The median and the spread of repeated figures.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub median: f64,
    /// Half the range, as a fraction of the median.
    pub spread: f64,
}

impl Summary {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let range = values.last()? - values.first()?;
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { median, spread: range / 2.0 / median })
    }
}

/// The median to three digits or more, and the spread.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| self.median < bound).count();
        write!(f, "{:.decimals$} ±{:>2.0}%", self.median, self.spread * 100.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_moves_the_spread_but_not_the_median() {
        assert_eq!(Summary::of([21.0, 1.0, 2.0]), Some(Summary { median: 2.0, spread: 5.0 }));
        assert_eq!(Summary::of([5.0, 3.0]), Some(Summary { median: 4.0, spread: 0.25 }));
        assert_eq!(Summary::of([]), None);
    }

    #[test]
    fn small_figures_keep_their_digits() {
        let shown = |median| Summary { median, spread: 0.04 }.to_string();
        assert_eq!([shown(0.1134), shown(9633.2)], ["0.113 ± 4%", "9633 ± 4%"]);
    }
}
