use curvlab::ad_core::random::{normal, seeded};
use curvlab::ndarray::{Array1, Array2, array};
use curvlab::plot::{Figure, HeatMap, Panel, Plot, Scale, Series, Table, significant};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn svg(panel: impl Into<Panel>) -> String {
    Figure::new([panel]).to_svg().unwrap()
}

fn refusal(panel: impl Into<Panel>) -> String {
    Figure::new([panel]).to_svg().unwrap_err().to_string()
}

/// The attribute's value in the first element that holds `marker`.
fn attribute<'a>(svg: &'a str, marker: &str, name: &str) -> &'a str {
    let element = svg.split('<').find(|element| element.contains(marker)).unwrap();
    element.split(&format!(" {name}=\"")).nth(1).unwrap().split('"').next().unwrap()
}

/// The corners of the first blue line.
fn corners(svg: &str) -> Vec<(f64, f64)> {
    let pairs =
        attribute(svg, "stroke=\"#0072b2\"", "d").split(['M', 'L']).filter_map(|pair| pair.split_once(' '));
    pairs.map(|(x, y)| (x.parse().unwrap(), y.parse().unwrap())).collect()
}

#[test]
fn a_point_lies_on_the_tick_of_its_value() {
    let cases = [(Scale::linear("x"), [0.0, 4.0, 10.0], "4"), (Scale::log("x"), [0.1, 10.0, 1e4], "10")];
    for (axis, x, tick) in cases.into_iter().chain([(Scale::symlog("x", 1.0), [-1e3, -10.0, 100.0], "−10")])
    {
        let drawn = svg(Plot::new("", axis, "y").with(Series::line(x, [0.51, 0.52, 0.53])));
        let label = drawn.split("<text").find(|text| text.contains(&format!(">{tick}</text>"))).unwrap();
        assert_eq!(attribute(label, "anchor", "x").parse(), Ok(corners(&drawn)[1].0), "{tick}");
    }
}

#[test]
fn a_power_law_is_straight_on_log_axes() {
    let x = [1.0, 7.0, 900.0];
    let line = Series::line(x, x.map(|x: f64| x.powf(-0.5)));
    let [a, b, c] = corners(&svg(Plot::new("", Scale::log("x"), Scale::log("y")).with(line)))[..] else {
        panic!()
    };
    assert!(((b.1 - a.1) / (b.0 - a.0) - (c.1 - a.1) / (c.0 - a.0)).abs() < 3e-3);
}

#[test]
fn any_amount_of_data_stays_small_and_keeps_its_spike() {
    let x = Array1::linspace(0.0, 1.0, 200_000);
    let mut y = normal(200_000, &mut seeded(0));
    y[123_457] = 50.0;
    let all = [Series::line(&x, &y), Series::points(&x, &y).errors(&x), Series::band(&x, &y - 1.0, &y + 1.0)];
    for series in all.clone() {
        assert!(svg(Plot::new("", "x", "y").with(series)).len() < 150_000);
    }
    let line = svg(Plot::new("", "x", Scale::linear("y").range(-50.0, 50.0)).with(all[0].clone()));
    let frame_top: f64 = attribute(&line, "stroke=\"#777777\"", "y").parse().unwrap();
    assert!(corners(&line).iter().any(|corner| corner.1 == frame_top));
    assert!(svg(HeatMap::new("", &normal((700, 700), &mut seeded(1)))).len() < 250_000);
}

#[test]
fn a_pooled_heat_map_keeps_a_lone_entry_and_its_sign() {
    let mut matrix = Array2::zeros((600, 600));
    matrix[[301, 77]] = -3.0;
    assert_eq!(attribute(&svg(HeatMap::new("", &matrix)), "stroke=\"#08306b\"", "d"), "m19 75h1");
}

#[test]
fn values_that_cannot_be_drawn_leave_a_gap_and_are_counted() {
    let line = Series::line([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [1.0, 2.0, f64::NAN, -1.0, 3.0, 4.0]);
    let drawn = svg(Plot::new("", "x", Scale::log("y")).with(line));
    assert_eq!(attribute(&drawn, "stroke=\"#0072b2\"", "d").matches('M').count(), 2);
    assert!(drawn.contains("no place on these axes: 2"));
}

#[test]
fn labels_stay_text() {
    let label = "<script>&\"\u{1}";
    let plot = Plot::new(label, label, Scale::categories([label])).with(Series::bars([1.0]).label(label));
    let drawn = Figure::new([plot])
        .with(HeatMap::new(label, &array![[1.0]]).blocks([(label, 0..1)]))
        .to_svg()
        .unwrap();
    assert!(!drawn.contains("<script") && !drawn.contains('\u{1}'));
    assert_eq!(drawn.matches("&lt;script&gt;&amp;&quot;").count(), 9);
}

#[test]
fn bad_input_is_refused_by_name() {
    let plot = || Plot::new("", "x", "y");
    assert!(refusal(plot().with(Series::line([1.0], [1.0, 2.0]).label("loss"))).contains("`loss`"));
    assert!(refusal(plot().with(Series::bars([1.0]).errors([1.0, 2.0]))).contains("errors"));
    assert!(refusal(Plot::new("", Scale::log("x").range(0.0, 1.0), "y")).contains("range"));
    assert!(refusal(Plot::new("", Scale::symlog("x", 0.0), "y")).contains("threshold"));
    assert!(refusal(Plot::new("", "x", Scale::categories(0..65))).contains("limit"));
    assert!(refusal(HeatMap::new("", &array![[f64::NAN]])).contains("NaN"));
    assert!(refusal(HeatMap::new("", &Array2::zeros((0, 3)))).contains("empty"));
    assert!(Figure::new(Vec::<Plot>::new()).to_svg().is_err());
}

#[test]
fn tables_align() {
    let mut table = Table::new(["name", "n", "error"]);
    table.row("a\nb").cell(1000).cell(9.99996);
    table.row("KFAC é").cells([0.0, -2.5e-9]);
    let expected =
        "name       n      error\n------  ----  ---------\na b     1000      10.00\nKFAC é     0  -2.500e-9";
    assert_eq!(table.to_string(), expected);
    assert_eq!([f64::NAN, 1e6, 999_999.9].map(|x| significant(x, 2)), ["NaN", "1.0e6", "1.0e6"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_numbers_give_finite_coordinates(values in prop::collection::vec(prop::num::f64::ANY, 0..5), scale in 0..3usize) {
        let axis = [Scale::linear("x"), Scale::log("x"), Scale::symlog("x", 1e-3)][scale].clone();
        let v = &values;
        let series = [Series::marked_line(v, v).errors(v), Series::band(v, v, v), Series::bars(v), Series::diagonal()];
        let drawn = svg(Plot::new("", axis.clone(), axis).with_all(series).with_all(v.iter().map(|&y| Series::horizontal(y))));
        prop_assert!(!drawn.contains("NaN") && !drawn.contains("inf") && drawn.len() < 20_000, "{drawn}");
    }
}
