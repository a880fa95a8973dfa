// Another host's C library: on one input in 256, its sin and pow differ in the last digit.
// Its log differs on one input alone.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

static double nudged(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits += (bits & 0xff) == 0x55;
    memcpy(&x, &bits, sizeof bits);
    return x;
}

double sin(double x) {
    static double (*real)(double);
    if (!real) real = dlsym(RTLD_NEXT, "sin");
    return nudged(real(x));
}

double log(double x) {
    static double (*real)(double);
    if (!real) real = dlsym(RTLD_NEXT, "log");
    return x == 123456.789 ? real(x) + 2e-15 : real(x);
}

double pow(double x, double y) {
    static double (*real)(double, double);
    if (!real) real = dlsym(RTLD_NEXT, "pow");
    return nudged(real(x, y));
}
