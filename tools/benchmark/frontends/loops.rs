use std::slice::from_raw_parts_mut;

fn multiply(n: usize, c: &mut [f64], a: &[f64], b: &[f64]) {
    for i in 0..n {
        for j in 0..n {
            let mut sum = 0.0;
            for k in 0..n {
                let (x, y) = (a[i * n + k], b[k * n + j]);
                sum = if cfg!(target_feature = "fma") { x.mul_add(y, sum) } else { sum + x * y };
            }
            c[i * n + j] = sum;
        }
    }
}

fn sweep(n: usize, b: &mut [f64], a: &[f64]) {
    for i in 1..n - 1 {
        for j in 1..n - 1 {
            let at = i * n + j;
            b[at] = 0.2 * (a[at] + a[at - n] + a[at + n] + a[at - 1] + a[at + 1]);
        }
    }
}

#[no_mangle]
unsafe extern "C" fn product(n: i32, c: *mut f64, a: *mut f64, b: *mut f64) {
    let n = n as usize;
    let cells = |start| from_raw_parts_mut(start, n * n);
    multiply(n, cells(c), cells(a), cells(b));
}

#[no_mangle]
unsafe extern "C" fn stencil(n: i32, steps: i32, u: *mut f64, v: *mut f64) {
    let n = n as usize;
    let (u, v) = (from_raw_parts_mut(u, n * n), from_raw_parts_mut(v, n * n));
    for _ in 0..steps {
        sweep(n, v, u);
        sweep(n, u, v);
    }
}
