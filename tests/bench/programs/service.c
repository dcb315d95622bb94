/* tests/lab/service.py in C, so that the figures hold no interpreter's start, and a thousand copies are cheap.
 * Usage: service FILE INTERVAL_SECONDS */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void say(int file, double began, const char *word) {
    dprintf(file, "%s %s %d %s %.6f %.6f %s\n", getenv("HA_RESOURCE"), getenv("HA_NODE"), getpid(), getenv("HA_TOKEN"),
            began, now(), word);
}

int main(int count, char **words) {
    int file = count == 3 ? open(words[1], O_WRONLY | O_APPEND) : -1;
    if (file < 0)
        return 2;
    double began = now();
    struct timespec interval = {atoi(words[2]), 0};
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    do
        say(file, began, "alive");
    while (sigtimedwait(&term, NULL, &interval) != SIGTERM);
    say(file, began, "stopped");
    return 0;
}
