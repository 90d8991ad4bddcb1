/* Preloaded, this adds an offset to one process's wall clock. The steps lie in a mapped file, so each reaches every
 * such process at once, also a fork that has since entered a sandbox. Monotonic time stays real. A file's change time
 * gets the offset that held when it was changed, as if the kernel's clock had stepped.
 *
 * libfaketime 0.9.10 will not do: Python's time.sleep fails under it, and it shares a lock that kill -9 leaves held. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static int (*real)(clockid_t, struct timespec *);
static int (*real_stat)(int, const char *, struct stat64 *, int);
static const volatile struct {
    int64_t latest;
    struct { int64_t since_ns, offset; } step[];
} *steps;

__attribute__((constructor)) static void start(void) {
    int file = open(STEPS_FILE, O_RDONLY);
    steps = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_SHARED, file, 0);
    if (steps == MAP_FAILED) abort();
    close(file);
    real = dlsym(RTLD_NEXT, "clock_gettime");
    real_stat = dlsym(RTLD_NEXT, "fstatat64");
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = real(clock, now);
    if (!failed && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += steps->step[steps->latest].offset;
    return failed;
}

int fstatat64(int folder, const char *path, struct stat64 *info, int flags) {
    if (real_stat(folder, path, info, flags)) return -1;
    int64_t index = steps->latest, changed = info->st_ctim.tv_sec * 1000000000LL + info->st_ctim.tv_nsec;
    while (index && steps->step[index].since_ns > changed) index--;
    info->st_ctim.tv_sec += steps->step[index].offset;
    return 0;
}

int stat64(const char *path, struct stat64 *info) { return fstatat64(AT_FDCWD, path, info, 0); }
int lstat64(const char *path, struct stat64 *info) { return fstatat64(AT_FDCWD, path, info, AT_SYMLINK_NOFOLLOW); }
int fstat64(int file, struct stat64 *info) { return fstatat64(file, "", info, AT_EMPTY_PATH); }
