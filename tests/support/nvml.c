/* A stand-in for libnvidia-ml.so.1. GPU N is the folder $STAND_IN_GPUS/N, and each figure is a file in it. A call
 * whose file is absent is not supported. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };

/* One more than the GPU's number, plus 100 for each MIG instance up to this one. */
typedef uintptr_t Device;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;
typedef struct { unsigned pid; unsigned long long memory; unsigned gpu_instance, compute_instance; } Process;

static FILE *open_figure(Device device, const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d/%s", getenv("STAND_IN_GPUS"), (int)(device % 100 - 1), name);
    return fopen(path, mode);
}

static int figure(Device device, const char *name, unsigned long long *value) {
    FILE *file = open_figure(device, name, "r");
    if (!file) return NOT_SUPPORTED;
    int found = fscanf(file, "%llu", value);
    fclose(file);
    return found == 1 ? SUCCESS : NOT_SUPPORTED;
}

int nvmlInit_v2(void) { return SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "999.1"); return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device) { *device = index + 1; return SUCCESS; }
int nvmlDeviceGetName(Device device, char *text, unsigned size) { snprintf(text, size, "Stand-in"); return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    unsigned long long total;
    for (*count = 0; figure(*count + 1, "total", &total) == SUCCESS; ++*count) {}
    return SUCCESS;
}

int nvmlDeviceGetUUID(Device device, char *text, unsigned size) {
    if (device > 100) snprintf(text, size, "MIG-stand-in-%d", (int)(device / 100 - 1));
    else snprintf(text, size, "GPU-stand-in-%d", (int)(device - 1));
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(Device device, Memory *memory) {
    figure(device, "total", &memory->total);
    return figure(device, "used", &memory->used);
}

int nvmlDeviceGetTotalEnergyConsumption(Device device, unsigned long long *energy) {
    /* A test can tell from this file's length that a sample was taken. */
    FILE *reads = open_figure(device, "reads", "a");
    if (reads) { fputc('.', reads); fclose(reads); }
    return figure(device, "millijoules", energy);
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned *count, Process *processes) {
    FILE *file = open_figure(device, "processes", "r");
    if (!file) return NOT_SUPPORTED;
    unsigned room = *count, pid;
    for (*count = 0; fscanf(file, "%u", &pid) == 1; ++*count) {
        if (*count < room) processes[*count].pid = pid;
    }
    fclose(file);
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetMigMode(Device device, unsigned *current, unsigned *pending) {
    unsigned long long instances;
    *current = *pending = 1;
    return figure(device, "instances", &instances);
}

int nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned *count) { *count = 7; return SUCCESS; }

int nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device *instance) {
    unsigned long long instances = 0;
    figure(device, "instances", &instances);
    *instance = device + 100 * (index + 1);
    return index < instances ? SUCCESS : NOT_FOUND;
}
