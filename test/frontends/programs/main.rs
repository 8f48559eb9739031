mod loops;
use loops::*;

extern "C" {
    fn fill_doubles(x: *mut u8, count: usize);
    fn fill_integers(x: *mut i32, count: usize);
    fn report(name: *const u8, length: usize, result: *const u8, bytes: usize);
}

fn show<T>(name: &str, result: &[T]) {
    unsafe { report(name.as_ptr(), name.len(), result.as_ptr().cast(), size_of_val(result)) }
}

fn fill<T>(values: &mut [T]) {
    unsafe { fill_doubles(values.as_mut_ptr().cast(), size_of_val(values) / 8) }
}

fn vector(size: usize) -> Vec<f64> {
    let mut values = vec![0.0; size];
    fill(&mut values);
    values
}

fn main() {
    let (a, b, mut c, mut d) = (vector(37 * 21), vector(21 * 45), vector(37 * 45), vector(37 * 21));
    let (x, mut y) = (vector(300), vector(300));
    let (mut p, mut q) = ([0; 300], [0; 300]);
    unsafe {
        fill_integers(p.as_mut_ptr(), 300);
        fill_integers(q.as_mut_ptr(), 300);
    }
    let (mut square, mut turned) = ([[0.0; 40]; 40], [[0.0; 40]; 40]);
    let mut particles: [Particle; 32] = Default::default();
    fill(&mut square);
    fill(&mut particles);

    product(37, 45, 21, &mut c, &a, &b); show("product", &c);
    stencil(37, 21, &mut d, &a); show("stencil", &d);
    row_sums(21, &mut y[..37], &a); show("row_sums", &y);
    show("integer_sum", &[integer_sum(&p)]);
    axpy(&mut y, 0.3, &x); show("axpy", &y);
    scale(&mut y, 1.1); show("scale", &y);
    ramp(&mut y, 0.01); show("ramp", &y);
    show("squares", &squares(&x));
    differences(&mut y, &x); show("differences", &y);
    transpose(&mut turned, &square); show("transpose", &turned);
    clamp_all(&mut y, -0.5, 0.5); show("clamp_all", &y);
    show("count_positive", &[count_positive(&x)]);
    show("dot", &[dot(&p, &q)]);
    advance(&mut particles, 0.01); show("advance", &particles);
    show("matrix_vector", &matrix_vector(&Matrix { rows: 37, columns: 21, cells: a }, &x));
    moving_average(&mut y, &x); show("moving_average", &y);
    add_rows(&mut c, &x[..45]); show("add_rows", &c);
    inclusive(&mut y, &x, 250); show("inclusive", &y);
    red_sweep(&mut y); show("red_sweep", &y);
    around_zero(&mut p, 100); show("around_zero", &p);
    up_to_the_largest(&mut p, i32::MAX - 99); show("up_to_the_largest", &p);
    resumed(&mut p, 99); show("resumed", &p);
    backwards(&mut p, &q); show("backwards", &p);
    differences(&mut y[..100], &x);
}
