//! Loops as Rust programmers write them. main.rs calls each.

pub fn product(n: usize, m: usize, l: usize, c: &mut [f64], a: &[f64], b: &[f64]) {
    for i in 0..n {
        for j in 0..m {
            let mut sum = 0.0;
            for k in 0..l {
                sum += a[i * l + k] * b[k * m + j];
            }
            c[i * m + j] = sum;
        }
    }
}

pub fn stencil(n: usize, m: usize, b: &mut [f64], a: &[f64]) {
    for i in 1..n - 1 {
        for j in 1..m - 1 {
            let at = i * m + j;
            b[at] = 0.2 * (a[at] + a[at - m] + a[at + m] + a[at - 1] + a[at + 1]);
        }
    }
}

pub fn row_sums(m: usize, sums: &mut [f64], a: &[f64]) {
    for i in 0..sums.len() {
        sums[i] = 0.0;
        for j in 0..m {
            sums[i] += a[i * m + j];
        }
    }
}

pub fn integer_sum(values: &[i32]) -> i64 {
    let mut sum = 0;
    for &value in values {
        sum += value as i64;
    }
    sum
}

pub fn axpy(y: &mut [f64], a: f64, x: &[f64]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += a * x;
    }
}

pub fn scale(values: &mut Vec<f64>, factor: f64) {
    values.iter_mut().for_each(|value| *value *= factor);
}

pub fn ramp(values: &mut [f64], step: f64) {
    for (i, value) in values.iter_mut().enumerate() {
        *value += i as f64 * step;
    }
}

pub fn squares(values: &[f64]) -> Vec<f64> {
    values.iter().map(|x| x * x).collect()
}

pub fn differences(out: &mut [f64], values: &[f64]) {
    for i in 1..values.len() {
        out[i - 1] = values[i] - values[i - 1];
    }
}

pub fn transpose(out: &mut [[f64; 40]; 40], a: &[[f64; 40]; 40]) {
    for i in 0..40 {
        for j in 0..40 {
            out[j][i] = a[i][j];
        }
    }
}

pub fn clamp_all(values: &mut [f64], low: f64, high: f64) {
    for value in values.iter_mut() {
        *value = value.max(low).min(high);
    }
}

pub fn count_positive(values: &[f64]) -> usize {
    values.iter().filter(|&&x| x > 0.0).count()
}

pub fn dot(a: &[i32], b: &[i32]) -> i64 {
    a.iter().zip(b).map(|(&a, &b)| a as i64 * b as i64).sum()
}

#[derive(Clone, Default)]
#[repr(C)]
pub struct Particle {
    position: [f64; 2],
    velocity: [f64; 2],
}

pub fn advance(particles: &mut [Particle], dt: f64) {
    for p in particles {
        p.position[0] += p.velocity[0] * dt;
        p.position[1] += p.velocity[1] * dt;
    }
}

pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub cells: Vec<f64>,
}

impl std::ops::Index<(usize, usize)> for Matrix {
    type Output = f64;
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.cells[i * self.columns + j]
    }
}

pub fn matrix_vector(a: &Matrix, x: &[f64]) -> Vec<f64> {
    let mut y = vec![0.0; a.rows];
    for i in 0..a.rows {
        for j in 0..a.columns {
            y[i] += a[(i, j)] * x[j];
        }
    }
    y
}

pub fn moving_average(out: &mut [f64], values: &[f64]) {
    for (out, w) in out.iter_mut().zip(values.windows(3)) {
        *out = (w[0] + w[1] + w[2]) / 3.0;
    }
}

pub fn add_rows(a: &mut [f64], row: &[f64]) {
    for line in a.chunks_exact_mut(row.len()) {
        for (cell, x) in line.iter_mut().zip(row) {
            *cell += x;
        }
    }
}

pub fn inclusive(out: &mut [f64], values: &[f64], last: usize) {
    for i in 0..=last {
        out[i] = values[last - i].abs().sqrt();
    }
}

pub fn red_sweep(u: &mut [f64]) {
    for i in (1..u.len() - 1).step_by(2) {
        u[i] = 0.5 * (u[i - 1] + u[i + 1]);
    }
}

// The ends of inclusive ranges, and of a walk backwards.

pub fn around_zero(out: &mut [i32], n: i32) {
    for i in -n..=n {
        out[(i + n) as usize] = i;
    }
}

pub fn up_to_the_largest(out: &mut [i32], first: i32) {
    for i in first..=i32::MAX {
        out[(i - first) as usize] = i;
    }
}

pub fn resumed(out: &mut [i32], last: usize) {
    let mut range = 0..=last;
    for i in &mut range {
        out[i] = 1;
    }
    out[0] = *range.start() as i32;
}

pub fn backwards(out: &mut [i32], values: &[i32]) {
    for (i, value) in values.iter().rev().enumerate() {
        out[i] = *value;
    }
}
