"""The smallest programs that show faults which the fuzzer or a review once found."""

from support import check, compile_c, random_array


def test_an_unoptimised_function_fuses_like_its_target(device):
    source = """
    static double term(double a, double b, double c) { return a * b + c; }
    void f(int n, double *y, double *x) {
      for (int i = 0; i < n; i++) y[i] = term(x[i], x[i], y[i]);
    }"""
    ir = compile_c(source, "-O0", "-march=x86-64-v3")
    check(device, ir, "f", 100, random_array(100, seed=1), random_array(100, seed=2))
