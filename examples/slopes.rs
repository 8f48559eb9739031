//! Differentiates a parabola. docs/frontends.md shows how to build it.

fn slopes(out: &mut [f64], values: &[f64]) {
    for (slope, pair) in out.iter_mut().zip(values.windows(2)) {
        *slope = pair[1] - pair[0];
    }
}

fn main() {
    let (mut values, mut out) = ([0.0; 10_000], [0.0; 9_999]);
    for i in 0..values.len() {
        values[i] = (i * i) as f64;
    }
    slopes(&mut out, &values);
    println!("{}", out[100]);
    assert_eq!(out[100], 201.0);
}
