/* Tests argument validation and results through the C API. Exits with 0 on success. */

#undef NDEBUG
#include <assert.h>
#include <string.h>

#include "ascprof.h"

#define MISALIGNED(type, object) ((type *)((uintptr_t)&(object) + 1))

static ascprof_collector collector;
static ascprof_collector uninitialized;
static ascprof_sink sink;
static ascprof_iteration last_iteration;
static size_t last_span_count;
static uint64_t loss_counts[3][4];

static void on_iteration(void *user, const ascprof_iteration *iteration, const ascprof_span *spans,
                         size_t span_count) {
    assert(user == &last_iteration && spans != NULL);
    assert(ascprof_flush(&collector, &sink) == ASCPROF_ERROR_BUSY);
    last_iteration = *iteration;
    last_span_count = span_count;
}

static void on_loss(void *user, ascprof_channel channel, ascprof_loss loss, uint64_t amount) {
    (void)user;
    loss_counts[channel][loss] += amount;
}

static ascprof_status push_mark(uint16_t tag, uint64_t time) {
    /* Record type 10 and size 40, the time, index 0, model 7, and the tag. */
    uint64_t record[] = {10 << 8 | 40 << 16, time, 0, 7, (uint64_t)tag << 32};
    return ascprof_push(&collector, ASCPROF_CHANNEL_STEPS, record, sizeof record, &sink);
}

static void test_rejects_invalid_configurations(void) {
    static const uint16_t events[] = {0x9, 0x9};
    static ascprof_config config;
    assert(ascprof_init(&collector, &config) == ASCPROF_ERROR_SCHEDULER);
    config.platform = 6;
    assert(ascprof_init(&collector, &config) == ASCPROF_ERROR_PLATFORM);
    config.platform = 5;
    config.cube.group = "\xff";
    assert(ascprof_init(&collector, &config) == ASCPROF_ERROR_GROUP);
    config.cube.group = "PipeUtilization";
    assert(ascprof_init(&collector, &config) == ASCPROF_ERROR_EVENTS);
    config.cube.event_count = 1;
    assert(ascprof_init(&collector, &config) == ASCPROF_ERROR_NULL);
    config.cube.events = MISALIGNED(uint16_t, events);
    assert(ascprof_init(&collector, &config) == ASCPROF_ERROR_MISALIGNED);
    config.cube.events = events;
    assert(ascprof_init(NULL, &config) == ASCPROF_ERROR_NULL);
    assert(ascprof_init(&collector, NULL) == ASCPROF_ERROR_NULL);
    assert(ascprof_init(MISALIGNED(ascprof_collector, collector), &config) ==
           ASCPROF_ERROR_MISALIGNED);
    assert(ascprof_init(&collector, MISALIGNED(ascprof_config, config)) ==
           ASCPROF_ERROR_MISALIGNED);
    assert(ascprof_flush(&collector, &sink) == ASCPROF_ERROR_UNINITIALIZED);
    assert(ascprof_init(&collector, &config) == ASCPROF_OK);
}

static void test_rejects_invalid_arguments(void) {
    uint64_t count;
    assert(ascprof_push(NULL, 0, "x", 1, &sink) == ASCPROF_ERROR_NULL);
    assert(ascprof_push(&collector, 0, NULL, 1, &sink) == ASCPROF_ERROR_NULL);
    assert(ascprof_push(&collector, 0, "x", 1, NULL) == ASCPROF_ERROR_NULL);
    assert(ascprof_push_ring(&collector, 0, "x", 1, NULL, 1, &sink) == ASCPROF_ERROR_NULL);
    assert(ascprof_push(&collector, 3, "x", 1, &sink) == ASCPROF_ERROR_ARGUMENT);
    assert(ascprof_push(&collector, 0, "x", (size_t)-1, &sink) == ASCPROF_ERROR_ARGUMENT);
    assert(ascprof_push(&uninitialized, 0, "x", 1, &sink) == ASCPROF_ERROR_UNINITIALIZED);
    assert(ascprof_push(&collector, 0, NULL, 0, &sink) == ASCPROF_OK);
    assert(ascprof_flush(MISALIGNED(ascprof_collector, collector), &sink) ==
           ASCPROF_ERROR_MISALIGNED);
    assert(ascprof_flush(&collector, MISALIGNED(ascprof_sink, sink)) == ASCPROF_ERROR_MISALIGNED);
    assert(ascprof_finish(&collector, 3, &sink) == ASCPROF_ERROR_ARGUMENT);
    assert(ascprof_task_stats(&collector, NULL) == ASCPROF_ERROR_NULL);
    assert(ascprof_iteration_stats(&collector, 0, NULL) == ASCPROF_ERROR_NULL);
    assert(ascprof_loss_count(&collector, 0, 4, &count) == ASCPROF_ERROR_ARGUMENT);
    assert(ascprof_loss_count(&collector, 0, 0, MISALIGNED(uint64_t, count)) ==
           ASCPROF_ERROR_MISALIGNED);
    assert(ascprof_metric_name(0, NULL) == ASCPROF_ERROR_NULL);
    /* No rejected call left buffered bytes. */
    assert(ascprof_finish(&collector, ASCPROF_CHANNEL_STEPS, &sink) == ASCPROF_OK);
}

static void test_reports_iterations_and_losses(void) {
    ascprof_stats stats;
    uint64_t count;
    assert(push_mark(0, 100) == ASCPROF_OK && push_mark(4, 110) == ASCPROF_OK);
    assert(push_mark(2, 115) == ASCPROF_OK);
    /* One all-reduce span more than the capacity. */
    for (int i = 0; i < 2 * (ASCPROF_MAX_SPANS + 1); i++)
        assert(push_mark((uint16_t)(10000 + i), 120) == ASCPROF_OK);
    assert(push_mark(4, 140) == ASCPROF_OK);
    assert(ascprof_flush(&collector, &sink) == ASCPROF_LOST);
    assert(loss_counts[ASCPROF_CHANNEL_STEPS][ASCPROF_LOSS_CAPACITY] == 1);
    assert(last_iteration.model == 7 && last_iteration.number == 2);
    assert(last_span_count == ASCPROF_MAX_SPANS);
    assert(last_iteration.forward_start == 115 && last_iteration.backward_end == ASCPROF_NO_TIME);
    assert(last_iteration.data_augmentation == 5 && last_iteration.earlier.max == 10);
    assert(ascprof_iteration_stats(&collector, 7, &stats) == ASCPROF_OK);
    assert(stats.count == 2 && stats.min == 10 && stats.max == 30 && stats.mean == 20.0);

    assert(push_mark(2, 139) == ASCPROF_OK && ascprof_flush(&collector, &sink) == ASCPROF_LOST);
    assert(loss_counts[ASCPROF_CHANNEL_STEPS][ASCPROF_LOSS_LATE] == 1);

    /* A start log, and three bytes of the next record. */
    static const unsigned char logs[67] = {0, 0, 0xd3, 0x6b};
    assert(ascprof_push(&collector, ASCPROF_CHANNEL_TASKS, logs, sizeof logs, &sink) == ASCPROF_OK);
    assert(ascprof_finish(&collector, ASCPROF_CHANNEL_TASKS, &sink) == ASCPROF_LOST);
    assert(loss_counts[ASCPROF_CHANNEL_TASKS][ASCPROF_LOSS_UNPAIRED] == 1);
    assert(ascprof_loss_count(&collector, ASCPROF_CHANNEL_TASKS, ASCPROF_LOSS_BYTES, &count) ==
           ASCPROF_OK);
    assert(count == 3);
    assert(ascprof_task_stats(&collector, &stats) == ASCPROF_OK);
    assert(stats.count == 0);
}

static void test_metric_names_are_not_truncated(void) {
    char name[ASCPROF_NAME_SIZE];
    uint32_t metric = 0;
    for (; ascprof_metric_name(metric, name) == ASCPROF_OK; metric++)
        assert(name[0] != 0 && strlen(name) < ASCPROF_NAME_SIZE - 1);
    assert(metric > 0 && ascprof_metric_name(metric, name) == ASCPROF_ERROR_ARGUMENT);
}

int main(void) {
    sink.user = &last_iteration;
    sink.iteration = on_iteration;
    sink.loss = on_loss;
    test_rejects_invalid_configurations();
    test_rejects_invalid_arguments();
    test_reports_iterations_and_losses();
    test_metric_names_are_not_truncated();
    return 0;
}
