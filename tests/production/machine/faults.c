// Preloaded into a daemon and its isolates. The file that COMPUTERD_TEST_FAULTS names holds two numbers.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static volatile struct { long clock_offset, failing_syncs; } none, *faults = &none;
static int (*real_clock_gettime)(clockid_t, struct timespec *), (*real_fsync)(int);

__attribute__((constructor)) static void start(void) {
    int file = open(getenv("COMPUTERD_TEST_FAULTS"), O_RDWR);
    faults = mmap(NULL, sizeof none, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    real_fsync = dlsym(RTLD_NEXT, "fsync");
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = real_clock_gettime(clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec += faults->clock_offset;
    return result;
}

int gettimeofday(struct timeval *now, void *zone) {
    struct timespec exact;
    int result = clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return result;
}

int fsync(int file) {
    if (faults->failing_syncs <= 0) return real_fsync(file);
    faults->failing_syncs--;
    errno = EIO;
    return -1;
}

// Which of the two SQLite calls depends on how it was built.
int fdatasync(int file) { return fsync(file); }
