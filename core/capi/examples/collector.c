/* A collector that reads a device's three channels through a ring buffer and prints the results.
 * Files replace the driver as the input. core/examples/collector.rs is the same program in Rust. */

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "ascprof.h"

static const char usage[] =
    "usage: collector PLATFORM EXPANDED_IDS HERTZ CUBE_GROUP CUBE_EVENTS VECTOR_GROUP "
    "VECTOR_EVENTS TS_TRACK STARS_SOC FFTS_PROFILE\n";

enum { RING_SIZE = 4096, READ_SIZE = 1001 };

static void print_key(const char *label, ascprof_key key) {
    printf("%s %" PRIu32 " %" PRIu32 " %" PRIu32, label, key.stream, key.task, key.context);
}

static void on_iteration(void *user, const ascprof_iteration *iteration, const ascprof_span *spans,
                         size_t span_count) {
    (void)user;
    printf("iteration %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, iteration->model,
           iteration->number, iteration->start, iteration->end);
    for (size_t i = 0; i < span_count; i++) {
        const char *kind = spans[i].kind == ASCPROF_SPAN_GET_NEXT ? "get_next" : "all_reduce";
        printf(" %s %" PRIu64 " %" PRIu64, kind, spans[i].start, spans[i].end);
    }
    putchar('\n');
    double duration = (double)(iteration->end - iteration->start);
    if (iteration->earlier.count >= 3 && duration > 1.5 * iteration->earlier.mean)
        printf("slow %" PRIu64 " %" PRIu64 "\n", iteration->model, iteration->number);
}

static void on_task(void *user, const ascprof_task *task) {
    (void)user;
    print_key("task", task->key);
    printf(" %" PRIu64 " %" PRIu64 "\n", task->start, task->end);
}

static void on_kernel(void *user, const ascprof_kernel *kernel) {
    (void)user;
    print_key(kernel->on_vector ? "vector" : "cube", kernel->key);
    printf(" %s %" PRIu64, kernel->is_main ? "main" : "other", kernel->cycles);
    for (size_t i = 0; i < kernel->metric_count; i++) {
        char name[ASCPROF_NAME_SIZE];
        if (ascprof_metric_name(kernel->metrics[i], name) == ASCPROF_OK)
            printf(" %s=%.6f", name, kernel->values[i]);
    }
    putchar('\n');
}

static void on_loss(void *user, ascprof_channel channel, ascprof_loss loss, uint64_t amount) {
    (void)user;
    printf("loss %" PRIu32 " %" PRIu32 " %" PRIu64 "\n", channel, loss, amount);
}

static const ascprof_sink sink = {NULL, on_iteration, on_task, on_kernel, on_loss};
static ascprof_collector collector;

static void check_status(ascprof_status status) {
    if (status < 0) {
        fprintf(stderr, "ascprof call failed with status %" PRId32 "\n", status);
        exit(1);
    }
}

/* Parses `codes`, a list such as "0x8,0xa" as in sample.json, into the array `events`. */
static ascprof_counting parse_counting(const char *group, char *codes, uint16_t *events,
                                       uint64_t hertz) {
    size_t event_count = 0;
    while (*codes && event_count < ASCPROF_MAX_COUNTERS) {
        events[event_count++] = (uint16_t)strtoul(codes, &codes, 16);
        if (*codes == ',')
            codes++;
    }
    return (ascprof_counting){group, events, event_count, hertz};
}

/* Pushes the contents of the file at `path` to `channel`, then finishes the channel. */
static void push_file(ascprof_channel channel, const char *path) {
    static unsigned char ring[RING_SIZE];
    int file = open(path, O_RDONLY);
    for (size_t offset = 0;;) {
        size_t first_capacity = RING_SIZE - offset < READ_SIZE ? RING_SIZE - offset : READ_SIZE;
        struct iovec segments[] = {{ring + offset, first_capacity},
                                   {ring, READ_SIZE - first_capacity}};
        ssize_t read_result = file < 0 ? -1 : readv(file, segments, 2);
        if (read_result < 0) {
            perror(path);
            exit(1);
        }
        if (read_result == 0)
            break;
        size_t len = (size_t)read_result;
        size_t first_len = len < first_capacity ? len : first_capacity;
        check_status(ascprof_push_ring(&collector, channel, ring + offset, first_len, ring,
                                       len - first_len, &sink));
        offset = (offset + len) % RING_SIZE;
    }
    check_status(ascprof_finish(&collector, channel, &sink));
    close(file);
}

int main(int argc, char **argv) {
    if (argc != 11) {
        fputs(usage, stderr);
        return 2;
    }
    /* A static buffer prevents stdio from allocating one. */
    static char output_buffer[BUFSIZ];
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);

    uint16_t cube_events[ASCPROF_MAX_COUNTERS];
    uint16_t vector_events[ASCPROF_MAX_COUNTERS];
    uint64_t hertz = strtoull(argv[3], NULL, 10);
    ascprof_config config = {
        .platform = (uint32_t)atoi(argv[1]),
        .expanded_ids = (uint32_t)atoi(argv[2]),
        .cube = parse_counting(argv[4], argv[5], cube_events, hertz),
        .vector = parse_counting(argv[6], argv[7], vector_events, hertz),
    };
    check_status(ascprof_init(&collector, &config));
    push_file(ASCPROF_CHANNEL_STEPS, argv[8]);
    push_file(ASCPROF_CHANNEL_TASKS, argv[9]);
    push_file(ASCPROF_CHANNEL_COUNTERS, argv[10]);
    return 0;
}
